package ddl

import (
	"context"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/internal/sqlscan"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

const unreadable = "cannot read the definition of %s: %w"

// Reader reads definitions, and keeps them until Forget so that a plan rests on one version of each.
type Reader struct {
	session *engine.Session
	known   map[schema.Name]*Definition
}

// NewReader returns a Reader that uses the session's connection.
func NewReader(s *engine.Session) *Reader { return &Reader{s, map[schema.Name]*Definition{}} }

// Forget drops the definitions that were read so far.
func (r *Reader) Forget() { clear(r.known) }

// Get returns a table's definition, which it reads only once.
func (r *Reader) Get(ctx context.Context, table schema.Name) (*Definition, error) {
	if d := r.known[table]; d != nil {
		return d, nil
	}
	return r.Reload(ctx, table)
}

// Reload reads a table's definition again.
func (r *Reader) Reload(ctx context.Context, table schema.Name) (d *Definition, err error) {
	var text string
	err = r.session.Retry(ctx, []schema.Name{table}, func() error {
		return r.session.Conn.QueryRowContext(ctx, "SHOW CREATE TABLE "+QuoteTable(table)).Scan(new(string), &text)
	})
	if err == nil {
		d, err = parse(text)
	}
	r.known[table] = d
	if err != nil {
		return nil, fmt.Errorf(unreadable, table, err)
	}
	return d, nil
}

// CheckUnchanged fails if a column, index or constraint of the tables has changed since it was read.
// The wait for a lock, or the steps before, can take long, and a plan must not undo somebody's ALTER.
func (r *Reader) CheckUnchanged(ctx context.Context, tables []schema.Name) error {
	for _, table := range tables {
		planned := r.known[table]
		if planned == nil {
			continue
		}
		now, err := r.Reload(ctx, table)
		if err != nil {
			return err
		}
		if !slices.Equal(Map(planned.items, sqlscan.Tokens.String), Map(now.items, sqlscan.Tokens.String)) {
			return fmt.Errorf("%s was altered after the plan was made", table)
		}
	}
	return nil
}

// Modify returns the clause that changes a column's type or AUTO_INCREMENT, and nothing else.
func (r *Reader) Modify(ctx context.Context, c *schema.Column, newType string, autoIncrement bool) (string, error) {
	d, err := r.Get(ctx, c.Table.Name)
	if err != nil {
		return "", err
	}
	text, err := d.column(c.Name, newType, autoIncrement)
	if err != nil {
		return "", fmt.Errorf(unreadable, c.Table.Name, err)
	}
	return "MODIFY " + text, nil
}

// Retype returns the clauses that make a group's changes to one table.
func (r *Reader) Retype(ctx context.Context, g *engine.Group, t *schema.Table) ([]string, error) {
	var clauses, columns []string
	for _, retype := range g.RetypesOf(t) {
		if c := t.Column(retype.Column); c != nil {
			clause, err := r.Modify(ctx, c, retype.Type, c.Counter != nil && c.Counter.Kind != schema.External)
			if err != nil {
				return nil, err
			}
			clauses, columns = append(clauses, clause), append(columns, c.Name)
		}
	}
	if len(columns) == 0 {
		return nil, nil
	}
	return append(clauses, r.known[t.Name].rebuildFunctionalIndexes(columns)...), nil
}

// ForeignKey returns a key's constraint, and the clauses that keep its indexes as they are when it is added again.
func (r *Reader) ForeignKey(ctx context.Context, fk *schema.ForeignKey) (c Constraint, clauses []string, err error) {
	d, err := r.Get(ctx, fk.Table)
	if err != nil {
		return c, nil, err
	}
	for _, c := range d.Constraints("FOREIGN") {
		if c.Name == fk.Name {
			return c, d.keepIndexes(fk.Columns), nil
		}
	}
	const lacks = "the definition of %s lacks its foreign key %s: is the table being altered?"
	return c, nil, fmt.Errorf(lacks, fk.Table, fk.Name)
}
