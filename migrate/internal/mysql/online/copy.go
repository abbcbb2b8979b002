package online

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
	shared "github.com/gormflake/gormflake/migrate/internal/online"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// Names implements shared.Shadows.
func (w *widening) Names() []schema.Name { return w.names() }

// StartCopy implements shared.Shadows. Rows that arrive beyond the table's present end are in the log.
func (w *widening) StartCopy(ctx context.Context, table int) (done int64, next engine.Chunk, err error) {
	t := w.Tables[table]
	after, end, err := w.firstKeys(ctx, table, "DESC")
	if err == nil {
		err = w.Conn.QueryRowContext(ctx, "SELECT COUNT(*) FROM "+quote(t.Shadow)).Scan(&done)
	}
	if err != nil || end == nil {
		return done, nil, err
	}
	var second *secondHalf
	if w.insertsOverlap(ctx) {
		second = &secondHalf{sql.LevelReadCommitted, func(tx *sql.Tx, where string) (int64, error) {
			result, err := tx.ExecContext(ctx, t.copyStatement(quote(t.Shadow), where))
			if err != nil {
				return 0, err
			}
			return result.RowsAffected()
		}}
	}
	return done, w.chunks(ctx, table, t.Name, after, end, second, func(where string) (rows int64, err error) {
		err = w.atomically(ctx, func() (err error) {
			rows, _, err = w.copyRows(ctx, table, where)
			return err
		})
		return rows, err
	}), nil
}

// insertsOverlap reports whether two INSERT ... SELECTs can fill one table at a time. By default MariaDB's take turns.
func (s Server) insertsOverlap(ctx context.Context) bool {
	interleaved, _ := s.anyRow(ctx, "SELECT 1 FROM DUAL WHERE @@innodb_autoinc_lock_mode = 2")
	return interleaved
}

func (t shadowed) copyStatement(into, where string) string {
	return fmt.Sprintf("INSERT INTO %s (%s) SELECT %[2]s FROM %s FORCE INDEX (PRIMARY) WHERE %s",
		into, ddl.Join(t.Columns, ", ", quote), quote(t.Name), where)
}

// FinishCopy implements shared.Shadows.
func (w *widening) FinishCopy(ctx context.Context) error {
	for i, t := range w.Tables {
		if slices.ContainsFunc(t.ForeignKeys, func(k foreignKey) bool { return k.ParentCheck != nil }) {
			next := w.chunks(ctx, i, t.Shadow, nil, nil, nil, func(where string) (int64, error) {
				_, err := w.logRowsWithoutParent(ctx, i, where)
				return 0, err
			})
			if err := w.run.Pace(ctx, named(t.Name), next); err != nil {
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

// copyRows copies the rows that meet a condition, none of which the shadow has. If a stale row of the
// shadow still holds one's unique value, that one goes to the log, behind the stale row's own entry.
func (w *widening) copyRows(ctx context.Context, table int, where string) (rows, logged int64, err error) {
	t, primary := w.Tables[table], w.Scopes[table].names()
	name, shadow := quote(t.Name), quote(t.Shadow)
	insert := t.copyStatement(shadow, where)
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

// verifyAll compares every table with its shadow.
func (w *widening) verifyAll(ctx context.Context) error {
	return w.resetIfUntrusted(ctx, inOrder(ctx, w.detachShadows, w.run.Compare))
}

// StartComparison implements shared.Shadows.
func (w *widening) StartComparison(ctx context.Context, table int) engine.Chunk {
	compare := func(tx *sql.Tx, where string) (int64, error) {
		rows, same, err := w.compare(ctx, tx, table, where)
		if err == nil && !same {
			err = shared.Mismatch(strings.TrimSuffix(strings.TrimPrefix(where, "TRUE AND "), " AND TRUE"))
		}
		return rows, err
	}
	second := &secondHalf{sql.LevelRepeatableRead, compare}
	return w.chunks(ctx, table, w.Tables[table].Name, nil, nil, second, func(where string) (int64, error) {
		if err := engine.Checkpoint(ctx, "compare"); err != nil {
			return 0, err
		}
		tx, err := w.Conn.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true})
		if err != nil {
			return 0, err
		}
		defer tx.Rollback() //nolint:errcheck // it has only read
		return compare(tx, where)
	})
}

// compare reads the log and both checksums in one snapshot. It leaves out the rows
// that the log says are yet to be copied again.
func (w *widening) compare(ctx context.Context, tx *sql.Tx, table int,
	where string) (rows int64, same bool, err error) {
	t, s := w.Tables[table], w.Scopes[table]
	const logged = "SELECT entry FROM %%s WHERE scope = %d AND entry IS NOT NULL LIMIT %d"
	pending, err := s.queryKeys(ctx, tx, w.inLogs(fmt.Sprintf(logged, table, replayBatch)))
	if err != nil {
		return 0, false, err
	}
	if len(pending) > 0 {
		where += " AND (" + s.among(pending) + ") IS NOT TRUE"
	}
	query := "SELECT " + inUTC + " a.n, a.n = b.n AND a.sum <=> b.sum FROM " +
		t.checksum(quote(t.Name), where) + " a, " + t.checksum(quote(t.Shadow), where) + " b"
	err = tx.QueryRowContext(ctx, query).Scan(&rows, &same)
	return rows, same, err
}

// inUTC spares MySQL the system's time zone, which is slow. To MariaDB it is a comment.
const inUTC = "/*+ SET_VAR(time_zone = '+00:00') */"

// checksum returns a subquery of one row. Doubles add up faster than decimals, and exactly for up to 2^21 rows.
func (t shadowed) checksum(from, where string) string {
	return "(SELECT COUNT(*) AS n, SUM(CRC32(CONCAT_WS(',', " + strings.Join(t.Terms, ", ") + ")) + 0e0) AS sum FROM " +
		from + " FORCE INDEX (PRIMARY) WHERE " + where + ")"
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
