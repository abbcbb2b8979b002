package create

import (
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"weak"

	"gorm.io/gorm"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/internal/model"
)

// lostID is an ID whose row was not stored after all.
type lostID struct {
	field *schema.Field
	id    int64
}

// undo empties, after a failure, the fields that were filled in the rows and
// their associations, and the foreign keys to which GORM copied them.
func undo(failed []*Creation) {
	failed = withChildren(failed)
	lost := map[lostID]bool{}
	for _, c := range failed {
		for _, f := range c.Fields {
			for row := 0; row < c.count && !c.committed; row++ {
				lost[lostID{f.Field, c.unfill(row, f)}] = true
			}
		}
	}
	for _, c := range failed {
		c.dropReferences(lost)
	}
}

// withChildren returns the creations that are not nil, and all their descendants.
func withChildren(creations []*Creation) (all []*Creation) {
	for _, c := range creations {
		if c != nil {
			all = append(append(all, c), withChildren(c.children)...)
		}
	}
	return all
}

func (c *Creation) dropReferences(lost map[lostID]bool) {
	if c.maps != nil {
		return
	}
	c.rows = structRows(c.stmt, c.structs) // RETURNING * may have shortened a slice
	for _, rel := range model.Relations(c.stmt.Schema) {
		if rel.JoinTable != nil {
			continue
		}
		for i := range c.count {
			holders := structRows(c.stmt, c.at(i))
			if rel.Type != schema.BelongsTo {
				holders = structRows(c.stmt, model.FieldValue(c.at(i), rel.Field))
			}
			for j := range holders.count {
				for _, ref := range rel.References {
					dropReference(model.FieldValue(holders.at(j), ref.ForeignKey), ref.PrimaryKey, lost)
				}
			}
		}
	}
}

func dropReference(foreignKey reflect.Value, key *schema.Field, lost map[lostID]bool) {
	if !foreignKey.CanSet() {
		return
	}
	if id, _ := toID(foreignKey.Interface()); id != 0 && lost[lostID{key, id}] {
		foreignKey.SetZero()
	}
}

// batches remembers the finished batches of each CreateInBatches under way, since a later batch
// that fails rolls them back. The batches of one call share a gorm.Config. Nothing marks the
// last batch, so they are forgotten when that Config is garbage collected.
type batches struct {
	mu   sync.Mutex
	done map[weak.Pointer[gorm.Config]][]*Creation
}

// add records c if it is such a batch.
func (b *batches) add(c *Creation) {
	stmt := c.stmt
	if stmt.ReflectValue.Kind() != reflect.Slice || !model.InTransaction(stmt) || !calledInBatches() {
		return
	}
	for _, done := range withChildren([]*Creation{c}) {
		done.stmt = &gorm.Statement{Schema: done.stmt.Schema} // the whole statement would keep its Config alive
	}
	call := weak.Make(stmt.Config)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.done[call] == nil {
		runtime.AddCleanup(stmt.Config, b.forget, call)
	}
	if b.done == nil {
		b.done = map[weak.Pointer[gorm.Config]][]*Creation{}
	}
	b.done[call] = append(b.done[call], c)
}

// before returns the batches that preceded the statement in its call.
func (b *batches) before(stmt *gorm.Statement) []*Creation {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clip(b.done[weak.Make(stmt.Config)])
}

func (b *batches) forget(call weak.Pointer[gorm.Config]) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.done, call)
}

// calledInBatches reports whether the running callback serves one batch of CreateInBatches. Only
// the stack shows that: the statement is just like a caller's own Create of a slice in a
// transaction, whose rows may stay stored when a later Create fails. Should a release of GORM
// rename these functions, this reports false, and a test fails.
func calledInBatches() bool {
	var callers [8]uintptr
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
