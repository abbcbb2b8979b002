// Package schema describes a database's tables in terms that no engine owns.
package schema

import (
	"cmp"
	"math"
	"slices"
	"strings"
)

// Own reports whether a name belongs to gormflake. Catalogs leave such objects out.
// The suffix is for a trigger that has to fire last, where triggers fire by name.
func Own(name string) bool {
	return strings.HasPrefix(name, "gormflake_") || strings.HasSuffix(name, "~gormflake")
}

// Name is a table's name. Schema is empty for the schema that holds the journal,
// so that records stay true in a clone under another name.
type Name struct {
	Schema string `json:"schema,omitempty"`
	Table  string `json:"table"`
}

// String is for people. It is not SQL.
func (n Name) String() string {
	if n.Schema == "" {
		return n.Table
	}
	return n.Schema + "." + n.Table
}

// Compare orders names.
func (n Name) Compare(o Name) int {
	return cmp.Or(cmp.Compare(n.Schema, o.Schema), cmp.Compare(n.Table, o.Table))
}

// ColumnName is a column's name with its table's.
type ColumnName struct {
	Name
	Column string `json:"column"`
}

// String is for people. It is not SQL.
func (n ColumnName) String() string { return n.Name.String() + "." + n.Column }

// InExtension is the Table.Outside of a table that is not the user's to change.
const InExtension = "it belongs to an extension"

// Table is a table or, on PostgreSQL, a partition.
type Table struct {
	Name       Name      `json:"Name"`
	Columns    []*Column `json:"Columns"`
	PrimaryKey []string  `json:"PrimaryKey"`
	// Key is the part of PrimaryKey that the journal names as the key, if any.
	Key string `json:"Key"`
	// Parents are the tables that it inherits from or is a partition of.
	Parents     []Name `json:"Parents"`
	Partitioned bool   `json:"Partitioned"`
	// Published means that logical replication sends its rows elsewhere.
	Published bool `json:"Published"`
	// Checks is SQL that holds the conditions of its CHECK constraints.
	Checks []string `json:"Checks"`
	// Visible means that the name works without its schema.
	Visible bool `json:"Visible"`
	// Outside says why --all leaves the table, if it does.
	Outside string `json:"Outside"`
	// Guarded means that finish has left a constraint or trigger against inserts without a key.
	Guarded bool `json:"Guarded"`
	// Fenced means that some part of a fence stands on the key's counter. The key's Counter
	// then describes the counter as it was before, and its Next is unknown to the engine.
	Fenced bool `json:"Fenced,omitempty"`
	// Rows and Bytes, which includes the indexes, are the engine's estimates.
	Rows, Bytes int64 `json:"-"`
}

// Column returns the named column, or nil.
func (t *Table) Column(name string) *Column {
	if i := slices.IndexFunc(t.Columns, func(c *Column) bool { return c.Name == name }); i >= 0 {
		return t.Columns[i]
	}
	return nil
}

// Kind is a family of column types.
type Kind string

// The kinds. A Decimal is exact.
const (
	Integer Kind = "integer"
	Decimal Kind = "decimal"
	Float   Kind = "floating-point"
	Text    Kind = "text"
	Other   Kind = "other"
)

// Column is a column of a table.
type Column struct {
	Table *Table `json:"-"`
	Name  string `json:"Name"`
	// Type is spelled as the engine's DDL takes it.
	Type string `json:"Type"`
	Kind Kind   `json:"Kind"`
	// Wide means that every ID fits exactly.
	Wide bool `json:"Wide"`
	// Min and Max bound an integer type, as far as an int64 can.
	Min      int64 `json:"Min"`
	Max      int64 `json:"Max"`
	Nullable bool  `json:"Nullable"`
	// Generated is the expression of a generated column.
	Generated string `json:"Generated"`
	// Inherited means that the type can only change with that of a parent's column.
	Inherited bool `json:"Inherited"`
	// Obstacle says why the column cannot be made to take snowflakes, and what to do.
	Obstacle string `json:"Obstacle"`
	// Counter is nil unless the database can fill the column.
	Counter *Counter `json:"Counter"`
}

// FullName returns the column's name with its table's.
func (c *Column) FullName() ColumnName { return ColumnName{c.Table.Name, c.Name} }

func (c *Column) String() string { return c.FullName().String() }

// SetInteger describes an integer type.
func (c *Column) SetInteger(bits int, unsigned bool) {
	c.Kind, c.Wide = Integer, bits == 64
	c.Min, c.Max = math.MinInt64>>(64-bits), math.MaxInt64>>(64-bits)
	if unsigned {
		c.Min = 0
		if !c.Wide {
			c.Max = 2*c.Max + 1
		}
	}
}

// CounterKind says how a counter reacts to a key that the application supplies.
type CounterKind string

// The kinds of counter.
const (
	// Dragged jumps past any higher key, and can be set: it needs the legacy band.
	Dragged CounterKind = "dragged"
	// Highest is always the highest key plus one, and cannot be set.
	Highest CounterKind = "highest"
	// Sequence takes no notice.
	Sequence CounterKind = "sequence"
	// External takes no notice either, and is a proxy's: the database does not know of it.
	External CounterKind = "external"
)

// Counter is what fills a key when an insert gives none. The journal stores it.
type Counter struct {
	Kind CounterKind `json:"kind"`
	// Next is the next value, as of the inspection. It is no part of a fingerprint.
	Next int64 `json:"-"`

	// The rest describes a sequence. Name is quoted, and Type is the sequence's own.
	Name string `json:"name,omitempty"`
	Type string `json:"type,omitempty"`
	// Limit is its MAXVALUE, if that is not the type's.
	Limit int64 `json:"limit,omitempty,string"`
	// Default is the column's default; an identity column has Options instead.
	Default string `json:"default,omitempty"`
	Options string `json:"options,omitempty"`
	// Restore is SQL that gives an identity's sequence its comment and grants again, once it was dropped.
	Restore []string `json:"restore,omitempty"`
	// Always means that the column refuses the application's keys.
	Always bool `json:"always,omitempty"`
}

// ForeignKey is a declared reference. The journal stores it.
type ForeignKey struct {
	Name          string   `json:"name"`
	Table         Name     `json:"table"`
	Columns       []string `json:"columns"`
	Parent        Name     `json:"parent"`
	ParentColumns []string `json:"parentColumns"`
	// OnUpdate and OnDelete are spelled as in SQL, such as "SET NULL".
	OnUpdate string `json:"onUpdate"`
	OnDelete string `json:"onDelete"`
	// Definition is the clause that adds the key again. It is set in the journal.
	Definition string `json:"definition,omitempty"`
	// Dropped means that an interrupted migration owes the key, and only the journal knows it.
	Dropped bool `json:"-"`
}

// Routine is a stored function, procedure or trigger.
type Routine struct {
	// Kind is "function", "procedure", "trigger" or "event".
	Kind string `json:"Kind"`
	Name string `json:"Name"`
	// Table is a trigger's table.
	Table Name `json:"Table"`
	// Source holds the parameters, result type and body.
	Source string `json:"Source"`
}
