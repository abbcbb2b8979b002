package gormflake

import (
	"context"
	"maps"
	"reflect"
	"slices"

	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"
)

// leanSchema returns the schema with which a plain INSERT of filled rows is
// built. GORM expects the database to supply an integer key, so it sets such a
// column aside and reads it back, which can double the time of a batch. In this
// copy the filled fields are ordinary columns, and their values reach the
// driver as plain integers.
func leanSchema(s *schema.Schema, filled []*field) *schema.Schema {
	isFilled := func(sf *schema.Field) bool {
		return slices.ContainsFunc(filled, func(f *field) bool { return f.Field == sf })
	}
	isGuard := func(c clause.Interface) bool { return c.Name() == pluginGuard{}.Name() }
	// Field by field, since other goroutines use the original's lock.
	lean := &schema.Schema{
		Name: s.Name, ModelType: s.ModelType, Table: s.Table, DBNames: s.DBNames,
		Fields: s.Fields, FieldsByName: s.FieldsByName, FieldsByBindName: s.FieldsByBindName,
		PrimaryFields: s.PrimaryFields, PrimaryFieldDBNames: s.PrimaryFieldDBNames, PrioritizedPrimaryField: s.PrioritizedPrimaryField,
		CreateClauses:            slices.DeleteFunc(slices.Clone(s.CreateClauses), isGuard),
		FieldsByDBName:           maps.Clone(s.FieldsByDBName),
		FieldsWithDefaultDBValue: slices.DeleteFunc(slices.Clone(s.FieldsWithDefaultDBValue), isFilled),
	}
	for _, f := range filled {
		plain := copyField(f.Field)
		plain.HasDefaultValue = false
		if f.FieldType == idType && plain.DataType == schema.Int {
			plain.ValueOf = func(_ context.Context, row reflect.Value) (any, bool) {
				id := peek(row, f.Field).Int()
				return id, id == 0
			}
		}
		lean.FieldsByDBName[f.DBName] = plain
		if f.isKey() {
			lean.PrioritizedPrimaryField = plain
		}
	}
	return lean
}

// copyField takes the lock under which GORM changes a foreign key when it first
// meets the other model.
func copyField(f *schema.Field) *schema.Field {
	f.Schema.Relationships.Mux.RLock()
	defer f.Schema.Relationships.Mux.RUnlock()
	return new(*f)
}
