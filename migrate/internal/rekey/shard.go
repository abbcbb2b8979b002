package rekey

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// Shard is one database's part of a Job.
type Shard struct {
	*engine.Session
	Key *schema.Column
	// Targets come parents first. One of them has the key.
	Targets []Target
	// ShardKey is the column by which the table is sharded, which may be Key. It is nil without shard bits.
	ShardKey *schema.Column
	// Followers are the shard keys that refer to Key.
	Followers []*schema.Column
}

// Target is a table with its columns that hold the key's IDs.
type Target struct {
	Table   *schema.Table
	Columns []*schema.Column
	Traits  engine.Traits
}

// Values returns a column's distinct values from lo to hi, in no order.
func Values(ctx context.Context, s *engine.Session, c *schema.Column, lo, hi int64) (ids []int64, err error) {
	name := s.Dialect.Quote(c.Name)
	where := fmt.Sprintf("%s BETWEEN %d AND %d", name, lo, hi)
	if c.Kind == schema.Text {
		where = fmt.Sprintf("LENGTH(%s) BETWEEN %d AND %d", name, len(fmt.Sprint(lo)), len(fmt.Sprint(hi)))
	}
	query := "SELECT DISTINCT " + name + " FROM " + s.Engine.Quote(c.Table.Name) + " WHERE " + where
	err = s.Retry(ctx, []schema.Name{c.Table.Name}, func() error {
		var text string
		ids = nil
		return engine.Query(ctx, s.Conn, query, []any{&text}, func() {
			whole, _, _ := strings.Cut(strings.TrimSpace(text), ".") // of a decimal
			if id, err := strconv.ParseInt(whole, 10, 64); err == nil && lo <= id && id <= hi {
				ids = append(ids, id)
			}
		})
	})
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", c, err)
	}
	return ids, nil
}

// literal quotes an ID for a text column, because MySQL would compare text with a number in floating point.
func literal(c *schema.Column, id int64) string {
	if c.Kind == schema.Text {
		return fmt.Sprintf("'%d'", id)
	}
	return fmt.Sprint(id)
}

// move stores the pairs and replaces their old IDs in every target, in one transaction. It can be repeated.
func (s Shard) move(ctx context.Context, table schema.Name, pairs []pair) error {
	if err := s.Engine.CheckLock(ctx); err != nil {
		return err
	}
	var updates []engine.Update
	var tables []schema.Name
	for _, t := range s.Targets {
		updates, tables = append(updates, t.update(s.Dialect, pairs)), append(tables, t.Table.Name)
	}
	err := s.Retry(ctx, tables, func() error {
		return s.Engine.Rewrite(ctx, func(tx *sql.Tx) error {
			if err := engine.Exec(ctx, tx, s.insert(table, pairs)); err != nil {
				return err
			}
			if err := s.Engine.Update(ctx, tx, updates); err != nil {
				return err
			}
			return s.checkTriggers(ctx, tx, updates)
		})
	})
	if dialect.Is(err, dialect.DuplicateKey) {
		return fmt.Errorf("%w. A row may have been saved again under its old ID after it was rekeyed: "+
			"find it through %s, and delete one of the two", err, Table)
	}
	return err
}

func (t Target) update(e dialect.Engine, pairs []pair) engine.Update {
	var sets, wheres []string
	for _, c := range t.Columns {
		name := e.Quote(c.Name)
		cases := join(pairs, " ", func(p pair) string {
			return "WHEN " + literal(c, p.old) + " THEN " + literal(c, p.fresh)
		})
		sets = append(sets, name+" = CASE "+name+" "+cases+" ELSE "+name+" END")
		wheres = append(wheres, name+" IN ("+join(pairs, ", ", func(p pair) string { return literal(c, p.old) })+")")
	}
	for _, stamped := range t.Traits[engine.Stamped] {
		sets = append(sets, e.Quote(stamped)+" = "+e.Quote(stamped))
	}
	return engine.Update{Table: t.Table, Set: strings.Join(sets, ", "), Where: strings.Join(wheres, " OR ")}
}

// checkTriggers fails if a trigger has kept a row from taking its new ID.
func (s Shard) checkTriggers(ctx context.Context, tx *sql.Tx, updates []engine.Update) error {
	for i, u := range updates {
		triggers := s.Targets[i].Traits[engine.Fires]
		if len(triggers) == 0 {
			continue
		}
		var left int
		query := "SELECT COUNT(*) FROM " + s.Engine.Quote(u.Table.Name) + " WHERE " + u.Where
		if err := tx.QueryRowContext(ctx, query).Scan(&left); err != nil {
			return err
		}
		if left > 0 {
			return fmt.Errorf("%s has kept an old ID, so its batch was undone: drop or disable %s meanwhile",
				u.Table.Name, engine.List(triggers))
		}
	}
	return nil
}
