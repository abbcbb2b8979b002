package mysql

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
