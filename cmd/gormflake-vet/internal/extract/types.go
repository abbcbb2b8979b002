package extract

import (
	"go/types"
	"strings"
)

// maxDepth ends the descent into a type that holds itself, such as type T []T.
const maxDepth = 6

var anyType = types.Universe.Lookup("any").Type()

func typeText(t types.Type) string {
	if t == nil {
		return ""
	}
	return types.TypeString(t, (*types.Package).Name)
}

// qualified returns the import path and name of a named type, and "" for any other.
func qualified(t types.Type) string {
	named, ok := types.Unalias(t).(*types.Named)
	if !ok || named.Obj().Pkg() == nil {
		return ""
	}
	return named.Obj().Pkg().Path() + "." + named.Obj().Name()
}

func deref(t types.Type) types.Type {
	if pointer, ok := t.Underlying().(*types.Pointer); ok {
		return pointer.Elem()
	}
	return t
}

func isNullable(t types.Type) bool { return strings.HasPrefix(qualified(t), "database/sql.Null") }

// element returns what a pointer, a collection or an sql.Null holds, and nil for any other type.
func element(t types.Type) types.Type {
	switch u := t.Underlying().(type) {
	case interface{ Elem() types.Type }:
		return u.Elem()
	case *types.Struct:
		if isNullable(t) && u.NumFields() > 0 {
			return u.Field(0).Type()
		}
	}
	return nil
}

// leaf returns the innermost element of t.
func leaf(t types.Type) types.Type {
	for range maxDepth {
		inner := element(t)
		if inner == nil {
			break
		}
		t = inner
	}
	return t
}

func isCollection(t types.Type) bool { return element(deref(t)) != nil && !isNullable(deref(t)) }

func isSnowflake(t types.Type) bool { return qualified(leaf(t)) == gormflakePath+".SnowflakeID" }

func is(t types.Type, info types.BasicInfo) bool {
	basic, ok := t.Underlying().(*types.Basic)
	return ok && basic.Info()&info != 0
}

// isNumber leaves out bytes, which hold an ID's text or its parts and never the ID.
func isNumber(t types.Type) bool {
	return is(t, types.IsInteger|types.IsFloat) && !types.Identical(t.Underlying(), types.Typ[types.Byte])
}

// isNarrow reports whether t is a number that cannot hold every ID. An int counts as 64 bits.
func isNarrow(t types.Type) bool {
	if !isNumber(t) {
		return false
	}
	switch t.Underlying().(*types.Basic).Kind() {
	case types.Int8, types.Int16, types.Int32, types.Uint16, types.Uint32, types.Float32, types.Float64:
		return true
	}
	return false
}

// carries reports whether values of t are worth following.
func carries(t types.Type) bool {
	t = leaf(t)
	if types.IsInterface(t) {
		return !types.Identical(t, types.Universe.Lookup("error").Type()) && qualified(t) != "context.Context"
	}
	return isNumber(t) || is(t, types.IsString) || strings.HasSuffix(qualified(t), "Stmt")
}

// takesAnything reports whether t is an empty interface or a type parameter.
func takesAnything(t types.Type) bool {
	constraint, ok := t.Underlying().(*types.Interface)
	return ok && constraint.NumMethods() == 0
}

func hasMethod(t types.Type, name string) bool {
	object, _, _ := types.LookupFieldOrMethod(t, true, nil, name)
	_, ok := object.(*types.Func)
	return ok
}

func writesOwnJSON(t types.Type) bool {
	return hasMethod(t, "MarshalJSON") || hasMethod(t, "MarshalText")
}

// jsonLeaf is the innermost element of t, or nil if a type on the way writes its own JSON.
func jsonLeaf(t types.Type) types.Type {
	for range maxDepth {
		if writesOwnJSON(t) {
			return nil
		}
		inner := element(t)
		if inner == nil {
			break
		}
		t = inner
	}
	return t
}

func isJSONNumber(t types.Type) bool {
	t = jsonLeaf(t)
	return t != nil && isNumber(t)
}

func structOf(t types.Type) *types.Struct {
	s, _ := leaf(t).Underlying().(*types.Struct)
	return s
}
