package dialect

import "strings"

// The tables of the lease store.
const (
	SpaceTable   = "gormflake_space"
	WorkersTable = "gormflake_workers"
)

// leaseColumns have types that all four engines accept. The first is the key, and the last the version.
var leaseColumns = map[string][]string{
	WorkersTable: {"worker INTEGER", "ceiling_ms BIGINT", "holder VARCHAR(200)", "version BIGINT"},
	SpaceTable: {
		"id INTEGER", "format_version INTEGER", "space_id VARCHAR(64)", "merged TEXT", "layout VARCHAR(255)",
		"floor_id BIGINT", "sealed INTEGER", "store_role VARCHAR(16)", "home TEXT",
		"slice INTEGER", "slices INTEGER", "version BIGINT",
	},
}

// LeaseColumns returns the names of the columns of SpaceTable or WorkersTable.
func LeaseColumns(table string) (names []string) {
	for _, column := range leaseColumns[table] {
		names = append(names, strings.Fields(column)[0])
	}
	return names
}

// LeaseTable defines SpaceTable or WorkersTable.
func (e Engine) LeaseTable(schema, table string) NewTable {
	return NewTable{Schema: schema, Name: table, Definition: "(" + strings.Join(leaseColumns[table], " NOT NULL, ") +
		" NOT NULL, PRIMARY KEY (" + LeaseColumns(table)[0] + "))" + e.Storage().TableOptions}
}
