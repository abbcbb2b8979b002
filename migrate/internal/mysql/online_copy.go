package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// chunkTime is long beside a commit on a slow disk. A chunk locks none of the application's
// rows, but other commits wait while it is written to the binary log.
const chunkTime = 100 * time.Millisecond

// meter reports progress through the shadowed tables.
func (w *widening) meter() (advance func(rows int64)) {
	var done, total int64
	for _, name := range w.names() {
		if t := w.group.Catalog.Table(name); t != nil {
			total += t.Rows
		}
	}
	return func(rows int64) {
		done += rows
		w.s.Progress(done, max(done, total))
	}
}

// copyAll fills the shadows. The log waits meanwhile, so that each shadow's
// highest key says where a killed run stopped.
func (w *widening) copyAll(ctx context.Context) error {
	advance := w.meter()
	for i := range w.Tables {
		if err := w.copyTable(ctx, i, advance); err != nil {
			return err
		}
	}
	for i, t := range w.Tables {
		if slices.ContainsFunc(t.Links, func(k link) bool { return k.Anchor != nil }) {
			err := w.walk(ctx, i, t.Shadow, nil, nil, func(where string) (int64, error) {
				_, err := w.anchorRows(ctx, i, where)
				return 0, err
			})
			if err != nil {
				return err
			}
		}
		// Or the application's first queries would be planned for an empty table.
		if err := w.s.ExecRetrying(ctx, nil, "ANALYZE TABLE "+quote(t.Shadow)); err != nil {
			return err
		}
	}
	return w.save(ctx, copied)
}

func (w *widening) copyTable(ctx context.Context, table int, advance func(int64)) error {
	t := w.Tables[table]
	var after, end key
	var done int64
	err := w.s.Retry(ctx, tableNames(t.Name), func() (err error) {
		if after, err = w.keyAt(ctx, table, t.Shadow, "TRUE", "DESC", 0); err != nil {
			return err
		}
		// Whatever comes beyond the end is in the log.
		if end, err = w.keyAt(ctx, table, t.Name, "TRUE", "DESC", 0); err != nil {
			return err
		}
		return w.conn.QueryRowContext(ctx, "SELECT COUNT(*) FROM "+quote(t.Shadow)).Scan(&done)
	})
	if advance(done); err != nil || end == nil {
		return err
	}
	return w.walk(ctx, table, t.Name, after, end, func(where string) (rows int64, err error) {
		err = w.atomically(ctx, func() (err error) {
			rows, _, err = w.fill(ctx, table, where)
			return err
		})
		if err == nil {
			advance(rows)
		}
		return rows, err
	})
}

// walk calls each with the conditions of chunks that cover a range of a table or its
// shadow. The rows that it returns count against the user's rate.
func (w *widening) walk(ctx context.Context, table int, from string, after, end key, each func(where string) (int64, error)) error {
	s := w.Scopes[table]
	return w.s.Pace(ctx, schema.Name{Table: w.Tables[table].Name}, chunkTime, func(size int) (rows int64, last bool, err error) {
		upTo, err := w.keyAt(ctx, table, from, s.between(after, end), "ASC", size-1)
		if err != nil {
			return 0, false, err
		}
		if last = upTo == nil; last {
			upTo = end
		}
		if rows, err = each(s.between(after, upTo)); err == nil {
			after = upTo
		}
		return rows, last, err
	})
}

// verifyAll compares every table with its shadow, and replays the log as it goes.
func (w *widening) verifyAll(ctx context.Context) error {
	if err := w.unlinkShadows(ctx); err != nil {
		return err
	}
	advance := w.meter()
	for i := range w.Tables {
		if err := w.verifyTable(ctx, i, advance); err != nil {
			return w.startOver(ctx, err)
		}
	}
	return nil
}

const (
	// maxCompared bounds a checksum's rows. It locks nothing, and reads only.
	maxCompared = 1 << 15
	// proofOfMismatch is how often one row must differ. That gives the replay
	// time for the deepest cascade: two rounds for each of InnoDB's 15 levels.
	proofOfMismatch = 20
)

// verifyTable takes a chunk that differs apart, since a cascade may have just passed through it.
func (w *widening) verifyTable(ctx context.Context, table int, advance func(int64)) error {
	t, s := w.Tables[table], w.Scopes[table]
	var after, upTo key
	for size, strikes := maxCompared/8, 0; ; {
		var rows int64
		var same bool
		err := w.s.Retry(ctx, tableNames(t.Name), func() (err error) {
			if upTo, err = w.keyAt(ctx, table, t.Name, s.between(after, nil), "ASC", size-1); err != nil {
				return err
			}
			if err := w.catchUp(ctx); err != nil {
				return err
			}
			rows, same, err = w.compare(ctx, table, s.between(after, upTo))
			return err
		})
		switch {
		case err != nil:
			return err
		case same:
			if advance(rows); upTo == nil {
				return nil
			}
			after, size, strikes = upTo, min(2*size, maxCompared), 0
		case size > 1:
			size /= 2
		default:
			if strikes++; strikes == proofOfMismatch {
				return fmt.Errorf("the checksums of %s and its shadow differ where %s. Was it truncated, or written to without triggers? %w",
					t.Name, strings.TrimSuffix(strings.TrimPrefix(s.between(after, upTo), "TRUE AND "), " AND TRUE"), errStartOver)
			}
		}
	}
}

// compare reads the log and both checksums as of one moment. It leaves out the rows
// that the log says are yet to be copied again.
func (w *widening) compare(ctx context.Context, table int, where string) (rows int64, same bool, err error) {
	if err := engine.Checkpoint(ctx, "compare"); err != nil {
		return 0, false, err
	}
	tx, err := w.conn.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true})
	if err != nil {
		return 0, false, err
	}
	defer tx.Rollback() //nolint:errcheck // it has only read
	t, s := w.Tables[table], w.Scopes[table]
	entries, err := engine.Strings(ctx, tx, fmt.Sprintf("SELECT entry FROM %s WHERE scope = %d AND entry IS NOT NULL LIMIT %d", quote(w.log()), table, replayBatch))
	if err != nil {
		return 0, false, err
	}
	pending := make([]key, len(entries))
	for i, entry := range entries {
		if pending[i], err = s.parse(entry); err != nil {
			return 0, false, err
		}
	}
	if len(pending) > 0 {
		where += " AND (" + s.among(pending) + ") IS NOT TRUE"
	}
	sum := func(from string) string {
		return fmt.Sprintf("(SELECT COUNT(*) AS n, SUM(CRC32(CONCAT_WS(',', %s))) AS sum FROM %s FORCE INDEX (PRIMARY) WHERE %s)",
			strings.Join(t.Terms, ", "), quote(from), where)
	}
	err = tx.QueryRowContext(ctx, "SELECT a.n, a.n = b.n AND a.sum <=> b.sum FROM "+sum(t.Name)+" a, "+sum(t.Shadow)+" b").Scan(&rows, &same)
	return rows, same, err
}

// checksumTerm returns a short text that changes with a column's value. Hashing keeps
// character sets apart, and large values within max_allowed_packet.
func checksumTerm(c *schema.Column) string {
	term := quote(c.Name)
	switch c.Kind {
	case schema.Integer, schema.Decimal:
	case schema.Float:
		term += " + 0e0" // a FLOAT prints only six digits
	default:
		term = "CRC32(" + term + ")"
	}
	if c.Nullable {
		return "IFNULL(" + term + ", '')"
	}
	return term
}
