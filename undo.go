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
func (c *creation) undo() {
	lost := map[lostID]bool{}
	c.walk(func(c *creation) {
		if c.durable {
			return
		}
		for _, f := range c.fields {
			for row := range c.count {
				lost[lostID{f.Field, c.unfill(row, f)}] = true
			}
		}
	})
	c.walk(func(c *creation) { c.dropReferences(lost) })
}

func (c *creation) walk(visit func(*creation)) {
	visit(c)
	for _, child := range c.children {
		child.walk(visit)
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

// add records c if it is such a batch, and returns those before it.
func (b *batches) add(c *creation) []*creation {
	stmt := c.stmt
	if stmt.ReflectValue.Kind() != reflect.Slice || !inTransaction(stmt) || !calledInBatches() {
		return nil
	}
	call := weak.Make(stmt.Config)
	b.mu.Lock()
	defer b.mu.Unlock()
	earlier := b.done[call]
	if earlier == nil {
		runtime.AddCleanup(stmt.Config, b.forget, call)
	}
	if b.done == nil {
		b.done = map[weak.Pointer[gorm.Config]][]*creation{}
	}
	if stmt.Error == nil {
		c.walk((*creation).detach)
		b.done[call] = append(earlier, c)
	}
	return slices.Clip(earlier)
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
