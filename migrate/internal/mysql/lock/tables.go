package lock

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// While a statement waits for a metadata lock, the application queues behind it, and if the two deadlock,
// the server always fails the application's transaction. So the migration first looks for a gap: a moment
// at which no open transaction can come to wait for it. With or without a gap, it never waits for long.

var (
	// ErrBackedOff counts as a lock wait: what was tried is undone, and can be tried again.
	ErrBackedOff = errors.New("gave way to the application")
	errNoGap     = fmt.Errorf("%w, without a wait", ErrBackedOff)
)

const (
	// ShortWait is how long a statement may wait for a lock at first.
	ShortWait = 20 * time.Millisecond
	// gapSearch is how long to look for a gap before doing without. One attempt looks for gapAttempt.
	gapSearch, gapAttempt = 500 * time.Millisecond, 20 * time.Millisecond
)

// WithMonitor runs f with a second connection open, which ends lock waits sooner than lock_wait_timeout
// can, since that counts in seconds. ExecDDL, WhileLocked and Queue need it.
func (l *Locker) WithMonitor(ctx context.Context, f func() error) (err error) {
	l.monitor, err = l.Open(ctx)
	if err != nil {
		return err
	}
	defer engine.Discard(l.monitor.Conn)
	return f()
}

// Monitor returns the second connection of WithMonitor, which is free between the calls that take locks.
func (l *Locker) Monitor() *sql.Conn { return l.monitor.Conn }

// HoldsTables reports whether WhileLocked has its tables locked, so that the application is waiting.
func (l *Locker) HoldsTables() bool { return l.holdsTables }

// ExecDDL runs a quick statement that needs exclusive metadata locks on the tables.
func (l *Locker) ExecDDL(ctx context.Context, statement string, tables ...schema.Name) error {
	if l.holdsTables {
		return engine.Exec(ctx, l.Conn, statement)
	}
	return l.retry(ctx, tables, func(spent time.Duration) error {
		if err := engine.Checkpoint(ctx, statement); err != nil {
			return err
		}
		return l.attempt(ctx, spent, statement, tables)
	})
}

// WhileLocked runs f under LOCK TABLES, and starts again if that backs off. before, if set, precedes each attempt.
func (l *Locker) WhileLocked(ctx context.Context, tables []schema.Name, before, f func(context.Context) error) error {
	q, err := l.carefully(ctx, tables)
	if err != nil {
		return err
	}
	defer q.close()
	statement, prepared := ddl.LockTables(tables), time.Duration(0)
	return l.retry(ctx, tables, func(spent time.Duration) (err error) {
		spent -= prepared
		if start := time.Now(); before != nil {
			if err := before(ctx); err != nil {
				return err
			}
			prepared += time.Since(start)
			err = engine.Checkpoint(ctx, statement)
		}
		switch {
		case err != nil:
		case q != nil && l.isCareful(spent) && (!l.OnMariaDB() || spent >= gapSearch):
			err = q.exec(ctx, statement)
		default:
			err = l.attempt(ctx, spent, statement, tables)
		}
		if err != nil {
			return err
		}
		return l.holding(ctx, f)
	})
}

// holding runs f after a LOCK TABLES, and unlocks.
func (l *Locker) holding(ctx context.Context, f func(context.Context) error) error {
	// Ctrl-C waits until the tables are unlocked. A process that hangs loses its connection, and the lock.
	ctx = context.WithoutCancel(ctx)
	err := l.ExecTransient(ctx, "SET SESSION wait_timeout = 5")
	if err == nil {
		l.holdsTables = true
		err = f(ctx)
	}
	l.holdsTables = false
	return cmp.Or(err, l.ExecTransient(ctx, "UNLOCK TABLES", LongWaitTimeout))
}

// UnlockTables ends the lock of WhileLocked early.
func (l *Locker) UnlockTables(ctx context.Context) error {
	l.holdsTables = false
	return l.ExecTransient(ctx, "UNLOCK TABLES")
}

// LockTables locks the tables for a long change: in a gap if one comes soon, and otherwise in its turn.
func (l *Locker) LockTables(ctx context.Context, tables []schema.Name) error {
	statement := ddl.LockTables(tables)
	if err := engine.Checkpoint(ctx, statement); err != nil {
		return err
	}
	ran, err := l.waitForGap(ctx, min(gapSearch, l.LockWait), statement, tables)
	if ran {
		return err
	}
	return l.ExecRetrying(ctx, tables, statement)
}

// retry calls f, with the time spent so far, until it no longer backs off. An attempt that
// found no gap has held nobody up, so the next one follows without a pause.
func (l *Locker) retry(ctx context.Context, tables []schema.Name, f func(spent time.Duration) error) error {
	start := time.Now()
	return l.Retry(ctx, tables, func() error {
		err := errNoGap
		for errors.Is(err, errNoGap) {
			err = f(time.Since(start))
		}
		return err
	})
}

// attempt tries a statement once. Its lock wait grows with the time spent, for applications with long transactions.
func (l *Locker) attempt(ctx context.Context, spent time.Duration, statement string, tables []schema.Name) error {
	ran, err := l.waitForGap(ctx, gapAttempt, statement, tables)
	if ran || err != nil && spent < min(gapSearch, l.LockWait) {
		return err
	}
	stop := l.limitLockWait(ctx, l.main.id, ShortWait+spent/200)
	return stop(l.ExecTransient(ctx, statement))
}

// waitForGap returns in a gap, or with errNoGap. MariaDB does not show who holds a lock, but it allows a
// timeout of 0. So there the way to find a gap is to run the statement, and ran says that this was done.
func (l *Locker) waitForGap(ctx context.Context, within time.Duration, statement string,
	tables []schema.Name) (ran bool, err error) {
	for start := time.Now(); ; time.Sleep(200 * time.Microsecond) {
		if l.OnMariaDB() {
			// SET STATEMENT would be shorter, but it would become part of a trigger's text.
			err := l.ExecTransient(ctx, "SET SESSION lock_wait_timeout = 0", statement)
			err = errors.Join(err, l.ExecTransient(ctx, "SET SESSION lock_wait_timeout = 1"))
			if !l.IsLockWait(err) {
				return true, err
			}
		} else if l.inGap(ctx, tables) {
			return false, nil
		}
		if time.Since(start) > within {
			return false, errNoGap
		}
	}
}

// inGap asks MySQL whether each transaction that uses any of the user's tables has a write lock on all of
// them already, and so will not wait again. For a user who may not read performance_schema, it assumes so.
func (l *Locker) inGap(ctx context.Context, tables []schema.Name) bool {
	var names []string
	for _, t := range tables {
		if !schema.Own(t.Table) {
			names = ddl.AppendNew(names, ddl.Literal(t.Table))
		}
	}
	if len(names) == 0 || !l.showsLocks {
		return true
	}
	atRisk, _ := engine.Strings(ctx, l.Conn, fmt.Sprintf(`SELECT 1 FROM performance_schema.metadata_locks
		WHERE object_type = 'TABLE' AND object_schema = DATABASE() AND object_name IN (%s)
		GROUP BY owner_thread_id HAVING COUNT(DISTINCT IF(lock_type = 'SHARED_WRITE', object_name, NULL)) < %d`,
		strings.Join(names, ", "), len(names)))
	return len(atRisk) == 0
}

// Queue starts a statement on another connection, and returns once that waits for a table or has ended.
// Whatever else it returns, call finish, which allows a further lock wait and returns the statement's result.
func (l *Locker) Queue(ctx context.Context, c Connection,
	statement string) (finish func(wait time.Duration) error, queued bool, err error) {
	result := make(chan error, 1)
	go func() {
		_, err := c.ExecContext(ctx, statement)
		result <- err
	}()
	for !queued && err == nil && len(result) == 0 {
		time.Sleep(100 * time.Microsecond)
		queued, err = isWaiting(ctx, l.Conn, c.id, "table metadata lock")
	}
	return func(wait time.Duration) error {
		stop := l.limitLockWait(ctx, c.id, wait)
		return stop(<-result)
	}, queued, err
}

// isWaiting reports whether a connection waits for a lock whose name ends as given.
func isWaiting(ctx context.Context, q engine.Conn, id int64, lock string) (bool, error) {
	list, err := ProcessList(ctx, q, id)
	return len(list) > 0 && list[0].WaitsFor(lock), err
}

// limitLockWait kills a connection's statement if it waits for a lock once the time is up.
// Pass the statement's result to stop, which turns that kill into ErrBackedOff.
func (l *Locker) limitLockWait(ctx context.Context, id int64, wait time.Duration) (stop func(error) error) {
	ended, killed := make(chan struct{}), make(chan bool, 1)
	go func() {
		defer close(killed)
		for ; ; wait = 5 * time.Millisecond {
			select {
			case <-ended:
				return
			case <-time.After(wait):
			}
			waiting, _ := isWaiting(ctx, l.monitor.Conn, id, " lock") // if this fails, lock_wait_timeout ends the wait
			if waiting {
				_, err := l.monitor.ExecContext(ctx, fmt.Sprint("KILL QUERY ", id))
				killed <- err == nil
				return
			}
		}
	}()
	return func(err error) error {
		close(ended)
		if !<-killed {
			return err
		}
		if id == l.main.id {
			_ = l.ExecTransient(ctx, "DO 0") // a kill that came too late ends this, and not the next statement
		}
		if dialect.Is(err, dialect.QueryCanceled) {
			return ErrBackedOff
		}
		return err
	}
}
