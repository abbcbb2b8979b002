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
	filled []cell
	// parent saves these rows as an association, and children are saved by this one.
	parent   *creation
	children []*creation

	insertion *insertion     // for maps and upserts
	schema    *schema.Schema // the statement's own
	selects   []string       // the caller's, if widened
	repeats   bool           // a row is in the batch twice
	durable   bool           // the rows were inserted outside a transaction

	// A single row needs no further allocation.
	oneCell [1]cell
	oneID   [1]int64
}

// cell is a field that was filled.
type cell struct {
	field *field
	row   int
	id    int64
}

func newCreation(r rows, m *model) *creation {
	c := &creation{rows: r, model: m, fields: m.fields, schema: r.stmt.Schema}
	c.filled = c.oneCell[:0]
	r.stmt.Clauses[creationKey] = clause.Clause{Expression: c}
	if inherited, ok := r.stmt.Settings.Load(creationKey); ok {
		c.parent = inherited.(*creation)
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
	start := len(c.filled)
	for i := range c.count {
		if _, empty := c.id(i, f); !empty {
			continue
		}
		if !c.settable(i) {
			return fmt.Errorf("the row was passed by value, so it cannot receive its ID: %w", gorm.ErrInvalidValue)
		}
		c.filled = append(slices.Grow(c.filled, c.count-i), cell{field: f, row: i})
	}
	cells := c.filled[start:]
	if len(cells) == 0 {
		return nil
	}
	ids := slices.Grow(c.oneID[:0], len(cells))[:len(cells)]
	ids[0] = 0
	if err := source.Fill(c.stmt.Context, ids); err != nil {
		return fmt.Errorf("cannot draw an ID: %w", err)
	}
	if lowest := slices.Min(ids); lowest <= 0 {
		return fmt.Errorf("the source %q gave the ID %d: a Source must fill in positive IDs", f.sourceName, lowest)
	}
	for i := range cells {
		cell := &cells[i]
		if id, empty := c.id(cell.row, f); empty {
			cell.id = ids[i]
			c.set(cell.row, f, cell.id)
		} else {
			cell.id, c.repeats = id, true
		}
	}
	return nil
}

// holds is false for a cell in which a hook has put another value.
func (c *creation) holds(cell cell) bool {
	id, empty := c.id(cell.row, cell.field)
	return !empty && id == cell.id
}

// unfill empties a cell that holds its ID, and reports whether it did.
func (c *creation) unfill(cell cell) bool {
	if !c.holds(cell) {
		return false
	}
	c.set(cell.row, cell.field, 0)
	if c.maps != nil && cell.field.isKey() {
		delete(c.maps[cell.row], lastInsertIDKey)
	}
	return true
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
		ofField := func(cell cell) bool { return cell.field == f }
		switch selected, named := columns[f.DBName]; {
		case selected:
		case named && f.PrimaryKey:
			return f.explain(errors.New("Omit leaves out a key that gormflake fills: drop the Omit, and zero the field to get a new ID"))
		case named:
			c.filled = slices.DeleteFunc(c.filled, func(cell cell) bool { return ofField(cell) && c.unfill(cell) })
			c.fields = slices.DeleteFunc(slices.Clone(c.fields), func(other *field) bool { return other == f })
		case restricted && (f.PrimaryKey || slices.ContainsFunc(c.filled, ofField)):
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
