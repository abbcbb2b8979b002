package mysql

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// MariaDB cannot RENAME under LOCK TABLES. So a second connection queues the RENAME
// behind the lock, where it goes ahead of the application. No write can slip between:
//
//   - The RENAME takes its tables in the order of their names, so it waits for the log or
//     for a table of the user's. Every write needs all of those: see logTriggers.
//   - The RENAME fails while the sentry table exists, and that is dropped only once the
//     RENAME is seen waiting. So a lock that is lost any earlier lets no RENAME through.
//
// The RENAME queues for its first table only. A transaction that got one of the others
// would deadlock with it, so an usher queues for each of those and keeps its place.

// peer is a further connection.
type peer struct {
	*sql.Conn
	id int64
}

func (w *widening) openPeer(ctx context.Context) (p peer, err error) {
	if p.Conn, err = w.open(ctx); err != nil {
		return p, err
	}
	return p, p.QueryRowContext(ctx, "SELECT CONNECTION_ID()").Scan(&p.id)
}

// queue starts a statement, and returns once it waits for a table or has ended.
func (w *widening) queue(ctx context.Context, p peer, statement string) (result chan error, queued bool, err error) {
	result = make(chan error, 1)
	go func() {
		_, err := p.ExecContext(ctx, statement)
		result <- err
	}()
	for !queued && err == nil && len(result) == 0 {
		time.Sleep(100 * time.Microsecond)
		queued, err = waiting(ctx, w.conn, p.id, "table metadata lock")
	}
	return result, queued, err
}

// usherStatements returns, for each table after the RENAME's first, a statement that takes
// that table and then waits for the first. When the RENAME reaches the table the two deadlock,
// and the usher is the one that gives way. The statement can change nothing.
func (l *layout) usherStatements() []string {
	tables := append(mapped(l.names(), tableOf), l.log())
	slices.Sort(tables)
	return mapped(slices.DeleteFunc(slices.Clone(tables[1:]), schema.Own), func(table string) string {
		return "CREATE VIEW " + quote(table) + " AS SELECT gormflake_no_such_column FROM " + quote(tables[0])
	})
}

// openUshers opens as many as the pool can spare. Ushers only prevent deadlocks, so the swap can do without.
func (w *widening) openUshers(ctx context.Context) (ushers []peer) {
	const most = 16
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	for range min(len(w.usherStatements()), most) {
		if stats := w.s.Pool.Stats(); 0 < stats.MaxOpenConnections && stats.MaxOpenConnections <= stats.InUse {
			break
		}
		usher, err := w.openPeer(ctx)
		if err != nil {
			engine.Discard(usher.Conn)
			break
		}
		ushers = append(ushers, usher)
	}
	return ushers
}

func (w *widening) swapOnMariaDB(ctx context.Context, own []string) error {
	renamer, err := w.openPeer(ctx)
	defer engine.Discard(renamer.Conn)
	if err != nil {
		return err
	}
	// If the process dies, this lock lasts until the server has ended the RENAME.
	if _, err := renamer.ExecContext(ctx, "SET SESSION innodb_lock_wait_timeout = 1, @gormflake_renaming = GET_LOCK("+w.renameLock()+", 60)"); err != nil {
		return err
	}
	ushers := w.openUshers(ctx)
	for _, usher := range ushers {
		defer engine.Discard(usher.Conn)
	}
	ready := func(ctx context.Context) error {
		if err := w.unlinkShadows(ctx); err != nil {
			return err
		}
		if err := w.exec(ctx, "CREATE TABLE IF NOT EXISTS "+quote(w.sentry())+" (id INT PRIMARY KEY) ENGINE=InnoDB"); err != nil {
			return err
		}
		return w.catchUp(ctx)
	}
	err = w.whileLocked(ctx, append(own, w.sentry()), ready, func(ctx context.Context) error {
		err := w.finishShadows(ctx)
		if err == nil {
			err = w.handOver(ctx, renamer, ushers)
		}
		if err != nil {
			return errors.Join(err, w.quietly(ctx, "UNLOCK TABLES"), w.unlinkShadows(ctx))
		}
		return nil
	})
	if err != nil {
		return w.startOver(ctx, err)
	}
	return w.restoreUnlocked(ctx)
}

// handOver passes the lock to the RENAME, and returns when that has ended.
func (w *widening) handOver(ctx context.Context, renamer peer, ushers []peer) error {
	rename := w.rename(w.s.Dialect)
	if err := engine.Checkpoint(ctx, rename); err != nil {
		return err
	}
	for i, statement := range w.usherStatements()[:len(ushers)] {
		result, _, err := w.queue(ctx, ushers[i], statement)
		defer func() {
			stop := w.watch(ctx, ushers[i].id, 0)
			_ = stop(<-result) // it always fails
		}()
		if err != nil {
			return err
		}
	}
	result, queued, err := w.queue(ctx, renamer, rename)
	if queued {
		err = w.exec(ctx, "DROP TABLE "+quote(w.sentry()))
	}
	if err == nil {
		err = engine.Checkpoint(ctx, "UNLOCK TABLES")
	}
	err = errors.Join(err, w.quietly(ctx, "UNLOCK TABLES"))
	stop := w.watch(ctx, renamer.id, firstPatience)
	if renamed := stop(<-result); err == nil {
		return renamed
	}
	return err
}
