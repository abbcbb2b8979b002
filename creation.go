package gormflake

import (
	"errors"
	"fmt"
	"slices"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/internal/dialect"
)

// creationKey finds a creation among its statement's clauses, which cost nothing
// to look through. One with associations is in the settings too, because GORM
// copies those to the statements that save them.
const creationKey = "gormflake:creation"

// lastInsertIDKey is where GORM reports the new key to a map without a model.
const lastInsertIDKey = "@id"

// creation is the plugin's state for one statement, from its first callback to its last.
type creation struct {
	rows
	model  *model
	fields []*field // the model's, less any that Omit names
	// drawn has, for each of the model's fields, nothing or the ID drawn for each
	// row. That is 0 where the caller set one.
	drawn [][]int64
	// parent saves these rows as an association, and children are saved by this one.
	parent   *creation
	children []*creation

	insertion *insertion // for maps and upserts
	// The statement's own schema and selection, while others stand in.
	schema  *schema.Schema
	selects []string

	repeats bool // a row is in the batch twice
	durable bool // the rows were inserted outside a transaction

	// One row with one filled field needs no further allocation.
	oneField [1][]int64
	oneRow   [2]int64
}

func newCreation(r rows, m *model) *creation {
	c := &creation{rows: r, model: m, fields: m.fields, schema: r.stmt.Schema}
	c.drawn = append(c.oneField[:0], make([][]int64, len(m.fields))...)
	r.stmt.Clauses[creationKey] = clause.Clause{Expression: c}
	if _, upsert := r.stmt.Clauses["ON CONFLICT"]; upsert { // as every saving of an association is
		inherited, _ := r.stmt.Settings.Load(creationKey)
		c.parent, _ = inherited.(*creation)
	}
	if len(m.associations) > 0 {
		r.stmt.Settings.Store(creationKey, c)
	}
	return c
}

// Build lets a creation pass for a clause. GORM builds only those that it knows.
func (*creation) Build(clause.Builder) {}

// creationOf returns nil for a statement that the plugin leaves alone.
func creationOf(stmt *gorm.Statement) *creation {
	if c, ok := stmt.Clauses[creationKey].Expression.(*creation); ok && c.stmt == stmt {
		return c
	}
	return nil
}

// end removes the creation from its statement, which a caller may use again.
func (c *creation) end() {
	delete(c.stmt.Clauses, creationKey)
	if len(c.model.associations) > 0 {
		c.stmt.Settings.Delete(creationKey)
	}
}

// fill gives IDs, drawn in one call, to the rows in which f is empty.
func (c *creation) fill(f *field, source Source) error {
	cells, wanted := c.cells(f), 0
	for i := range c.count {
		if cells.empty(i) {
			wanted++
		}
	}
	if wanted == 0 {
		return nil
	}
	if !c.settable() {
		return fmt.Errorf("the row was passed by value, so it cannot receive its ID: %w", gorm.ErrInvalidValue)
	}
	space := c.oneRow[:]
	if c.count > 1 || c.oneRow[0] != 0 {
		space = make([]int64, wanted+c.count)
	}
	ids := space[:wanted:wanted]
	if err := source.Fill(c.stmt.Context, ids); err != nil {
		return fmt.Errorf("cannot draw an ID: %w", err)
	}
	if lowest := slices.Min(ids); lowest <= 0 {
		return fmt.Errorf("the source %q gave the ID %d: a Source must fill in positive IDs", f.sourceName, lowest)
	}
	if c.drawn[f.index] == nil {
		c.drawn[f.index] = space[wanted:]
	}
	for i := 0; i < c.count && len(ids) > 0; i++ {
		if cells.empty(i) {
			cells.set(i, ids[0])
			c.drawn[f.index][i], ids = ids[0], ids[1:]
		}
	}
	c.repeats = c.repeats || len(ids) > 0
	return nil
}

// drawnID returns the ID that a row was given, or 0 if it has one from the
// caller or a hook.
func (c *creation) drawnID(row int, f *field) int64 {
	if drawn := c.drawn[f.index]; drawn != nil {
		if id, _ := c.id(row, f); id == drawn[row] {
			return id
		}
	}
	return 0
}

// unfill takes back the ID that a row was given, and returns it or 0.
func (c *creation) unfill(row int, f *field) int64 {
	id := c.drawnID(row, f)
	if id != 0 {
		c.set(row, f, 0)
		if c.maps != nil && f.isKey() {
			delete(c.maps[row], lastInsertIDKey)
		}
	}
	return id
}

// reportKeys keeps code working that reads lastInsertIDKey. PostgreSQL never had it.
func (c *creation) reportKeys() {
	if len(c.fields) == 0 || !c.fields[0].isKey() || engineOf(c.stmt.DB) == dialect.Postgres {
		return
	}
	for i, row := range c.maps {
		if id, _ := c.id(i, c.fields[0]); id != 0 {
			row[lastInsertIDKey] = id
		}
	}
}

// selectFilled makes Select and Omit agree with what was filled: the rows hold
// no ID that the INSERT leaves out.
func (c *creation) selectFilled() error {
	stmt := c.stmt
	if len(stmt.Selects)+len(stmt.Omits) == 0 {
		return nil
	}
	columns, restricted := stmt.SelectAndOmitColumns(true, false)
	for _, f := range c.fields {
		switch selected, named := columns[f.DBName]; {
		case selected:
		case named && f.PrimaryKey:
			return f.explain(errors.New("this key is filled, so Omit cannot leave it out: drop the Omit, and zero the field to get a new ID"))
		case named:
			for row := range c.count {
				c.unfill(row, f)
			}
			c.fields = slices.DeleteFunc(slices.Clone(c.fields), func(other *field) bool { return other == f })
		case restricted && (f.PrimaryKey || c.drawn[f.index] != nil):
			if c.selects == nil {
				c.selects = stmt.Selects
			}
			stmt.Selects = append(slices.Clip(stmt.Selects), f.DBName) // a session may share the slice
		}
	}
	return nil
}

func inTransaction(stmt *gorm.Statement) bool {
	_, ok := stmt.ConnPool.(gorm.TxCommitter)
	return ok
}
