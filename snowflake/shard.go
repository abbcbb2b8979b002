package snowflake

import (
	"context"
	"errors"
	"fmt"
)

// ErrNoShardBits means that an ID was asked for a key, and the layout has no room for its shard.
var ErrNoShardBits = errors.New("the layout has no shard bits")

// NextFor is [Generator.Next] for a row that belongs with key, such as an order
// with its customer. The ID ends in the key's shard bits, so id % n == key % n for
// every power of two n up to 2^ShardBits.
//
// It refuses a negative key, and a layout without shard bits.
func (g *Generator) NextFor(ctx context.Context, key int64) (int64, error) {
	if key < 0 || g.layout.ShardBits == 0 {
		return 0, g.checkKeys(key)
	}
	id, n := g.extend(1)
	if n == 0 {
		var err error
		if id, _, err = g.take(ctx, 1); err != nil {
			return 0, err
		}
	}
	return id | key&g.layout.maxShard(), nil
}

// FillFor sets ids to rising IDs, each for the key at the same index, as calls of
// [Generator.NextFor] would, only faster. After an error, use none of them.
func (g *Generator) FillFor(ctx context.Context, ids, keys []int64) error {
	if len(ids) != len(keys) {
		return fmt.Errorf("snowflake: FillFor needs one key for each ID, and got %d for %d", len(keys), len(ids))
	}
	if err := g.checkKeys(keys...); err != nil {
		return err
	}
	// Each key is read before its ID is written, so that ids and keys may be one slice.
	maxShard := g.layout.maxShard()
	for len(ids) > 0 {
		id, n, err := g.take(ctx, int64(len(ids)))
		if err != nil {
			return err
		}
		for i, key := range keys[:n] {
			ids[i] = id | key&maxShard
			id += g.unit
		}
		ids, keys = ids[n:], keys[n:]
	}
	return nil
}

func (g *Generator) checkKeys(keys ...int64) error {
	if g.layout.ShardBits == 0 {
		return fmt.Errorf("snowflake: %w (it is %s), so an ID cannot carry a key's shard: "+
			"leave the key out, or use an ID space whose layout ends in shard=N", ErrNoShardBits, g.layout)
	}
	for _, key := range keys {
		if key < 0 {
			return fmt.Errorf("snowflake: the shard key %d is negative, and has no shard: use a key of 0 or more", key)
		}
	}
	return nil
}

// spread picks the shard of an ID that has no key. Each aligned run of 2^ShardBits
// sequence numbers visits every shard once, which keeps a burst even. A hash picks
// the shard at which a run starts, so that a caller who gets every second or every
// sixteenth number still meets all shards.
func (g *Generator) spread(id int64) int64 {
	bits := g.layout.ShardBits & 63
	if bits == 0 {
		return id
	}
	const golden = 0x9e3779b97f4a7c15 // 2^64 divided by the golden ratio
	count := uint64(id) >> (g.shift & 63)
	hash := (count >> bits) * golden
	hash = (hash ^ hash>>32) * golden
	return id | int64(count+hash>>(64-bits))&(1<<bits-1)
}
