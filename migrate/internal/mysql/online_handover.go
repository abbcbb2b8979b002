package mysql

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/gormflake/gormflake/migrate/internal/engine"
)

// MariaDB cannot RENAME under LOCK TABLES. So a second connection queues the RENAME
// behind the lock, where it goes ahead of the application. No write can slip between:
//
//   - The RENAME takes its tables in the order of their names, so it waits for the log or
//     for a table of the user's. Every write needs all of those: see logTriggers.
//   - The RENAME fails while the sentry table exists, and that is dropped only once the
//     RENAME is seen waiting. So a lock that is lost any earlier lets no RENAME through.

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

func (w *widening) swapOnMariaDB(ctx context.Context, own []string) error {
	renamer, err := w.openPeer(ctx)
	defer engine.Discard(renamer.Conn)
	if err != nil {
		return err
	}
	// If the process dies, this lock lasts until the server has ended the RENAME.
	if _, err := renamer.ExecContext(ctx, "DO GET_LOCK("+w.renameLock()+", 60)"); err != nil {
		return err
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
			err = w.handOver(ctx, renamer)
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
func (w *widening) handOver(ctx context.Context, renamer peer) error {
	rename := w.rename(w.s.Dialect)
	if err := engine.Checkpoint(ctx, rename); err != nil {
		return err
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
