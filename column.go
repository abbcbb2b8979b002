package gormflake

import (
	"errors"
	"slices"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/internal/dialect"
)

// GormDBDataType gives AutoMigrate a 64-bit integer without auto-increment. It
// follows an existing column where a change would do harm, and on MySQL takes
// the signedness of the key that it refers to. A type tag overrides it.
func (SnowflakeID) GormDBDataType(db *gorm.DB, f *schema.Field) string {
	if tagged := f.TagSettings; tagged["TYPE"] != "" || tagged["GENERATED"] != "" || f.AutoIncrement && tagged["AUTOINCREMENT"] != "" {
		return ""
	}
	switch engineOf(db) {
	case dialect.SQLite: // any change rebuilds the table, and dropping the old copy cascades
		if column, _ := existingColumn(db, f); strings.Contains(column.Type, "int") {
			return column.Type
		}
		return "integer"
	case dialect.MySQL:
		sqlType := "bigint"
		if unsigned(db, f, nil) {
			sqlType += " unsigned"
		}
		if f.PrimaryKey {
			alignReferences(db, f)
		}
		if column, _ := existingColumn(db, f); column.AutoIncrement {
			sqlType += " AUTO_INCREMENT"
		}
		return sqlType
	default:
		return "bigint"
	}
}

func existingColumn(db *gorm.DB, f *schema.Field) (catalog.Column, bool) {
	// A table that cannot be read counts as missing: the DDL will report why.
	columns, _ := tableNamed(db, f.Schema.Table).Columns(db.Statement.Context)
	column, ok := columns[strings.ToLower(f.DBName)]
	return column, ok
}

// unsigned reports whether f's column on MySQL is or will be unsigned. via are
// the foreign keys that led here, which may form a cycle.
func unsigned(db *gorm.DB, f *schema.Field, via []*schema.Field) bool {
	if column, ok := existingColumn(db, f); ok {
		return strings.Contains(column.Type, "unsigned")
	}
	if keys := referents(f); len(keys) > 0 && !slices.Contains(via, f) {
		return unsigned(db, keys[0], append(via, f))
	}
	return f.DataType == schema.Uint || strings.Contains(strings.ToLower(string(f.DataType)), "unsigned")
}

// alignReferences makes plain integers unsigned that refer to an unsigned column,
// if that is key or they are in key's model. GORM gives them the signedness of
// the key's Go type, and has no hook for them but this one. It reads a column's
// DataType only to migrate, and changes it under the same lock.
func alignReferences(db *gorm.DB, key *schema.Field) {
	for s := range parsedSchemas(db, "") {
		for _, f := range s.Fields {
			if f.IndirectFieldType == idType || !holdsID(f.FieldType) {
				continue
			}
			keys := referents(f)
			concerned := len(keys) > 0 && (keys[0] == key || f.Schema == key.Schema)
			if concerned && copyField(f).DataType == schema.Int && unsigned(db, f, nil) {
				f.Schema.Relationships.Mux.Lock()
				f.DataType = schema.Uint
				f.Schema.Relationships.Mux.Unlock()
			}
		}
	}
}

// CreateClauses makes a Create fail that would leave the field empty because
// the plugin was never registered. GORM calls it.
func (SnowflakeID) CreateClauses(f *schema.Field) []clause.Interface {
	if f != f.Schema.PrioritizedPrimaryField && f.TagSettings[tagKey] == "" && f.TagSettings[afterHooksKey] == "" {
		return nil
	}
	return []clause.Interface{pluginGuard{f}}
}

// pluginGuard is a clause that adds no SQL.
type pluginGuard struct{ field *schema.Field }

func (pluginGuard) Name() string               { return "gormflake:guard" }
func (pluginGuard) Build(clause.Builder)       {}
func (pluginGuard) MergeClause(*clause.Clause) {}

func (g pluginGuard) ModifyStatement(stmt *gorm.Statement) {
	if stmt.SQL.Len() > 0 || hasCallbacks(stmt.DB) {
		return
	}
	f, err := newField(g.field, false)
	if fail(stmt.DB, err) || f == nil {
		return
	}
	r := rowsOf(stmt)
	if r.count == 0 || fail(stmt.DB, r.validate()) {
		return
	}
	for i := range r.count {
		if _, empty := r.id(i, f); empty {
			fail(stmt.DB, f.explain(errors.New("nothing fills this SnowflakeID: call db.Use(gormflake.New()) and check its error, "+
				"or tag the field `gorm:\"snowflake:false\"`")))
			return
		}
	}
}
