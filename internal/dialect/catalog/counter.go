package catalog

import (
	"context"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
)

// Fenced reports whether a migration has closed the counter of a key column. It sees the present, whatever
// the transaction's snapshot. On PostgreSQL it is false for a user without rights on the key's sequence.
func (t Table) Fenced(ctx context.Context, key string) (bool, error) {
	if t.Engine == dialect.Postgres {
		return t.sequenceClosed(ctx, key)
	}
	triggers, err := t.FenceTriggers(ctx) // MariaDB's stands before its counter is closed
	if len(triggers) > 0 || err != nil || t.Engine == dialect.SQLite {
		return len(triggers) > 0, err
	}
	next, err := t.Counter(ctx, Column{AutoIncrement: true})
	return next == math.MaxInt64, err
}

// sequenceClosed also counts a sequence that the snapshot has and the present has not, which finish
// has removed. The functions in the query read the present, and the tables the snapshot.
func (t Table) sequenceClosed(ctx context.Context, key string) (bool, error) {
	records, err := t.query(ctx, `SELECT CASE
			WHEN counter IS NULL THEN EXISTS (SELECT FROM pg_catalog.pg_depend JOIN pg_catalog.pg_sequence
				ON classid = 'pg_catalog.pg_class'::regclass AND seqrelid = objid
				WHERE refclassid = classid AND refobjid = attrelid AND refobjsubid = attnum)
			WHEN has_sequence_privilege(counter, 'SELECT, USAGE, UPDATE')
				THEN (pg_catalog.pg_sequence_parameters(counter::regclass)).increment = 9223372036854775807
			END AS closed
		FROM pg_catalog.pg_attribute, pg_catalog.pg_get_serial_sequence(attrelid::regclass::text, attname) AS counter
		WHERE attrelid = to_regclass($1) AND attname = $2`, t.SQL, key)
	return len(records) == 1 && records[0]["closed"] == "true", err
}

// FenceTriggers returns the statements that created the triggers of a table's fence, by the triggers'
// names. On MariaDB the statements are empty, and a trigger may be hidden from the user.
func (t Table) FenceTriggers(ctx context.Context) (map[string]string, error) {
	query, args := `SELECT name, sql FROM sqlite_master
		WHERE type = 'trigger' AND tbl_name = ? COLLATE NOCASE AND name GLOB 'gormflake_guard_*'`, []any{t.Name}
	if t.Engine.MySQLFamily() {
		query = `SELECT trigger_name AS name FROM information_schema.triggers WHERE event_object_table = ?
			AND trigger_name LIKE 'gormflake_fence_%' AND event_object_schema = DATABASE()`
		if schema, name, qualified := strings.Cut(t.Name, "."); qualified {
			query, args = strings.Replace(query, "DATABASE()", "?", 1), []any{name, schema}
		}
	}
	records, err := t.query(ctx, query, args...)
	triggers := map[string]string{}
	for _, r := range records {
		triggers[r["name"]] = r["sql"]
	}
	return triggers, err
}

// CounterStep returns auto_increment_increment, which is 1 on the engines that have no such setting.
func (t Table) CounterStep(ctx context.Context) (step int64, err error) {
	if !t.Engine.MySQLFamily() {
		return 1, nil
	}
	err = dialect.ScanRow(ctx, t.DB, &step, "SELECT @@auto_increment_increment")
	return step, err
}

// Missing returns the values that no row has in an integer column.
func (t Table) Missing(ctx context.Context, column string, values []int64) (missing []int64, err error) {
	const valuesPerQuery = 5000
	column = t.Engine.Quote(column)
	for chunk := range slices.Chunk(values, valuesPerQuery) {
		texts, stored := make([]string, len(chunk)), map[string]bool{}
		for i, value := range chunk {
			texts[i] = strconv.FormatInt(value, 10)
		}
		records, err := t.query(ctx,
			"SELECT "+column+" AS found FROM "+t.SQL+" WHERE "+column+" IN ("+strings.Join(texts, ", ")+")")
		if err != nil {
			return nil, err
		}
		for _, r := range records {
			stored[r["found"]] = true
		}
		for i, value := range chunk {
			if !stored[texts[i]] {
				missing = append(missing, value)
			}
		}
	}
	return missing, nil
}

// preparedMark is the comment that prepare gives to gormflake_space on MySQL and MariaDB.
// They hide a table from a user without privileges on it, and every process may use that one.
const preparedMark = "gormflake migrate prepare has run here"

// MarkPrepared leaves what WasPrepared looks for, on the engines that need it.
func MarkPrepared(ctx context.Context, db dialect.Querier, engine dialect.Engine) (err error) {
	if engine.HidesPrivileges() {
		_, err = db.ExecContext(ctx, "ALTER TABLE gormflake_space COMMENT = '"+preparedMark+"'")
	}
	return err
}

// WasPrepared tells any user whether prepare has run for the journal of the schema in, which
// is empty for the connection's own. ownTable is one that only prepare creates.
func WasPrepared(ctx context.Context, db dialect.BasicQuerier, engine dialect.Engine, in, ownTable string) (
	bool, error,
) {
	query, args := "SELECT COUNT(*) FROM pg_catalog.pg_class WHERE relname = $1", []any{ownTable}
	if engine.MySQLFamily() {
		query, args = `SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = DATABASE()
			AND (table_name = ? OR table_name = 'gormflake_space' AND table_comment = ?)`, []any{ownTable, preparedMark}
		if in != "" {
			query, args = strings.Replace(query, "DATABASE()", "?", 1), []any{in, ownTable, preparedMark}
		}
	}
	var n int
	err := dialect.ScanRow(ctx, db, &n, query, args...)
	return n > 0, err
}
