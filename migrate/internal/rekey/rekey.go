// Package rekey gives a table's band rows fresh snowflakes.
//
// It takes the old IDs of all shards in rising order, a batch at a time. In each shard, one transaction
// stores the batch's pairs of old and new ID and replaces the old ones in the key and in every reference.
// The shard that has the rows goes first, so no other ever holds a new ID that could yet be drawn anew.
// A sweep then replaces the old IDs that references have gained, or kept when a run was cut off between two shards.
//
// Under a layout with shard bits, each new ID carries the shard of its row's shard key.
package rekey

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/gormflake/gormflake/internal/await"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
	"github.com/gormflake/gormflake/snowflake"
)

// BatchSize is the most IDs that one transaction replaces.
const BatchSize = 200

// Job is the rekeying of one table in all shards.
type Job struct {
	Name   schema.Name
	Shards []Shard
	Layout snowflake.Layout
	// Floor is the highest key from before the snowflakes. Keys up to it carry no shard.
	Floor int64
	Home  lease.Store
	// Anywhere allows rows of one shard to be in several databases.
	Anywhere bool
}

// Move gives the band rows their new IDs. It holds the old ones in memory, since no writer can add to them.
func (j Job) Move(ctx context.Context) error {
	rows, err := j.bandRows(ctx)
	if err != nil {
		return err
	}
	owner := func(id int64) int { return rows[id].owner }
	gen, err := snowflake.New(ctx, j.Home, snowflake.WithLayout(j.Layout),
		snowflake.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		return err
	}
	defer gen.Close()
	if err := j.overtake(ctx, gen); err != nil {
		return err
	}
	return j.inBatches(ctx, slices.Sorted(maps.Keys(rows)), owner, func(batch []int64) ([]pair, error) {
		pairs, err := j.lookUp(ctx, batch)
		if err != nil {
			return nil, err
		}
		for _, id := range batch {
			if slices.ContainsFunc(pairs, func(p pair) bool { return p.old == id }) {
				continue
			}
			fresh, err := draw(ctx, gen, rows[id])
			if err != nil {
				return nil, err
			}
			pairs = append(pairs, pair{id, fresh})
		}
		return pairs, nil
	})
}

func draw(ctx context.Context, gen *snowflake.Generator, row bandRow) (int64, error) {
	if gen.Layout().ShardBits == 0 {
		return gen.Next(ctx)
	}
	return gen.NextFor(ctx, row.shardBits)
}

// overtake waits until the generator is above the IDs of earlier runs, whose workers or clocks may have been ahead.
func (j Job) overtake(ctx context.Context, gen *snowflake.Generator) error {
	lo, hi := j.Layout.Band()
	for _, s := range j.Shards {
		_, last, err := Highest(ctx, s.Session, j.Name, lo, hi)
		if err != nil {
			return s.Wrap(err)
		}
		for start := time.Now(); ; {
			id, err := gen.Next(ctx)
			if err != nil {
				return err
			}
			if id > last {
				break
			}
			if time.Since(start) > s.LockWait {
				return fmt.Errorf("new IDs are below %d, which an earlier run gave, "+
					"so the rows would lose their order: correct the clock of the lease store, or wait for it", last)
			}
			if err := await.Sleep(ctx, 10*time.Millisecond); err != nil {
				return err
			}
		}
	}
	return nil
}

// Stale returns the old IDs of rekeyed rows that references still hold.
// A band value without a pair pointed to no row before, and stays as it is.
func (j Job) Stale(ctx context.Context) (stale []int64, err error) {
	lo, hi := j.Layout.Band()
	var all []int64
	for _, s := range j.Shards {
		for _, t := range s.Targets {
			for _, c := range t.Columns {
				ids, err := Values(ctx, s.Session, c, lo, hi)
				if err != nil {
					return nil, s.Wrap(err)
				}
				all = append(all, ids...)
			}
		}
	}
	for batch := range slices.Chunk(ordered(all), BatchSize) {
		pairs, err := j.lookUp(ctx, batch)
		if err != nil {
			return nil, err
		}
		for _, p := range pairs {
			stale = append(stale, p.old)
		}
	}
	return stale, nil
}

// Sweep replaces the old IDs that are Stale.
func (j Job) Sweep(ctx context.Context) error {
	ids, err := j.Stale(ctx)
	if err != nil {
		return err
	}
	anyFirst := func(int64) int { return 0 } // the rows have their new IDs already
	return j.inBatches(ctx, ids, anyFirst, func(batch []int64) ([]pair, error) { return j.lookUp(ctx, batch) })
}

// ordered sorts the IDs in place, and keeps each once.
func ordered(ids []int64) []int64 {
	slices.Sort(ids)
	return slices.Compact(ids)
}

// inBatches moves old IDs in every shard, to the new ones that pairsOf gives them.
// A batch's IDs have one owner, which is the index of the shard that goes first.
func (j Job) inBatches(ctx context.Context, ids []int64, owner func(id int64) int,
	pairsOf func(batch []int64) ([]pair, error),
) error {
	first, size := j.Shards[0], BatchSize
	if first.RowsPerSecond > 0 {
		size = min(size, max(first.RowsPerSecond/10, 1)) // an even trickle, not bursts
	}
	for done := 0; done < len(ids); {
		start, batch, leader := time.Now(), ids[done:min(done+size, len(ids))], owner(ids[done])
		if end := slices.IndexFunc(batch, func(id int64) bool { return owner(id) != leader }); end >= 0 {
			batch = batch[:end]
		}
		pairs, err := pairsOf(batch)
		if err != nil {
			return err
		}
		for _, s := range slices.Concat(j.Shards[leader:], j.Shards[:leader]) {
			if err := s.move(ctx, j.Name, pairs); err != nil {
				return s.Wrap(err)
			}
		}
		done += len(batch)
		first.Progress(int64(done), int64(len(ids)))
		if err := engine.Checkpoint(ctx, "batch done"); err != nil {
			return err
		}
		if err := first.Throttle(ctx, int64(len(batch)), start); err != nil {
			return err
		}
	}
	return nil
}
