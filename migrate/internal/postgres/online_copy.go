package postgres

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"time"

	"github.com/gormflake/gormflake/internal/await"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

const (
	// chunkTime is about the longest that a writer waits for a row that is being copied.
	chunkTime = 10 * time.Millisecond
	// windowPages are copied together, and stay in the server's cache meanwhile.
	windowPages = 512
	// sweeps is how often the copy passes over a window, each time for a share of every
	// page's rows. They take the room that the sweep before has freed, and a row that stays
	// on its page needs no new index entries. That halves the growth and saves a third of the time.
	sweeps = 4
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

// place is a row's ctid. No row has the number 0.
type place struct{ page, row int64 }

func (p place) String() string { return fmt.Sprintf("(%d,%d)", p.page, p.row) }

// pages is a range of a table, without its end.
type pages struct{ start, end int64 }

// copier copies one table. It never waits for a row, so it cannot be part of a
// deadlock: it leaves the rows that others have locked, and comes back to them.
type copier struct {
	*widening
	table  *shadowed
	mark   copyMark
	marked time.Time
	rows   int64
	// ahead is this pass's work, and skipped the next one's.
	ahead, skipped []pages
	// swept counts the finished sweeps of the first window, and after is where the next has come to.
	swept int
	after place
}

func (w *widening) planCopies() (steps []engine.Step) {
	for _, t := range w.tables {
		if w.state.Copies[t.tag()].Done {
			continue
		}
		steps = append(steps, engine.Step{
			Summary: "Copy the rows of " + t.Name.String() + " into its shadow columns",
			Locks:   "writes of the rows in one chunk, for about " + chunkTime.String(),
			SQL:     []string{"UPDATE " + t.sql + " SET " + t.each("%s = %s", ", ") + " WHERE /* the next chunk */ " + t.differs("")},
			Run:     (&copier{widening: w, table: t}).run,
		})
	}
	return steps
}

func (c *copier) run(ctx context.Context) error {
	t := c.table
	if c.mark = c.state.Copies[t.tag()]; c.mark.End > 0 {
		c.ahead, c.rows = []pages{{c.mark.Next, c.mark.End}}, t.Rows*c.mark.Next/c.mark.End
	}
	pass := func() error {
		c.ahead, c.skipped = append(c.skipped, c.ahead...), nil
		return c.s.Pace(ctx, t.Name, chunkTime, func(size int) (int64, bool, error) {
			rows, last, err := c.chunk(ctx, size)
			if sqlState(err) == checkViolation {
				err = fmt.Errorf("a row has come to break a check, so it cannot be written again: correct it, or roll back and use --mode blocking: %w", err)
			}
			return rows, last, timedOut(err)
		})
	}
	if err := pass(); err != nil {
		return err
	}
	err := c.s.Retry(ctx, []schema.Name{t.Name}, func() error {
		for try := 0; len(c.skipped) > 0; try++ {
			if try == 5 {
				return errStillLocked
			}
			if err := await.Sleep(ctx, time.Duration(try)*chunkTime); err != nil {
				return err
			}
			if err := pass(); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	c.state.Copies[t.tag()] = copyMark{Done: true}
	return c.save(ctx, c.conn)
}

// window returns the pages that are being copied.
func (c *copier) window() pages {
	return pages{c.ahead[0].start, min(c.ahead[0].end, c.ahead[0].start+windowPages)}
}

// chunk implements engine.Chunk.
func (c *copier) chunk(ctx context.Context, size int) (rows int64, last bool, err error) {
	if c.swept == sweeps {
		err := c.closeWindow(ctx)
		return 0, len(c.ahead) == 0, err
	}
	var end string
	err = c.s.Transact(ctx, func(tx *sql.Tx) error {
		if err := c.begin(ctx, tx); err != nil {
			return err
		}
		window := c.window()
		if window.end-window.start < sweeps { // too little to gain
			c.swept = sweeps - 1
		}
		return tx.QueryRowContext(ctx, fmt.Sprintf(`WITH taken AS MATERIALIZED (SELECT ctid AS place FROM ONLY %[1]s
				WHERE %[2]s AND hashtid(ctid) & 1023 < %[3]d LIMIT %[4]d FOR NO KEY UPDATE SKIP LOCKED),
			copied AS (UPDATE ONLY %[1]s SET %[5]s WHERE ctid = ANY (ARRAY(SELECT place FROM taken)))
			SELECT count(*), COALESCE(max(place)::text, '') FROM taken`,
			c.table.sql, c.uncopied(window), 1024*(c.swept+1)/sweeps, size, c.table.each("%s = %s", ", "))).Scan(&rows, &end)
	})
	if err != nil {
		return 0, false, err
	}
	if rows < int64(size) {
		c.swept, c.after = c.swept+1, place{}
	} else if _, err := fmt.Sscanf(end, "(%d,%d)", &c.after.page, &c.after.row); err != nil {
		return 0, false, err
	}
	c.rows += rows
	c.s.Progress(c.rows, c.table.Rows)
	return rows, false, nil
}

// uncopied is the condition of the rows that a sweep has yet to look at.
func (c *copier) uncopied(window pages) string {
	after := c.after
	if after.page < window.start {
		after = place{page: window.start}
	}
	return fmt.Sprintf("ctid > '%s' AND ctid < '%s' AND %s", after, place{page: window.end}, c.table.differs(""))
}

// closeWindow goes on to the next window, and keeps this one for later if a row was locked.
func (c *copier) closeWindow(ctx context.Context) error {
	window, left := c.window(), false
	err := c.s.Transact(ctx, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, copySettings); err != nil {
			return err
		}
		return tx.QueryRowContext(ctx, "SELECT EXISTS (SELECT FROM ONLY "+c.table.sql+" WHERE "+c.uncopied(window)+")").Scan(&left)
	})
	if err != nil {
		return err
	}
	if left {
		c.skipped = append(c.skipped, window)
	}
	if c.ahead[0].start, c.swept = window.end, 0; window.end == c.ahead[0].end {
		c.ahead = c.ahead[1:]
	}
	return nil
}

// copySettings leave the planner one way to read a window, which is in order. A commit that
// waited for the disk would keep rows locked, and a chunk that is lost takes the mark with it.
const copySettings = onlineSettings + "; SET LOCAL enable_seqscan = off; SET LOCAL enable_indexscan = off; SET LOCAL enable_bitmapscan = off; " +
	"SET LOCAL max_parallel_workers_per_gather = 0; SET LOCAL jit = off; SET LOCAL synchronous_commit = off; SET LOCAL lock_timeout = '5ms'; " + copying

// begin makes sure, under a lock that keeps it so, that no trigger of the user's
// will fire and that the rows are where they were. Now and then it saves the mark.
func (c *copier) begin(ctx context.Context, tx *sql.Tx) error {
	t := c.table
	settings := copySettings
	if c.replica {
		settings += "; " + asReplica
	}
	if _, err := tx.ExecContext(ctx, settings+"; LOCK TABLE "+t.sql+" IN ROW EXCLUSIVE MODE"); err != nil {
		return err
	}
	all, err := c.triggersOf(ctx, tx, t)
	if err != nil {
		return err
	}
	if !all.keepShadows() || slices.ContainsFunc(all, trigger.noticesCopy) {
		return fmt.Errorf("%w: the triggers of %s are not as they were", errSchemaChanged, t.Name)
	}
	var now copyMark
	err = tx.QueryRowContext(ctx, "SELECT pg_relation_filenode($1::int8::oid)::int8, pg_relation_size($1::int8::oid) / current_setting('block_size')::int", t.oid).
		Scan(&now.File, &now.End)
	if err != nil {
		return err
	}
	if now.File != c.mark.File || len(c.ahead) == 0 { // the start, or VACUUM FULL or the like has been
		*c = copier{widening: c.widening, table: t, mark: now, ahead: []pages{{0, now.End}}}
	}
	if time.Since(c.marked) < markEvery {
		return nil
	}
	c.mark.Next, c.marked = c.ahead[0].start, time.Now()
	if len(c.skipped) > 0 {
		c.mark.Next = c.skipped[0].start
	}
	c.state.Copies[t.tag()] = c.mark
	return c.save(ctx, tx)
}
