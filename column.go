package gormflake

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/internal/create"
	"github.com/gormflake/gormflake/internal/dialect/catalog"
	"github.com/gormflake/gormflake/internal/model"
)

var idType = reflect.TypeFor[SnowflakeID]()

// GormDBDataType gives AutoMigrate a 64-bit integer without auto-increment. It
// follows an existing column where a change would do harm, and on MySQL takes
// the signedness of the key that it refers to. A type tag overrides it.
func (SnowflakeID) GormDBDataType(db *gorm.DB, f *schema.Field) string {
	tagged := f.TagSettings
	if tagged["TYPE"] != "" || tagged["GENERATED"] != "" || f.AutoIncrement && tagged["AUTOINCREMENT"] != "" {
		return ""
	}
	engine, sqlType := model.EngineOf(db), "bigint"
	if engine.HasOneIntegerType() {
		return sqliteType(db, f)
	}
	if engine.HasUnsignedIntegers() {
		if unsigned(db, f, nil) {
			sqlType += " unsigned"
		}
		if f.PrimaryKey {
			alignReferences(db, f)
		}
		if column, _ := existingColumn(db, f); column.AutoIncrement {
			sqlType += " AUTO_INCREMENT"
		}
	}
	return sqlType
}

// sqliteType makes the key of a new table refuse a row that has none. SQLite numbers such
// a row if the key's type is integer, and stores NULL in any other key that does not forbid it.
func sqliteType(db *gorm.DB, f *schema.Field) string {
	columns, _ := model.TableNamed(db, f.Schema.Table).Columns(db.Statement.Context)
	sqlType := "integer"
	options, _ := db.Get("gorm:table_options")
	switch existing := columns[strings.ToLower(f.DBName)].Type; {
	case strings.Contains(existing, "int"): // any change rebuilds the table, and dropping the old one cascades
		sqlType = existing
	case !f.PrimaryKey || len(columns) > 0 || optedOut(f):
	case strings.Contains(strings.ToUpper(fmt.Sprint(options)), "STRICT"): // such a table knows no bigint
		sqlType = "int"
	default:
		sqlType = "bigint"
	}
	if f.PrimaryKey && !f.NotNull && (sqlType == "bigint" || sqlType == "int") {
		sqlType += " NOT NULL"
	}
	return sqlType
}

// optedOut reports whether a field is tagged snowflake:false. Such a key may rely on SQLite's numbering.
func optedOut(f *schema.Field) bool {
	on, isSwitch := model.TagSwitch(model.TagKey, f.TagSettings[model.TagKey])
	return isSwitch && !on
}

func existingColumn(db *gorm.DB, f *schema.Field) (catalog.Column, bool) {
	// A table that cannot be read counts as missing: the DDL will report why.
	columns, _ := model.TableNamed(db, f.Schema.Table).Columns(db.Statement.Context)
	column, ok := columns[strings.ToLower(f.DBName)]
	return column, ok
}

// unsigned reports whether f's column on MySQL is or will be unsigned. via are
// the foreign keys that led here, which may form a cycle.
func unsigned(db *gorm.DB, f *schema.Field, via []*schema.Field) bool {
	if column, ok := existingColumn(db, f); ok {
		return strings.Contains(column.Type, "unsigned")
	}
	if keys := model.ReferencedKeys(f); len(keys) > 0 && !slices.Contains(via, f) {
		return unsigned(db, keys[0], append(via, f))
	}
	return f.DataType == schema.Uint || strings.Contains(strings.ToLower(string(f.DataType)), "unsigned")
}

// alignReferences makes a plain integer field unsigned if it refers to an unsigned column, and
// either refers to key or is in key's model. GORM would give it the signedness of the key's Go
// type, and offers no hook for such a field. Changing DataType is safe: GORM reads it only to
// migrate, and changes it under the same lock.
func alignReferences(db *gorm.DB, key *schema.Field) {
	for s := range model.ParsedSchemas(db, func(*schema.Schema) bool { return true }) {
		for _, f := range s.Fields {
			if f.IndirectFieldType == idType || !model.HoldsID(f.FieldType) {
				continue
			}
			keys := model.ReferencedKeys(f)
			concerned := len(keys) > 0 && (keys[0] == key || f.Schema == key.Schema)
			if concerned && model.CopyField(f).DataType == schema.Int && unsigned(db, f, nil) {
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
	tagged := f.TagSettings[model.TagKey] != "" || f.TagSettings[model.AfterHooksKey] != ""
	if !tagged && f != f.Schema.PrioritizedPrimaryField {
		return nil
	}
	return []clause.Interface{pluginGuard{f}}
}

// pluginGuard is a clause that adds no SQL.
type pluginGuard struct{ field *schema.Field }

func (pluginGuard) Name() string               { return model.GuardClause }
func (pluginGuard) Build(clause.Builder)       {}
func (pluginGuard) MergeClause(*clause.Clause) {}

func (g pluginGuard) ModifyStatement(stmt *gorm.Statement) {
	if stmt.SQL.Len() > 0 || hasCallbacks(stmt.DB) {
		return
	}
	f, err := model.NewField(g.field, idType, false)
	if f != nil && create.AnyEmpty(stmt, f) {
		err = f.Wrap(errors.New("nothing fills this SnowflakeID: call db.Use(gormflake.New()) and check its error, " +
			"or tag the field `gorm:\"snowflake:false\"`"))
	}
	create.Fail(stmt.DB, err)
}
