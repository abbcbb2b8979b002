package verify

import (
	"fmt"

	"github.com/gormflake/gormflake/migrate/internal/schema"
	"github.com/gormflake/gormflake/snowflake"
)

// remainder returns SQL for a value modulo n that is never negative.
func remainder(value string, n int) string {
	return fmt.Sprintf("(%[1]s %% %[2]d + %[2]d) %% %[2]d", value, n)
}

// placementTests checks a table against its shard key, if the user has named one. A NULL belongs anywhere.
func (r *run) placementTests(d *database, t *schema.Table) (tests []rowTest) {
	for _, c := range d.shardKeys {
		if c.Table != t {
			continue
		}
		columns := []*schema.Column{c}
		if n := len(r.databases); n > 1 {
			f := r.open(WrongShard, d, columns,
				fmt.Sprintf("These rows belong on another shard: this one is for %s %% %d = %d.", c.Name, n, d.number),
				"Move each to its shard, or delete it here if it is there already. "+
					"The shards count from 0 in the order of the --dsn flags, and all must be given.")
			where := fmt.Sprintf("%s <> %d", remainder(d.column(c), n), d.number)
			tests = append(tests, rowTest{where: where, columns: columns, judge: everyRow(f)})
		}
		if id := integerKey(t); id != nil && id != c && id.Wide && d.Layout.ShardBits > 0 {
			tests = append(tests, r.shardBitsTest(d, id, c))
		}
	}
	return tests
}

// shardBitsTest looks at the IDs that an application takes to carry their shard: see Generator.CarriesShard.
func (r *run) shardBitsTest(d *database, id, shardKey *schema.Column) rowTest {
	n := 1 << d.Layout.ShardBits
	band, _ := d.Layout.Band()
	columns := []*schema.Column{shardKey}
	f := r.open(WrongShardBits, d, columns,
		fmt.Sprintf("The IDs of these rows do not carry their shard: %s %% %d differs from %s %% %[2]d, "+
			"so a lookup by ID can go to the wrong shard.", id.Name, n, shardKey.Name),
		"Make every writer draw the ID for the row's shard key, with the tag snowflakeShard, NextFor or "+
			"gormflake_next_for(), and never change a shard key. Give these rows new IDs, "+
			"or let a lookup that misses ask every shard.")
	ids := snowflake.Space{Layout: d.Layout, Floor: max(r.floor, r.lastOld(id.Table.Name))}
	where := fmt.Sprintf("%[1]s >= %[2]d AND %[1]s < %[3]d AND %[1]s %% %[4]d <> %[5]s",
		d.column(id), firstCarrier(ids), band, n, remainder(d.column(shardKey), n))
	return rowTest{where: where, columns: columns, judge: everyRow(f)}
}

// firstCarrier returns the lowest ID that is sure to carry its shard. All from there up to the band do.
func firstCarrier(ids snowflake.Space) int64 {
	var below int64
	first, _ := ids.Layout.Band()
	for first-below > 1 {
		if middle := below + (first-below)/2; ids.CarriesShard(middle) {
			first = middle
		} else {
			below = middle
		}
	}
	return first
}
