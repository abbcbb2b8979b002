// Package migratetest holds what the tests of migrations share: snapshots of a
// database that owe nothing to the code under test, and faults at every step.
package migratetest

import (
	"crypto/sha256"
	"database/sql"
	_ "embed"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
)

// catalog is an engine's queries. A %s stands for a table.
type catalog struct {
	tables, rows string
	// schema is a script of queries for definitions, and definition a query for what those leave out of a table's.
	schema, definition string
}

var (
	//go:embed mysql.sql
	mysqlSchema string
	//go:embed postgres.sql
	postgresSchema string

	mysql = catalog{
		tables: `SELECT '', table_name FROM information_schema.tables
			WHERE table_schema = DATABASE() AND table_type <> 'VIEW' ORDER BY 2`,
		rows: "SELECT * FROM %s", schema: mysqlSchema, definition: "SHOW CREATE TABLE %s",
	}
	catalogs = map[dialect.Engine]catalog{dialect.MySQL: mysql, dialect.MariaDB: mysql, dialect.Postgres: {
		tables: `SELECT schemaname, tablename FROM pg_tables
			WHERE schemaname !~ '^(pg_|information_schema)' ORDER BY 1, 2`,
		rows: "SELECT to_jsonb(whole_row)::text FROM ONLY %s whole_row", schema: postgresSchema,
	}, dialect.SQLite: {
		tables: `SELECT '', name FROM sqlite_master
			WHERE type = 'table' AND name NOT LIKE 'sqlite\_%' ESCAPE '\' ORDER BY 2`,
		rows: "SELECT * FROM %s", schema: "SELECT sql FROM sqlite_master WHERE sql IS NOT NULL ORDER BY name",
	}}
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
	for _, row := range Select(t, db, catalogs[db.Engine].tables) {
		names = append(names, db.Engine.Quote(row...))
	}
	return names
}

var bookkeeping = regexp.MustCompile(`gormflake_(migrations|space|workers|ticks|lastval|fences|writers|next)`)

// Rows returns a checksum of each table's rows, in any order of rows and columns.
func Rows(t testing.TB, db *testdb.DB) map[string]string {
	t.Helper()
	sums := map[string]string{}
	for _, table := range slices.DeleteFunc(Tables(t, db), bookkeeping.MatchString) {
		var lines []string
		for _, row := range Select(t, db, fmt.Sprintf(catalogs[db.Engine].rows, table)) {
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
	catalog := catalogs[db.Engine]
	queries := strings.Split(strings.TrimSpace(catalog.schema), ";\n")
	if catalog.definition != "" {
		for _, table := range Tables(t, db) {
			queries = append(queries, fmt.Sprintf(catalog.definition, table))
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
