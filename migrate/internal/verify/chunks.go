package verify

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// eachChunk calls f with conditions that cut a table into stretches of its primary key, or of
// as many of that key's first columns as have literals. Without any, the table is one chunk.
func (d *database) eachChunk(ctx context.Context, t *schema.Table, f func(condition string) error) error {
	var order []*schema.Column
	for _, name := range t.PrimaryKey {
		if !hasLiterals(t.Column(name)) {
			break
		}
		order = append(order, t.Column(name))
	}
	rest := "1 = 1"
	if len(order) == 1 { // the comparison of keys has found the ends already, which saves a pass
		for _, end := range d.chunkEnds[order[0]] {
			if err := f(fmt.Sprintf("%s AND %s <= %s", rest, d.column(order[0]), end)); err != nil {
				return err
			}
			rest = fmt.Sprintf("%s > %s", d.column(order[0]), end)
		}
	}
	var previous row
	for len(order) > 0 {
		ends, err := d.selectRows(ctx, order,
			fmt.Sprintf("WHERE %s ORDER BY %s LIMIT 1 OFFSET %d", rest, d.list(order), chunkRows-1))
		if err != nil {
			return err
		}
		// SQLite lets a key hold NULL or a value of another type, and no stretch can end at that.
		if len(ends) == 0 || slices.Equal(ends[0].values, previous.values) || !ends[0].values[0].Valid {
			break
		}
		if err := f(rest + " AND " + ends[0].compare("<", "<=")); err != nil {
			return err
		}
		previous, rest = ends[0], ends[0].compare(">", ">")
	}
	return f(rest)
}

// compare returns SQL that compares a table's key with the row: by strict for all columns but the last.
func (r row) compare(strict, last string) string {
	values := make([]string, len(r.columns))
	for i := range values {
		values[i] = r.literal(i)
	}
	if r.in.Dialect.SeeksByRow() {
		return fmt.Sprintf("(%s) %s (%s)", r.in.list(r.columns), last, strings.Join(values, ", "))
	}
	n := len(values) - 1
	condition := r.in.column(r.columns[n]) + " " + last + " " + values[n]
	for i := n - 1; i >= 0; i-- {
		condition = fmt.Sprintf("(%[1]s %[2]s %[3]s OR %[1]s = %[3]s AND %[4]s)",
			r.in.column(r.columns[i]), strict, values[i], condition)
	}
	return condition
}
