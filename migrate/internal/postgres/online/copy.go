package online

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/postgres/pgcatalog"
)

// inOrder leaves the planner one way to read a range of ctids, which is in order.
const inOrder = byIndex + "; SET LOCAL enable_indexscan = off; SET LOCAL enable_bitmapscan = off; " +
	"SET LOCAL max_parallel_workers_per_gather = 0"

// working runs f in a transaction that holds up nobody. If a crash loses its commit, all of it is done again.
func (w *widening) working(ctx context.Context, settings string, f func(tx *sql.Tx) error) error {
	begin := w.beginSQL() + "; " + pgcatalog.ShortWait + "; SET LOCAL synchronous_commit = off; " + settings
	return w.s.Transact(ctx, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, begin); err != nil {
			return err
		}
		return f(tx)
	})
}

func pagesOf(ctx context.Context, tx *sql.Tx, table string) (pages int64, err error) {
	err = tx.QueryRowContext(ctx,
		"SELECT pg_relation_size($1::text::regclass) / current_setting('block_size')::int", table).Scan(&pages)
	return pages, err
}

// StartCopy implements shared.Shadows. The rows past the table's present end will all be in the log.
func (w *widening) StartCopy(ctx context.Context, table int) (done int64, next engine.Chunk, err error) {
	t := w.tables[table]
	mark := w.state.Shadows[t.hash]
	if mark.Copied {
		return mark.Rows, nil, nil
	}
	var end int64
	err = w.working(ctx, inOrder, func(tx *sql.Tx) (err error) {
		end, err = pagesOf(ctx, tx, t.sql)
		return err
	})
	return mark.Rows, func(size int) (rows int64, last bool, err error) {
		next := mark
		err = w.working(ctx, inOrder, func(tx *sql.Tx) error {
			chunk := fmt.Sprintf("ctid > %s AND ctid < '(%d,0)' LIMIT %d",
				literal(cmp.Or(mark.After, "(0,0)")), end, size)
			query := "WITH gormflake_copied AS (" + t.insertSQL(t.shadow, chunk) + " RETURNING " + place +
				") SELECT count(*), COALESCE(max(" + place + ")::text, '') FROM gormflake_copied"
			if err := tx.QueryRowContext(ctx, query).Scan(&rows, &next.After); err != nil {
				return err
			}
			next.Rows, next.Copied = mark.Rows+rows, rows < int64(size)
			w.state.Shadows[t.hash] = next
			return w.save(ctx, tx)
		})
		if err == nil {
			mark = next
		}
		w.state.Shadows[t.hash] = mark
		return rows, mark.Copied, err
	}, err
}

// FinishCopy implements shared.Shadows. Each table's last chunk has made the record, and the indexes have a step.
func (w *widening) FinishCopy(context.Context) error { return nil }
