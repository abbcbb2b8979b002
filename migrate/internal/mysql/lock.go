package mysql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// A statement that waits for a table queues the application behind it, and if the two
// deadlock, the server always fails the application. So the migration first looks for
// a moment at which that cannot happen. And it never waits for long.

var (
	// errGaveWay counts as a lock wait: what was tried is undone, and can be tried again.
	errGaveWay = errors.New("gave way to the application")
	errNotCalm = fmt.Errorf("%w, without a wait", errGaveWay)
)

const (
	// calmSearch is how long to insist on a calm moment, which is sought in spells of calmSpell.
	calmSearch, calmSpell = 500 * time.Millisecond, 20 * time.Millisecond
	firstPatience         = 20 * time.Millisecond
)

// locker takes tables from under a busy application.
type locker struct {
	*Engine
	// watcher is a second connection: see watch.
	watcher engine.Conn
}

// watched runs f with a watcher.
func (l *locker) watched(ctx context.Context, f func() error) error {
	watcher, err := l.open(ctx)
	if err != nil {
		return err
	}
	defer engine.Discard(watcher)
	l.watcher = watcher
	return f()
}

// gently returns a Step's Run for an instant change of one table.
func (e *Engine) gently(statement string, table schema.Name) func(context.Context) error {
	if table.Schema != "" {
		return nil
	}
	return func(ctx context.Context) error {
		l := &locker{Engine: e}
		return l.watched(ctx, func() error { return l.seize(ctx, statement, table.Table) })
	}
}

// quietly runs statements that are no checkpoints, since all they do ends with the connection.
func (l *locker) quietly(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := l.conn.ExecContext(ctx, statement); err != nil {
			return fmt.Errorf("%w (in: %s)", err, engine.Abridge(statement))
		}
	}
	return nil
}

func (l *locker) onMariaDB() bool { return l.s.Dialect == dialect.MariaDB }

// executor runs a statement that needs some tables to itself.
type executor func(ctx context.Context, statement string, tables ...string) error

// holding is the executor for when the tables are locked already.
func (l *locker) holding(ctx context.Context, statement string, _ ...string) error {
	return engine.Exec(ctx, l.conn, statement)
}

// seize is the executor for when the application is using the tables.
func (l *locker) seize(ctx context.Context, statement string, tables ...string) error {
	return l.persist(ctx, tables, func(try attempt) error { return l.acquire(ctx, try, statement, tables) })
}

// attempt says how hard to try for a lock.
type attempt struct {
	calmOnly bool
	patience time.Duration
}

// persist calls f until it no longer gives way. Patience grows slowly, for
// applications whose transactions are longer than the first.
func (l *locker) persist(ctx context.Context, tables []string, f func(attempt) error) error {
	start := time.Now()
	return l.s.Retry(ctx, tableNames(tables...), func() error {
		for {
			spent := time.Since(start)
			if err := f(attempt{spent < min(calmSearch, l.s.LockWait), firstPatience + spent/200}); !errors.Is(err, errNotCalm) {
				return err
			}
		}
	})
}

// acquire makes one attempt at a statement.
func (l *locker) acquire(ctx context.Context, try attempt, statement string, tables []string) error {
	if err := engine.Checkpoint(ctx, statement); err != nil {
		return err
	}
	if ran, err := l.seekCalm(ctx, calmSpell, statement, tables); ran || err != nil && try.calmOnly {
		return err
	}
	stop := l.watch(ctx, l.id, try.patience)
	return stop(l.quietly(ctx, statement))
}

// seekCalm waits for a calm moment, or returns errNotCalm. On MariaDB the way to find one is to run the statement.
func (l *locker) seekCalm(ctx context.Context, within time.Duration, statement string, tables []string) (ran bool, err error) {
	for start := time.Now(); l.onMariaDB() || !l.calm(ctx, tables); time.Sleep(200 * time.Microsecond) {
		if l.onMariaDB() {
			if err := l.withoutWaiting(ctx, statement); err == nil || !l.IsLockWait(err) {
				return true, err
			}
		}
		if time.Since(start) > within {
			return false, errNotCalm
		}
	}
	return false, nil
}

// lockCalmly runs a LOCK TABLES at a calm moment if one comes soon, and otherwise waits its turn.
func (e *Engine) lockCalmly(ctx context.Context, tables []schema.Name) error {
	statement := e.lockTables(tables)
	if err := engine.Checkpoint(ctx, statement); err != nil {
		return err
	}
	if ran, err := (&locker{Engine: e}).seekCalm(ctx, min(calmSearch, e.s.LockWait), statement, mapped(tables, tableOf)); ran {
		return err
	}
	return e.s.ExecRetrying(ctx, tables, statement)
}

// withoutWaiting is for MariaDB, where a timeout can be 0. SET STATEMENT would end up in a trigger's text.
func (l *locker) withoutWaiting(ctx context.Context, statement string) error {
	err := l.quietly(ctx, "SET SESSION lock_wait_timeout = 0", statement)
	return errors.Join(err, l.quietly(ctx, "SET SESSION lock_wait_timeout = 1"))
}

// calm is for MySQL, which tells who holds what. It reports whether each transaction that uses any of the
// user's tables can write to them all already, and so will not wait again. A user who may not look hopes so.
func (l *locker) calm(ctx context.Context, tables []string) bool {
	tables = slices.DeleteFunc(slices.Clone(tables), schema.Own)
	if len(tables) == 0 {
		return true
	}
	slices.Sort(tables)
	exposed, _ := engine.Strings(ctx, l.conn, fmt.Sprintf("SELECT 1 FROM performance_schema.metadata_locks "+
		"WHERE object_type = 'TABLE' AND object_schema = DATABASE() AND object_name IN (%s) "+
		"GROUP BY owner_thread_id HAVING COUNT(DISTINCT IF(lock_type = 'SHARED_WRITE', object_name, NULL)) < %d",
		joined(tables, ", ", literal), len(slices.Compact(tables))))
	return len(exposed) == 0
}

// waiting reports whether a connection waits for a lock whose name ends as given.
func waiting(ctx context.Context, q engine.Conn, id int64, lock string) (bool, error) {
	states, err := engine.Strings(ctx, q, fmt.Sprintf("SELECT COALESCE(state, '') FROM information_schema.processlist WHERE id = %d", id))
	return len(states) > 0 && strings.HasPrefix(states[0], "Waiting for ") && strings.HasSuffix(states[0], lock), err
}

// watch interrupts a connection's statement if it still waits for a lock after the
// patience: the server's own timeout counts in seconds. stop takes the statement's result.
func (l *locker) watch(ctx context.Context, id int64, patience time.Duration) (stop func(error) error) {
	ended, killed := make(chan struct{}), make(chan bool, 1)
	go func() {
		defer close(killed)
		for ; ; patience = 5 * time.Millisecond {
			select {
			case <-ended:
				return
			case <-time.After(patience):
			}
			if stuck, _ := waiting(ctx, l.watcher, id, " lock"); stuck { // lock_wait_timeout covers a failure
				_, err := l.watcher.ExecContext(ctx, fmt.Sprint("KILL QUERY ", id))
				killed <- err == nil
				return
			}
		}
	}()
	return func(err error) error {
		if close(ended); !<-killed {
			return err
		}
		if id == l.id {
			_ = l.quietly(ctx, "DO 0") // takes the blow, if that came too late
		}
		if err != nil && strings.Contains(err.Error(), "Error 1317") {
			return errGaveWay
		}
		return err
	}
}

// whileLocked runs f with the user's tables and some of the widening's own locked.
// before runs ahead of each attempt.
func (w *widening) whileLocked(ctx context.Context, own []string, before, f func(context.Context) error) error {
	tables := append(mapped(w.locked(), tableOf), own...)
	lock := "LOCK TABLES " + joined(tables, ", ", func(table string) string { return quote(table) + " WRITE" })
	return w.persist(ctx, tables, func(try attempt) error {
		if err := before(ctx); err != nil {
			return err
		}
		if err := w.acquire(ctx, try, lock, tables); err != nil {
			return err
		}
		// Ctrl-C waits for the moment to pass. A process that hangs loses its connection, and the lock.
		ctx := context.WithoutCancel(ctx)
		err := w.quietly(ctx, "SET SESSION wait_timeout = 5")
		if err == nil {
			w.frozen = true
			err = f(ctx)
			w.frozen = false
		}
		if unlocked := w.quietly(ctx, "UNLOCK TABLES", "SET SESSION "+longIdle); err == nil {
			return unlocked
		}
		return err
	})
}
