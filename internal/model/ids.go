package model

import (
	"reflect"
	"slices"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"
)

// NamesReference reports whether a column is named as GORM names a foreign key.
func NamesReference(column string) bool { return strings.HasSuffix(strings.ToLower(column), "_id") }

// HoldsIDs reports whether the field or column of that name is filled, is a SnowflakeID, or may refer to one.
// The name counts too, because GORM knows of a has-many's foreign key only once it has met the owner.
func (r *Registry) HoldsIDs(s *schema.Schema, name string) bool {
	f := s.LookUpField(name)
	if f == nil {
		f = s.LookUpField(strings.ToLower(unqualified(name))) // the database may ignore the case
	}
	if f == nil {
		return false
	}
	isID := func(f *schema.Field) bool {
		filled, _ := NewField(f, r.IDType, r.listed[f.Schema.ModelType])
		return filled != nil || f.IndirectFieldType == r.IDType
	}
	integer := f.GORMDataType == schema.Int || f.GORMDataType == schema.Uint
	return isID(f) || slices.ContainsFunc(ReferencedKeys(f), isID) || integer && NamesReference(f.DBName)
}

var initialFields = func() (fields []int) {
	for _, name := range []string{"attrs", "assigns"} {
		f, _ := reflect.TypeFor[gorm.Statement]().FieldByName(name)
		if f.Type == reflect.TypeFor[[]any]() {
			fields = append(fields, f.Index[0])
		}
	}
	return fields
}()

// InitialValues returns what Attrs and Assign were given, which FirstOrCreate has converted to the fields'
// types before any callback runs. Should a release of GORM rename these private fields, a test fails.
func InitialValues(stmt *gorm.Statement) (values []clause.Expression) {
	for _, i := range initialFields {
		given := *(*[]any)(reflect.ValueOf(stmt).Elem().Field(i).Addr().UnsafePointer())
		for j, value := range given {
			switch v := value.(type) {
			case string: // a column, followed by its value
				if j == 0 && len(given) == 2 {
					values = append(values, clause.Eq{Column: v, Value: given[1]})
				}
			case clause.Expression, map[string]any, map[string]string, map[any]any:
				values = append(values, stmt.BuildCondition(v)...)
			}
		}
	}
	return values
}
