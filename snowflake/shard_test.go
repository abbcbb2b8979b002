package snowflake_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/space"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/snowflake"
)

const usualShards = "epoch=2024-01-01,time=41,worker=8,sequence=10,shard=4"

// shardLayouts all have 16 shards: the usual one, JavaScript's, one with the worker
// below the sequence, and one with fewer sequence numbers than shards.
var shardLayouts = []string{
	usualShards, "jssafe,worker=4,sequence=7,shard=4", "sonyflake,worker=12,shard=4", "default,sequence=2,shard=4",
}

func parse(t *testing.T, text string) snowflake.Layout {
	t.Helper()
	l, err := snowflake.ParseLayout(text)
	require.NoError(t, err)
	return l
}

func startIn(t *testing.T, store lease.Store, layout string) *snowflake.Generator {
	t.Helper()
	return start(t, store, snowflake.WithLayout(parse(t, layout)))
}

func nextFor(t *testing.T, g *snowflake.Generator, key int64) int64 {
	t.Helper()
	id, err := g.NextFor(t.Context(), key)
	require.NoError(t, err)
	return id
}

func TestShardBitsInLayoutText(t *testing.T) {
	const recorded = "epoch=1704067200000,tick=1ms,time=41,machine=8,sequence=10,shard=4"
	for _, text := range []string{
		usualShards, recorded, " Epoch=2024-01-01, time=41, worker=8, sequence=10, SHARD = 4\n",
		"time=41,worker=8,sequence=10,shard=4,epoch=2024-01-01", "default,shard=4,sequence=10,worker=8,epoch=2024-01-01",
	} {
		assert.Equal(t, recorded, parse(t, text).String(), text)
	}
	assert.Equal(t, snowflake.Default(), parse(t, "default,shard=0"))
	for text, message := range map[string]string{
		"default,shard=4":        "the other fields must make room",
		"jssafe,shard=16":        "counts bits, not shards",
		"jssafe,shard=64":        "4 bits are 16 shards",
		"jssafe,shard=-1":        "needs 0 to 30",
		"jssafe,shard=":          "a number of bits",
		"jssafe,shards=16":       "sequence and shard",
		usualShards + ",shard=4": "given twice",
		"epoch=0,time=41,shard=4,worker=8,sequence=10": "put it last",
		"epoch=0,time=41,worker=8,shard=4,sequence=10": "put it last",
	} {
		_, err := snowflake.ParseLayout(text)
		require.ErrorContains(t, err, message, text)
	}
}

func TestShardBitsAreTheLowest(t *testing.T) {
	for text, id := range map[string]int64{
		usualShards: 1000<<22 | 200<<14 | 777<<4 | 9,
		"epoch=2024-01-01,time=41,sequence=10,worker=8,shard=4": 1000<<22 | 777<<12 | 200<<4 | 9,
	} {
		l, at := parse(t, text), time.Date(2024, 1, 1, 0, 0, 1, 0, time.UTC)
		parts, err := l.Decode(id)
		require.NoError(t, err)
		assert.Equal(t, snowflake.Parts{Time: at, Worker: 200, Sequence: 777, Shard: 9}, parts)
		lo, hi := l.Range(at, at.Add(time.Millisecond))
		assert.Equal(t, []int64{1000 << 22, 1001 << 22}, []int64{lo, hi})
		lo, hi = l.Band()
		assert.Equal(t, []int64{9e18, math.MaxInt64}, []int64{lo, hi})
		assert.Equal(t, 2091, l.End().Year())
	}
	_, hi := parse(t, shardLayouts[1]).Band()
	assert.EqualValues(t, 1<<53-1, hi)
}

func TestIDsCarryTheirKeysShardAndRise(t *testing.T) {
	for _, layout := range shardLayouts {
		bubble(t, func(t *testing.T) {
			g, random := startIn(t, lease.NewMemory(), layout), rand.New(rand.NewPCG(1, 2))
			var all []int64
			for range 300 {
				keys := []int64{0, math.MaxInt64, 15, 14, 14}
				for range random.IntN(40) {
					keys = append(keys, random.Int64())
				}
				ids := slices.Clone(keys)
				require.NoError(t, g.FillFor(t.Context(), ids, ids))
				for _, key := range keys {
					ids = append(ids, nextFor(t, g, key))
				}
				for i, id := range ids {
					require.Equal(t, keys[i%len(keys)]%16, id%16, layout)
				}
				all = slices.Concat(all, ids, []int64{next(t, g)}, fill(t, g, random.IntN(40)))
				require.Equal(t, g.Stats().Worker, decode(t, g, ids[0]).Worker, layout)
				time.Sleep(time.Duration(random.IntN(3)) * time.Millisecond)
			}
			requireRising(t, all...)
		})
	}
}

func TestKeyedAndPlainCallsFromManyGoroutines(t *testing.T) {
	g, ctx := startIn(t, lease.NewMemory(), usualShards), t.Context()
	calls := []func(ids []int64) error{
		func(ids []int64) (err error) { ids[0], err = g.Next(ctx); return err },
		func(ids []int64) (err error) { ids[0], err = g.NextFor(ctx, 7); return err },
		func(ids []int64) error { return g.Fill(ctx, ids) },
		func(ids []int64) error { return g.FillFor(ctx, ids, []int64{9, 7, 7}) },
	}
	drawn := make([][]int64, 8)
	var group sync.WaitGroup
	for i := range drawn {
		group.Go(func() {
			for turn := i; turn < i+5000; turn++ {
				ids := make([]int64, []int{1, 1, 3, 3}[turn%4])
				assert.NoError(t, calls[turn%4](ids))
				drawn[i] = append(drawn[i], ids...)
			}
		})
	}
	group.Wait()
	for _, ids := range drawn {
		requireRising(t, ids...)
	}
	requireRising(t, slices.Sorted(slices.Values(slices.Concat(drawn...)))...)
}

func TestPlainIDsSpreadEvenly(t *testing.T) {
	type draw func(*testing.T, *snowflake.Generator) int64
	patterns := map[string]draw{
		"a burst": next,
		"low traffic": func(t *testing.T, g *snowflake.Generator) int64 {
			time.Sleep(20 * time.Millisecond)
			return next(t, g)
		},
		"beside a hot key": func(t *testing.T, g *snowflake.Generator) int64 { nextFor(t, g, 5); return next(t, g) },
	}
	for _, size := range []int{2, 3, 4, 16, 17, 64} {
		patterns[fmt.Sprint("the first of ", size)] = func(t *testing.T, g *snowflake.Generator) int64 {
			return fill(t, g, size)[0]
		}
	}
	for _, layout := range shardLayouts {
		for name, draw := range patterns {
			bubble(t, func(t *testing.T) {
				seeded := snowflake.Simulated(time.Now, 1)
				g := start(t, lease.NewMemory(), snowflake.WithLayout(parse(t, layout)), seeded)
				var counts [16]int
				for range 16 * 400 {
					counts[draw(t, g)%16]++
				}
				for _, count := range counts { // four standard deviations of a fair draw
					require.InDelta(t, 400, count, 80, "%s, %s: %v", layout, name, counts)
				}
			})
		}
	}
}

func TestTheReserveCountsIDsForOneKey(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store := newSwitched(lease.NewMemory())
		g := startIn(t, store, "default,tick=1s,time=31,sequence=3,shard=4")
		store.down.Store(true)
		time.Sleep(time.Minute)
		require.EqualValues(t, 80, g.Stats().ReserveLeft)
		for range 80 {
			nextFor(t, g, 3)
		}
		_, err := g.NextFor(t.Context(), 3)
		require.ErrorIs(t, err, snowflake.ErrUnavailable)
	})
}

func TestKeyedCallsRefuse(t *testing.T) {
	ctx, two := t.Context(), make([]int64, 2)
	plain := start(t, lease.NewMemory())
	_, err := plain.NextFor(ctx, 1)
	require.ErrorIs(t, err, snowflake.ErrNoShardBits)
	require.ErrorIs(t, plain.FillFor(ctx, two, two), snowflake.ErrNoShardBits)

	g := startIn(t, lease.NewMemory(), usualShards)
	_, err = g.NextFor(ctx, -16)
	require.ErrorContains(t, err, "-16 is negative")
	require.ErrorContains(t, g.FillFor(ctx, two, []int64{1, math.MinInt64}), "is negative")
	require.ErrorContains(t, g.FillFor(ctx, two, []int64{1}), "one key for each ID")
	require.NoError(t, g.Close())
	_, err = g.NextFor(ctx, 1)
	require.ErrorIs(t, err, snowflake.ErrClosed)
	require.ErrorIs(t, g.FillFor(ctx, two, two), snowflake.ErrClosed)
}

func TestKeyedCallsAllocateNothing(t *testing.T) {
	g, ctx := startIn(t, lease.NewMemory(), usualShards), context.Background()
	ids, keys := make([]int64, 100), make([]int64, 100)
	assert.Zero(t, testing.AllocsPerRun(1000, func() {
		_, _ = g.NextFor(ctx, 42)
		_ = g.FillFor(ctx, ids, keys)
	}))
}

func TestALayoutThatDiffersInShardBitsIsRefused(t *testing.T) {
	layouts := []string{"jssafe", "jssafe,shard=3", "jssafe,shard=4", "jssafe,sequence=5,shard=4"}
	for _, recorded := range layouts {
		store := lease.NewMemory()
		startIn(t, store, recorded)
		assert.Equal(t, parse(t, recorded), start(t, store).Layout())
		for _, asked := range layouts {
			if asked != recorded {
				_, err := snowflake.New(t.Context(), store, snowflake.WithLayout(parse(t, asked)))
				require.ErrorContains(t, err, "could collide")
			}
		}
	}
}

// The release 07fe940 refuses a format above 1, and a layout with a field that it does not know.
// Either would do. It must go on reading the spaces that have no shard bits.
func TestOnlyShardBitsShutTheFirstReleaseOut(t *testing.T) {
	for layout, format := range map[string]int{
		"epoch=1596211200000,tick=1ms,time=41,machine=8,sequence=10":         1,
		"epoch=1596211200000,tick=1ms,time=41,machine=8,sequence=10,shard=4": 2,
	} {
		started, joined, planned, member := lease.NewMemory(), lease.NewMemory(), lease.NewMemory(), lease.NewMemory()
		require.NoError(t, startIn(t, started, layout).Join(t.Context(), joined))
		survey, err := space.Inspect(t.Context(),
			[]space.Node{{Name: "home", Store: planned}, {Name: "member", Store: member}}, nil)
		require.NoError(t, err)
		plan, err := survey.Plan(parse(t, layout), 0)
		require.NoError(t, err)
		require.NoError(t, plan.Apply(t.Context()))
		require.NoError(t, start(t, planned).Join(t.Context(), member))
		for _, store := range []lease.Store{started, joined, planned, member} {
			record, err := store.Space(t.Context())
			require.NoError(t, err)
			assert.Equal(t, format, record.Format)
			assert.Equal(t, layout, record.Layout)
			record.Format++
			require.ErrorContains(t, record.CheckFormat(), "upgrade gormflake")
		}
	}
}

func TestCarriesShard(t *testing.T) {
	for _, layout := range shardLayouts {
		bubble(t, func(t *testing.T) {
			store := lease.NewMemory()
			g := startIn(t, store, layout)
			id := nextFor(t, g, 7)
			lo, hi := g.Layout().Band()
			check := func(want bool, ids ...int64) {
				read, err := snowflake.ReadSpace(t.Context(), store)
				require.NoError(t, err)
				for _, id := range ids {
					assert.Equal(t, want, g.CarriesShard(id), "%s: %d", layout, id)
					assert.Equal(t, want, read.CarriesShard(id), "%s: %d", layout, id)
				}
			}
			check(true, id, lo-1)
			check(false, math.MinInt64, -1, 0, 1, math.MaxUint32, 1<<44, lo, hi, math.MaxInt64)

			// A table with large keys is prepared, and its counter goes on above the floor.
			floor := id + 1000
			editSpace(t, store, func(s *lease.Space) { s.Floor = floor })
			time.Sleep(3 * time.Second)
			check(false, math.MinInt64, id, floor, floor+1, floor+math.MaxUint32)
			assert.Greater(t, nextFor(t, g, 0), floor)
		})
	}
	plain := start(t, lease.NewMemory())
	assert.False(t, plain.CarriesShard(next(t, plain)))
	assert.False(t, snowflake.Space{}.CarriesShard(1<<60))
}

func TestCarriesShardSoonAfterTheEpoch(t *testing.T) {
	for text, days := range map[string]int{usualShards: 7, "jssafe,worker=4,sequence=7,shard=4": 100} {
		ids := snowflake.Space{Layout: parse(t, text), Floor: math.MaxInt32}
		id, _ := ids.Layout.Range(time.UnixMilli(ids.Layout.EpochMillis).AddDate(0, 0, days), ids.Layout.End())
		assert.True(t, ids.CarriesShard(id), text)
	}
}

func TestReadSpaceNeedsTheHome(t *testing.T) {
	member := lease.NewMemory()
	_, err := snowflake.ReadSpace(t.Context(), member)
	require.ErrorIs(t, err, snowflake.ErrNoSpace)
	require.NoError(t, startIn(t, lease.NewMemory(), usualShards).Join(t.Context(), member))
	_, err = snowflake.ReadSpace(t.Context(), member)
	require.ErrorIs(t, err, snowflake.ErrNotHome)
}
