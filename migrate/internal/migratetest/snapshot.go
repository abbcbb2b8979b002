// Package migratetest holds what the tests of migrations share: snapshots of a
// database that owe nothing to the code under test, and faults at every step.
package migratetest

import (
	"crypto/sha256"
	"database/sql"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
)

// Select returns a query's rows as text.
func Select(t testing.TB, db *testdb.DB, query string) (all [][]string) {
	t.Helper()
	rows, err := db.QueryContext(t.Context(), query)
	require.NoError(t, err, query)
	defer rows.Close()
	columns, err := rows.Columns()
	require.NoError(t, err)
	for rows.Next() {
		values, targets := make([]sql.NullString, len(columns)), make([]any, len(columns))
		for i := range values {
			targets[i] = &values[i]
		}
		require.NoError(t, rows.Scan(targets...), query)
		row := make([]string, len(values))
		for i, v := range values {
			if row[i] = v.String; !v.Valid {
				row[i] = "<null>"
			}
		}
		all = append(all, row)
	}
	require.NoError(t, rows.Err())
	return all
}

// Tables returns the quoted names of all tables, gormflake's own included.
func Tables(t testing.TB, db *testdb.DB) (names []string) {
	t.Helper()
	query := "SELECT '', table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_type <> 'VIEW' ORDER BY 2"
	switch db.Engine {
	case dialect.SQLite:
		query = `SELECT '', name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite\_%' ESCAPE '\' ORDER BY 2`
	case dialect.Postgres:
		query = "SELECT schemaname, tablename FROM pg_tables WHERE schemaname !~ '^(pg_|information_schema)' ORDER BY 1, 2"
	case dialect.MySQL, dialect.MariaDB:
	}
	for _, row := range Select(t, db, query) {
		names = append(names, db.Engine.Quote(row...))
	}
	return names
}

var bookkeeping = regexp.MustCompile(`gormflake_(migrations|space|workers)`)

// Rows returns a checksum of each table's rows, in any order of rows and columns.
func Rows(t testing.TB, db *testdb.DB) map[string]string {
	t.Helper()
	sums := map[string]string{}
	for _, table := range slices.DeleteFunc(Tables(t, db), bookkeeping.MatchString) {
		query := "SELECT * FROM " + table
		if db.Engine == dialect.Postgres {
			query = "SELECT to_jsonb(whole_row)::text FROM ONLY " + table + " whole_row"
		}
		var lines []string
		for _, row := range Select(t, db, query) {
			lines = append(lines, fmt.Sprintf("%q", row))
		}
		slices.Sort(lines)
		sums[table] = fmt.Sprintf("%d rows, %.8x", len(lines), sha256.Sum256([]byte(strings.Join(lines, "\n"))))
	}
	return sums
}

// Schema returns every definition in the database as lines of text, without the
// counters' positions and without gormflake's three lasting tables.
func Schema(t testing.TB, db *testdb.DB) string {
	t.Helper()
	var lines []string
	queries := []string{"SELECT sql FROM sqlite_master WHERE sql IS NOT NULL ORDER BY name"}
	switch {
	case db.Engine == dialect.Postgres:
		queries = postgresSchema
	case db.Engine.MySQLFamily():
		queries = slices.Clone(mysqlSchema)
		for _, table := range Tables(t, db) {
			queries = append(queries, "SHOW CREATE TABLE "+table)
		}
	}
	for _, query := range queries {
		for _, row := range Select(t, db, query) {
			if line := strings.Join(row, " | "); !bookkeeping.MatchString(line) {
				lines = append(lines, line)
			}
		}
	}
	return strings.ReplaceAll(counter.ReplaceAllString(strings.Join(lines, "\n"), ""), db.Name, "DATABASE")
}

var counter = regexp.MustCompile(` AUTO_INCREMENT=\d+`)

var mysqlSchema = []string{
	"SELECT table_name, view_definition, check_option, definer, security_type FROM information_schema.views WHERE table_schema = DATABASE() ORDER BY 1",
	`SELECT trigger_name, event_object_table, event_manipulation, action_timing, action_order, action_statement, sql_mode, definer
		FROM information_schema.triggers WHERE trigger_schema = DATABASE() ORDER BY 1`,
	"SELECT routine_name, routine_definition FROM information_schema.routines WHERE routine_schema = DATABASE() ORDER BY 1",
}

const userRelation = " c.oid >= 16384 AND c.relnamespace <> 'pg_toast'::regnamespace "

var postgresSchema = []string{
	`SELECT c.oid::regclass::text, c.relkind::text, c.relowner::regrole::text, COALESCE(c.relacl, acldefault('r', c.relowner))::text, c.reloptions::text,
		c.relrowsecurity, c.relreplident::text, c.relispopulated, obj_description(c.oid, 'pg_class'), pg_get_viewdef(c.oid), pg_get_indexdef(c.oid),
		(SELECT (indisvalid, indisclustered, indisreplident)::text FROM pg_index WHERE indexrelid = c.oid)
		FROM pg_class c WHERE` + userRelation + `ORDER BY 1`,
	`SELECT c.oid::regclass::text, a.attname, format_type(a.atttypid, a.atttypmod), a.attnotnull, a.attidentity::text, a.attgenerated::text, a.attacl::text,
		a.attstattarget, pg_get_expr(d.adbin, d.adrelid), col_description(c.oid, a.attnum)
		FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid LEFT JOIN pg_attrdef d ON d.adrelid = c.oid AND d.adnum = a.attnum
		WHERE` + userRelation + `AND c.relkind IN ('r', 'p', 'v', 'm') AND a.attnum > 0 AND NOT a.attisdropped ORDER BY 1, 2`,
	`SELECT seqrelid::regclass::text, seqtypid::regtype::text, seqstart, seqincrement, seqmin, seqmax, seqcache, seqcycle,
		(SELECT pg_describe_object(refclassid, refobjid, refobjsubid) FROM pg_depend WHERE objid = seqrelid AND deptype IN ('a', 'i')) FROM pg_sequence ORDER BY 1`,
	`SELECT conrelid::regclass::text, conname, pg_get_constraintdef(oid), obj_description(oid, 'pg_constraint') FROM pg_constraint WHERE oid >= 16384 ORDER BY 1, 2`,
	`SELECT pg_get_triggerdef(oid), tgenabled::text, obj_description(oid, 'pg_trigger') FROM pg_trigger WHERE NOT tgisinternal ORDER BY 1`,
	`SELECT pg_get_ruledef(oid), ev_enabled::text, obj_description(oid, 'pg_rewrite') FROM pg_rewrite WHERE oid >= 16384 AND rulename <> '_RETURN' ORDER BY 1`,
	`SELECT p::text FROM pg_policies p ORDER BY 1`,
	`SELECT pg_get_statisticsobjdef(oid), stxowner::regrole::text, stxstattarget FROM pg_statistic_ext ORDER BY 1`,
	`SELECT pg_get_functiondef(oid), proowner::regrole::text, COALESCE(proacl, acldefault('f', proowner))::text, obj_description(oid, 'pg_proc')
		FROM pg_proc WHERE oid >= 16384 AND prokind IN ('f', 'p') ORDER BY 1`,
}
