package catalog

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
)

// The plugin's tests run this package's queries on every engine.

func TestNarrow(t *testing.T) {
	for sqlType, narrow := range map[string]bool{
		"int": true, "int(11) unsigned": true, "integer": true, "mediumint": true, "smallint": true,
		"double precision": true, "real": true,
		"decimal(18,0)": true, "numeric(20,2)": true, "varchar(18)": true, "character varying(10)": true,
		"bigint": false, "bigint(20) unsigned": false, "numeric": false, "decimal(19,0)": false, "char(19)": false,
		"text": false, "interval": false,
	} {
		require.Equal(t, narrow, Column{Type: sqlType}.Narrow(dialect.MySQL), sqlType)
	}
	for sqlType, narrow := range map[string]bool{"int": false, "smallint": false, "varchar(3)": false, "": false,
		"real": true, "float": true} {
		require.Equal(t, narrow, Column{Type: sqlType}.Narrow(dialect.SQLite), sqlType)
	}
}

var indexes = map[string][]string{
	"":                                   {""},
	"CREATE UNIQUE INDEX i ON t (a, b)":  {"a", "b", ""},
	"CREATE UNIQUE INDEX i ON t (a, (b)": {""},
	`CREATE UNIQUE INDEX "i(" ON [t(] (substr(a, 1, 2) DESC, b || ',)''' asc) where (c) IS NULL -- (why`: {
		"substr(a, 1, 2)", "b || ',)'''", "(c) IS NULL",
	},
	"CREATE UNIQUE INDEX i /* ( */ ON `t` (lower(short_desc))\nWHERE\nwhere_to > 0": {
		"lower(short_desc)", "where_to > 0",
	},
}

func TestSplitIndex(t *testing.T) {
	for statement, want := range indexes {
		parts, where := splitIndex(statement)
		require.Equal(t, want, append(parts, where), statement)
	}
}

func FuzzSplitIndex(f *testing.F) {
	for statement := range indexes {
		f.Add(statement)
	}
	f.Fuzz(func(t *testing.T, statement string) {
		parts, where := splitIndex(statement)
		if strings.Contains(statement, "--") || strings.Contains(statement, "/*") {
			return // comments are dropped
		}
		for _, text := range append(parts, where) {
			require.Contains(t, statement, text)
		}
	})
}
