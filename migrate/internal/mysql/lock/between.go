package lock

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/gormflake/gormflake/internal/ptr"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// A transaction that has written a table never waits for that table again, so a statement can safely queue
// behind it. One that has only read the table, or has used only its neighbours, is exposed: the server
// fails it if it writes the table while the statement waits. So there are three ways to the lock:
//
//   - If no exposed transaction has been seen for a while, the statement queues. That gets through any load.
//   - Where transactions read the table and then insert, a row lock first holds the inserts up for a moment. They
//     wait as writers, and meanwhile their connections begin no new transaction. Then the statement queues.
//   - It takes all tables in a gap between transactions, and does not wait for them.
//
// Unlike ExecDDL, it never queues behind an exposed transaction that it can see. It gives up after LockWait.

// holdTime is how long readers are given to come to their inserts.
const holdTime = 3 * ShortWait

// Change is statements that each take a moment once they have their locks.
type Change struct {
	// Tables starts with the one that changes. The others are those that the server locks along with it.
	Tables []schema.Name
	// Key is the column by which new rows come last in the table that changes.
	Key        string
	Statements []string
	// MayLock means that the user has LOCK TABLES on all of them.
	MayLock bool
	// Insist means that on MySQL, after carefulTime, the statements queue behind exposed transactions too.
	Insist bool
}

// ExecBetweenTransactions makes a change in such a way that the application's transactions live through it.
func (l *Locker) ExecBetweenTransactions(ctx context.Context, c Change) error {
	l.changingCounter = true
	defer func() { l.changingCounter = ctx.Err() != nil }()
	return l.WithKeptMonitor(ctx, func() (err error) {
		b := &between{Locker: l, Change: c, start: time.Now()}
		// try reports whether it has asked for a lock, and so may have held the application up.
		try := (&mariaDBSearch{between: b, exposedAt: b.start, lastingAt: b.start}).try
		if !l.OnMariaDB() {
			gate := l.monitor // which will do if the pool has no more, but then holds up no inserts
			for _, gate = range l.OpenSpares(ctx, 1) {
				defer func() { l.keep(gate, err) }()
			}
			search := &mySQLSearch{between: b, gate: gate, blind: !l.SeesTransactions(ctx)}
			search.wasIdle = !search.blind && l.longIdle(ctx, c.Tables)
			try = search.try
		}
		return l.Retry(ctx, c.Tables, func() error {
			// A search that finds nothing holds nobody up, so it goes on for longer than Retry's pauses.
			for deadline := time.Now().Add(min(l.LockWait, 5*time.Second)); ; time.Sleep(200 * time.Microsecond) {
				asked, err := try(ctx)
				if asked || err != nil {
					return err
				}
				if time.Now().After(deadline) {
					return errNoGap
				}
			}
		})
	})
}

// SeesTransactions reports whether ExecBetweenTransactions can keep clear of them. On MariaDB it needs no sight.
func (l *Locker) SeesTransactions(ctx context.Context) bool {
	if !l.showsLocks {
		return l.OnMariaDB()
	}
	if l.sees != nil { // a plan asks for each of its tables
		return *l.sees
	}
	var enabled bool
	err := l.Conn.QueryRowContext(ctx, `SELECT @@performance_schema AND PS_THREAD_ID(CONNECTION_ID())
		AND (SELECT COUNT(*) FROM performance_schema.metadata_locks, performance_schema.events_transactions_current
		WHERE FALSE) = 0`).Scan(&enabled)
	l.sees = ptr.To(l.OnMariaDB() || err == nil && enabled)
	return *l.sees
}

// between is a Change under way. Its Statements are those that are left.
type between struct {
	*Locker
	Change
	start        time.Time
	holdsInserts bool
}

// insists reports whether the time has come to queue behind exposed transactions.
func (b *between) insists() bool { return b.Insist && !b.isCareful(time.Since(b.start)) }

// patience is how long a statement may queue. It grows as that of a swap does.
func (b *between) patience() time.Duration { return ShortWait + time.Since(b.start)/200 }

// runRest runs the statements that are left.
func (b *between) runRest(ctx context.Context, exec func(ctx context.Context, statement string) error) error {
	for ; len(b.Statements) > 0; b.Statements = b.Statements[1:] {
		if err := engine.Checkpoint(ctx, b.Statements[0]); err != nil {
			return err
		}
		if err := exec(ctx, b.Statements[0]); err != nil {
			return err
		}
	}
	return nil
}

// runRestAndUnlock follows a LOCK TABLES.
func (b *between) runRestAndUnlock(ctx context.Context) error {
	return b.holding(ctx, func(ctx context.Context) error { return b.runRest(ctx, b.execQueued) })
}

// execQueued runs a statement, and lets the inserts go on once it has its place in the queue.
func (b *between) execQueued(ctx context.Context, statement string) error {
	result := make(chan error, 1)
	go func() { result <- b.ExecTransient(ctx, statement) }()
	for b.holdsInserts {
		waiting, err := isWaiting(ctx, b.monitor.Conn, b.main.id, " lock")
		if waiting || err != nil || len(result) > 0 {
			b.releaseInserts(ctx)
		}
	}
	stop := b.limitLockWait(ctx, b.main.id, b.patience())
	return stop(<-result)
}

// holdInserts has the monitor lock the gap after the table's last row, until releaseInserts.
func (b *between) holdInserts(ctx context.Context) error {
	return b.hold(ctx, fmt.Sprintf("SELECT 1 FROM %s WHERE %s >= %d LOCK IN SHARE MODE",
		ddl.QuoteTable(b.Tables[0]), ddl.Quote(b.Key), int64(math.MaxInt64-1)))
}

// hold has the monitor keep a query's locks, until releaseInserts.
func (b *between) hold(ctx context.Context, query string) error {
	b.holdsInserts = true
	for _, statement := range []string{
		"SET SESSION wait_timeout = 5", "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", "BEGIN", query,
	} {
		if _, err := b.monitor.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

func (b *between) releaseInserts(ctx context.Context) {
	if b.holdsInserts {
		b.holdsInserts = false
		_, _ = b.monitor.ExecContext(ctx, "ROLLBACK") // if this fails, the lock ends with the connection
		_, _ = b.monitor.ExecContext(ctx, LongWaitTimeout)
	}
}
