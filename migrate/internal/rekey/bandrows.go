package rekey

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/refs"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// bandRow is what a Job knows of a row that it rekeys.
type bandRow struct {
	// owner is the index of the first shard that has the row.
	owner int
	// shardBits are those of the row's shard key, which its new ID takes.
	shardBits int64
}

// Check refuses the job if a row could not be found on its shard afterwards.
func (j Job) Check(ctx context.Context) error {
	_, err := j.bandRows(ctx)
	return err
}

// bandRows returns the rows to rekey, by their old IDs.
func (j Job) bandRows(ctx context.Context) (map[int64]bandRow, error) {
	rows := map[int64]bandRow{}
	for i, s := range j.Shards {
		err := j.scanBand(ctx, s, s.Key, cmp.Or(s.ShardKey, s.Key), func(id int64, text sql.NullString) error {
			key, err := strconv.ParseUint(text.String, 10, 64)
			if err != nil {
				return fmt.Errorf("the row %d of %s has no shard, because its shard key %s is %s: "+
					"give it a key of 0 or more", id, j.Name, s.ShardKey, cmp.Or(text.String, "NULL"))
			}
			row := bandRow{i, j.shardBits(int64(key))}
			if first, seen := rows[id]; !seen {
				rows[id] = row
			} else if first.shardBits != row.shardBits {
				return fmt.Errorf("the ID %d of %s is in two databases, with different shard keys: "+
					"delete one of the rows, or give it another ID", id, j.Name)
			}
			return nil
		})
		if err != nil {
			return nil, s.Wrap(err)
		}
	}
	if err := j.checkPlaces(rows); err != nil {
		return nil, err
	}
	for i, s := range j.Shards {
		for _, c := range s.Followers {
			if err := j.checkFollower(ctx, i, c, rows); err != nil {
				return nil, s.Wrap(err)
			}
		}
	}
	return rows, nil
}

// checkPlaces refuses rows of one shard in two databases. Whatever the routing, it would miss one of them,
// which is found as long as its ID is in the band and so sends the application to every shard.
func (j Job) checkPlaces(rows map[int64]bandRow) error {
	if j.Layout.ShardBits == 0 || j.Anywhere {
		return nil
	}
	firsts := map[int64]int64{}
	for _, id := range slices.Sorted(maps.Keys(rows)) {
		row := rows[id]
		first, seen := firsts[row.shardBits]
		if !seen {
			firsts[row.shardBits] = id
		} else if other := rows[first].owner; other != row.owner {
			return fmt.Errorf("the rows %d in %s and %d in %s would both get IDs of the shard %d, so a lookup by ID "+
				"would miss one: first move the rows to the shard of %s (`gormflake migrate verify --shard-key` "+
				"finds them), or add --force if nothing looks for them by their ID's shard",
				first, j.Shards[other].Name, id, j.Shards[row.owner].Name, row.shardBits, j.Shards[other].ShardKey)
		}
	}
	return nil
}

// checkFollower looks at the rows whose shard key c would get other shard bits. That is harmless only for
// a row that is in its parent's database already, and whose own ID does not rest on the old bits.
func (j Job) checkFollower(ctx context.Context, shard int, c *schema.Column, rows map[int64]bandRow) error {
	band, _ := j.Layout.Band()
	s := j.Shards[shard]
	return j.scanBand(ctx, s, c, refs.KeyOf(c.Table), func(old int64, text sql.NullString) error {
		parent, rekeyed := rows[old]
		if !rekeyed || parent.shardBits == j.shardBits(old) {
			return nil
		}
		id, _ := strconv.ParseInt(text.String, 10, 64) // 0 if the table has no key of one integer
		var problem string
		switch {
		case parent.owner != shard:
			problem = "a row that refers to it would be left in the wrong database"
		case j.Floor < id && id < band && j.shardBits(id) == j.shardBits(old), id >= band && c.Table == s.Key.Table:
			problem = fmt.Sprintf("the ID of the row %d of %s would point to the wrong shard", id, c.Table.Name)
		default:
			return nil
		}
		return fmt.Errorf("%s is a shard key, and its value %d would get the shard bits of %s, so %s. "+
			"If %s is sharded by its own key, give --shard-key %s. Otherwise leave it in the band until such rows "+
			"are gone", c, old, s.ShardKey, problem, j.Name, s.Key)
	})
}

func (j Job) shardBits(n int64) int64 { return n & (1<<j.Layout.ShardBits - 1) }

// scanBand calls each for every row in which c has a band value, with that and with the row's other column,
// which may be nil. It returns the first error of each. After a lock timeout, each sees rows a second time.
func (j Job) scanBand(ctx context.Context, s Shard, c, other *schema.Column,
	each func(value int64, other sql.NullString) error,
) error {
	lo, hi := j.Layout.Band()
	second := "NULL"
	if other != nil {
		second = s.Dialect.Quote(other.Name)
	}
	query := fmt.Sprintf("SELECT %s, %s FROM %s WHERE %[1]s BETWEEN %[4]d AND %[5]d",
		s.Dialect.Quote(c.Name), second, s.Engine.Quote(c.Table.Name), lo, hi)
	var refusal error
	err := s.Retry(ctx, []schema.Name{c.Table.Name}, func() error {
		var value int64
		var text sql.NullString
		return engine.Query(ctx, s.Conn, query, []any{&value, &text}, func() {
			if refusal == nil {
				refusal = each(value, text)
			}
		})
	})
	if err != nil {
		return fmt.Errorf("cannot read %s: %w", c, err)
	}
	return refusal
}
