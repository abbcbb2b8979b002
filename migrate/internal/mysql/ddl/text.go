// Package ddl reads and writes the DDL text of MySQL and MariaDB. The only
// statement that it sends to a server is SHOW CREATE TABLE.
package ddl

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/sqlscan"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// Quote returns a name as SQL.
func Quote(name string) string { return dialect.MySQL.Quote(name) }

// QuoteTable returns a table's name as SQL, with its database if that is not the session's.
func QuoteTable(table schema.Name) string { return dialect.MySQL.Quote(table.Schema, table.Table) }

// Literal returns a string as SQL that means the same in every sql_mode.
func Literal(text string) string { return dialect.MySQL.Literal(text) }

// AlterTable returns one statement with the clauses, or none if there are none.
func AlterTable(table schema.Name, clauses ...string) []string {
	if len(clauses) == 0 {
		return nil
	}
	return []string{"ALTER TABLE " + QuoteTable(table) + " " + strings.Join(clauses, ", ")}
}

// LockTables returns the statement that locks the tables against reads and writes.
func LockTables(tables []schema.Name) string {
	return "LOCK TABLES " + Join(tables, ", ", func(table schema.Name) string { return QuoteTable(table) + " WRITE" })
}

// Map returns what f makes of each element.
func Map[T, U any](all []T, f func(T) U) (results []U) {
	for _, one := range all {
		results = append(results, f(one))
	}
	return results
}

// Join spells each element with f, and puts the separator between them.
func Join[T any](all []T, separator string, f func(T) string) string {
	return strings.Join(Map(all, f), separator)
}

// AppendNew appends the elements that the list does not have yet.
func AppendNew[T comparable](list []T, elements ...T) []T {
	for _, element := range elements {
		if !slices.Contains(list, element) {
			list = append(list, element)
		}
	}
	return list
}

// Scan splits the output of a SHOW statement. Comments are scanned as code, since
// the server prints them only around clauses that belong to the definition.
func Scan(text string) sqlscan.Tokens {
	return sqlscan.Rules{NameQuotes: "`", StringQuotes: "'", Backslashes: true}.Scan(text)
}

// Split cuts a list at its own commas, and trims the white space around each element.
func Split(list sqlscan.Tokens) (elements []sqlscan.Tokens) {
	start, end := 0, 0
	for i, t := range list {
		switch {
		case t.Is(",") && t.Depth == list[0].Depth:
			elements, start, end = append(elements, list[start:end]), i+1, i+1
		case t.Kind != sqlscan.Space:
			end = i + 1
		case i == start:
			start, end = i+1, i+1
		}
	}
	return append(elements, list[start:end])
}

// FenceTrigger starts the name of a trigger that is part of a fence. Unlike gormflake's others, it is there to stay.
const FenceTrigger = "gormflake_fence_"

// GuardName is the name of the CHECK constraint against inserts without a key. It is unique in a database,
// as MySQL demands, and short enough for any table.
func GuardName(table string) string {
	return fmt.Sprintf("gormflake_key_required_%.6x", sha256.Sum256([]byte(table)))
}

// SwappedGuard follows "TABLE_chk_" in the name that an online widening on MySQL leaves that constraint with.
const SwappedGuard = "gormflake"

// IsGuard reports whether a table's constraint has one of those names.
func IsGuard(table, constraint string) bool {
	return constraint == GuardName(table) || constraint == table+"_chk_"+SwappedGuard
}
