package mysql

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/gormflake/gormflake/migrate/internal/engine"
)

// A statement that waits for a table queues the application behind it, and if the two
// deadlock, the server always fails the application. So the migration first looks for
// a moment at which it need not wait at all. Failing that, it waits very briefly.

// errGaveWay counts as a lock wait: what was tried is undone, and can be tried again.
var errGaveWay = errors.New("gave way to the application")

const (
	// calmSearch is how long to look for a moment without transactions, in spells of calmSpell.
	calmSearch, calmSpell = 2 * time.Second, 20 * time.Millisecond
	firstPatience         = 20 * time.Millisecond
)

// executor runs a statement that needs some tables to itself.
type executor func(ctx context.Context, statement string, tables ...string) error

// holding is the executor for when the tables are locked already.
func (w *widening) holding(ctx context.Context, statement string, _ ...string) error {
	return w.exec(ctx, statement)
}

// seize is the executor for when the application is using the tables.
func (w *widening) seize(ctx context.Context, statement string, tables ...string) error {
	return w.persist(ctx, tables, func(try attempt) error { return w.acquire(ctx, try, statement, tables) })
}

// attempt says how hard to try for a lock.
type attempt struct {
	calmOnly bool
	patience time.Duration
}

// persist calls f until it no longer gives way. Patience grows slowly, for
// applications whose transactions are longer than the first.
func (w *widening) persist(ctx context.Context, tables []string, f func(attempt) error) error {
	start := time.Now()
	for time.Since(start) < min(calmSearch, w.s.LockWait) {
		if err := f(attempt{true, firstPatience}); err == nil || !w.IsLockWait(err) {
			return err
		}
	}
	start = time.Now()
	return w.s.Retry(ctx, tableNames(tables...), func() error { return f(attempt{false, firstPatience + time.Since(start)/200}) })
}

// acquire makes one attempt at a statement.
func (w *widening) acquire(ctx context.Context, try attempt, statement string, tables []string) error {
	if err := engine.Checkpoint(ctx, statement); err != nil {
		return err
	}
	for start := time.Now(); try.calmOnly; time.Sleep(200 * time.Microsecond) {
		if time.Since(start) > calmSpell {
			return errGaveWay
		}
		if !w.onMariaDB() {
			if w.calm(ctx, tables) {
				break
			}
		} else if err := w.withoutWaiting(ctx, statement); err == nil || !w.IsLockWait(err) {
			return err
		}
	}
	stop := w.watch(ctx, w.id, try.patience)
	return stop(w.quietly(ctx, statement))
}

// withoutWaiting is for MariaDB alone. SET STATEMENT would end up in a trigger's text.
func (w *widening) withoutWaiting(ctx context.Context, statement string) error {
	err := w.quietly(ctx, "SET SESSION lock_wait_timeout = 0", statement)
	return errors.Join(err, w.quietly(ctx, "SET SESSION lock_wait_timeout = 1"))
}

// calm reports whether nobody is using the tables. A user who may not know hopes so.
func (w *widening) calm(ctx context.Context, tables []string) bool {
	holders, _ := engine.Strings(ctx, w.watcher, "SELECT 1 FROM performance_schema.metadata_locks WHERE object_type = 'TABLE' AND object_schema = DATABASE() "+
		"AND object_name IN ("+joined(tables, ", ", literal)+") LIMIT 1")
	return len(holders) == 0
}

// waiting reports whether a connection waits for a lock whose name ends as given.
func waiting(ctx context.Context, q engine.Conn, id int64, lock string) (bool, error) {
	states, err := engine.Strings(ctx, q, fmt.Sprintf("SELECT COALESCE(state, '') FROM information_schema.processlist WHERE id = %d", id))
	return len(states) > 0 && strings.HasPrefix(states[0], "Waiting for ") && strings.HasSuffix(states[0], lock), err
}

// watch interrupts a connection's statement if it still waits for a lock after the
// patience: the server's own timeout counts in seconds. stop takes the statement's result.
func (w *widening) watch(ctx context.Context, id int64, patience time.Duration) (stop func(error) error) {
	ended, killed := make(chan struct{}), make(chan bool, 1)
	go func() {
		defer close(killed)
		for ; ; patience = 5 * time.Millisecond {
			select {
			case <-ended:
				return
			case <-time.After(patience):
			}
			if stuck, _ := waiting(ctx, w.watcher, id, " lock"); stuck { // lock_wait_timeout covers a failure
				_, err := w.watcher.ExecContext(ctx, fmt.Sprint("KILL QUERY ", id))
				killed <- err == nil
				return
			}
		}
	}()
	return func(err error) error {
		if close(ended); !<-killed {
			return err
		}
		if id == w.id {
			_ = w.quietly(ctx, "DO 0") // takes the blow, if that came too late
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
		if unlocked := w.quietly(ctx, "UNLOCK TABLES", "SET SESSION wait_timeout = 604800"); err == nil {
			return unlocked
		}
		return err
	})
}
