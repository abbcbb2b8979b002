package online

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
	"github.com/gormflake/gormflake/migrate/internal/mysql/lock"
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
// The RENAME queues for its first table only. A transaction that got one of the others would deadlock
// with it, so spare connections queue for those, and reserve their metadata locks until the RENAME comes.

func (w *widening) renameLock() string { return lock.Name(w.Database + "/" + w.Prefix) }

func (w *widening) swapOnMariaDB(ctx context.Context) error {
	renamer, err := w.Open(ctx)
	if err != nil {
		return err
	}
	defer engine.Discard(renamer.Conn)
	// If the process dies, this lock lasts until the server has ended the RENAME.
	_, err = renamer.ExecContext(ctx,
		"SET SESSION innodb_lock_wait_timeout = 1, @gormflake_renaming = GET_LOCK("+w.renameLock()+", 60)")
	if err != nil {
		return err
	}
	spares := w.OpenSpares(ctx, len(w.reservations()))
	for _, spare := range spares {
		defer engine.Discard(spare.Conn)
	}
	createSentry := func(ctx context.Context) error {
		const create = "CREATE TABLE IF NOT EXISTS %s (id INT PRIMARY KEY) ENGINE=InnoDB"
		return engine.Exec(ctx, w.Conn, fmt.Sprintf(create, quote(w.sentry())))
	}
	before := func(ctx context.Context) error {
		return inOrder(ctx, w.detachShadows, createSentry, w.renewGuard, w.run.CatchUp)
	}
	tables := w.locked(append(w.shadowsAndLog(), w.sentry())...)
	if w.hasSideLog {
		tables = append(tables, named(w.sideLog()))
	}
	err = w.WhileLocked(ctx, tables, before, func(ctx context.Context) error {
		err := w.finishShadows(ctx)
		if err == nil {
			err = w.renameBehindLock(ctx, renamer, spares)
		}
		if err != nil {
			return errors.Join(err, w.UnlockTables(ctx), w.detachShadows(ctx))
		}
		return nil
	})
	if err != nil {
		return w.resetIfUntrusted(ctx, err)
	}
	return w.lockAndRestore(ctx)
}

// reservations returns one for each of the user's tables after the RENAME's first.
func (l *layout) reservations() []string {
	tables := append(ddl.Map(l.Tables, func(t shadowed) string { return t.Name }), l.log())
	slices.Sort(tables)
	return ddl.Map(slices.DeleteFunc(tables[1:], schema.Own), func(table string) string {
		return lock.Reservation(table, tables[0])
	})
}

// renameBehindLock queues the RENAME, unlocks the tables, and returns when the RENAME has ended.
func (w *widening) renameBehindLock(ctx context.Context, renamer lock.Connection, spares []lock.Connection) error {
	rename := w.rename(true)
	if err := engine.Checkpoint(ctx, rename); err != nil {
		return err
	}
	for i, statement := range w.reservations()[:len(spares)] {
		finish, _, err := w.Queue(ctx, spares[i], statement)
		defer finish(0) //nolint:errcheck // a reservation always fails
		if err != nil {
			return err
		}
	}
	finish, queued, err := w.Queue(ctx, renamer, rename)
	if queued {
		err = engine.Exec(ctx, w.Conn, "DROP TABLE "+quote(w.sentry()))
	}
	if err == nil {
		err = engine.Checkpoint(ctx, "UNLOCK TABLES")
	}
	err = errors.Join(err, w.UnlockTables(ctx))
	// A KILL that comes just as the RENAME gets its locks can ruin a table's file of triggers, after which
	// nobody can open the table. So only lock_wait_timeout ends this wait.
	return cmp.Or(err, finish(math.MaxInt64))
}
