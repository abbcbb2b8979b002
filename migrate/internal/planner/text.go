package planner

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/refs"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// sampledLength bounds the text that is read of one value, and triedKeys the keys that a column is compared with.
const sampledLength, triedKeys = 1000, 5

// textHazards warns of the text columns that hold the keys' IDs, going by their names or by a sample.
func textHazards(ctx context.Context, inv *inventory, keys []Key, skipped []*schema.Column) (all []hazard.Hazard) {
	if !inv.Dialect.LimitsText() {
		return nil
	}
	named := map[*schema.Column]*schema.Column{}
	for _, k := range keys {
		for _, r := range k.Refs {
			named[r.Column] = k.Column
		}
	}
	for _, t := range inv.catalog.Tables {
		columns := slices.DeleteFunc(slices.Clone(t.Columns), func(c *schema.Column) bool {
			return c.Kind != schema.Text || c.Inherited || slices.Contains(skipped, c)
		})
		if len(columns) == 0 || t.Outside == schema.InExtension {
			continue
		}
		for i, values := range inv.rows().texts(ctx, columns) {
			c := columns[i]
			text, key := refs.ReadText(c, values), named[c]
			if key == nil && text.Telling(c) {
				key = inv.rows().keyWith(ctx, keys, c, text.Numbers)
			}
			own := slices.IndexFunc(keys, func(k Key) bool { return k.Table == t })
			switch {
			case text.Other:
			case key != nil:
				all = append(all, textHazard(inv, c, key.Table.Name.String(), text, named[c] != nil))
			case own >= 0 && len(text.Numbers) == 0 && refs.NamedLikeList(c) && !inv.finder.Unplaced(c):
				all = append(all, textHazard(inv, c, t.Name.String(), text, false))
			case refs.Polymorphic(c):
				all = append(all, textHazard(inv, c, "several tables", text, true))
			}
		}
	}
	return all
}

// textHazard returns what can happen to a text column with IDs. reported means that a lack of room for one is known.
func textHazard(inv *inventory, c *schema.Column, parent string, text refs.Text, reported bool) hazard.Hazard {
	room, limited := text.Room(c)
	switch {
	case text.Longest > 1 || refs.NamedLikeList(c):
		const growth, plenty = 4, 16
		if !limited || room >= max(growth*text.Longest, plenty) {
			return hazard.Hazard{}
		}
		return hazard.ShortList.On(c.String(), fmt.Sprintf("%s seems to hold lists of IDs of %s, and as %s has room "+
			"for only %s of 19 digits; the longest sampled list has %d. Lengthen it before the first large ID arrives.",
			c, parent, c.Type, engine.Count(room, "snowflake"), text.Longest))
	case !c.Wide && !reported:
		return hazard.NarrowReference.On(c.String(), fmt.Sprintf("%s seems to hold IDs of %s, and is a %s, "+
			"in which an ID of 19 digits does not fit: change it to BIGINT.", c, parent, c.Type))
	case inv.Dialect.ComparesTextAsDouble():
		return hazard.TextReference.On(c.String(), fmt.Sprintf("%s seems to hold IDs of %s as text, which the server "+
			"compares with a number as a DOUBLE. That cannot tell neighbouring snowflakes apart, so a join, UPDATE or "+
			"DELETE takes other IDs' rows too. Change it to BIGINT, or compare it with strings only.", c, parent))
	}
	return hazard.Hazard{}
}

// texts samples columns of one table. Where the table cannot be read, their names are all the evidence.
func (r rowReader) texts(ctx context.Context, columns []*schema.Column) [][]string {
	values, row := make([][]string, len(columns)), make([]sql.NullString, len(columns))
	var terms []string
	var targets []any
	for i, c := range columns {
		terms = append(terms, fmt.Sprintf("SUBSTR(%s, 1, %d)", r.Dialect.Quote(c.Name), sampledLength))
		targets = append(targets, &row[i])
	}
	query := fmt.Sprintf("SELECT %s FROM %s LIMIT %d",
		strings.Join(terms, ", "), r.Engine.Quote(columns[0].Table.Name), sampleRows)
	_ = engine.Query(ctx, r.Conn, query, targets, func() {
		for i, value := range row {
			values[i] = append(values[i], value.String)
		}
	})
	return values
}

// keyWith returns a key that has nearly all the numbers, or nil. It tries that of
// the column's own table, and then those whose counters are closest above the numbers.
func (r rowReader) keyWith(ctx context.Context, keys []Key, c *schema.Column, numbers []int64) *schema.Column {
	var list []string
	for _, n := range numbers {
		list = append(list, strconv.FormatInt(n, 10))
	}
	top := slices.Max(numbers)
	distance := func(k Key) uint64 {
		switch {
		case k.Table == c.Table:
			return 0
		case k.Counter == nil:
			return 1 << 62
		}
		return uint64(k.Counter.Next - top) //nolint:gosec // a counter below them wraps around, and so comes last
	}
	keys = slices.Clone(keys)
	slices.SortStableFunc(keys, func(a, b Key) int { return cmp.Compare(distance(a), distance(b)) })
	for _, k := range keys[:min(len(keys), triedKeys)] {
		var found int
		err := r.scan(ctx, k.Column, "SELECT COUNT(DISTINCT %[1]s) FROM %[2]s WHERE %[1]s IN (%[3]s)",
			[]any{strings.Join(list, ", ")}, &found)
		if err == nil && found*10 >= len(numbers)*8 {
			return k.Column
		}
	}
	return nil
}
