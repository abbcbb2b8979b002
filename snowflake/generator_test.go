package snowflake_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/snowflake"
)

func TestTwoWorkersGiveDistinctIDs(t *testing.T) {
	const n = 4096
	store := lease.NewMemory()
	a, b := start(t, store, snowflake.WithWorker(2, 3)), start(t, store, snowflake.WithWorker(2, 4))
	distinct := func(ids []int64) int { return len(slices.Compact(slices.Sorted(slices.Values(ids)))) }

	var ids []int64
	for range n {
		ids = append(ids, next(t, a), next(t, b))
	}
	assert.Equal(t, 2*n, distinct(ids), "in turn")
	assert.Equal(t, 2<<5|3, decode(t, a, ids[0]).Worker)
	assert.Equal(t, 2<<5|4, decode(t, b, ids[1]).Worker)

	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() {
			for j, g := range []*snowflake.Generator{a, b} {
				var err error
				ids[2*i+j], err = g.Next(t.Context())
				assert.NoError(t, err)
			}
		})
	}
	wg.Wait()
	assert.Equal(t, 2*n, distinct(ids), "from goroutines")
}

func TestConcurrentCallersSeeRisingIDs(t *testing.T) {
	g := start(t, lease.NewMemory())
	drawn := make([][]int64, 8)
	var wg sync.WaitGroup
	for i := range drawn {
		wg.Go(func() {
			batch := make([]int64, 1+i*37)
			for len(drawn[i]) < 50_000 {
				id, err := g.Next(t.Context())
				assert.NoError(t, err)
				assert.NoError(t, g.Fill(t.Context(), batch))
				drawn[i] = append(append(drawn[i], id), batch...)
			}
		})
	}
	wg.Wait()
	for _, ids := range drawn {
		requireRising(t, ids...)
	}
	requireRising(t, slices.Sorted(slices.Values(slices.Concat(drawn...)))...)
}

func TestEveryPresetIssuesWhatItDecodes(t *testing.T) {
	for name, layout := range snowflake.Presets() {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				g := start(t, lease.NewMemory(), snowflake.WithLayout(layout))
				began := time.Now()
				ids := fill(t, g, 3<<layout.SequenceBits)
				requireRising(t, ids...)
				first, last := decode(t, g, ids[0]), decode(t, g, ids[len(ids)-1])
				assert.WithinRange(t, first.Time, began.Add(-layout.Tick), began)
				assert.WithinRange(t, last.Time, first.Time.Add(2*layout.Tick), first.Time.Add(3*layout.Tick))
				assert.Equal(t, []int{g.Stats().Worker, g.Stats().Worker}, []int{first.Worker, last.Worker})
			})
		})
	}
}

func TestRemaindersAreEvenAtLowTraffic(t *testing.T) {
	bubble(t, func(t *testing.T) {
		const draws = 100_000
		g := start(t, lease.NewMemory(), snowflake.Simulated(time.Now, 1))
		ids := make([]int64, draws)
		for i := range ids {
			time.Sleep(time.Duration(2+i%3) * time.Millisecond)
			ids[i] = next(t, g)
		}
		// The limits are chi-square's 99.99th percentiles.
		for n, limit := range map[int64]float64{2: 15.2, 10: 33.8, 16: 44.3, 1024: 1200} {
			counts := make([]float64, n)
			for _, id := range ids {
				counts[id%n]++
			}
			var chi float64
			for _, count := range counts {
				expected := draws / float64(n)
				chi += (count - expected) * (count - expected) / expected
			}
			assert.Less(t, chi, limit, "id %% %d", n)
		}
	})
}

func TestBorrowingIsBoundedAndWastesNothing(t *testing.T) {
	bubble(t, func(t *testing.T) {
		g := start(t, lease.NewMemory())
		began := time.Now()
		fill(t, g, 100_000)
		assert.Zero(t, time.Since(began), "a burst does not wait")
		assert.InDelta(t, 25, g.Stats().TicksBorrowed, 1)
		assert.Zero(t, g.Stats().Waits)

		for range 1000 {
			ids := fill(t, g, 20*4096)
			require.LessOrEqual(t, time.Until(decode(t, g, ids[len(ids)-1]).Time), 250*time.Millisecond)
		}
		assert.InDelta(t, 20_025-250, time.Since(began).Milliseconds(), 2, "every tick is used in full")
		assert.InDelta(t, 20_025-250, g.Stats().Waits, 2, "one wait for each tick")
		assert.Equal(t, time.Since(began), g.Stats().Waited)
		assert.WithinDuration(t, time.Now(), g.Stats().Renewed, 2*time.Second)

		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		require.ErrorIs(t, g.Fill(ctx, make([]int64, 1<<20)), context.DeadlineExceeded)
	})
}

func TestNextAllocatesNothing(t *testing.T) {
	bubble(t, func(t *testing.T) {
		tiny := snowflake.Default()
		tiny.SequenceBits = 1 // changes tick, borrows and sleeps
		g := start(t, lease.NewMemory(), snowflake.WithLayout(tiny))
		ctx := t.Context()
		assert.Zero(t, testing.AllocsPerRun(1, func() {
			for range 700 {
				_, _ = g.Next(ctx)
			}
		}))
	})
}

func TestRefusalsWriteNothing(t *testing.T) {
	layout := func(text string) snowflake.Option {
		l, err := snowflake.ParseLayout(text)
		require.NoError(t, err)
		return snowflake.WithLayout(l)
	}
	for message, options := range map[string][]snowflake.Option{
		"machine 32 is out of range: this layout has 0 to 31":    {snowflake.WithWorker(0, 32)},
		"machine -1 is out of range":                             {snowflake.WithWorker(0, -1)},
		"datacenter 32 is out of range: this layout has 0 to 31": {snowflake.WithWorker(32, 0)},
		"datacenter -1 is out of range":                          {snowflake.WithDatacenter(-1)},
		"workers 5 to 1024 are out of range":                     {snowflake.WithWorkers(5, 1024)},
		"workers 5 to 4 are out of range":                        {snowflake.WithWorkers(5, 4)},
		"worker 64 is out of range":                              {layout("jssafe"), snowflake.WithFixedWorker(64)},
		"no datacenter field":                                    {snowflake.WithWorker(0, 1), layout("bwmarrin")},
		"only one of": {
			snowflake.WithDatacenter(1), snowflake.WithWorkers(1, 2),
		},
		"epoch (2999-01-01T00:00:00Z) is in the future": {layout("default,epoch=2999-01-01")},
		"has run out: its last tick was at 2024-": {
			layout("epoch=1463673600000,tick=1s,time=28,worker=22,sequence=13"),
		},
		"invalid layout: the tick is 0s": {snowflake.WithLayout(snowflake.Layout{})},
	} {
		store := lease.NewMemory()
		_, err := snowflake.New(t.Context(), store, options...)
		require.ErrorContains(t, err, message)
		space, _ := store.Space(t.Context())
		assert.Zero(t, space, message)
	}
	_, err := snowflake.New(t.Context(), nil)
	require.ErrorContains(t, err, "the store is nil")
}

func TestIDsStopShortOfTheBand(t *testing.T) {
	bubble(t, func(t *testing.T) {
		l := snowflake.Default()
		l.EpochMillis += time.Now().Add(time.Minute).UnixMilli() - l.End().UnixMilli()
		g := start(t, lease.NewMemory(), snowflake.WithLayout(l))
		time.Sleep(time.Minute - 3*time.Millisecond)
		var last int64
		for {
			id, err := g.Next(t.Context())
			if err != nil {
				require.ErrorIs(t, err, snowflake.ErrExhausted)
				break
			}
			last = id
		}
		assert.Less(t, last, int64(9e18))
		assert.Greater(t, last, int64(9e18-2<<22))
	})
}

func TestNoIDIsZero(t *testing.T) {
	bubble(t, func(t *testing.T) {
		l := snowflake.Layout{
			EpochMillis: time.Now().UnixMilli(), Tick: time.Millisecond, TimeBits: 41, SequenceBits: 1,
		}
		for range 20 {
			assert.Positive(t, next(t, start(t, lease.NewMemory(), snowflake.WithLayout(l))))
		}
	})
}

func TestCloseHandsTimeBack(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store := lease.NewMemory()
		g := start(t, store, snowflake.WithWorker(1, 1))
		last := slices.Max(fill(t, g, 50_000))
		require.NoError(t, g.Close())
		require.NoError(t, g.Close())
		_, err := g.Next(t.Context())
		require.ErrorIs(t, err, snowflake.ErrClosed)
		require.ErrorIs(t, g.Fill(t.Context(), make([]int64, 1)), snowflake.ErrClosed)
		require.ErrorIs(t, g.Stats().Err, snowflake.ErrClosed)

		first := next(t, start(t, store, snowflake.WithWorker(1, 1)))
		assert.Equal(t, decode(t, g, last).Time.Add(time.Millisecond), decode(t, g, first).Time)
	})
}

func TestCloseKeepsAPredecessorsTicks(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store := lease.NewMemory()
		start(t, store, snowflake.WithFixedWorker(7))
		before, _ := store.Worker(t.Context(), 7)
		require.NoError(t, start(t, store, snowflake.WithFixedWorker(7)).Close())
		after, _ := store.Worker(t.Context(), 7)
		assert.Equal(t, lease.Worker{ID: 7, Ceiling: before.Ceiling, Version: before.Version + 2}, after)
	})
}
