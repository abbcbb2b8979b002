package online

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/await"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/postgres/pgcatalog"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

const (
	// firstTimeout is how long a try for exclusive locks may queue the application.
	firstTimeout = 15 * time.Millisecond
	// roundOfTries is how long tries go on in one transaction, and so how old its survey can get.
	roundOfTries = 2 * time.Second
)

// transactionSettings start each transaction. A client that freezes or is cut off
// must not keep its locks, and a policy must not hide a row without an error.
const transactionSettings = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = 0; " +
	"SET LOCAL idle_in_transaction_session_timeout = '10s'; SET LOCAL row_security = off"

func (w *widening) beginSQL() string {
	if w.ChecksClient {
		return transactionSettings + "; SET LOCAL client_connection_check_interval = '1s'"
	}
	return transactionSettings
}

// patientSQL lets a lock wait last until the server ends an autovacuum in its way.
func (w *widening) patientSQL() string {
	return fmt.Sprint("SET LOCAL lock_timeout = ", (w.deadlockTimeout + time.Second).Milliseconds())
}

func (w *widening) withoutDDLSQL(tables []schema.Name) string {
	return w.patientSQL() + "; LOCK TABLE " + w.QuoteAll(tables) + " IN SHARE UPDATE EXCLUSIVE MODE"
}

// withoutDDL runs f in a transaction, retried on lock waits, in which nobody else
// can alter or vacuum the tables. Reads and writes go on, so it can wait for
// that lock until the server ends an autovacuum in its way.
func (w *widening) withoutDDL(ctx context.Context, tables []schema.Name, f func(tx *sql.Tx) error) error {
	begin := w.beginSQL() + "; " + w.withoutDDLSQL(tables)
	return w.s.Retry(ctx, tables, func() error {
		if err := w.run.HeldBack(); err != nil {
			return err
		}
		return w.s.Transact(ctx, func(tx *sql.Tx) error {
			if _, err := tx.ExecContext(ctx, begin); err != nil {
				return err
			}
			return f(tx)
		})
	})
}

// lock is a statement that locks one relation exclusively.
type lock struct {
	OID       int64
	Statement string
	// Weak takes a lock that only Statement conflicts with. A table has one from withoutDDL.
	Weak string
}

func (w *widening) lockOf(oid int64, table schema.Name) lock {
	return lock{OID: oid, Statement: "LOCK TABLE " + w.Quote(table)}
}

// lockTries is the tries for one set of exclusive locks.
type lockTries struct {
	*widening
	// views come first, as they do in a query.
	views, others []lock
	waiters       waiters
	count         int
	// timeout is how long the next try may take.
	timeout time.Duration
}

func (w *widening) newLockTries() *lockTries {
	return &lockTries{widening: w, timeout: max(min(firstTimeout, w.deadlockTimeout/4), time.Millisecond)}
}

func (s *lockTries) locks() []lock { return slices.Concat(s.views, s.others) }

// runLocked takes the locks and runs statements under them, in a transaction of withoutDDL.
//
// The application queues behind a try, and may hold one of the locks while it
// waits for another. So a try has a few milliseconds for all its locks, and then
// gives way, long before the server would look for a deadlock. It goes to the
// server as one message, so that no round trip adds to the stall.
func (s *lockTries) runLocked(ctx context.Context, tx *sql.Tx, statements []string) error {
	body := strings.Join(statements, ";\n")
	if err := engine.Checkpoint(ctx, body); err != nil {
		return err
	}
	for end := time.Now().Add(roundOfTries); ; {
		waited, err := waitForHolders(ctx, tx, s.others, end)
		if err != nil {
			return err
		}
		// Either is a sign that this application's transactions are longer than a try.
		if s.count > 0 && waited > s.timeout || s.count > plainTries && len(s.waiters.conns) > 0 {
			s.timeout = max(min(s.timeout*5/4, s.deadlockTimeout/4), s.timeout)
		}
		if err := s.startWaiters(ctx, tx); err != nil {
			return err
		}
		_, err = tx.ExecContext(ctx, "SAVEPOINT locking; "+s.lockSQL()+body)
		err = timedOut(err)
		if !s.s.Engine.IsLockWait(err) {
			return err
		}
		s.count++
		if s.count == plainTries {
			s.connectWaiters(ctx)
		}
		if time.Now().After(end) {
			return err
		}
		if _, err := tx.ExecContext(ctx, "ROLLBACK TO SAVEPOINT locking; RELEASE SAVEPOINT locking"); err != nil {
			return err
		}
		s.waiters.waiting.Wait()
		if err := await.Sleep(ctx, s.timeout/2+rand.N(s.timeout)); err != nil {
			return err
		}
	}
}

func (s *lockTries) lockSQL() string {
	if len(s.waiters.conns) > 0 {
		return s.probeSQL() + ";\n"
	}
	var b strings.Builder
	for _, l := range slices.Concat(s.views, lockOrder(s.others, s.count)) {
		fmt.Fprintf(&b, "SELECT set_config('lock_timeout', GREATEST(1, %d - "+
			"1000 * extract(epoch FROM clock_timestamp() - statement_timestamp()))::int::text, true); %s;\n",
			s.timeout.Milliseconds(), l.Statement)
	}
	return b.String()
}

// timedOut corrects the server, which calls a lock timeout a user's cancel if it strikes just as the lock is granted.
func timedOut(err error) error {
	if dialect.Is(err, dialect.QueryCanceled) {
		return ErrStillLocked
	}
	return err
}

// lockOrder orders the locks for a try: as given, reversed, or at random. Only the
// order in which the application takes them is sure to succeed, and that is unknown.
func lockOrder(locks []lock, try int) []lock {
	locks = slices.Clone(locks)
	switch try % 3 {
	case 1:
		slices.Reverse(locks)
	case 2:
		rand.Shuffle(len(locks), func(i, j int) { locks[i], locks[j] = locks[j], locks[i] })
	}
	return locks
}

// waitForHolders waits for the end of the transactions that use the relations now,
// without queueing anybody. So a long transaction costs the application nothing.
func waitForHolders(ctx context.Context, tx *sql.Tx, locks []lock, end time.Time) (time.Duration, error) {
	oids := []string{"0"}
	for _, l := range locks {
		oids = append(oids, fmt.Sprint(l.OID))
	}
	query := `SELECT DISTINCT virtualtransaction FROM pg_catalog.pg_locks
		WHERE granted AND mode <> 'SIReadLock' AND pid IS DISTINCT FROM pg_backend_pid()
		AND relation IN (` + strings.Join(oids, ", ") + `) AND ` + pgcatalog.ThisDatabase
	start := time.Now()
	left, err := engine.Strings(ctx, tx, query)
	for pause := time.Millisecond; err == nil && len(left) > 0; pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(end) {
			return 0, ErrStillLocked
		}
		if err := await.Sleep(ctx, pause); err != nil {
			return 0, err
		}
		var now []string
		now, err = engine.Strings(ctx, tx, query)
		left = slices.DeleteFunc(left, func(id string) bool { return !slices.Contains(now, id) })
	}
	return time.Since(start), err
}

// ErrStillLocked is a wait that gormflake itself has ended. Treat it like the server's lock timeout.
var ErrStillLocked = errors.New("another transaction holds a lock")
