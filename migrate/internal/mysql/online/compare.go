package online

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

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
