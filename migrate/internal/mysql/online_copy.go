package mysql

import (
	"context"
	"slices"
	"time"

	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// chunkTime is long beside a commit on a slow disk. A chunk locks none of the application's
// rows, but other commits wait while it is written to the binary log.
const chunkTime = 100 * time.Millisecond

// meter reports progress through the shadowed tables.
func (w *widening) meter() (advance func(rows int64)) {
	var done, total int64
	for _, name := range w.names() {
		if t := w.group.Catalog.Table(name); t != nil {
			total += t.Rows
		}
	}
	return func(rows int64) {
		done += rows
		w.s.Progress(done, max(done, total))
	}
}

// copyAll fills the shadows. The log waits meanwhile, so that each shadow's
// highest key says where a killed run stopped.
func (w *widening) copyAll(ctx context.Context) error {
	advance := w.meter()
	for i := range w.Tables {
		if err := w.copyTable(ctx, i, advance); err != nil {
			return err
		}
	}
	for i, t := range w.Tables {
		if slices.ContainsFunc(t.Links, func(k link) bool { return k.Anchor != nil }) {
			err := w.walk(ctx, i, t.Shadow, nil, nil, func(where string) (int64, error) {
				_, err := w.anchorRows(ctx, i, where)
				return 0, err
			})
			if err != nil {
				return err
			}
		}
		// Or the application's first queries would be planned for an empty table.
		if err := w.s.ExecRetrying(ctx, nil, "ANALYZE TABLE "+quote(t.Shadow)); err != nil {
			return err
		}
	}
	return w.save(ctx, copied)
}

func (w *widening) copyTable(ctx context.Context, table int, advance func(int64)) error {
	t := w.Tables[table]
	var after, end key
	var done int64
	err := w.s.Retry(ctx, tableNames(t.Name), func() (err error) {
		if after, err = w.keyAt(ctx, table, t.Shadow, "TRUE", "DESC", 0); err != nil {
			return err
		}
		// Whatever comes beyond the end is in the log.
		if end, err = w.keyAt(ctx, table, t.Name, "TRUE", "DESC", 0); err != nil {
			return err
		}
		return w.conn.QueryRowContext(ctx, "SELECT COUNT(*) FROM "+quote(t.Shadow)).Scan(&done)
	})
	if advance(done); err != nil || end == nil {
		return err
	}
	return w.walk(ctx, table, t.Name, after, end, func(where string) (rows int64, err error) {
		err = w.atomically(ctx, func() (err error) {
			rows, _, err = w.fill(ctx, table, where)
			return err
		})
		if err == nil {
			advance(rows)
		}
		return rows, err
	})
}

// walk calls each with the conditions of chunks that cover a range of a table or its
// shadow. The rows that it returns count against the user's rate.
func (w *widening) walk(ctx context.Context, table int, from string, after, end key, each func(where string) (int64, error)) error {
	s := w.Scopes[table]
	return w.s.Pace(ctx, schema.Name{Table: w.Tables[table].Name}, chunkTime, func(size int) (rows int64, last bool, err error) {
		upTo, err := w.keyAt(ctx, table, from, s.between(after, end), "ASC", size-1)
		if err != nil {
			return 0, false, err
		}
		if last = upTo == nil; last {
			upTo = end
		}
		if rows, err = each(s.between(after, upTo)); err == nil {
			after = upTo
		}
		return rows, last, err
	})
}
