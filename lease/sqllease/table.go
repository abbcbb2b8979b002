package sqllease

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/lease"
)

// database runs the store's statements on a pool.
type database struct {
	*dialect.Pool
	schema string                 // empty on SQLite
	homeOf atomic.Pointer[string] // the ID space whose home this was when its record was last seen
}

func (d *database) explain(action string, err error) error {
	if dialect.Closed(d.DB) {
		return lease.ErrClosed
	}
	return fmt.Errorf("sqllease: cannot %s: %w", action, err)
}

// table is a set of versioned records. Its first column is the key and its
// last the version. It is created by the first write, and reads as empty before.
type table struct {
	*database
	name  string
	found atomic.Bool
}

func (t *table) names() []string { return dialect.LeaseColumns(t.name) }

func (t *table) quoted() string { return t.Engine.Quote(t.schema, t.name) }

// exists asks the catalog until the table has been seen, and again after any
// failure, since the table may have been dropped.
func (t *table) exists(ctx context.Context) (bool, error) {
	if t.found.Load() {
		return true, nil
	}
	found, err := t.HasTable(ctx, t.schema, t.name)
	t.found.Store(found)
	return found, err
}

func (t *table) fail(action string, err error) error {
	t.found.Store(false)
	return t.explain(action+" "+t.name, err)
}

func (t *table) create(ctx context.Context) error {
	if found, err := t.exists(ctx); found || err != nil {
		return err
	}
	if err := t.checkSoleHome(ctx); err != nil {
		return err
	}
	var both []dialect.NewTable
	for _, name := range []string{dialect.SpaceTable, dialect.WorkersTable} {
		definition := t.Engine.LeaseTable(t.schema, name)
		definition.Later = name != t.name
		both = append(both, definition)
	}
	if err := t.Engine.CheckCreate(ctx, t.DB, both...); err != nil {
		return err
	}
	if _, err := t.DB.ExecContext(ctx, t.Engine.LeaseTable(t.schema, t.name).Create(t.Engine)); err != nil {
		// On PostgreSQL, IF NOT EXISTS fails when it loses a race.
		if found, _ := t.exists(ctx); !found {
			return fmt.Errorf("creating it failed (run `gormflake next` once as a user who may create tables, "+
				"then grant SELECT, INSERT and UPDATE on the gormflake_* tables): %w", err)
		}
	}
	return nil
}

// readRecords returns a record for each row that the clause selects.
func readRecords[R any](ctx context.Context, t *table, clause string, scan func(*sql.Rows, *R) error) ([]R, error) {
	var records []R
	found, err := t.exists(ctx)
	if found {
		err = t.ReadRows(ctx, dialect.Rows{Table: t.quoted(), Clause: clause}, func(q dialect.Querier) error {
			records = nil // an earlier attempt may have met a lock halfway
			rows, err := q.QueryContext(ctx, "SELECT "+strings.Join(t.names(), ", ")+" FROM "+t.quoted()+" "+clause)
			if err != nil {
				return err
			}
			defer rows.Close()
			for rows.Next() {
				var record R
				if err := scan(rows, &record); err != nil {
					return err
				}
				records = append(records, record)
			}
			return rows.Err()
		})
	}
	if err != nil {
		return nil, t.fail("read", err)
	}
	return records, nil
}

// swap writes one value per column if the record's version is old. Matched and
// changed rows are the same here, because the version always changes.
func (t *table) swap(ctx context.Context, old int64, values ...any) error {
	names, storage := t.names(), t.Engine.Storage()
	verb := storage.InsertIgnore
	placeholders := "?" + strings.Repeat(", ?", len(names)-1)
	rest := "(" + strings.Join(names, ", ") + ") VALUES (" + placeholders + ")" + storage.DoNothing
	row := dialect.Rows{Table: t.quoted(), Clause: fmt.Sprintf("WHERE %s = %d", names[0], values[0])}
	if old != 0 {
		verb, rest = "UPDATE", "SET "+strings.Join(names[1:], " = ?, ")+" = ? WHERE "+names[0]+" = ? AND version = ?"
		values = append(values[1:], values[0], old)
	}
	var changed int64
	err := t.create(ctx)
	if err == nil {
		changed, err = t.WriteRows(ctx, verb, row, rest, values...)
	}
	if err != nil {
		return t.fail("write", err)
	}
	if changed == 0 {
		return lease.ErrConflict
	}
	return nil
}
