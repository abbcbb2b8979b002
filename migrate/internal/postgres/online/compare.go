package online

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	shared "github.com/gormflake/gormflake/migrate/internal/online"
)

// rowsPerPage turns the size of a chunk into pages. It is on the low side, since a comparison only reads.
const rowsPerPage = 32

// byMerge joins rows that come in the same order from both sides, which is quicker than hashing them.
const byMerge = byIndex + "; SET LOCAL enable_hashjoin = off; SET LOCAL work_mem = '32MB'"

// compare forgets the shadows if they differ for a reason that their fingerprints do not show.
func (w *widening) compare(ctx context.Context) error {
	err := w.run.Compare(ctx)
	if !errors.Is(err, shared.ErrStartOver) {
		return err
	}
	if cause := w.check(ctx); cause != nil {
		return cause
	}
	if slices.ContainsFunc(w.tables, func(t *shadowed) bool { return len(t.copied()) < len(t.Columns) }) {
		err = fmt.Errorf("%w. A generated column differs too if its expression no longer gives the stored value: "+
			"then update those rows, or roll back and use --mode blocking", err)
	}
	clear(w.state.Shadows)
	return errors.Join(err, w.save(ctx, w.Conn))
}

// StartComparison implements shared.Shadows. It compares the rows' bytes, so their types need no equality.
func (w *widening) StartComparison(ctx context.Context, table int) engine.Chunk {
	t := w.tables[table]
	// A virtual column holds nothing, and its expression may fail on a row.
	stored := slices.DeleteFunc(slices.Clone(t.Columns), func(c column) bool { return c.Virtual })
	start, end := int64(0), int64(-1)
	return func(size int) (rows int64, last bool, err error) {
		next := start + max(int64(size)/rowsPerPage, 1)
		err = w.working(ctx, byMerge, func(tx *sql.Tx) (err error) {
			if end < 0 {
				if end, err = pagesOf(ctx, tx, t.sql); err != nil {
					end = -1
					return err
				}
			}
			within := fmt.Sprintf("%%[1]s >= '(%d,0)' AND %%[1]s < '(%d,0)'", start, next)
			if last = next >= end; last {
				within = fmt.Sprintf("%%[1]s >= '(%d,0)'", start)
			}
			var differ int64
			err = tx.QueryRowContext(ctx, fmt.Sprintf(`SELECT count(a.ctid), count(*) FILTER (WHERE
					(a.ctid IS NULL OR b.%[1]s IS NULL OR NOT record_image_eq(ROW(%[2]s), ROW(%[3]s)))
					AND COALESCE(a.ctid, b.%[1]s) NOT IN (
						SELECT p FROM %[4]s, unnest(ARRAY[gone, came]) p WHERE p IS NOT NULL))
				FROM (SELECT ctid, %[9]s FROM ONLY %[5]s WHERE %[6]s) a
				FULL JOIN (SELECT %[1]s, %[9]s FROM %[7]s WHERE %[8]s) b ON a.ctid = b.%[1]s`,
				place, listOf(stored, "a.%s::%s"), listOf(stored, "b.%[1]s"), t.log, t.sql,
				fmt.Sprintf(within, "ctid"), t.shadow, fmt.Sprintf(within, place), listOf(stored, "%[1]s")),
			).Scan(&rows, &differ)
			if err == nil && differ > 0 {
				return shared.Mismatch(fmt.Sprintf(within, "ctid"))
			}
			return err
		})
		if err == nil {
			start = next
		}
		return rows, last, err
	}
}
