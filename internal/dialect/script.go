package dialect

import (
	"fmt"
	"slices"
	"strings"
)

// Literal quotes text so that it reads the same whatever the session makes of backslashes.
func (e Engine) Literal(text string) string {
	quoted := "'" + strings.ReplaceAll(text, "'", "''") + "'"
	switch {
	case !strings.Contains(text, `\`) || e == SQLite:
		return quoted
	case e == Postgres:
		return "E" + strings.ReplaceAll(quoted, `\`, `\\`)
	}
	return fmt.Sprintf("_utf8mb4 X'%x'", text)
}

// ExactText returns a type for text of any length, and the end of a CREATE TABLE under which case counts.
func (e Engine) ExactText() (columnType, tableOptions string) {
	if e.MySQLFamily() {
		return "LONGTEXT", e.Storage().TableOptions + " COLLATE=utf8mb4_bin"
	}
	return "TEXT", ""
}

// Replace returns a statement that stores one row in place of any with the same key.
// The key's columns come first in values, which is SQL, and then the others.
func (e Engine) Replace(table string, key, others []string, values string) string {
	into := fmt.Sprintf("INTO %s (%s) VALUES (%s)", table, strings.Join(slices.Concat(key, others), ", "), values)
	if e != Postgres {
		return "REPLACE " + into
	}
	var sets []string
	for _, column := range others {
		sets = append(sets, column+" = excluded."+column)
	}
	return "INSERT " + into + " ON CONFLICT (" + strings.Join(key, ", ") + ") DO UPDATE SET " + strings.Join(sets, ", ")
}
