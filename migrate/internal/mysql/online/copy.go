package online

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// chunkTime is long beside a commit on a slow disk. A chunk locks none of the application's
// rows, but other commits wait while it is written to the binary log.
const chunkTime = 100 * time.Millisecond

// progress returns a function that tells the user how far a pass through the shadowed tables has come.
func (w *widening) progress() (advance func(rows int64)) {
	var done, total int64
	for _, name := range w.names() {
		if t := w.group.Catalog.Table(name); t != nil {
			total += t.Rows
		}
	}
	return func(rows int64) {
		done += rows
		w.Progress(done, max(done, total))
	}
}

// copyAll fills the shadows. The log is not replayed meanwhile, so that each shadow's
// highest key says where a killed run stopped.
func (w *widening) copyAll(ctx context.Context) error {
	advance := w.progress()
	for i := range w.Tables {
		if err := w.copyTable(ctx, i, advance); err != nil {
			return err
		}
	}
	for i, t := range w.Tables {
		if slices.ContainsFunc(t.ForeignKeys, func(k foreignKey) bool { return k.ParentCheck != nil }) {
			err := w.eachChunk(ctx, i, t.Shadow, nil, nil, func(where string) (int64, error) {
				_, err := w.logRowsWithoutParent(ctx, i, where)
				return 0, err
			})
			if err != nil {
				return err
			}
		}
		// Without statistics, the application's first queries would be planned for an empty table.
		if err := w.ExecRetrying(ctx, nil, "ANALYZE TABLE "+quote(t.Shadow)); err != nil {
			return err
		}
	}
	return w.save(ctx, copied)
}

func (w *widening) copyTable(ctx context.Context, table int, advance func(int64)) error {
	t := w.Tables[table]
	var after, end key // rows that arrive beyond the end are in the log
	var done int64
	err := w.Retry(ctx, []schema.Name{named(t.Name)}, func() (err error) {
		after, end, err = w.firstKeys(ctx, table, "DESC")
		if err != nil {
			return err
		}
		return w.Conn.QueryRowContext(ctx, "SELECT COUNT(*) FROM "+quote(t.Shadow)).Scan(&done)
	})
	advance(done)
	if err != nil || end == nil {
		return err
	}
	return w.eachChunk(ctx, table, t.Name, after, end, func(where string) (rows int64, err error) {
		err = w.atomically(ctx, func() (err error) {
			rows, _, err = w.copyRows(ctx, table, where)
			return err
		})
		if err == nil {
			advance(rows)
		}
		return rows, err
	})
}

// eachChunk calls f with the conditions of chunks that cover a range of a table or its
// shadow. The rows that f reports count against the user's limit of rows per second.
func (w *widening) eachChunk(ctx context.Context, table int, from string, after, end key,
	f func(where string) (int64, error)) error {
	s := w.Scopes[table]
	return w.Pace(ctx, named(w.Tables[table].Name), chunkTime, func(size int) (int64, bool, error) {
		upTo, err := w.keyAt(ctx, table, from, s.between(after, end), "ASC", size-1)
		if err != nil {
			return 0, false, err
		}
		last := upTo == nil
		if last {
			upTo = end
		}
		rows, err := f(s.between(after, upTo))
		if err == nil {
			after = upTo
		}
		return rows, last, err
	})
}

// copyRows copies the rows that meet a condition, none of which the shadow has. If a stale row of the
// shadow still holds one's unique value, that one goes to the log, behind the stale row's own entry.
func (w *widening) copyRows(ctx context.Context, table int, where string) (rows, logged int64, err error) {
	t, primary := w.Tables[table], w.Scopes[table].names()
	name, shadow := quote(t.Name), quote(t.Shadow)
	insert := fmt.Sprintf("INSERT INTO %s (%s) SELECT %[2]s FROM %s FORCE INDEX (PRIMARY) WHERE %s",
		shadow, ddl.Join(t.Columns, ", ", quote), name, where)
	rows, err = w.write(ctx, insert)
	if !dialect.Is(err, dialect.DuplicateKey) {
		return rows, 0, err
	}
	column := shadow + "." + quote(t.Columns[0])
	rows, err = w.write(ctx, insert+" ON DUPLICATE KEY UPDATE "+column+" = "+column)
	if err != nil {
		return 0, 0, err
	}
	notCopied := "NOT EXISTS (SELECT 1 FROM " + shadow + " WHERE " + equal(shadow, primary, name, primary) + ")"
	logged, err = w.logRows(ctx, table, name, where+" AND "+notCopied)
	return rows, logged, err
}

// verifyAll compares every table with its shadow, and replays the log as it goes.
func (w *widening) verifyAll(ctx context.Context) error {
	if err := w.detachShadows(ctx); err != nil {
		return err
	}
	advance := w.progress()
	for i := range w.Tables {
		if err := w.verifyTable(ctx, i, advance); err != nil {
			return w.resetIfUntrusted(ctx, err)
		}
	}
	return nil
}

const (
	maxCompared = 1 << 15 // the most rows in one checksum, which only reads and locks nothing
	// maxMismatches is how often one row must differ before the shadow counts as wrong. That gives
	// the replay time for the deepest cascade: two rounds for each of InnoDB's 15 levels.
	maxMismatches = 20
)

// verifyTable halves a chunk that differs and tries again, since a cascade may have just passed through it.
func (w *widening) verifyTable(ctx context.Context, table int, advance func(int64)) error {
	t, s := w.Tables[table], w.Scopes[table]
	var after, upTo key
	for size, mismatches := maxCompared/8, 0; mismatches < maxMismatches; {
		var rows int64
		var same bool
		err := w.Retry(ctx, []schema.Name{named(t.Name)}, func() (err error) {
			upTo, err = w.keyAt(ctx, table, t.Name, s.between(after, nil), "ASC", size-1)
			if err == nil {
				err = w.catchUp(ctx)
			}
			if err == nil {
				rows, same, err = w.compare(ctx, table, s.between(after, upTo))
			}
			return err
		})
		switch {
		case err != nil:
			return err
		case same:
			advance(rows)
			if upTo == nil {
				return nil
			}
			after, size, mismatches = upTo, min(2*size, maxCompared), 0
		case size > 1:
			size /= 2
		default:
			mismatches++
		}
	}
	where := strings.TrimSuffix(strings.TrimPrefix(s.between(after, upTo), "TRUE AND "), " AND TRUE")
	return fmt.Errorf("the checksums of %s and its shadow differ where %s. "+
		"Was it truncated, or written to without triggers? %w", t.Name, where, errStartOver)
}

// compare reads the log and both checksums as of one moment. It leaves out the rows
// that the log says are yet to be copied again.
func (w *widening) compare(ctx context.Context, table int, where string) (rows int64, same bool, err error) {
	if err := engine.Checkpoint(ctx, "compare"); err != nil {
		return 0, false, err
	}
	tx, err := w.Conn.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true})
	if err != nil {
		return 0, false, err
	}
	defer tx.Rollback() //nolint:errcheck // it has only read
	t, s := w.Tables[table], w.Scopes[table]
	const logged = "SELECT entry FROM %s WHERE scope = %d AND entry IS NOT NULL LIMIT %d"
	pending, err := s.queryKeys(ctx, tx, fmt.Sprintf(logged, quote(w.log()), table, replayBatch))
	if err != nil {
		return 0, false, err
	}
	if len(pending) > 0 {
		where += " AND (" + s.among(pending) + ") IS NOT TRUE"
	}
	sum := func(from string) string {
		return "(SELECT COUNT(*) AS n, SUM(CRC32(CONCAT_WS(',', " + strings.Join(t.Terms, ", ") + "))) AS sum FROM " +
			quote(from) + " FORCE INDEX (PRIMARY) WHERE " + where + ")"
	}
	query := "SELECT a.n, a.n = b.n AND a.sum <=> b.sum FROM " + sum(t.Name) + " a, " + sum(t.Shadow) + " b"
	err = tx.QueryRowContext(ctx, query).Scan(&rows, &same)
	return rows, same, err
}

// checksumTerm returns SQL for a short text that changes with a column's value. Hashing each column
// by itself avoids mixing character sets, and keeps large values within max_allowed_packet.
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
