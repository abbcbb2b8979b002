package catalog

import (
	"context"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
)

// HasOwnValues reports whether a column's values have an origin other than a counter or
// the writer's choice: a default, a trigger before the insert, or a row that it refers to.
func (t Table) HasOwnValues(ctx context.Context, column Column) (bool, error) {
	query, args := `SELECT 1 FROM pragma_foreign_key_list(?1) WHERE "from" = ?2 COLLATE NOCASE
		UNION ALL SELECT 1 FROM pragma_table_info(?1) WHERE name = ?2 AND dflt_value IS NOT NULL`,
		[]any{t.Name, column.Name}
	switch {
	case t.Engine == dialect.Postgres:
		// In tgtype, 7 stands for a row's trigger before an insert. A default counts as a counter here.
		query, args = `SELECT 1 FROM pg_catalog.pg_constraint JOIN pg_catalog.pg_attribute
				ON attrelid = conrelid AND attnum = ANY (conkey)
			WHERE conrelid = to_regclass($1) AND contype = 'f' AND attname = $2
			UNION ALL SELECT 1 FROM pg_catalog.pg_trigger WHERE tgrelid = to_regclass($1) AND tgtype & 7 = 7`,
			[]any{t.SQL, column.Name}
	case t.Engine.MySQLFamily():
		schema, name, err := t.Locate(ctx)
		if err != nil {
			return false, err
		}
		query = `SELECT 1 FROM information_schema.key_column_usage WHERE table_schema = SCHEMA
				AND table_name = ? AND column_name = ? AND referenced_table_name IS NOT NULL
			UNION ALL SELECT 1 FROM information_schema.columns WHERE table_schema = SCHEMA
				AND table_name = ? AND column_name = ? AND column_default IS NOT NULL
			UNION ALL SELECT 1 FROM information_schema.triggers WHERE event_object_schema = SCHEMA
				AND event_object_table = ? AND event_manipulation = 'INSERT' AND action_timing = 'BEFORE'`
		query = strings.ReplaceAll(query, "SCHEMA", "COALESCE(NULLIF(?, ''), DATABASE())")
		args = []any{schema, name, column.Name, schema, name, column.Name, schema, name}
	}
	records, err := t.query(ctx, query, args...)
	return len(records) > 0, err
}
