package gormflake

import (
	"regexp"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/internal/dialect"
)

const namePattern = "(?:`[^`]+`|\"[^\"]+\"|[\\pL\\pN_$]+)+"

var (
	// leadingTable is the table in the argument of Table, without an alias.
	leadingTable = regexp.MustCompile(`^` + namePattern + `(?:\.` + namePattern + `)?`)
	unquote      = strings.NewReplacer("`", "", `"`, "")
)

// engineOf does not tell MariaDB from MySQL. It is empty for other dialects.
func engineOf(db *gorm.DB) dialect.Engine {
	switch engine := dialect.Engine(db.Name()); engine {
	case dialect.SQLite, dialect.MySQL, dialect.Postgres:
		return engine
	default:
		return ""
	}
}

// tableNamed returns a table on the connection of db's statement. Querying it
// directly passes by dbresolver, which would send a read to a replica.
func tableNamed(db *gorm.DB, name string) catalog.Table {
	return catalog.Table{DB: db.Statement.ConnPool, Engine: engineOf(db), Name: name, SQL: db.Statement.Quote(name)}
}

// tableOf returns the table that a Create writes to.
func tableOf(stmt *gorm.Statement) catalog.Table {
	name, expr := targetOf(stmt)
	t := tableNamed(stmt.DB, name)
	if table := leadingTable.FindString(expr); table != "" && t.Engine != dialect.SQLite { // whose dialect ignores the expression
		t.Name, t.SQL = unquote.Replace(table), table
	}
	return t
}

// targetOf returns the table's name, and the SQL for it if the statement has any.
func targetOf(stmt *gorm.Statement) (name, expr string) {
	if insert, _ := stmt.Clauses["INSERT"].Expression.(clause.Insert); insert.Table.Name != "" && insert.Table.Name != clause.CurrentTable {
		return insert.Table.Name, ""
	}
	if stmt.TableExpr != nil {
		expr = stmt.TableExpr.SQL
	}
	return stmt.Table, expr
}

// unqualified returns a table's name without its schema's.
func unqualified(table string) string { return table[strings.LastIndexByte(table, '.')+1:] }
