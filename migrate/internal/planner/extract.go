package planner

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/refs"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// Extract implements refs.Rows. It reads the oldest rows and, if there are more, the newest and some
// between: a column that was added late is empty in the oldest. What cannot be read, be it for a privilege
// or a lock, is left out and becomes a question, since no table that a migration leaves alone may stop it.
func (r rowReader) Extract(ctx context.Context, t *schema.Table, columns []*schema.Column, migrated bool) (
	refs.Extract, error,
) {
	e := refs.Extract{Values: map[*schema.Column][]int64{}}
	if len(t.PrimaryKey) > 0 { // any other order could take a sort of the whole table
		if first := t.Column(t.PrimaryKey[0]); first != nil && first.Kind == schema.Integer {
			e.Order = first
		}
	}
	err := r.readStretches(ctx, &e, columns)
	if err != nil && migrated { // without its keys, no column would seem to hold them
		err = r.Retry(ctx, []schema.Name{t.Name}, func() error { return r.readStretches(ctx, &e, columns) })
		if err != nil && !dialect.Is(err, dialect.MissingPrivilege) {
			return e, fmt.Errorf("cannot read %s: %w", t.Name, err)
		}
	}
	if err != nil {
		e = refs.Extract{Values: map[*schema.Column][]int64{}}
	}
	if dialect.Is(err, dialect.MissingPrivilege) { // it may have been granted for some columns
		for _, c := range columns {
			_ = r.readStretches(ctx, &e, []*schema.Column{c}) // which leaves the column out
		}
	}
	for c, values := range e.Values {
		slices.Sort(values)
		e.Values[c] = slices.Compact(values)
	}
	return e, ctx.Err()
}

func (r rowReader) readStretches(ctx context.Context, e *refs.Extract, columns []*schema.Column) error {
	if e.Order == nil {
		n, err := r.readValues(ctx, e.Values, columns, fmt.Sprint("LIMIT ", sampleRows))
		e.Whole = e.Whole || err == nil && n < sampleRows
		return err
	}
	if !slices.Contains(columns, e.Order) {
		columns = append(slices.Clone(columns), e.Order)
	}
	order := r.Dialect.Quote(e.Order.Name)
	n, err := r.readValues(ctx, e.Values, columns, fmt.Sprintf("ORDER BY %s LIMIT %d", order, sampleRows))
	if e.Whole = n < sampleRows; err != nil || e.Whole {
		return err
	}
	_, err = r.readValues(ctx, e.Values, columns, fmt.Sprintf("ORDER BY %s DESC LIMIT %d", order, sampleRows/2))
	if seen := e.Values[e.Order]; err == nil && len(seen) > 0 {
		_, err = r.readValues(ctx, e.Values, columns, fmt.Sprintf("WHERE %s >= %d ORDER BY %[1]s LIMIT %[3]d",
			order, slices.Min(seen)/2+slices.Max(seen)/2, sampleRows/2))
	}
	return err
}

// readValues adds the positive integers in the rows that a clause selects, and counts the rows.
func (r rowReader) readValues(ctx context.Context, values map[*schema.Column][]int64, columns []*schema.Column,
	clause string,
) (rows int, err error) {
	// SQLite stores anything in any column, and an unsigned value may be beyond an int64.
	texts, targets, list := make([]sql.NullString, len(columns)), []any{}, []string{}
	for i, c := range columns {
		targets, list = append(targets, &texts[i]), append(list, r.Dialect.Quote(c.Name)+" + "+wideZero)
	}
	read := make([][]int64, len(columns))
	query := "SELECT " + strings.Join(list, ", ") + " FROM " + r.Engine.Quote(columns[0].Table.Name) + " " + clause
	err = engine.Query(ctx, r.Conn, query, targets, func() {
		rows++
		for i, text := range texts {
			if v, err := strconv.ParseInt(text.String, 10, 64); err == nil && v > 0 {
				read[i] = append(read[i], v)
			}
		}
	})
	for i := 0; i < len(columns) && err == nil; i++ {
		values[columns[i]] = append(values[columns[i]], read[i]...)
	}
	return rows, err
}

// Present implements refs.Rows.
func (r rowReader) Present(ctx context.Context, key *schema.Column, values []int64) ([]int64, error) {
	list := make([]string, len(values))
	for i, v := range values {
		list[i] = strconv.FormatInt(v, 10)
	}
	found := map[*schema.Column][]int64{}
	clause := "WHERE " + r.Dialect.Quote(key.Name) + " IN (" + strings.Join(list, ", ") + ")"
	err := r.Retry(ctx, []schema.Name{key.Table.Name}, func() error {
		_, err := r.readValues(ctx, found, []*schema.Column{key}, clause)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", key, err)
	}
	return found[key], nil
}
