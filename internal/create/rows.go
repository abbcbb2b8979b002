package create

import (
	"database/sql/driver"
	"fmt"
	"reflect"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/internal/idtext"
	"github.com/gormflake/gormflake/internal/model"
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
	maps := mapsOf(stmt, nil)
	if maps == nil {
		return structRows(stmt, stmt.ReflectValue)
	}
	return rows{stmt: stmt, maps: maps, count: len(maps)}
}

// mapsOf returns the maps that a statement writes, if any. A single one is
// appended to room, so that a caller who only looks need not allocate.
func mapsOf(stmt *gorm.Statement, room []map[string]any) []map[string]any {
	switch dest := stmt.Dest.(type) {
	case map[string]any:
		return append(room, dest)
	case *map[string]any:
		if dest != nil {
			return append(room, *dest)
		}
	case []map[string]any:
		return dest
	case *[]map[string]any:
		if dest != nil {
			return *dest
		}
	}
	return nil
}

func writesMaps(stmt *gorm.Statement) bool {
	var single [1]map[string]any
	return mapsOf(stmt, single[:0]) != nil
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
	if want := r.stmt.Schema.ModelType; t != want && !t.ConvertibleTo(want) {
		return fmt.Errorf("the model is %s and the row a %s: pass a %[1]s or a map[string]any: %[3]w",
			want, t, gorm.ErrInvalidData)
	}
	return nil
}

// id returns a row's value of f. That is 0 if it is empty or an SQL expression.
func (r *rows) id(i int, f *model.Field) (id int64) {
	if r.maps != nil {
		id, _ = toID(r.maps[i][r.mapKey(i, f)])
		return id
	}
	switch v := reflect.Indirect(model.FieldValue(r.at(i), f.Field)); {
	case v.CanInt():
		id = v.Int()
	case v.CanUint():
		id = int64(v.Uint())
	}
	return id
}

// value returns a row's value of f as GORM would send it, or nil.
func (r *rows) value(i int, f *model.Field) any {
	if r.maps != nil {
		return r.maps[i][r.mapKey(i, f)]
	}
	if v := model.FieldValue(r.at(i), f.Field); v.IsValid() {
		return v.Interface()
	}
	return nil
}

func (r *rows) empty(i int, f *model.Field) bool {
	if r.maps != nil {
		_, empty := toID(r.maps[i][r.mapKey(i, f)])
		return empty
	}
	v := reflect.Indirect(model.FieldValue(r.at(i), f.Field))
	return !v.IsValid() || v.IsZero()
}

func (r *rows) countEmpty(f *model.Field) (n int) {
	for i := range r.count {
		if r.empty(i, f) {
			n++
		}
	}
	return n
}

// AnyEmpty reports whether f is empty in a row of a Create.
func AnyEmpty(stmt *gorm.Statement, f *model.Field) bool {
	r := rowsOf(stmt)
	return r.count > 0 && !Fail(stmt.DB, r.validate()) && r.countEmpty(f) > 0
}

// settable reports whether the caller would see a change to the rows.
func (r *rows) settable() bool { return r.maps != nil || r.at(0).CanAddr() }

// setIfEmpty runs for every row of a batch, so it looks the usual kind of field up only once.
func (r *rows) setIfEmpty(i int, f *model.Field, id int64) bool {
	if r.maps == nil {
		if v := model.FieldValue(r.at(i), f.Field); v.CanInt() && v.Int() == 0 {
			v.SetInt(id)
			return true
		}
	}
	empty := r.empty(i, f)
	if empty {
		r.set(i, f, id)
	}
	return empty
}

// set with 0 empties the field. A pointer is replaced and not written through,
// since rows may share it.
func (r *rows) set(i int, f *model.Field, id int64) {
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
func (r *rows) mapKey(i int, f *model.Field) string {
	if _, ok := r.maps[i][f.DBName]; !ok {
		for key := range r.maps[i] {
			s := r.stmt.Schema
			if s == nil && strings.EqualFold(key, f.DBName) || s != nil && s.LookUpField(key) == f.Field {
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
			if v := model.FieldValue(r.at(i), f); v.IsValid() && !v.IsZero() {
				return true
			}
		}
	}
	return false
}

// toID reads an ID of any type that a driver accepts.
func toID(value any) (id int64, empty bool) {
	value, err := driver.DefaultParameterConverter.ConvertValue(value)
	switch v := value.(type) {
	case int64:
		return v, v == 0
	case float64: // as in decoded JSON
		if _, inexact := readInexact(v); !inexact {
			return int64(v), v == 0
		}
	case string, []byte:
		text := strings.TrimPrefix(strings.TrimSpace(fmt.Sprintf("%s", v)), "+")
		if wholeText.MatchString(text) {
			text, _, _ = strings.Cut(text, ".")
		}
		id, err := idtext.Parse(text)
		return id, text == "" || err == nil && id == 0
	}
	return 0, err == nil && value == nil
}
