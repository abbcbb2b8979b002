package sqllease

import (
	"context"
	"database/sql"
	"strconv"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/lease"
)

type workerTable struct{ table *table }

func newWorkerTable(d *database) *workerTable {
	return &workerTable{&table{database: d, name: dialect.WorkersTable}}
}

func (t *workerTable) list(ctx context.Context, clause string) ([]lease.Worker, error) {
	return readRecords(ctx, t.table, clause, func(rows *sql.Rows, w *lease.Worker) error {
		return rows.Scan(&w.ID, &w.Ceiling, &w.Holder, &w.Version)
	})
}

func (t *workerTable) Workers(ctx context.Context) ([]lease.Worker, error) {
	return t.list(ctx, "ORDER BY worker")
}

func (t *workerTable) Worker(ctx context.Context, id int) (lease.Worker, error) {
	workers, err := t.list(ctx, "WHERE worker = "+strconv.Itoa(id))
	if len(workers) == 0 {
		return lease.Worker{ID: id}, err
	}
	return workers[0], nil
}

func (t *workerTable) SwapWorker(ctx context.Context, old int64, w lease.Worker) error {
	return t.table.swap(ctx, old, w.ID, w.Ceiling, w.Holder, w.Version)
}

// spaceTable has one row, whose key is 1.
type spaceTable struct{ table *table }

func newSpaceTable(d *database) *spaceTable {
	return &spaceTable{&table{database: d, name: dialect.SpaceTable}}
}

func (t *spaceTable) Space(ctx context.Context) (lease.Space, error) {
	spaces, err := readRecords(ctx, t.table, "WHERE id = 1", func(rows *sql.Rows, s *lease.Space) error {
		return rows.Scan(new(int), &s.Format, &s.ID, &s.Merged, &s.Layout,
			&s.Floor, &s.Sealed, &s.Role, &s.Home, &s.Slice, &s.Slices, &s.Version)
	})
	if len(spaces) == 0 {
		return lease.Space{}, err
	}
	t.table.note(spaces[0])
	return spaces[0], nil
}

func (t *spaceTable) SwapSpace(ctx context.Context, old int64, s lease.Space) error {
	sealed := 0
	if s.Sealed {
		sealed = 1
	}
	err := t.table.swap(ctx, old, 1, s.Format, s.ID, s.Merged, s.Layout,
		s.Floor, sealed, string(s.Role), s.Home, s.Slice, s.Slices, s.Version)
	if err == nil {
		t.table.note(s)
	}
	return err
}
