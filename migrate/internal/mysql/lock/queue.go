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

// WhileLocked queues as ExecBetweenTransactions does: behind writers only, which it holds up first if
// transactions read before they write. On MariaDB it does so only if it finds no gap. But it must also get
// through where some transaction is always reading. So after carefulTime it makes do with a gap, or with none.
//
// LOCK TABLES takes its tables in the order of their names, and queues for one at a time. A transaction that
// began meanwhile on a later table would deadlock with it, so spare connections reserve those: see Reservation.

const carefulTime = 5 * time.Second

func (l *Locker) isCareful(spent time.Duration) bool { return spent < min(carefulTime, l.LockWait/2) }

// Reservation returns a statement that locks a table and then waits for another, which a statement that needs
// both has queued for. When that one reaches the table the two deadlock, and the server rolls back the
// reservation. The statement names a column that does not exist, so it can change nothing.
func Reservation(table, first string) string {
	return "CREATE VIEW " + ddl.Quote(table) + " AS SELECT gormflake_no_such_column FROM " + ddl.Quote(first)
}

// OpenSpares opens connections for reservations, as far as the pool has them.
// Reservations only prevent deadlocks, so a caller can do without.
func (l *Locker) OpenSpares(ctx context.Context, wanted int) (spares []Connection) {
	const most = 16
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	for range min(wanted, most) {
		if stats := l.Pool.Stats(); 0 < stats.MaxOpenConnections && stats.MaxOpenConnections <= stats.InUse {
			break
		}
		spare, err := l.Open(ctx)
		if err != nil {
			break
		}
		spares = append(spares, spare)
	}
	return spares
}

// carefulQueue is the way to some tables' locks. Its Tables are the user's among them.
type carefulQueue struct {
	mySQLSearch
	first    schema.Name   // in the order of LOCK TABLES
	held     []schema.Name // those whose inserts can be held up
	exposed  bool          // such a transaction has been seen
	reserved []schema.Name // one for each spare
}

// carefully returns nil where there is nothing to be careful of, or no way to see it. Call close on the result.
func (l *Locker) carefully(ctx context.Context, tables []schema.Name) (*carefulQueue, error) {
	users := slices.DeleteFunc(slices.Clone(tables), func(t schema.Name) bool { return schema.Own(t.Table) })
	if len(users) == 0 || !l.SeesTransactions(ctx) {
		return nil, nil
	}
	q := &carefulQueue{}
	q.held = slices.DeleteFunc(slices.Clone(tables), func(t schema.Name) bool { return !schema.Own(t.Table) })
	if len(q.held) == 0 { // or else a log is among them, and every write inserts into that
		q.held = users
	}
	q.between = &between{Locker: l, Change: Change{Tables: users}}
	q.first = slices.MinFunc(tables, func(a, b schema.Name) int { return strings.Compare(a.Table, b.Table) })
	for ; !l.OnMariaDB() && q.looks < calmLooks && !q.exposed && !q.idle(); q.looks++ {
		if err := q.noteExposed(ctx); err != nil {
			return nil, err
		}
	}
	others := slices.DeleteFunc(slices.Clone(users), func(t schema.Name) bool { return t == q.first })
	q.spares = l.OpenSpares(ctx, len(others))
	q.reserved = others[:len(q.spares)]
	q.start = time.Now()
	return q, nil
}

func (q *carefulQueue) close() {
	if q != nil {
		for _, spare := range q.spares {
			engine.Discard(spare.Conn)
		}
	}
}

func (q *carefulQueue) noteExposed(ctx context.Context) error {
	h, err := q.look(ctx, q.Conn)
	q.exposed = q.exposed || h.exposed()
	return err
}

// exec tries a statement once.
func (q *carefulQueue) exec(ctx context.Context, statement string) error {
	defer q.releaseInserts(ctx)
	// The monitor's read keeps the statement in the first table's queue until the reservations are in theirs.
	if err := q.hold(ctx, "SELECT 1 FROM "+ddl.QuoteTable(q.first)+" LIMIT 0"); err != nil {
		return err
	}
	if q.OnMariaDB() {
		return q.execUnseeing(ctx, statement)
	}
	err := q.noteExposed(ctx)
	if err == nil && q.exposed {
		err = cmp.Or(q.holdAllInserts(ctx), q.awaitWriters(ctx))
	}
	if err != nil {
		return err
	}
	var released time.Time
	endReservations := func() {}
	defer func() { endReservations() }() // they outlast the statement, or readers would get in while it still waits
	return q.execWatched(ctx, statement, func(h holders, _ bool) bool {
		waiting, _ := isWaiting(ctx, q.monitor.Conn, q.main.id, " lock")
		switch {
		case !waiting:
			return false
		case h.exposed():
			q.exposed = true
			return true
		case q.holdsInserts:
			endReservations = q.reserve(ctx)
			q.releaseInserts(ctx)
			released = time.Now()
		}
		return time.Since(released) > q.patience()
	})
}

// execUnseeing is for MariaDB, which does not show who holds a table. It gives readers time to come to their writes.
func (q *carefulQueue) execUnseeing(ctx context.Context, statement string) error {
	if err := q.holdAllInserts(ctx); err != nil {
		return err
	}
	time.Sleep(holdTime)
	result := make(chan error, 1)
	go func() { result <- q.ExecTransient(ctx, statement) }()
	for waiting, err := false, error(nil); !waiting && err == nil && len(result) == 0; {
		waiting, err = isWaiting(ctx, q.monitor.Conn, q.main.id, " lock")
	}
	endReservations := q.reserve(ctx)
	defer endReservations()
	q.releaseInserts(ctx)
	stop := q.limitLockWait(ctx, q.main.id, q.patience())
	return stop(<-result)
}

// holdAllInserts locks the gap after the last row of each table whose primary key is an integer.
func (q *carefulQueue) holdAllInserts(ctx context.Context) error {
	share := "FOR SHARE"
	if q.OnMariaDB() {
		share = "LOCK IN SHARE MODE"
	}
	for _, table := range q.held {
		const lastRow = "SELECT 1 FROM %s ORDER BY _rowid DESC LIMIT 1 %s SKIP LOCKED"
		_, err := q.monitor.ExecContext(ctx, fmt.Sprintf(lastRow, ddl.QuoteTable(table), share))
		if err != nil && !dialect.Is(err, dialect.MissingColumn) {
			return err
		}
	}
	return nil
}

// reserve returns once each reservation waits or has failed. Call end whatever becomes of them.
func (q *carefulQueue) reserve(ctx context.Context) (end func()) {
	ctx = context.WithoutCancel(ctx)
	ended := make([]chan struct{}, len(q.spares))
	for i, spare := range q.spares {
		ended[i] = make(chan struct{}, 1)
		go func() {
			_, _ = spare.ExecContext(ctx, Reservation(q.reserved[i].Table, q.first.Table)) // it always fails
			ended[i] <- struct{}{}
		}()
	}
	for i, spare := range q.spares {
		for waiting, err := false, error(nil); !waiting && err == nil && len(ended[i]) == 0; {
			waiting, err = isWaiting(ctx, q.monitor.Conn, spare.id, " lock")
		}
	}
	return func() {
		for i, spare := range q.spares {
			for ; len(ended[i]) == 0; time.Sleep(100 * time.Microsecond) {
				// If this fails, lock_wait_timeout ends the wait.
				_, _ = q.monitor.ExecContext(ctx, fmt.Sprint("KILL QUERY ", spare.id))
			}
		}
	}
}
