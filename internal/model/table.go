package model

import (
	"iter"
	"reflect"
	"slices"
	"strings"
	"sync"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/dialect/catalog"
	"github.com/gormflake/gormflake/internal/sqlscan"
)

// EngineOf returns db's engine, or "" if it is not supported. GORM calls MariaDB MySQL.
func EngineOf(db *gorm.DB) dialect.Engine { return dialect.OfDialector(db.Name()) }

// InTransaction reports whether the statement runs in a transaction.
func InTransaction(stmt *gorm.Statement) bool {
	_, ok := stmt.ConnPool.(gorm.TxCommitter)
	return ok
}

// TableNamed returns a table on the connection of db's statement. Queries on it
// bypass dbresolver, which would send a read to a replica.
func TableNamed(db *gorm.DB, name string) catalog.Table {
	return catalog.Table{DB: db.Statement.ConnPool, Engine: EngineOf(db), Name: name, SQL: db.Statement.Quote(name)}
}

// TableOf returns the table that a Create or an update writes to, without any alias.
func TableOf(stmt *gorm.Statement) catalog.Table {
	name, expr := TargetOf(stmt)
	table := TableNamed(stmt.DB, name)
	var unquoted, sql string
	for i, token := range (sqlscan.Rules{NameQuotes: "`\""}).Scan(expr) {
		if token.Kind != sqlscan.Word && token.Kind != sqlscan.QuotedName && (i != 1 || !token.Is(".")) {
			break
		}
		unquoted, sql = unquoted+token.Value, sql+token.Text
	}
	if sql != "" && (!table.Engine.IgnoresTableExpr() || slices.Contains(stmt.BuildClauses, "UPDATE")) {
		table.Name, table.SQL = unquoted, sql
	}
	return table
}

// TargetOf returns the name of a Create's table, and the SQL for it if the statement has any.
func TargetOf(stmt *gorm.Statement) (name, expr string) {
	insert, _ := stmt.Clauses["INSERT"].Expression.(clause.Insert)
	if insert.Table.Name != "" && insert.Table.Name != clause.CurrentTable {
		return insert.Table.Name, ""
	}
	if stmt.TableExpr != nil {
		expr = stmt.TableExpr.SQL
	}
	return stmt.Table, expr
}

// unqualified returns a table's name without its schema's.
func unqualified(table string) string { return table[strings.LastIndexByte(table, '.')+1:] }

var schemaCache, _ = reflect.TypeFor[gorm.Config]().FieldByName("cacheStore")

// ParsedSchemas yields the models that GORM has parsed and that are wanted. It reads
// GORM's private cache, because no callback sees the models that AutoMigrate is given. Should a
// release of GORM change that cache, this finds nothing, and a test fails.
func ParsedSchemas(db *gorm.DB, wanted func(*schema.Schema) bool) iter.Seq[*schema.Schema] {
	return func(yield func(*schema.Schema) bool) {
		if schemaCache.Type != reflect.TypeFor[*sync.Map]() {
			return
		}
		cache := (*sync.Map)(reflect.ValueOf(db.Config).Elem().FieldByIndex(schemaCache.Index).UnsafePointer())
		cache.Range(func(_, value any) bool {
			s, ok := value.(*schema.Schema)
			// A generated join table has no type name, and GORM may still be writing to it.
			if !ok || s.ModelType.Name() == "" || !wanted(s) {
				return true
			}
			// Parsing again waits for a parse that another goroutine has begun.
			s, err := schema.Parse(reflect.Zero(reflect.PointerTo(s.ModelType)).Interface(), cache, db.NamingStrategy)
			return err != nil || yield(s)
		})
	}
}
