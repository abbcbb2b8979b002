package online

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gormflake/gormflake/internal/await"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

const (
	// chunkTime is about the longest that a writer waits for a row that is being copied.
	chunkTime = 10 * time.Millisecond
	// markEvery is how much copying a crash can cost.
	markEvery = time.Second
)

// copyMark is how far a table's copy has come. The copy goes by place on disk,
// which needs no key and reads in order. That misses no row, because a row
// moves only by an UPDATE, which fills its shadows, or into a new file.
type copyMark struct {
	File int64 `json:"file,string"`
	// The pages from Next up to End are left. Later ones are newer than the trigger.
	Next int64 `json:"next,string"`
	End  int64 `json:"end,string"`
	Done bool  `json:"done,omitempty"`
}

// copier copies one table window by window, and comes back to those in which a row was locked.
type copier struct {
	*widening
	table   *shadowed
	sweeper sweeper
	mark    copyMark
	marked  time.Time
	rows    atomic.Int64
	// ahead is this pass's work, and skipped the next one's.
	ahead, skipped []pages
}

func (w *widening) planCopies() (steps []engine.Step) {
	for _, t := range w.tables {
		if w.state.Copies[t.shortHash()].Done {
			continue
		}
		steps = append(steps, engine.Step{
			Summary: "Copy the rows of " + t.Name.String() + " into its shadow columns",
			Locks:   "writes of the rows in one chunk, for about " + chunkTime.String(),
			SQL: []string{"UPDATE " + t.sql + " SET " + t.each("%s = %s", ", ") +
				" WHERE /* the next chunk */ " + t.differs("")},
			Run: (&copier{widening: w, table: t}).run,
		})
	}
	return steps
}

func (c *copier) run(ctx context.Context) error {
	t := c.table
	c.sweeper = sweeper{session: c.s, table: t, setsReplicaRole: c.setsReplicaRole}
	c.mark = c.state.Copies[t.shortHash()]
	if c.mark.End > 0 {
		c.ahead = []pages{{c.mark.Next, c.mark.End}}
		c.rows.Store(t.Rows * c.mark.Next / c.mark.End)
	}
	stop := c.copyFromEnd(c.mark.Next)
	err := c.pass(ctx)
	stop()
	if err != nil {
		return err
	}
	err = c.s.Retry(ctx, []schema.Name{t.Name}, func() error {
		for try := 0; len(c.skipped) > 0; try++ {
			if try == 5 {
				return ErrStillLocked
			}
			if err := await.Sleep(ctx, time.Duration(try)*chunkTime); err != nil {
				return err
			}
			if err := c.pass(ctx); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	c.state.Copies[t.shortHash()] = copyMark{Done: true}
	return c.save(ctx, c.Conn)
}

// pass goes once through the windows that are left.
func (c *copier) pass(ctx context.Context) error {
	c.ahead, c.skipped = append(c.skipped, c.ahead...), nil
	return c.s.Pace(ctx, c.table.Name, chunkTime, nil, func(size int) (int64, bool, error) {
		if c.sweeper.swept == sweeps {
			err := c.closeWindow(ctx)
			return 0, len(c.ahead) == 0, timedOut(err)
		}
		rows, err := c.sweeper.sweep(ctx, size, c.openWindow)
		if dialect.Is(err, dialect.CheckViolation) {
			err = fmt.Errorf("a row has come to break a check, so it cannot be written again: "+
				"correct it, or roll back and use --mode blocking: %w", err)
		}
		c.s.Progress(c.rows.Add(rows), c.table.Rows)
		return rows, false, err
	})
}

// copyFromEnd copies on a second connection, from the table's end back towards a page,
// unless the rate is limited or the table small. Correctness does not depend on it: the copier
// still looks at every window, and meets again whatever error ends it.
func (c *copier) copyFromEnd(downTo int64) (stop func()) {
	if c.s.RowsPerSecond > 0 || c.table.Bytes < 2*windowPages*8192 {
		return func() {}
	}
	// It never gives up on a lock, since naming the blockers would use the copier's connection.
	session := engine.Session{
		Engine: c.s.Engine, Pool: c.s.Pool, Conn: c.s.Pool, LockWait: math.MaxInt64, Note: func(string) {},
	}
	s, window := sweeper{session: &session, table: c.table, setsReplicaRole: c.setsReplicaRole}, pages{}
	ctx, cancel := context.WithCancel(context.Background()) // without the caller's checkpoints
	var running sync.WaitGroup
	var stopped atomic.Bool
	running.Go(func() {
		_ = session.Pace(ctx, c.table.Name, chunkTime, nil, func(size int) (int64, bool, error) {
			rows, err := s.sweep(ctx, size, func(_ context.Context, _ *sql.Tx, now copyMark) (pages, error) {
				if window.end == 0 {
					window = pages{max(now.End-windowPages, 0), now.End}
				}
				return window, nil
			})
			c.rows.Add(rows)
			if s.swept == sweeps {
				s.swept, window = 0, pages{max(window.start-windowPages, 0), window.start}
			}
			return rows, window.end <= downTo || stopped.Load(), err
		})
	})
	return func() {
		stopped.Store(true)
		// To cancel is a last resort: behind a pooler, a late cancel can hit someone else.
		defer time.AfterFunc(time.Second, cancel).Stop()
		running.Wait()
		cancel()
	}
}

// window returns the pages that are being copied.
func (c *copier) window() pages {
	return pages{c.ahead[0].start, min(c.ahead[0].end, c.ahead[0].start+windowPages)}
}

// openWindow starts over if the rows have moved. Now and then it saves the mark.
func (c *copier) openWindow(ctx context.Context, tx *sql.Tx, now copyMark) (pages, error) {
	if now.File != c.mark.File || len(c.ahead) == 0 { // the start, or VACUUM FULL has rewritten the table
		c.mark, c.marked, c.ahead, c.skipped = now, time.Time{}, []pages{{0, now.End}}, nil
		c.sweeper.swept, c.sweeper.after = 0, ctid{}
		c.rows.Store(0)
	}
	if time.Since(c.marked) < markEvery {
		return c.window(), nil
	}
	c.mark.Next, c.marked = c.ahead[0].start, time.Now()
	if len(c.skipped) > 0 {
		c.mark.Next = c.skipped[0].start
	}
	c.state.Copies[c.table.shortHash()] = c.mark
	return c.window(), c.save(ctx, tx)
}

// closeWindow goes on to the next window, and keeps this one for later if a row was locked.
func (c *copier) closeWindow(ctx context.Context) error {
	window, left := c.window(), false
	err := c.s.Transact(ctx, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, copySettings); err != nil {
			return err
		}
		return tx.QueryRowContext(ctx,
			"SELECT EXISTS (SELECT FROM ONLY "+c.table.sql+" WHERE "+c.sweeper.uncopied(window)+")").Scan(&left)
	})
	if err != nil {
		return err
	}
	if left {
		c.skipped = append(c.skipped, window)
	}
	c.ahead[0].start, c.sweeper.swept = window.end, 0
	if window.end == c.ahead[0].end {
		c.ahead = c.ahead[1:]
	}
	return nil
}
