package dialect

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/await"
)

// This file is for background work on the application's pool. A statement that waited for a lock would keep a
// connection from the application's inserts. So the server is told to give up almost at once, the connection goes
// back to the pool, and the statement is tried again after a pause.
//
// No limit outlasts its statement or transaction, so none reaches the application. A context would not do as the
// limit: drivers close the connection when it ends, and MySQL goes on waiting.

const (
	// lockWait is how long one attempt may wait for a lock.
	lockWait = 10 * time.Millisecond
	// The pause between attempts doubles from firstPause to lastPause, and they go on for at most retryFor.
	firstPause, lastPause, retryFor = 4 * time.Millisecond, 500 * time.Millisecond, time.Minute
	// lastAttempt is the time that an attempt must have left, so that the deadline does not close its connection.
	lastAttempt = 200 * time.Millisecond

	mariaDBNoWait = "SET STATEMENT lock_wait_timeout = 0, innodb_lock_wait_timeout = 0 FOR "
)

var postgresNoWait = fmt.Sprintf("SET LOCAL lock_timeout = %d", lockWait.Milliseconds())

// Rows names the rows that a statement may have to lock.
type Rows struct {
	// Table is quoted. Clause follows it in a SELECT, has no placeholders, and is empty for all rows.
	Table, Clause string
	// Awaited, if not nil, reports whether an insert needs the result. From then on the statement waits for the
	// lock as any other does, since only a place in the queue gets it a row that is locked over and over.
	Awaited func() bool
}

func (r Rows) awaited() bool { return r.Awaited != nil && r.Awaited() }

// ReadRows is [Pool.Read], but holds no connection while the rows are locked. It may call f more than once.
func (p *Pool) ReadRows(ctx context.Context, rows Rows, f func(Querier) error) error {
	return p.retryWhileLocked(ctx, func() error {
		if rows.awaited() {
			return p.Read(ctx, f)
		}
		return p.Read(ctx, func(q Querier) (err error) {
			switch p.Engine {
			case Postgres:
				_, err = q.ExecContext(ctx, postgresNoWait)
			case MySQL: // the transaction keeps the probe's locks
				_, err = q.ExecContext(ctx, p.probe(rows))
			case MariaDB:
				q = prefixed{q, mariaDBNoWait}
			}
			if err != nil && !Is(err, MissingTable, MissingPrivilege) { // f may do without the table
				return err
			}
			return f(q)
		})
	})
}

// WriteRows is [Pool.Write], but holds no connection while the rows are locked. The statement is verb, the table
// and rest, whose placeholders are ? and stand for integers and strings. It is sent again only after the server
// has said that it was not applied.
func (p *Pool) WriteRows(ctx context.Context, verb string, rows Rows, rest string, args ...any) (int64, error) {
	var changed int64
	err := p.retryWhileLocked(ctx, func() (err error) {
		if rows.awaited() {
			changed, err = p.Write(ctx, verb+" "+rows.Table+" "+p.Engine.Bind(rest), args...)
		} else {
			changed, err = p.writeNoWait(ctx, verb, rows, rest, args)
		}
		return err
	})
	return changed, err
}

func (p *Pool) writeNoWait(ctx context.Context, verb string, rows Rows, rest string, args []any) (int64, error) {
	switch p.Engine {
	case Postgres:
		// Statements that are sent together are one transaction, which ends without a further word from a
		// process that may freeze. They cannot have placeholders.
		verb, rest, args = postgresNoWait+"; "+verb, p.Engine.inline(rest, args), nil
	case MySQL:
		if _, err := p.Write(ctx, p.probe(rows)+" FOR UPDATE"); err != nil {
			return 0, err
		}
		// The hint is for a table that has been locked since the probe.
		first, others, _ := strings.Cut(verb, " ")
		verb = first + " /*+ SET_VAR(lock_wait_timeout = 1) */ " + others
	case MariaDB:
		verb = mariaDBNoWait + verb
	}
	return p.Write(ctx, verb+" "+rows.Table+" "+rest, args...)
}

// probe returns a SELECT that fails on MySQL if the rows are locked. The only limit below a second there is for
// a SELECT, and counts all of its time. So the real statement has no such limit, and this one grows on a slow server.
func (p *Pool) probe(rows Rows) string {
	limit := min(lockWait+2*time.Duration(p.roundTrip.Load()), time.Second)
	return fmt.Sprintf("SELECT /*+ MAX_EXECUTION_TIME(%d) */ 1 FROM %s %s", limit.Milliseconds(), rows.Table, rows.Clause)
}

func (p *Pool) retryWhileLocked(ctx context.Context, attempt func() error) error {
	if p.Engine == SQLite { // a lock is on the whole file, so an insert would wait for it anyway
		return attempt()
	}
	end := time.Now().Add(retryFor)
	if deadline, ok := ctx.Deadline(); ok && deadline.Before(end) {
		end = deadline
	}
	const locked = "another session seems to hold a lock on it; end that session's transaction: %w"
	err := attempt()
	for pause := firstPause; Is(err, LockTimeout, StatementTimeout); pause = min(2*pause, lastPause) {
		if time.Until(end) < pause+lastAttempt {
			return fmt.Errorf(locked, err)
		}
		if err = await.Sleep(ctx, pause-rand.N(pause/2)); err == nil {
			err = attempt()
		}
		if err != nil && ctx.Err() != nil {
			return fmt.Errorf(locked, err)
		}
	}
	return err
}

// inline puts strings and integers in the place of the placeholders.
func (e Engine) inline(query string, args []any) string {
	parts := strings.Split(query, "?")
	for i, arg := range args {
		if text, ok := arg.(string); ok {
			parts[i] += e.Literal(text)
		} else {
			parts[i] += fmt.Sprintf("%d", arg)
		}
	}
	return strings.Join(parts, "")
}

// prefixed starts each query with the same words.
type prefixed struct {
	Querier
	prefix string
}

func (p prefixed) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	return p.Querier.QueryContext(ctx, p.prefix+query, args...)
}

func (p prefixed) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	return p.Querier.QueryRowContext(ctx, p.prefix+query, args...)
}
