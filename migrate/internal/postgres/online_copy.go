package postgres

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"time"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

const (
	// chunkTime is about the longest that a writer waits for a row that is being copied.
	chunkTime = 10 * time.Millisecond
	// chunkPages bounds a chunk's search for rows that are still to copy.
	chunkPages = 1024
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

// stretch is the rows after one place and before a page.
type stretch struct {
	after  place
	before int64
}

// copier copies one table. It never waits for a row, so it cannot be part of a
// deadlock: it leaves the rows that others have locked, and comes back to them.
type copier struct {
	*widening
	table *shadowed
	mark  copyMark
	// ahead is this pass's work, and skipped the next one's.
	ahead, skipped []stretch
	marked         time.Time
	rows           int64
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
		c.ahead, c.rows = []stretch{{place{page: c.mark.Next}, c.mark.End}}, t.Rows*c.mark.Next/c.mark.End
	}
	pass := func() error {
		c.ahead, c.skipped = append(c.skipped, c.ahead...), nil
		return c.s.Pace(ctx, t.Name, chunkTime, func(size int) (int64, bool, error) { return c.chunk(ctx, size) })
	}
	if err := pass(); err != nil {
		return err
	}
	err := c.s.Retry(ctx, []schema.Name{t.Name}, func() error {
		for try := 0; len(c.skipped) > 0; try++ {
			if try == 5 {
				return errStillLocked
			}
			if err := engine.Sleep(ctx, time.Duration(try)*chunkTime); err != nil {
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

// chunk implements engine.Chunk.
func (c *copier) chunk(ctx context.Context, size int) (copied int64, last bool, err error) {
	var found int64
	var took stretch
	var end string
	err = c.s.Transact(ctx, func(tx *sql.Tx) error {
		if err := c.begin(ctx, tx); err != nil {
			return err
		}
		took = stretch{c.ahead[0].after, min(c.ahead[0].before, c.ahead[0].after.page+chunkPages)}
		return tx.QueryRowContext(ctx, c.table.chunkSQL(took, size)).Scan(&found, &copied, &end)
	})
	if err != nil {
		return 0, false, err
	}
	next := place{page: took.before}
	if found == int64(size) {
		if _, err := fmt.Sscanf(end, "(%d,%d)", &next.page, &next.row); err != nil {
			return 0, false, err
		}
		took.before = next.page + 1
	}
	if copied < found {
		c.skipped = append(c.skipped, took)
	}
	if c.ahead[0].after = next; next.page == c.ahead[0].before {
		c.ahead = c.ahead[1:]
	}
	c.rows += copied
	c.s.Progress(c.rows, c.table.Rows)
	return copied, len(c.ahead) == 0, nil
}

// begin makes sure, under a lock that keeps it so, that no trigger of the user's
// will fire and that the rows are where they were. Now and then it saves the mark.
func (c *copier) begin(ctx context.Context, tx *sql.Tx) error {
	t := c.table
	// A commit that waited for the disk would keep the rows locked. The mark is lost with any chunk that is.
	settings := onlineSettings + "; SET LOCAL synchronous_commit = off; SET LOCAL jit = off; SET LOCAL enable_seqscan = off; SET LOCAL enable_indexscan = off; " +
		"SET LOCAL enable_bitmapscan = off; SET LOCAL max_parallel_workers_per_gather = 0; SET LOCAL lock_timeout = '5ms'; " + copying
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
		c.mark, c.ahead, c.skipped, c.rows = now, []stretch{{before: now.End}}, nil, 0
	}
	if time.Since(c.marked) < markEvery {
		return nil
	}
	c.mark.Next, c.marked = c.ahead[0].after.page, time.Now()
	for _, s := range c.skipped {
		c.mark.Next = min(c.mark.Next, s.after.page)
	}
	c.state.Copies[t.tag()] = c.mark
	return c.save(ctx, tx)
}

// chunkSQL selects how many rows it found, how many it copied, and the place of the last.
func (t *shadowed) chunkSQL(s stretch, size int) string {
	return fmt.Sprintf(`WITH found AS MATERIALIZED (
			SELECT ctid AS place FROM ONLY %[1]s WHERE ctid > '%[2]s' AND ctid < '%[3]s' AND %[4]s LIMIT %[5]d
		), copied AS (
			UPDATE ONLY %[1]s SET %[6]s WHERE ctid = ANY (ARRAY(
				SELECT ctid FROM ONLY %[1]s WHERE ctid = ANY (ARRAY(SELECT place FROM found)) FOR NO KEY UPDATE SKIP LOCKED)) RETURNING 1
		) SELECT count(*), (SELECT count(*) FROM copied), COALESCE(max(place)::text, '') FROM found`,
		t.sql, s.after, place{page: s.before}, t.differs(""), size, t.each("%s = %s", ", "))
}
