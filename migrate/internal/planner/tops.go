package planner

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// topsAtOnce is how many tables one statement reads, and so keeps from being altered for that moment.
const topsAtOnce = 50

// tops is a rowReader that has read the highest values of many keys ahead, in few statements.
type tops struct {
	rowReader
	known map[*schema.Column]int64
}

// readTops leaves out the keys of a statement that fails. Each is then read
// alone, which waits for its own table only, and names that in an error.
func readTops(ctx context.Context, rows rowReader, keys []Key) tops {
	t := tops{rows, map[*schema.Column]int64{}}
	for some := range slices.Chunk(keys, topsAtOnce) {
		values := make([]int64, len(some))
		var selects []string
		var targets []any
		for i, k := range some {
			selects = append(selects, fmt.Sprintf(selectMax, rows.Dialect.Quote(k.Name), rows.Engine.Quote(k.name())))
			targets = append(targets, &values[i])
		}
		query := "SELECT (" + strings.Join(selects, "), (") + ")"
		if len(some) > 1 && rows.Conn.QueryRowContext(ctx, query).Scan(targets...) == nil {
			for i, k := range some {
				t.known[k.Column] = values[i]
			}
		}
	}
	return t
}

func (t tops) highestOutside(ctx context.Context, c *schema.Column, lo, hi int64) (int64, error) {
	if n, found := t.known[c]; found && (n < lo || n > hi) {
		return max(n, 0), nil
	}
	return t.rowReader.highestOutside(ctx, c, lo, hi)
}
