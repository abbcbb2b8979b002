package rekey

import (
	"context"
	"fmt"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// Table keeps each rekeyed row's old and new ID. Every shard has the pairs of all.
const Table = "gormflake_rekeyed"

// Create returns the statement that creates Table.
func Create(e dialect.Engine) string {
	_, options := e.ExactText()
	return "CREATE TABLE IF NOT EXISTS " + Table + " (table_name VARCHAR(191) NOT NULL, " +
		"old_id BIGINT NOT NULL, new_id BIGINT NOT NULL, PRIMARY KEY (table_name, old_id))" + options
}

type pair struct{ old, fresh int64 }

// Highest returns a table's highest old ID from lo to hi, and the highest new ID of those. Both are 0 if there is none.
func Highest(ctx context.Context, s *engine.Session, table schema.Name, lo, hi int64) (old, fresh int64, err error) {
	query := fmt.Sprintf("SELECT COALESCE(MAX(old_id), 0), COALESCE(MAX(new_id), 0) FROM %s "+
		"WHERE table_name = %s AND old_id BETWEEN %d AND %d", Table, s.Dialect.Literal(table.String()), lo, hi)
	err = s.Retry(ctx, nil, func() error {
		exists, err := s.Dialect.HasTable(ctx, s.Conn, Table)
		if !exists {
			return err
		}
		return s.Conn.QueryRowContext(ctx, query).Scan(&old, &fresh)
	})
	return old, fresh, err
}

// lookUp returns the pairs that any shard has stored for the old IDs, in their order.
func (j Job) lookUp(ctx context.Context, ids []int64) (pairs []pair, err error) {
	known := map[int64]int64{}
	for _, s := range j.Shards {
		stored, err := s.stored(ctx, j.Name, ids)
		if err != nil {
			return nil, s.Wrap(err)
		}
		for _, p := range stored {
			if other := known[p.old]; other != 0 && other != p.fresh {
				return nil, fmt.Errorf("the ID %d of %s has become %d in one database and %d in another, "+
					"because they were rekeyed separately: go on giving each --dsn alone",
					p.old, j.Name, other, p.fresh)
			}
			known[p.old] = p.fresh
		}
	}
	for _, id := range ids {
		if known[id] != 0 {
			pairs = append(pairs, pair{id, known[id]})
		}
	}
	return pairs, nil
}

func (s Shard) stored(ctx context.Context, table schema.Name, ids []int64) (pairs []pair, err error) {
	query := fmt.Sprintf("SELECT old_id, new_id FROM %s WHERE table_name = %s AND old_id IN (%s)",
		Table, s.Dialect.Literal(table.String()), join(ids, ", ", func(id int64) string { return fmt.Sprint(id) }))
	err = s.Retry(ctx, nil, func() error {
		exists, err := s.Dialect.HasTable(ctx, s.Conn, Table)
		if !exists {
			return err
		}
		var p pair
		pairs = nil
		return engine.Query(ctx, s.Conn, query, []any{&p.old, &p.fresh}, func() { pairs = append(pairs, p) })
	})
	return pairs, err
}

// insert returns the statement that stores those of the pairs that the shard lacks.
func (s Shard) insert(table schema.Name, pairs []pair) string {
	name := s.Dialect.Literal(table.String())
	values := join(pairs, ", ", func(p pair) string { return fmt.Sprintf("(%s, %d, %d)", name, p.old, p.fresh) })
	return "INSERT INTO " + Table + " (table_name, old_id, new_id) VALUES " + values + s.Dialect.KeepExisting("old_id")
}

func join[T any](things []T, separator string, text func(T) string) string {
	texts := make([]string, len(things))
	for i, thing := range things {
		texts[i] = text(thing)
	}
	return strings.Join(texts, separator)
}
