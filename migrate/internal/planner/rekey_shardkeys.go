package planner

import (
	"context"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/refs"
	"github.com/gormflake/gormflake/migrate/internal/rekey"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// shardKeys are the columns by which tables are sharded, at most one for each table.
type shardKeys []*schema.Column

// of returns a table's shard key, or nil.
func (keys shardKeys) of(t *schema.Table) *schema.Column {
	if i := slices.IndexFunc(keys, func(c *schema.Column) bool { return c.Table == t }); i >= 0 {
		return keys[i]
	}
	return nil
}

// mayHold reports whether c may refer to the key, by any evidence that the user has not ruled out.
func (k Key) mayHold(c *schema.Column) bool {
	return c != nil && slices.ContainsFunc(k.Refs, func(r refs.Ref) bool { return r.Column == c }) &&
		!slices.Contains(k.record.SkipRefs, c.FullName())
}

// rekeyOrder puts each table after the one to which its shard key refers, whose new IDs decide its shard.
func rekeyOrder(j job, p *Plan) ([]schema.Name, error) {
	if len(j.ShardKeys) > 0 && p.Layout.ShardBits == 0 {
		return nil, fmt.Errorf("the layout %s has no shard bits: leave --shard-key out", p.Layout)
	}
	parents := graph{}
	err := p.each(func(s *Script) error {
		keys, err := FindShardKeys(s.catalog, j.ShardKeys)
		for _, child := range s.Keys {
			for _, parent := range s.Keys {
				if parent.mayHold(shardKeys(keys).of(child.Table)) {
					parents[child.name()] = append(parents[child.name()], parent.name())
				}
			}
		}
		return err
	})
	var names []schema.Name
	for _, k := range p.Scripts[0].Keys {
		names = append(names, k.name())
	}
	return schema.ParentsFirst(names, func(n schema.Name) []schema.Name { return parents[n] }), err
}

// withShardKeys tells a database's part of a job where the new IDs get their shard bits.
// earlier are the tables that the plan rekeys first.
func withShardKeys(ctx context.Context, j job, s *Script, k Key, part rekey.Shard, earlier []schema.Name) (
	rekey.Shard, error,
) {
	columns, err := FindShardKeys(s.catalog, j.ShardKeys)
	if err != nil {
		return part, err
	}
	keys := shardKeys(columns)
	part.ShardKey = keys.of(k.Table)
	if part.ShardKey == nil {
		return part, fmt.Errorf("the layout has shard bits, so each new ID has to carry its row's shard: "+
			"give --shard-key %s.COLUMN, or --shard-key %s if the table is sharded by its own key or not at all",
			k.name(), k)
	}
	if part.ShardKey == k.Column { // the new IDs keep the shard bits of the old
		return part, nil
	}
	var unnamed, following []schema.Name
	for _, c := range k.holders() {
		switch key := keys.of(c.Table); {
		case key == c:
			part.Followers, following = append(part.Followers, c), append(following, c.Table.Name)
		case key == nil && !isPartition(s.catalog, c.Table) && !slices.Contains(unnamed, c.Table.Name):
			unnamed = append(unnamed, c.Table.Name)
		}
	}
	s.plan.warn(about(hazard.WrongShard, unnamed, "New IDs have other shard bits than the old ones that %s holds. "+
		"If a table is sharded by such a reference, name that with --shard-key too, and rekey checks its rows."))
	s.plan.warn(about(hazard.WrongShard, following, "A row that is added to %s for an old ID during the rekey gets "+
		"that ID's shard bits, and not the new one's. Pause such writers, or run verify --shard-key afterwards."))
	return part, checkShardKeyIsFinal(ctx, s, k, keys, earlier)
}

// checkShardKeyIsFinal refuses a shard key that holds band IDs whose shard bits a later rekey could change.
func checkShardKeyIsFinal(ctx context.Context, s *Script, k Key, keys shardKeys, earlier []schema.Name) error {
	c := keys.of(k.Table)
	lo, hi := s.plan.Layout.Band()
	highest, err := s.rows().highest(ctx, c, lo, hi)
	if err != nil || highest == 0 {
		return err
	}
	rivals, err := findRivals(ctx, s, k)
	for _, parent := range rivals {
		if parent.mayHold(c) && keys.of(parent.Table) != parent.Column && !slices.Contains(earlier, parent.name()) {
			return fmt.Errorf("its shard key %[1]s holds band IDs of %[2]s, whose shard bits may yet change: "+
				"name %[2]s too, so that it is rekeyed first, or give --shard-key %[3]s if that is how it is sharded",
				c, parent.name(), parent)
		}
	}
	return err
}
