package gormflake

import (
	"reflect"
	"unsafe"

	"gorm.io/gorm/schema"
)

// cells is one field in all the rows of a Create. Where a row holds it as a plain
// integer, it is reached by its address: reflection would add 3% to a batch.
type cells struct {
	rows  *rows
	field *field
	// first is the row or the slice's first element, or nil if the field takes reflection.
	first    unsafe.Pointer
	stride   uintptr
	pointers bool // the elements point to the rows
}

// offsetOf returns a field's place in its model, unless a pointer leads to it.
func offsetOf(f *schema.Field) (offset uintptr, plain bool) {
	t := f.Schema.ModelType
	for _, i := range f.StructField.Index {
		if i < 0 || t.Kind() != reflect.Struct { // below 0 is GORM's mark for an embedded pointer
			return 0, false
		}
		offset, t = offset+t.Field(i).Offset, t.Field(i).Type
	}
	return offset, t.Kind() != reflect.Pointer
}

// cells needs rows that validate has accepted, which have the layout of f's model.
func (r *rows) cells(f *field) cells {
	c := cells{rows: r, field: f}
	switch kind := r.structs.Kind(); {
	case !f.plain:
	case kind == reflect.Struct && r.structs.CanAddr():
		c.first = unsafe.Pointer(r.structs.UnsafeAddr())
	case kind == reflect.Slice && r.structs.Len() >= r.count: // a hook can change the slice
		element := r.structs.Type().Elem()
		c.first, c.stride, c.pointers = r.structs.UnsafePointer(), element.Size(), element.Kind() == reflect.Pointer
	}
	return c
}

func (c *cells) at(i int) *int64 {
	row := unsafe.Add(c.first, uintptr(i)*c.stride)
	if c.pointers {
		row = *(*unsafe.Pointer)(row)
	}
	return (*int64)(unsafe.Add(row, c.field.offset))
}

func (c *cells) empty(i int) bool {
	if c.first != nil {
		return *c.at(i) == 0
	}
	_, empty := c.rows.id(i, c.field)
	return empty
}

func (c *cells) set(i int, id int64) {
	if c.first != nil {
		*c.at(i) = id
	} else {
		c.rows.set(i, c.field, id)
	}
}
