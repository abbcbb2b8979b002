package lock

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// MySQL has no NOWAIT, so an exposed transaction can always begin between a look and the request.
// Therefore the monitor goes on looking, and withdraws the request when it sees one.

// calmLooks is in how many looks in a row no exposed transaction must be seen before a statement queues.
// idleLooks are enough if they show no transaction at all.
const calmLooks, idleLooks = 100, 20

// holdsFirst is how long no gap is used. A gap is the way with most risk, since it can end at any moment.
const holdsFirst = 3 * time.Second

// mySQLSearch is the search for a Change's moment on MySQL.
type mySQLSearch struct {
	*between
	gate   Connection   // see execGated
	spares []Connection // see carefulQueue
	blind  bool
	// wasIdle means that the looks of earlier changes stand in for those before the first try.
	wasIdle bool
	// opened means that the gate has let the running statement through, so that no look could change its fate.
	opened bool
	// These count the looks: all, and those since the last that showed a reader or a neighbour.
	looks, sinceReader, sinceNeighbour int
	sawAny                             bool
}

// holders says what the transactions on the tables are at. A statement in autocommit mode can always give way.
type holders struct {
	busy       bool // there is one
	reader     bool // one has only read the table that changes
	neighbour  bool // one has used another of the tables, and has not written that one
	unwritten  bool // one may be either, or may just have begun
	unfinished bool // one has not written them all
}

func (h holders) exposed() bool { return h.reader || h.neighbour }

func (b *mySQLSearch) idle() bool { return b.looks >= idleLooks && !b.sawAny && !b.blind }

func (b *mySQLSearch) try(ctx context.Context) (asked bool, err error) {
	if b.wasIdle {
		b.wasIdle = false
		return true, b.queue(ctx)
	}
	h, err := b.look(ctx, b.Conn)
	if err != nil {
		return false, err
	}
	b.looks, b.sinceReader, b.sinceNeighbour = b.looks+1, b.sinceReader+1, b.sinceNeighbour+1
	if h.reader {
		b.sinceReader = 0
	}
	if h.neighbour || b.blind {
		b.sinceNeighbour = 0
	}
	switch {
	case b.insists(), b.idle():
		return true, b.queue(ctx)
	case b.looks < calmLooks && !b.blind:
		return false, nil
	case b.sinceNeighbour >= calmLooks && b.sinceReader >= calmLooks:
		return true, b.queue(ctx)
	case b.sinceNeighbour >= calmLooks, !b.blind && time.Since(b.start) < holdsFirst:
		return true, b.queueBehindInserts(ctx)
	case h.unfinished:
		return false, nil
	case !b.MayLock:
		return true, b.queue(ctx)
	}
	err = b.execWatched(ctx, ddl.LockTables(b.Tables), func(h holders, impatient bool) bool {
		if h.unfinished || !impatient {
			return h.unfinished
		}
		waiting, _ := isWaiting(ctx, b.monitor.Conn, b.main.id, " lock")
		return waiting
	})
	if err != nil {
		return true, err
	}
	return true, b.runRestAndUnlock(ctx)
}

// queue runs the statements without LOCK TABLES. So they take the table first, and only then its neighbours.
func (b *mySQLSearch) queue(ctx context.Context) error {
	return b.runRest(ctx, b.execGated)
}

// queueBehindInserts holds the inserts up, and queues once the readers have come to theirs.
func (b *mySQLSearch) queueBehindInserts(ctx context.Context) error {
	defer b.releaseInserts(ctx)
	if err := b.holdInserts(ctx); err != nil {
		return err
	}
	if err := b.awaitWriters(ctx); err != nil {
		return err
	}
	return b.queue(ctx)
}

// awaitWriters returns once only writers have been seen for a moment, or backs off.
// It counts looks as well as time, since on a busy machine the application is as slow as they are.
func (b *mySQLSearch) awaitWriters(ctx context.Context) error {
	const enough = 5
	deadline, calmSince, calm := time.Now().Add(b.patience()+holdTime), time.Now(), 0
	for looks := 0; looks < 3*enough || time.Now().Before(deadline); looks++ {
		h, err := b.look(ctx, b.Conn)
		switch calm++; {
		case err != nil:
			return err
		case h.unwritten:
			calmSince, calm = time.Now(), 0
		case calm >= enough && time.Since(calmSince) >= ShortWait:
			return nil
		}
		time.Sleep(200 * time.Microsecond)
	}
	return ErrBackedOff
}

// execGated queues a statement, and withdraws it if it endangers a transaction or has queued for too long.
//
// An ALTER of the counter that is killed after it has got its lock can leave the counter at the column's
// maximum, which the next insert then stores. So the gate holds the table for as long as a kill may come.
// Once nothing else is in the way it lets go, and from then on not even Ctrl-C stops the statement.
func (b *mySQLSearch) execGated(ctx context.Context, statement string) error {
	ctx = context.WithoutCancel(ctx)
	open := func() { _, _ = b.gate.ExecContext(ctx, "ROLLBACK") } // if this fails, the lock ends with the connection
	defer open()
	for _, hold := range []string{"BEGIN", "SELECT 1 FROM " + ddl.QuoteTable(b.Tables[0]) + " LIMIT 0"} {
		if _, err := b.gate.ExecContext(ctx, hold); err != nil {
			return err
		}
	}
	if h, err := b.look(ctx, b.Conn); err != nil || h.exposed() { // the last look comes right before the request
		return cmp.Or(err, ErrBackedOff)
	}
	queued := false
	defer func() { b.opened = false }()
	return b.execWatched(ctx, statement, func(h holders, impatient bool) bool {
		switch {
		case queued && !h.busy:
			open()
			b.opened = true
		case h.exposed(), queued && impatient:
			return true
		case !queued:
			if queued, _ = isWaiting(ctx, b.monitor.Conn, b.main.id, " lock"); queued {
				b.releaseInserts(ctx)
			}
		}
		return false
	})
}

// execWatched runs a statement, and kills it once giveWay says so. impatient means that its time to queue is up.
func (b *mySQLSearch) execWatched(ctx context.Context, statement string,
	giveWay func(h holders, impatient bool) bool) error {
	result, deadline, killed := make(chan error, 1), time.Now().Add(b.patience()), false
	go func() { result <- b.ExecTransient(ctx, statement) }()
	for ; len(result) == 0 && !b.opened; time.Sleep(50 * time.Microsecond) {
		h, _ := b.look(ctx, b.monitor.Conn) // if the monitor fails, lock_wait_timeout ends the wait
		if killed = killed || giveWay(h, b.blind || time.Now().After(deadline)); killed {
			_, _ = b.monitor.ExecContext(ctx, fmt.Sprint("KILL QUERY ", b.main.id))
		}
	}
	err := <-result
	if killed {
		_ = b.ExecTransient(ctx, "DO 0") // a kill that came too late ends this, and not the next statement
	}
	if killed && dialect.Is(err, dialect.QueryCanceled) {
		return ErrBackedOff
	}
	return err
}

func (b *mySQLSearch) look(ctx context.Context, q engine.Conn) (h holders, err error) {
	if b.blind {
		return h, nil
	}
	names := ddl.Map(b.Tables, func(t schema.Name) string {
		return "(" + ddl.Literal(cmp.Or(t.Schema, b.Database)) + ", " + ddl.Literal(t.Table) + ")"
	})
	own := ddl.Join(append([]Connection{b.main, b.monitor, b.gate}, b.spares...), ", ", func(c Connection) string {
		return fmt.Sprintf("COALESCE(PS_THREAD_ID(%d), 0)", c.id)
	})
	query := fmt.Sprintf(`SELECT owner_thread_id,
			MAX(lock_type = 'SHARED_WRITE' AND (object_schema, object_name) = %[1]s),
			MIN((object_schema, object_name) = %[1]s),
			COUNT(DISTINCT object_schema, IF(lock_type = 'SHARED_WRITE', object_name, NULL))
		FROM performance_schema.metadata_locks
		WHERE object_type = 'TABLE' AND lock_status = 'GRANTED' AND (object_schema, object_name) IN (%s)
		AND owner_thread_id NOT IN (%s)
		AND owner_thread_id NOT IN (
			SELECT thread_id FROM performance_schema.events_transactions_current WHERE autocommit = 'YES')
		GROUP BY owner_thread_id`, names[0], strings.Join(names, ", "), own)
	var thread, written int
	var wrote, alone bool
	// The view is no snapshot, and can show half the locks of a transaction that begins or ends. So it is read twice.
	suspects := map[int]bool{}
	err = engine.Query(ctx, q, query+" UNION ALL "+query, []any{&thread, &wrote, &alone, &written}, func() {
		exposed := !wrote && suspects[thread] && !b.insists()
		suspects[thread] = !wrote
		h.reader, h.neighbour = h.reader || exposed && alone, h.neighbour || exposed && !alone
		b.sawAny = true
		h.busy, h.unwritten, h.unfinished = true, h.unwritten || !wrote, h.unfinished || written < len(names)
	})
	return h, err
}
