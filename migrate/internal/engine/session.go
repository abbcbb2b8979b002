package engine

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/await"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// ErrBusy means that another migration holds the database.
var ErrBusy = errors.New("another migration is running")

// Conn is a *sql.Conn or, where no state lives in the connection, a *sql.DB.
type Conn interface {
	dialect.Querier
	BeginTx(ctx context.Context, options *sql.TxOptions) (*sql.Tx, error)
}

// Session is a migration's use of one database.
type Session struct {
	// Name is for messages. Several means that the migration has other databases too.
	Name    string
	Several bool
	Engine  Engine
	Dialect dialect.Engine
	// Pool is the caller's. Leave no session state in it: see Discard.
	Pool *sql.DB
	// Conn runs the steps. Engine.Connect sets it.
	Conn Conn
	// Setup is the SQL that Engine.Connect ran on Conn.
	Setup []string
	// Hazards are what connecting has shown of the server. Every plan with steps there has them.
	Hazards []hazard.Hazard
	// Batches means that Conn takes several statements in one string. Engine.Connect sets it.
	Batches bool
	// LockWait is how long Retry goes on.
	LockWait time.Duration
	// RowsPerSecond limits a copy: see Throttle. 0 is no limit.
	RowsPerSecond int
	// Controls steer an online widening.
	Controls Controls
	// Phase tells the user what an online widening is at, and how many entries its log holds.
	Phase func(phase string, backlog int64)
	// Progress tells the user how many rows of the current step are done.
	Progress func(done, total int64)
	// Note tells the user one line about the current step.
	Note func(text string)
}

// Wrap names the database in an error, where there are several.
func (s *Session) Wrap(err error) error {
	if err == nil || !s.Several {
		return err
	}
	return fmt.Errorf("%s: %w", s.Name, err)
}

// Discard closes a connection for good, so that its settings and locks do not
// reach the pool's next user.
func Discard(conn *sql.Conn) {
	if conn != nil {
		_ = conn.Raw(func(any) error { return driver.ErrBadConn }) // which is how database/sql is told
	}
}

type faultKey struct{}

// WithFault returns a context in which Checkpoint calls fault. It is for tests,
// which fail or disconnect a migration at each point in turn.
func WithFault(ctx context.Context, fault func(point string) error) context.Context {
	return context.WithValue(ctx, faultKey{}, fault)
}

// Checkpoint marks a point at which a migration must survive being cut off.
func Checkpoint(ctx context.Context, point string) error {
	if fault, ok := ctx.Value(faultKey{}).(func(string) error); ok {
		if err := fault(point); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// Exec runs statements on q, with a Checkpoint before each.
func Exec(ctx context.Context, q dialect.Querier, statements ...string) error {
	for _, statement := range statements {
		if err := Checkpoint(ctx, statement); err != nil {
			return err
		}
		if _, err := q.ExecContext(ctx, statement); err != nil {
			return fmt.Errorf("%w (in: %s)", err, Abridge(statement))
		}
	}
	return nil
}

// ExecTogether is Exec in one round trip, where the connection allows that. It is for a
// transaction, in which a cut before any of the statements comes to the same as one before all.
func (s *Session) ExecTogether(ctx context.Context, tx *sql.Tx, statements ...string) error {
	if !s.Batches || len(statements) < 2 {
		return Exec(ctx, tx, statements...)
	}
	for _, statement := range statements {
		if err := Checkpoint(ctx, statement); err != nil {
			return err
		}
	}
	if _, err := tx.ExecContext(ctx, strings.Join(statements, "\n;")); err != nil {
		return fmt.Errorf("%w (in or before: %s)", err, Abridge(statements[len(statements)-1]))
	}
	return nil
}

// Abridge fits SQL on one line of a message.
func Abridge(statement string) string {
	const limit = 120
	runes := []rune(strings.Join(strings.Fields(statement), " "))
	if len(runes) > limit {
		return string(runes[:limit]) + "..."
	}
	return string(runes)
}

// Query calls each after scanning every row into the targets.
func Query(ctx context.Context, q dialect.Querier, query string, targets []any, each func(), args ...any) error {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		each()
	}
	return rows.Err()
}

// Strings returns the one column that a query selects.
func Strings(ctx context.Context, q dialect.Querier, query string, args ...any) (all []string, err error) {
	var text string
	err = Query(ctx, q, query, []any{&text}, func() { all = append(all, text) }, args...)
	return all, err
}

// Transact runs f in a transaction on the session's connection.
func (s *Session) Transact(ctx context.Context, f func(tx *sql.Tx) error) error {
	tx, err := s.Conn.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // f's error, or Commit's, is the one that matters
	if err := f(tx); err != nil {
		return err
	}
	if err := Checkpoint(ctx, "COMMIT"); err != nil {
		return err
	}
	return tx.Commit()
}

// Retry calls f until it no longer times out on a lock, with pauses in which the
// application catches up. After LockWait it gives up, and names the blockers.
func (s *Session) Retry(ctx context.Context, tables []schema.Name, f func() error) error {
	var since time.Time
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		err := f()
		if err == nil || ctx.Err() != nil || !s.Engine.IsLockWait(err) {
			return err
		}
		if since.IsZero() {
			since = time.Now()
			s.Note("waiting for a lock, in short tries that let the application through")
		}
		if time.Since(since) >= s.LockWait {
			blockers := s.Engine.Blockers(ctx, tables)
			if len(blockers) == 0 {
				blockers = []string{"a session that this user cannot see"}
			}
			return s.giveUp("a lock", strings.Join(blockers, "; "))
		}
		if err := await.Sleep(ctx, pause/2+rand.N(pause/2)); err != nil {
			return err
		}
	}
}

func (s *Session) giveUp(awaited, blockers string) error {
	return fmt.Errorf("gave up waiting for %s after %s. In the way: %s. End that or wait for it, or raise --lock-wait",
		awaited, s.LockWait, blockers)
}

// Outlast returns a function to call with the transactions that a step is waiting
// for, if any. It fails once the same ones have been in the way for LockWait.
func (s *Session) Outlast() func(transactions []string) error {
	const quiet = 2 * time.Second
	blockers, since, told := "", time.Now(), false
	return func(transactions []string) error {
		switch now := strings.Join(transactions, "; "); {
		case now == "" || now != blockers:
			blockers, since, told = now, time.Now(), false
		case time.Since(since) >= s.LockWait:
			return s.giveUp("an older transaction", blockers)
		case time.Since(since) >= quiet && !told:
			s.Note("waiting for the transaction of " + blockers + ", which does not hold up the application")
			told = true
		}
		return nil
	}
}

// ExecRetrying runs statements on the session's connection, each under Retry.
func (s *Session) ExecRetrying(ctx context.Context, tables []schema.Name, statements ...string) error {
	for _, statement := range statements {
		if err := s.Retry(ctx, tables, func() error { return Exec(ctx, s.Conn, statement) }); err != nil {
			return err
		}
	}
	return nil
}

// Run executes a step.
func (s *Session) Run(ctx context.Context, step Step) error {
	statements := slices.Concat(step.SQL, step.Journal)
	if step.Run != nil {
		if err := step.Run(ctx); err != nil {
			return err
		}
		statements = step.Journal
	}
	if !step.Atomic {
		return s.ExecRetrying(ctx, step.Tables, statements...)
	}
	return s.Retry(ctx, step.Tables, func() error {
		return s.Transact(ctx, func(tx *sql.Tx) error {
			if step.Together {
				return s.ExecTogether(ctx, tx, statements...)
			}
			return Exec(ctx, tx, statements...)
		})
	})
}

// Throttle sleeps for what RowsPerSecond asks after a chunk of rows begun at start.
func (s *Session) Throttle(ctx context.Context, rows int64, start time.Time) error {
	if s.RowsPerSecond <= 0 {
		return nil
	}
	return await.Sleep(ctx, time.Duration(rows)*time.Second/time.Duration(s.RowsPerSecond)-time.Since(start))
}
