package gormflake

import (
	"database/sql/driver"
	"fmt"
	"reflect"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/schema"
)

// rows is the argument of a Create, in any of its shapes: a struct, a slice or
// array of structs or of pointers to them, a map, or a slice of maps.
type rows struct {
	stmt    *gorm.Statement
	structs reflect.Value
	maps    []map[string]any
	count   int
}

// rowsOf finds no rows in an argument that GORM will refuse.
func rowsOf(stmt *gorm.Statement) rows {
	r := rows{stmt: stmt}
	switch dest := stmt.Dest.(type) {
	case map[string]any:
		r.maps = []map[string]any{dest}
	case *map[string]any:
		r.maps = []map[string]any{*dest}
	case []map[string]any:
		r.maps = dest
	case *[]map[string]any:
		r.maps = *dest
	default:
		return structRows(stmt, stmt.ReflectValue)
	}
	r.count = len(r.maps)
	return r
}

func structRows(stmt *gorm.Statement, value reflect.Value) rows {
	r := rows{stmt: stmt, structs: reflect.Indirect(value)}
	switch kind := r.structs.Kind(); {
	case stmt.Schema == nil:
	case kind == reflect.Struct:
		r.count = 1
	case kind == reflect.Slice, kind == reflect.Array:
		r.count = r.structs.Len()
	}
	return r
}

// at returns a struct row. It is invalid for a nil element.
func (r *rows) at(i int) reflect.Value {
	if r.structs.Kind() == reflect.Struct {
		return r.structs
	}
	return reflect.Indirect(r.structs.Index(i))
}

// address is equal for two entries that are one struct or map.
func (r *rows) address(i int) uintptr {
	if r.maps != nil {
		return reflect.ValueOf(r.maps[i]).Pointer()
	}
	return r.at(i).UnsafeAddr()
}

// validate returns an error unless the methods below can read every row.
func (r *rows) validate() error {
	for i, row := range r.maps {
		if row == nil {
			return fmt.Errorf("map #%d is nil: %w", i, gorm.ErrInvalidData)
		}
	}
	if r.maps != nil {
		return nil
	}
	t := r.structs.Type()
	if t.Kind() != reflect.Struct {
		t = t.Elem()
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
		for i := range r.count {
			if r.structs.Index(i).IsNil() {
				return fmt.Errorf("slice data #%d is nil: %w", i, gorm.ErrInvalidData)
			}
		}
	}
	if model := r.stmt.Schema.ModelType; t != model && !t.ConvertibleTo(model) {
		return fmt.Errorf("the model is %s and the row a %s: pass a %[1]s or a map[string]any: %[3]w", model, t, gorm.ErrInvalidData)
	}
	return nil
}

// id returns a row's value of f. It is 0 yet not empty for an SQL expression.
func (r *rows) id(i int, f *field) (id int64, empty bool) {
	if r.maps != nil {
		return toID(r.maps[i][r.mapKey(i, f)])
	}
	switch v := reflect.Indirect(peek(r.at(i), f.Field)); {
	case v.CanInt():
		id = v.Int()
	case v.CanUint():
		id = int64(v.Uint())
	}
	return id, id == 0
}

// settable reports whether the caller would see a change to the rows.
func (r *rows) settable() bool { return r.maps != nil || r.at(0).CanAddr() }

// set with 0 empties the field. A pointer is replaced and not written through,
// since rows may share it.
func (r *rows) set(i int, f *field, id int64) {
	if r.maps != nil {
		if key := r.mapKey(i, f); id == 0 {
			delete(r.maps[i], key)
		} else {
			r.maps[i][key] = id
		}
		return
	}
	v := f.ReflectValueOf(r.stmt.Context, r.at(i))
	if id != 0 && v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	switch {
	case id == 0:
		v.SetZero()
	case v.CanInt():
		v.SetInt(id)
	default:
		v.SetUint(uint64(id))
	}
}

// mapKey returns the name under which a map row has f, or else f's column.
func (r *rows) mapKey(i int, f *field) string {
	if _, ok := r.maps[i][f.DBName]; !ok {
		for key := range r.maps[i] {
			if s := r.stmt.Schema; strings.EqualFold(key, f.DBName) && s == nil || s != nil && s.LookUpField(key) == f.Field {
				return key
			}
		}
	}
	return f.DBName
}

// holdAny reports whether a struct row has one of the fields set.
func (r *rows) holdAny(fields []*schema.Field) bool {
	if len(fields) == 0 || r.count == 0 || r.maps != nil || r.validate() != nil {
		return false
	}
	for _, f := range fields {
		for i := range r.count {
			if v := peek(r.at(i), f); v.IsValid() && !v.IsZero() {
				return true
			}
		}
	}
	return false
}

// peek returns a field of a struct, or an invalid value if there is none. GORM's
// own accessors allocate, or create the embedded structs on the way.
func peek(v reflect.Value, f *schema.Field) reflect.Value {
	for _, i := range f.StructField.Index {
		if v.Kind() == reflect.Pointer {
			v = v.Elem()
		}
		if v.Kind() != reflect.Struct {
			return reflect.Value{}
		}
		if i < 0 { // GORM's mark for an embedded pointer
			i = -i - 1
		}
		v = v.Field(i)
	}
	return v
}

// toID reads an ID of any type that a driver accepts.
func toID(value any) (id int64, empty bool) {
	value, err := driver.DefaultParameterConverter.ConvertValue(value)
	if err != nil {
		return 0, false
	}
	if value == "" || value == 0.0 { // as decoded forms and JSON have them
		return 0, true
	}
	var scanned SnowflakeID
	err = scanned.Scan(value)
	return int64(scanned), err == nil && scanned == 0
}
