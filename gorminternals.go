package gormflake

import (
	"reflect"
	"runtime"
	"strings"
	"sync"

	"gorm.io/gorm"
	"gorm.io/gorm/schema"
)

// This file holds the facts that GORM has and does not offer. Should a
// release hide them, these functions find nothing, and a test fails.

var schemaCache, _ = reflect.TypeFor[gorm.Config]().FieldByName("cacheStore")

// findParsedSchema calls found, until it returns true, for the models of the
// statement's table that GORM has met, in AutoMigrate or any query.
func findParsedSchema(stmt *gorm.Statement, found func(*schema.Schema) bool) {
	if schemaCache.Type != reflect.TypeFor[*sync.Map]() {
		return
	}
	cache := (*sync.Map)(reflect.ValueOf(stmt.Config).Elem().FieldByIndex(schemaCache.Index).UnsafePointer())
	cache.Range(func(_, value any) bool {
		s, ok := value.(*schema.Schema)
		// A generated join table has no type name, and GORM may still be writing to it.
		if !ok || s.ModelType.Name() == "" || s.Table[strings.LastIndexByte(s.Table, '.')+1:] != stmt.Table {
			return true
		}
		// This waits for a parse that is under way.
		s, err := schema.Parse(reflect.Zero(reflect.PointerTo(s.ModelType)).Interface(), cache, stmt.NamingStrategy)
		return err != nil || !found(s)
	})
}

// calledInBatches reports whether the running callback serves one batch of
// CreateInBatches, which looks like any other Create of a slice.
func calledInBatches() bool {
	return strings.Contains(callerOf("gorm.(*processor).Execute"), "CreateInBatches.func")
}

// calledByResolver reports whether Initialize was called for a source or a
// replica of dbresolver. It opens each with a copy of the application's
// configuration, plugins included, and then keeps only the pool.
func calledByResolver() bool {
	return strings.Contains(callerOf("gorm.io/gorm.Open"), "(*DBResolver).")
}

// callerOf returns the name of the function that made the nearest call to
// function, if that is among the last few.
func callerOf(function string) string {
	var callers [8]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers[:])])
	for {
		frame, more := frames.Next()
		if strings.HasSuffix(frame.Function, function) {
			frame, _ = frames.Next()
			return frame.Function
		}
		if !more {
			return ""
		}
	}
}
