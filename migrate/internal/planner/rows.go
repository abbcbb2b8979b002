package planner

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/refs"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// rowReader is the planner's only look at rows, in SQL that every engine reads alike.
type rowReader struct{ *engine.Session }

// sampleRows bounds the work of a sample, however large the table.
const sampleRows = 1000

// scan selects one row. In query, %[1]s is the column, %[2]s its table, and the args follow.
func (r rowReader) scan(ctx context.Context, c *schema.Column, query string, args []any, targets ...any) error {
	query = fmt.Sprintf(query, append([]any{r.Dialect.Quote(c.Name), r.Engine.Quote(c.Table.Name)}, args...)...)
	return r.Retry(ctx, []schema.Name{c.Table.Name}, func() error {
		return r.Conn.QueryRowContext(ctx, query).Scan(targets...)
	})
}

func (r rowReader) sample(ctx context.Context, c, key *schema.Column) (s refs.Sample, err error) {
	err = r.scan(ctx, c, `SELECT COUNT(*), COUNT((SELECT MAX(p.%[3]s) FROM %[4]s p WHERE p.%[3]s = s.v)),
		COUNT(CASE WHEN s.v > (SELECT MAX(p.%[3]s) FROM %[4]s p WHERE p.%[3]s <= %[6]d) THEN 1 END)
		FROM (SELECT DISTINCT v FROM (SELECT %[1]s AS v FROM %[2]s LIMIT %[5]d) head WHERE v > 0) s`,
		[]any{r.Dialect.Quote(key.Name), r.Engine.Quote(key.Table.Name), sampleRows, c.Max},
		&s.Values, &s.Found, &s.Above)
	return s, err
}

// selectMax has a 64-bit result whatever the column's width, or PostgreSQL would
// refuse the driver's prepared statement after the widening.
const selectMax = "SELECT COALESCE(MAX(%[1]s), -4294967296) FROM %[2]s"

// wideZero does the same for a value that it is added to.
const wideZero = "(4294967296 - 4294967296)"

// highest returns the highest value from lo to hi, or 0.
func (r rowReader) highest(ctx context.Context, c *schema.Column, lo, hi int64) (int64, error) {
	var n int64
	if err := r.scan(ctx, c, selectMax+" WHERE %[1]s BETWEEN %[3]d AND %[4]d", []any{lo, hi}, &n); err != nil {
		return 0, fmt.Errorf("cannot read the highest %s: %w", c, err)
	}
	return max(n, 0), nil
}

// count returns the number of values from lo to hi.
func (r rowReader) count(ctx context.Context, c *schema.Column, lo, hi int64) (n int64, err error) {
	err = r.scan(ctx, c, "SELECT COUNT(*) FROM %[2]s WHERE %[1]s BETWEEN %[3]d AND %[4]d", []any{lo, hi}, &n)
	if err != nil {
		return 0, fmt.Errorf("cannot count %s: %w", c, err)
	}
	return n, nil
}

// fits reports whether all of a column's values are from lo to hi.
func (r rowReader) fits(ctx context.Context, c *schema.Column, lo, hi int64) (bool, error) {
	var outside bool
	err := r.scan(ctx, c, "SELECT EXISTS (SELECT 1 FROM %[2]s WHERE %[1]s < %[3]d) "+
		"OR EXISTS (SELECT 1 FROM %[2]s WHERE %[1]s > %[4]d)", []any{lo, hi}, &outside)
	if err != nil {
		return false, fmt.Errorf("cannot read %s: %w", c, err)
	}
	return !outside, nil
}

// highestOutside returns the highest key that is not from lo to hi. An unsigned
// key beyond the reach of an int64 counts as the highest of those.
func (r rowReader) highestOutside(ctx context.Context, c *schema.Column, lo, hi int64) (int64, error) {
	var top string
	if err := r.scan(ctx, c, selectMax, nil, &top); err != nil {
		return 0, fmt.Errorf("cannot read the highest %s: %w", c, err)
	}
	n, err := strconv.ParseInt(top, 10, 64)
	switch {
	case errors.Is(err, strconv.ErrRange):
		return math.MaxInt64, nil
	case err != nil: // SQLite stores anything in any column
		return 0, fmt.Errorf("%s holds %q, which is no integer: correct that row", c, top)
	case lo <= n && n <= hi:
		return r.highest(ctx, c, 0, lo-1)
	}
	return max(n, 0), nil
}

// lowest returns the lowest value from lo to hi, or hi if there is none.
func (r rowReader) lowest(ctx context.Context, c *schema.Column, lo, hi int64) (n int64, err error) {
	const query = "SELECT COALESCE(MIN(%[1]s), %[4]d) + " + wideZero + " FROM %[2]s WHERE %[1]s BETWEEN %[3]d AND %[4]d"
	err = r.scan(ctx, c, query, []any{lo, hi}, &n)
	if err != nil {
		return 0, fmt.Errorf("cannot read the lowest %s: %w", c, err)
	}
	return n, nil
}

// latest returns the highest values from lo to hi, at most limit of them, from the top down.
func (r rowReader) latest(ctx context.Context, c *schema.Column, lo, hi int64, limit int) (values []int64, err error) {
	query := fmt.Sprintf("SELECT %[1]s + "+wideZero+" FROM %[2]s WHERE %[1]s BETWEEN %[3]d AND %[4]d "+
		"ORDER BY %[1]s DESC LIMIT %[5]d", r.Dialect.Quote(c.Name), r.Engine.Quote(c.Table.Name), lo, hi, limit)
	err = r.Retry(ctx, []schema.Name{c.Table.Name}, func() error {
		var n int64
		values = nil
		return engine.Query(ctx, r.Conn, query, []any{&n}, func() { values = append(values, n) })
	})
	if err != nil {
		return nil, fmt.Errorf("cannot read the latest %s: %w", c, err)
	}
	return values, nil
}
