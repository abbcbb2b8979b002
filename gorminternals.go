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

var schemaCache, _ = reflect.TypeFor[gorm.Config]().FieldByName("cacheStore")

// parsedSchemas yields the models that GORM has met, of one table or, for "", of
// all. No callback or hook sees the model of a tagged integer in AutoMigrate.
func parsedSchemas(db *gorm.DB, table string) iter.Seq[*schema.Schema] {
	return func(yield func(*schema.Schema) bool) {
		if schemaCache.Type != reflect.TypeFor[*sync.Map]() {
			return
		}
		cache := (*sync.Map)(reflect.ValueOf(db.Config).Elem().FieldByIndex(schemaCache.Index).UnsafePointer())
		cache.Range(func(_, value any) bool {
			s, ok := value.(*schema.Schema)
			// A generated join table has no type name, and GORM may still be writing to it.
			if !ok || s.ModelType.Name() == "" || table != "" && unqualified(s.Table) != table {
				return true
			}
			// This waits for a parse that is under way.
			s, err := schema.Parse(reflect.Zero(reflect.PointerTo(s.ModelType)).Interface(), cache, db.NamingStrategy)
			return err != nil || yield(s)
		})
	}
}

// calledInBatches reports whether the running callback serves one batch of
// CreateInBatches. Its statement is just like that of a caller's own Create of a
// slice in a transaction, whose rows may stay stored when a later Create fails.
func calledInBatches() bool {
	var callers [6]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers[:])])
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
