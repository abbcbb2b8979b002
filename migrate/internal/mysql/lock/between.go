package lock

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// A transaction that has written a table never waits for that table again, so a statement can safely queue
// behind it. One that has only read the table, or has used only its neighbours, is exposed: the server
// fails it if it writes the table while the statement waits. So there are two ways to the lock:
//
//   - If no exposed transaction has been seen for a while, the statement queues. That gets through any load.
//   - Otherwise it takes all tables in a gap between transactions, and does not wait for them.
//
// Unlike ExecDDL, it never does without both. It gives up after LockWait.

const (
	// calmOnMySQL is how long no exposed transaction must have been seen before a statement queues.
	calmOnMySQL = 100 * time.Millisecond
	// calmOnMariaDB is longer, since InnoDB renews its list of transactions only if nobody has read it for 100 ms.
	calmOnMariaDB, lookOnMariaDB = time.Second, 120 * time.Millisecond
)

// Change is statements that each take a moment once they have their locks.
type Change struct {
	// Tables starts with the one that changes. The others are those that the server locks along with it.
	Tables []schema.Name
	// Key is the column by which new rows come last in the table that changes.
	Key        string
	Statements []string
	// MayLock means that the user has LOCK TABLES on all of them.
	MayLock bool
}

// ExecBetweenTransactions makes a change without failing any of the application's transactions.
func (l *Locker) ExecBetweenTransactions(ctx context.Context, c Change) error {
	b := &between{Locker: l, Change: c, start: time.Now(), exposedAt: time.Now(), blind: !l.SeesTransactions(ctx)}
	try := b.tryOnMySQL
	if l.OnMariaDB() {
		try = b.tryOnMariaDB
	}
	return l.WithMonitor(ctx, func() error {
		return l.Retry(ctx, c.Tables, func() error {
			if err := engine.Checkpoint(ctx, "look for a gap"); err != nil {
				return err
			}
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

// between is a Change under way. Its Statements are those that are left.
type between struct {
	*Locker
	Change
	start, exposedAt, lookedAt time.Time
	blind                      bool
	transactions               []string // on MariaDB, as of lookedAt
}

// runRest runs the statements that are left. Each may wait for a lock for as long as one of a swap may.
func (b *between) runRest(ctx context.Context) error {
	for ; len(b.Statements) > 0; b.Statements = b.Statements[1:] {
		if err := engine.Checkpoint(ctx, b.Statements[0]); err != nil {
			return err
		}
		if err := b.execQueued(ctx, b.Statements[0]); err != nil {
			return err
		}
	}
	return nil
}

func (b *between) execQueued(ctx context.Context, statement string) error {
	stop := b.limitLockWait(ctx, b.main.id, ShortWait+time.Since(b.start)/200)
	return stop(b.ExecTransient(ctx, statement))
}

// tryOnMySQL reports whether it has asked for a lock, and so may have held the application up.
func (b *between) tryOnMySQL(ctx context.Context) (asked bool, err error) {
	began := time.Now()
	exposed, unfinished, err := b.holders(ctx, b.Tables)
	if err != nil && !b.blind {
		return false, err
	}
	if exposed || b.blind {
		b.exposedAt = time.Now()
	}
	switch {
	case time.Since(b.exposedAt) >= calmOnMySQL:
		return true, b.runRest(ctx) // which takes the table first, and its neighbours only when it has that
	case unfinished || time.Since(b.start) < calmOnMySQL:
		return false, nil
	case !b.MayLock:
		return true, b.runRest(ctx)
	}
	// MySQL has no NOWAIT, and a transaction can begin between the look and the request. The request is
	// withdrawn after about the time that the look took, which is before most can come to their next statement.
	if err := b.lockAtOnce(ctx, time.Since(began)+time.Since(b.start)/1000); err != nil {
		return true, err
	}
	return true, b.holding(ctx, b.runRest)
}

// lockAtOnce locks all tables, unless that takes longer than the given time.
func (b *between) lockAtOnce(ctx context.Context, wait time.Duration) error {
	killed := make(chan struct{})
	timer := time.AfterFunc(wait, func() {
		defer close(killed)
		_, _ = b.monitor.ExecContext(ctx, fmt.Sprint("KILL QUERY ", b.main.id)) // or else lock_wait_timeout ends it
	})
	err := b.ExecTransient(ctx, ddl.LockTables(b.Tables))
	if !timer.Stop() {
		<-killed
		_ = b.ExecTransient(ctx, "DO 0") // a kill that came too late ends this, and not the next statement
	}
	if dialect.Is(err, dialect.QueryCanceled) {
		return ErrBackedOff
	}
	return err
}

// holders asks MySQL about the transactions on the tables: whether one has yet to write the first
// of them, and whether one has yet to write any. A statement in autocommit mode can always give way.
func (l *Locker) holders(ctx context.Context, tables []schema.Name) (exposed, unfinished bool, err error) {
	names := ddl.Map(tables, func(t schema.Name) string {
		return "(" + ddl.Literal(cmp.Or(t.Schema, l.Database)) + ", " + ddl.Literal(t.Table) + ")"
	})
	query := fmt.Sprintf(`SELECT owner_thread_id,
			NOT MAX(lock_type = 'SHARED_WRITE' AND (object_schema, object_name) = %s),
			COUNT(DISTINCT object_schema, IF(lock_type = 'SHARED_WRITE', object_name, NULL)) < %d
		FROM performance_schema.metadata_locks
		WHERE object_type = 'TABLE' AND (object_schema, object_name) IN (%s) AND owner_thread_id NOT IN (
			SELECT thread_id FROM performance_schema.events_transactions_current WHERE autocommit = 'YES')
		GROUP BY owner_thread_id`, names[0], len(names), strings.Join(names, ", "))
	var thread int64
	var lacksFirst, lacksAny bool
	// The view is no snapshot, and can show half the locks of a transaction that begins or ends. So it is read twice.
	suspects := map[int64]bool{}
	err = engine.Query(ctx, l.Conn, query+" UNION ALL "+query, []any{&thread, &lacksFirst, &lacksAny}, func() {
		exposed, unfinished = exposed || lacksFirst && suspects[thread], unfinished || lacksAny
		suspects[thread] = lacksFirst
	})
	return exposed, unfinished, err
}

// SeesTransactions reports whether ExecBetweenTransactions can keep clear of them. On MariaDB it needs no sight.
func (l *Locker) SeesTransactions(ctx context.Context) bool {
	var enabled bool
	err := l.Conn.QueryRowContext(ctx, `SELECT @@performance_schema
		AND (SELECT COUNT(*) FROM performance_schema.metadata_locks, performance_schema.events_transactions_current
		WHERE FALSE) = 0`).Scan(&enabled)
	return l.OnMariaDB() || err == nil && enabled
}

// tryOnMariaDB is tryOnMySQL where a timeout of 0 makes every try harmless. InnoDB's own
// table locks get none either: a transaction can hold one through a foreign key.
func (b *between) tryOnMariaDB(ctx context.Context) (asked bool, err error) {
	queue := b.calm(ctx)
	tables, timeout := b.Tables, 0
	if queue {
		tables, timeout = tables[:1], 1
	}
	const timeouts = "SET SESSION lock_wait_timeout = %d, innodb_lock_wait_timeout = %s"
	if err := b.ExecTransient(ctx, fmt.Sprintf(timeouts, timeout, "0")); err != nil {
		return false, err
	}
	held := false
	if !b.MayLock {
		err = b.runRest(ctx)
	} else if err = b.execQueued(ctx, ddl.LockTables(tables)); err == nil {
		held, err = true, b.holding(ctx, b.runRest)
	}
	restoreErr := b.ExecTransient(ctx, fmt.Sprintf(timeouts, 1, "DEFAULT"))
	if b.IsLockWait(err) && !queue && !held {
		return false, restoreErr
	}
	return true, cmp.Or(err, restoreErr)
}

// calm reports whether MariaDB has just shown no exposed transaction, and none for a while. It does not say
// which tables one has used. So any in this database counts that has changed no row, or lasts from look to look.
func (b *between) calm(ctx context.Context) bool {
	if time.Since(b.lookedAt) < lookOnMariaDB {
		return false
	}
	var transaction string
	var onlyRead bool
	before := b.transactions
	b.transactions = nil
	err := engine.Query(ctx, b.Conn, `SELECT CONCAT_WS(' ', x.trx_mysql_thread_id, x.trx_id, x.trx_started),
			x.trx_rows_modified = 0 AND COALESCE(x.trx_query, '') NOT RLIKE '^(INSERT|REPLACE|UPDATE|DELETE|COMMIT)'
		FROM information_schema.innodb_trx x LEFT JOIN information_schema.processlist p ON p.id = x.trx_mysql_thread_id
		WHERE COALESCE(p.db, DATABASE()) = DATABASE() AND NOT x.trx_autocommit_non_locking`,
		[]any{&transaction, &onlyRead}, func() {
			b.transactions = append(b.transactions, transaction)
			if onlyRead || slices.Contains(before, transaction) {
				b.exposedAt = time.Now()
			}
		})
	b.lookedAt = time.Now()
	if err != nil { // without the PROCESS privilege only a gap will do
		b.exposedAt = time.Now()
	}
	return time.Since(b.exposedAt) >= calmOnMariaDB
}
