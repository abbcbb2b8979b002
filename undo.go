package gormflake

import (
	"reflect"
	"runtime"
	"slices"
	"sync"
	"weak"

	"gorm.io/gorm"
	"gorm.io/gorm/schema"
)

// lostID is an ID whose row was not stored after all.
type lostID struct {
	field *schema.Field
	id    int64
}

// undo empties, after a failure, the fields that were filled in the rows and
// their associations, and the foreign keys to which GORM copied them.
func undo(failed []*creation) {
	lost := map[lostID]bool{}
	walk(failed, func(c *creation) {
		if c.durable {
			return
		}
		for _, f := range c.fields {
			for row := range c.count {
				lost[lostID{f.Field, c.unfill(row, f)}] = true
			}
		}
	})
	walk(failed, func(c *creation) { c.dropReferences(lost) })
}

// walk visits the creations that are not nil, and their children.
func walk(creations []*creation, visit func(*creation)) {
	for _, c := range creations {
		if c != nil {
			visit(c)
			walk(c.children, visit)
		}
	}
}

func (c *creation) dropReferences(lost map[lostID]bool) {
	if c.maps != nil {
		return
	}
	c.rows = structRows(c.stmt, c.structs) // RETURNING * may have shortened a slice
	for _, rel := range relations(c.stmt.Schema) {
		if rel.JoinTable != nil {
			continue
		}
		for i := range c.count {
			holders := structRows(c.stmt, c.at(i))
			if rel.Type != schema.BelongsTo {
				holders = structRows(c.stmt, peek(c.at(i), rel.Field))
			}
			for j := range holders.count {
				for _, ref := range rel.References {
					dropReference(peek(holders.at(j), ref.ForeignKey), ref.PrimaryKey, lost)
				}
			}
		}
	}
}

func dropReference(foreignKey reflect.Value, referent *schema.Field, lost map[lostID]bool) {
	if !foreignKey.CanSet() {
		return
	}
	if id, _ := toID(foreignKey.Interface()); id != 0 && lost[lostID{referent, id}] {
		foreignKey.SetZero()
	}
}

// batches remembers the finished batches of each CreateInBatches under way,
// since a later batch that fails rolls them back. The batches of one call share
// a session's Config, and nothing marks the last, so they are kept as long as it.
type batches struct {
	mu   sync.Mutex
	done map[weak.Pointer[gorm.Config]][]*creation
}

// add records c if it is such a batch.
func (b *batches) add(c *creation) {
	stmt := c.stmt
	if stmt.ReflectValue.Kind() != reflect.Slice || !inTransaction(stmt) || !calledInBatches() {
		return
	}
	walk([]*creation{c}, (*creation).detach)
	call := weak.Make(stmt.Config)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.done[call] == nil {
		runtime.AddCleanup(stmt.Config, b.forget, call)
	}
	if b.done == nil {
		b.done = map[weak.Pointer[gorm.Config]][]*creation{}
	}
	b.done[call] = append(b.done[call], c)
}

// before returns the batches that preceded the statement in its call.
func (b *batches) before(stmt *gorm.Statement) []*creation {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clip(b.done[weak.Make(stmt.Config)])
}

func (b *batches) forget(call weak.Pointer[gorm.Config]) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.done, call)
}

// detach keeps only what undo needs of the statement, which would keep its Config alive.
func (c *creation) detach() {
	c.stmt = &gorm.Statement{Schema: c.stmt.Schema}
}
