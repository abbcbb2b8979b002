package mysql

import (
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/schema"
)

func tableNames(tables ...string) []schema.Name {
	names := make([]schema.Name, len(tables))
	for i, table := range tables {
		names[i].Table = table
	}
	return names
}

func tableOf(name schema.Name) string { return name.Table }

func mapped[T any](all []T, f func(T) string) []string {
	texts := make([]string, len(all))
	for i, one := range all {
		texts[i] = f(one)
	}
	return texts
}

func joined[T any](all []T, separator string, f func(T) string) string {
	return strings.Join(mapped(all, f), separator)
}

func splitCommas(text string) []string { return strings.Split(text, ",") }

func alterTable(table string, clauses ...string) []string {
	if len(clauses) == 0 {
		return nil
	}
	return []string{"ALTER TABLE " + quote(table) + " " + strings.Join(clauses, ", ")}
}

// alterInPlace keeps a server's preference for copying out of a change that the application waits for.
func alterInPlace(table string, clauses ...string) []string {
	if len(clauses) == 0 {
		return nil
	}
	return alterTable(table, append(clauses, "ALGORITHM = INPLACE")...)
}
