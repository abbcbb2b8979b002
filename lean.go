package gormflake

import (
	"context"
	"maps"
	"reflect"
	"slices"

	"gorm.io/gorm/schema"
)

// leanSchema returns the schema with which a plain INSERT of filled rows is
// built. GORM expects the database to supply an integer key, so it sets such a
// column aside and reads it back, which can double the time of a batch. In this
// copy the filled fields are ordinary columns, and a SnowflakeID reaches the
// driver as an int64.
func leanSchema(s *schema.Schema, filled []*field) *schema.Schema {
	isFilled := func(sf *schema.Field) bool {
		return slices.ContainsFunc(filled, func(f *field) bool { return f.Field == sf })
	}
	// Field by field, since other goroutines use the original's lock.
	lean := &schema.Schema{
		Name: s.Name, ModelType: s.ModelType, Table: s.Table, DBNames: s.DBNames, CreateClauses: s.CreateClauses,
		Fields: s.Fields, FieldsByName: s.FieldsByName, FieldsByBindName: s.FieldsByBindName,
		PrimaryFields: s.PrimaryFields, PrimaryFieldDBNames: s.PrimaryFieldDBNames, PrioritizedPrimaryField: s.PrioritizedPrimaryField,
		FieldsByDBName:           maps.Clone(s.FieldsByDBName),
		FieldsWithDefaultDBValue: slices.DeleteFunc(slices.Clone(s.FieldsWithDefaultDBValue), isFilled),
	}
	for column, sf := range s.FieldsByDBName {
		if !isFilled(sf) && sf.FieldType != idType {
			continue
		}
		changed := copyField(sf)
		changed.HasDefaultValue = sf.HasDefaultValue && !isFilled(sf)
		if sf.FieldType == idType && sf.Serializer == nil {
			changed.ValueOf = func(_ context.Context, row reflect.Value) (any, bool) {
				if v := peek(row, sf); v.IsValid() {
					return v.Int(), v.Int() == 0
				}
				return nil, true
			}
		}
		lean.FieldsByDBName[column] = changed
		if sf == s.PrioritizedPrimaryField {
			lean.PrioritizedPrimaryField = changed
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
