package snowflake_test

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/snowflake"
)

func requireFresh(t *testing.T, g *snowflake.Generator) {
	t.Helper()
	require.WithinDuration(t, time.Now(), decode(t, g, next(t, g)).Time, 2*time.Millisecond)
}

func TestAnHourWithTheStoreDown(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store, log := newSwitched(lease.NewMemory()), new(logBook)
		g := start(t, store, log.option())
		store.down.Store(true)
		last, ids := int64(0), make([]int64, 10_000)
		for range 3600 {
			began := time.Now()
			require.NoError(t, g.Fill(t.Context(), ids))
			require.Zero(t, time.Since(began), "no call waits")
			requireRising(t, last, ids[0], ids[len(ids)-1])
			last = ids[len(ids)-1]
			time.Sleep(time.Second)
		}
		stats := g.Stats()
		require.ErrorIs(t, stats.Err, errDown)
		assert.Greater(t, stats.RenewalFailures, int64(1000))
		assert.InDelta(t, 40_960_000-36_000_000, stats.ReserveLeft, 100_000)

		// Only a spent reserve makes a call wait, and not for ever.
		began := time.Now()
		err := g.Fill(t.Context(), make([]int64, stats.ReserveLeft+4096))
		require.ErrorIs(t, err, snowflake.ErrUnavailable)
		require.ErrorIs(t, err, errDown)
		assert.Equal(t, 5*time.Second, time.Since(began))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = g.Next(ctx)
		require.ErrorIs(t, err, context.DeadlineExceeded)

		time.AfterFunc(time.Second, func() { store.down.Store(false) })
		requireRising(t, last, next(t, g))
		requireFresh(t, g)
		assert.Regexp(t, `^.*WARN.*not renewed.*\n.*INFO.*renewed again.*\n$`, log.String())
	})
}

func TestNextDoesNotWaitForAHangingStore(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var hang atomic.Bool
		carry := func(ctx context.Context, r request) error {
			if hang.Load() {
				<-ctx.Done()
				return ctx.Err()
			}
			return r.apply()
		}
		g := start(t, &network{Store: lease.NewMemory(), offset: new(atomic.Int64), carry: carry})
		hang.Store(true)
		for range 600 {
			time.Sleep(100 * time.Millisecond)
			began := time.Now()
			next(t, g)
			require.Zero(t, time.Since(began))
		}
		require.ErrorContains(t, g.Close(), "will lapse by itself")
	})
}

func TestStoreClockStepsBack(t *testing.T) {
	for name, option := range map[string]snowflake.Option{
		"any worker": quiet, "fixed worker": snowflake.WithWorker(1, 2),
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				store := newSwitched(lease.NewMemory())
				g := start(t, store, option)
				ids := fill(t, g, 10_000)
				store.offset.Store(int64(-time.Hour))
				for range 3 {
					time.Sleep(time.Minute)
					began := time.Now()
					require.WithinDuration(t, began, decode(t, g, next(t, g)).Time, time.Second)
					ids = append(ids, fill(t, g, 10_000)...)
					require.Zero(t, time.Since(began), "a running generator does not stall")
					require.NoError(t, g.Close())
					time.Sleep(10 * time.Millisecond)

					began = time.Now()
					g = start(t, store, option)
					ids = append(ids, fill(t, g, 10_000)...)
					require.Zero(t, time.Since(began), "nor does a restarted one")
				}
				requireRising(t, ids...)
			})
		})
	}
}

func TestStoreClockAhead(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store, log := newSwitched(lease.NewMemory()), new(logBook)
		var wall atomic.Int64
		g := start(t, store, log.option(),
			snowflake.Simulated(func() time.Time { return time.Now().Add(time.Duration(wall.Load())) }, 1))

		store.offset.Store(int64(2 * time.Hour))
		_, err := snowflake.New(t.Context(), store)
		require.ErrorContains(t, err, "the store's clock (2027-03-01T02:00:00Z) is more than "+
			"an hour ahead of this machine's (2027-03-01T00:00:00Z)")
		time.Sleep(time.Minute)
		requireFresh(t, g)
		assert.Regexp(t, `^.*jumped ahead.*\n$`, log.String())

		wall.Store(int64(2 * time.Hour)) // as after a laptop's sleep
		time.Sleep(3 * time.Second)
		assert.WithinDuration(t, time.Now().Add(2*time.Hour), decode(t, g, next(t, g)).Time, time.Millisecond)
	})
}

func TestFixedWorkerRestartsAtOnceAndAtFullRate(t *testing.T) {
	bubble(t, func(t *testing.T) {
		records := lease.NewMemory()
		crashed := newSwitched(records)
		old := start(t, crashed, snowflake.WithWorker(2, 3))
		crashed.down.Store(true)
		last := slices.Max(fill(t, old, 1000))

		began := time.Now()
		g := start(t, records, snowflake.WithWorker(2, 3))
		requireRising(t, last, next(t, g))
		assert.Zero(t, time.Since(began))
		for range 1000 {
			fill(t, g, 20*4096)
		}
		assert.Less(t, time.Since(began), 20*time.Second)
		time.Sleep(time.Minute)
		requireFresh(t, g)
	})
}

func TestDisplacedFixedWorker(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store, log := lease.NewMemory(), new(logBook)
		first := start(t, store, snowflake.WithFixedWorker(9), log.option())
		second := start(t, store, snowflake.WithFixedWorker(9))
		holder := func() string { w, _ := store.Worker(t.Context(), 9); return w.Holder }
		usurper := holder()

		time.Sleep(time.Minute)
		assert.Contains(t, log.String(), usurper)
		assert.Equal(t, usurper, holder(), "a reserve in hand is no reason to fight")
		requireFresh(t, second)
		assert.Less(t, next(t, first), next(t, second))

		for range 300 {
			fill(t, first, 100_000)
		}
		time.Sleep(3 * time.Second)
		assert.NotEqual(t, usurper, holder(), "a low reserve is")

		require.NoError(t, first.Close())
		time.Sleep(time.Minute)
		assert.Equal(t, usurper, holder())
		requireFresh(t, second)
	})
}

func TestPools(t *testing.T) {
	bubble(t, func(t *testing.T) {
		records := lease.NewMemory()
		store := newSwitched(records)
		workers := map[int]bool{}
		for range 32 {
			workers[start(t, store, snowflake.WithDatacenter(3)).Stats().Worker] = true
		}
		for w := 3 << 5; w < 4<<5; w++ {
			assert.True(t, workers[w], "worker %d", w)
		}

		began := time.Now()
		_, err := snowflake.New(t.Context(), records, snowflake.WithWorkers(96, 97))
		require.ErrorIs(t, err, snowflake.ErrPoolFull)
		assert.Less(t, time.Since(began), 3*time.Second)
		for _, id := range []int{96, 97} {
			w, _ := records.Worker(t.Context(), id)
			require.ErrorContains(t, err, w.Holder)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		_, err = snowflake.New(ctx, records, snowflake.WithDatacenter(3))
		require.ErrorIs(t, err, snowflake.ErrPoolFull)

		// The holders fall silent, and their leases do not lapse by this clock.
		store.down.Store(true)
		behind := newSwitched(records)
		behind.offset.Store(int64(-time.Hour))
		began = time.Now()
		assert.Equal(t, 96, start(t, behind, snowflake.WithWorkers(96, 96)).Stats().Worker)
		assert.InDelta(t, 8.25, time.Since(began).Seconds(), 0.25)
	})
}

func TestLapsedHolderMovesOn(t *testing.T) {
	bubble(t, func(t *testing.T) {
		records := lease.NewMemory()
		store := newSwitched(records)
		g := start(t, store)
		worker, before := g.Stats().Worker, next(t, g)
		store.down.Store(true)
		time.Sleep(20 * time.Second)
		began := time.Now()
		start(t, records, snowflake.WithWorkers(worker, worker))
		assert.Zero(t, time.Since(began))

		store.down.Store(false)
		time.Sleep(3 * time.Second)
		assert.NotEqual(t, worker, g.Stats().Worker)
		requireRising(t, before, next(t, g))
		requireFresh(t, g)
	})
}

func TestWideLayoutReusesWorkers(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store := lease.NewMemory()
		for range 50 {
			g := start(t, store, snowflake.WithLayout(snowflake.Baidu()))
			assert.Less(t, g.Stats().Worker, 1024)
		}
	})
}

func TestAllWorkersStartTogetherWithoutAStorm(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var swaps, requests atomic.Int64
		carry := func(_ context.Context, r request) error {
			time.Sleep(time.Millisecond) // so that everyone reads before anyone writes
			if requests.Add(1); r.name == "SwapWorker" {
				swaps.Add(1)
			}
			return r.apply()
		}
		store := &network{Store: lease.NewMemory(), offset: new(atomic.Int64), carry: carry}
		began := time.Now()
		var workers sync.Map
		var wg sync.WaitGroup
		for range 1024 {
			wg.Go(func() {
				g, err := snowflake.New(t.Context(), store)
				if assert.NoError(t, err) {
					t.Cleanup(func() { _ = g.Close() })
					_, twice := workers.LoadOrStore(g.Stats().Worker, true)
					assert.False(t, twice)
				}
			})
		}
		wg.Wait()
		assert.Less(t, time.Since(began), time.Second)
		assert.Less(t, swaps.Load(), int64(2*1024))
		assert.Less(t, requests.Load(), int64(12*1024))
		_, err := snowflake.New(t.Context(), store)
		require.ErrorIs(t, err, snowflake.ErrPoolFull)
	})
}

func TestSlowStoreStillRenews(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var delay atomic.Int64
		carry := func(ctx context.Context, r request) error {
			select {
			case <-time.After(time.Duration(delay.Load())):
				return r.apply()
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		g := start(t, &network{Store: lease.NewMemory(), offset: new(atomic.Int64), carry: carry})
		for _, d := range []time.Duration{1100 * time.Millisecond, 7 * time.Second} {
			delay.Store(int64(d))
			time.Sleep(time.Hour)
			assert.WithinDuration(t, time.Now(), decode(t, g, next(t, g)).Time, time.Minute, "with %v a request", d)
		}
	})
}

func TestCloseAfterOthersHeldTheWorkerHandsNothingBack(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store := lease.NewMemory()
		g := start(t, store, snowflake.WithFixedWorker(1))
		// Another generator came and went, and then a claim of ours landed unanswered.
		record, _ := store.Worker(t.Context(), 1)
		old := record.Version
		record.Ceiling, record.Version = record.Ceiling+60_000, old+2
		require.NoError(t, store.SwapWorker(t.Context(), old, record))
		require.NoError(t, g.Close())
		after, _ := store.Worker(t.Context(), 1)
		assert.Equal(t, record, after)
	})
}
