//go:build record

package released_test

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"unicode"

	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate/internal/migratetest"
)

var number = regexp.MustCompile(`^(0|[1-9]\d*)$`)

// dumpRows returns one INSERT of all the rows of a table, or nothing if it is empty.
func dumpRows(t *testing.T, db *testdb.DB, table string) string {
	var rows []string
	for _, row := range migratetest.Select(t, db, "SELECT * FROM "+table) {
		for i, value := range row {
			switch {
			case value == "<null>":
				row[i] = "NULL"
			case strings.ContainsFunc(value, func(r rune) bool { return r > unicode.MaxASCII || unicode.IsControl(r) }):
				row[i] = fmt.Sprintf("X'%x'", value)
			case !number.MatchString(value):
				row[i] = "'" + strings.ReplaceAll(value, "'", "''") + "'"
			}
		}
		rows = append(rows, "("+strings.Join(row, ", ")+")")
	}
	if len(rows) == 0 {
		return ""
	}
	return "INSERT INTO " + table + " VALUES " + strings.Join(rows, ", ") + ";\n"
}

// dumpMySQL keeps each trigger's text and settings as they are, since the journal holds them too.
func dumpMySQL(t *testing.T, db *testdb.DB) string {
	dump := "SET foreign_key_checks = 0, sql_mode = 'NO_AUTO_VALUE_ON_ZERO,NO_BACKSLASH_ESCAPES';\n"
	for _, table := range migratetest.Tables(t, db) {
		dump += migratetest.Select(t, db, "SHOW CREATE TABLE "+table)[0][1] + ";\n" + dumpRows(t, db, table)
	}
	const triggers = `SELECT trigger_name FROM information_schema.triggers WHERE trigger_schema = DATABASE()
		ORDER BY event_object_table, event_manipulation, action_timing, action_order`
	settings := ""
	for _, name := range migratetest.Select(t, db, triggers) {
		trigger := migratetest.Select(t, db, "SHOW CREATE TRIGGER "+name[0])[0]
		own := fmt.Sprintf("SET sql_mode = '%s', character_set_client = %s, collation_connection = %s;\n",
			trigger[1], trigger[3], trigger[4])
		if own != settings {
			dump, settings = dump+own, own
		}
		dump += trigger[2] + ";\n"
	}
	return dump
}

func dumpSQLite(t *testing.T, db *testdb.DB) string {
	dump := "PRAGMA foreign_keys = OFF;\n"
	const objects = "SELECT sql FROM sqlite_master WHERE sql IS NOT NULL AND name <> 'sqlite_sequence' ORDER BY rowid"
	for _, row := range migratetest.Select(t, db, objects) {
		dump += row[0] + ";\n"
	}
	for _, table := range migratetest.Tables(t, db) {
		dump += dumpRows(t, db, table)
	}
	return dump + "DELETE FROM sqlite_sequence;\n" + dumpRows(t, db, "sqlite_sequence")
}

var (
	// preamble matches pg_dump's comments, empty lines, settings and commands for psql.
	preamble = regexp.MustCompile(`(?m)^(--.*|SET .*|SELECT pg_catalog.set_config.*|\\.*|)\n`)
	rowBreak = regexp.MustCompile(`\n\t\(`)
)

// dumpPostgres makes the journal name each table's new file, or the copy would take the table for rewritten.
func dumpPostgres(t *testing.T, db *testdb.DB) string {
	dump := run(t, exec.Command("pg_dump", "--no-owner", "--rows-per-insert=100", db.URL))
	dump = rowBreak.ReplaceAllString(preamble.ReplaceAllString(dump, ""), " (")
	for _, table := range []string{"orders", "items"} {
		file := "pg_relation_filenode('" + table + "')"
		old := migratetest.Select(t, db, "SELECT "+file)[0][0]
		dump = strings.ReplaceAll(dump, `"file":"`+old+`"`, `"file":"' || `+file+` || '"`)
	}
	return dump
}
