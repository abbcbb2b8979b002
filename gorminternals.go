package gormflake

import (
	"iter"
	"reflect"
	"runtime"
	"strings"
	"sync"

	"gorm.io/gorm"
	"gorm.io/gorm/schema"
)

// This file holds the two facts that GORM has and does not offer. Should a
// release hide them, these functions find nothing, and a test fails.

// parsedSchemas yields the models of the statement's table that GORM has met,
// in AutoMigrate or any query.
func parsedSchemas(stmt *gorm.Statement) iter.Seq[*schema.Schema] {
	return func(yield func(*schema.Schema) bool) {
		private := reflect.ValueOf(stmt.Config).Elem().FieldByName("cacheStore")
		if !private.IsValid() || private.Type() != reflect.TypeFor[*sync.Map]() {
			return
		}
		cache := (*sync.Map)(private.UnsafePointer())
		cache.Range(func(_, value any) bool {
			s, ok := value.(*schema.Schema)
			// A generated join table has no type name, and GORM may still be writing to it.
			if !ok || s.ModelType.Name() == "" || s.Table[strings.LastIndexByte(s.Table, '.')+1:] != stmt.Table {
				return true
			}
			s, err := schema.Parse(reflect.New(s.ModelType).Interface(), cache, stmt.NamingStrategy) // waits for a parse under way
			return err != nil || yield(s)
		})
	}
}

// calledInBatches reports whether the running callback serves one batch of
// CreateInBatches, which looks like any other Create of a slice.
func calledInBatches() bool {
	var callers [8]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers[:])])
	for {
		frame, more := frames.Next()
		if strings.HasSuffix(frame.Function, "gorm.(*processor).Execute") {
			frame, _ = frames.Next()
			return strings.Contains(frame.Function, "CreateInBatches.func")
		}
		if !more {
			return false
		}
	}
}
