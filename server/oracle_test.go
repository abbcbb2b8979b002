package server_test

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/space"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/server"
	"github.com/gormflake/gormflake/snowflake"
)

// history asks servers in turn, and checks that at most one answers, above all before.
type history struct {
	t    *testing.T
	last int64
}

// ask returns the index of the server that answered, or -1.
func (h *history) ask(servers ...instance) int {
	h.t.Helper()
	synctest.Wait()
	active := -1
	for i, s := range servers {
		if id := s.id(); id != 0 {
			require.Greater(h.t, id, h.last)
			require.Equal(h.t, -1, active, "two servers answer")
			h.last, active = id, i
		}
	}
	return active
}

// until returns how long it takes for the last of the servers to answer.
func (h *history) until(servers ...instance) time.Duration {
	h.t.Helper()
	start := time.Now()
	for h.ask(servers...) != len(servers)-1 {
		require.Less(h.t, time.Since(start), time.Minute, "no failover")
		time.Sleep(10 * time.Millisecond)
	}
	return time.Since(start)
}

func (h *history) watch(d time.Duration, servers ...instance) {
	h.t.Helper()
	for start := time.Now(); time.Since(start) < d; time.Sleep(20 * time.Millisecond) {
		h.ask(servers...)
	}
}

func ordered(t *testing.T, store lease.Store) instance { return start(t, store, server.WithOrdered()) }

func TestACleanStopHandsOverAtOnce(t *testing.T) {
	simulate(t, func(t *testing.T) {
		store, h := lease.NewMemory(), history{t: t}
		first := start(t, store, server.WithOrdered(), server.WithLayout(snowflake.Chronos()))
		second := ordered(t, store)
		require.Zero(t, h.ask(first, second))
		assert.Regexp(t, `^200 .*"ordered":true`, first.get("/v1/ids"))
		assert.Equal(t, `503 {"status":"standby"}`, second.get("/readyz"))
		assert.Equal(t, `200 {"status":"standby"}`, second.get("/healthz"))
		assert.Contains(t, second.get("/v1/decode/262145"), `"time":"1970-01-01T00:00:00.001Z","worker":0,"sequence":1`)

		require.NoError(t, first.Close())
		assert.LessOrEqual(t, h.until(first, second), 50*time.Millisecond)
		parts, err := snowflake.Chronos().Decode(h.last)
		require.NoError(t, err)
		assert.WithinDuration(t, time.Now(), parts.Time, 5*time.Millisecond, "the unused time was handed back")
	})
}

func TestAServerThatIsCutOffStopsBeforeItsSuccessorStarts(t *testing.T) {
	simulate(t, func(t *testing.T) {
		store, h := lease.NewMemory(), history{t: t}
		first, second := ordered(t, store), ordered(t, store)
		h.watch(30*time.Second, first, second)
		require.Zero(t, h.ask(first, second), "a live server keeps its turn")

		first.cut.Store(true)
		assert.Less(t, h.until(first, second), 2200*time.Millisecond)
		assert.Regexp(t, `^503 .*another may have taken over`, first.get("/readyz"))
		assert.Regexp(t, `\ngormflake_renewal_failures_total [1-9]`, first.get("/metrics"))

		first.cut.Store(false)
		h.watch(time.Second, first, second)
		assert.Equal(t, `200 {"status":"standby"}`, first.get("/healthz"))
	})
}

func TestTheTurnIsCheckedAfterTheIDsAreDrawn(t *testing.T) {
	simulate(t, func(t *testing.T) {
		slow := snowflake.Default()
		slow.SequenceBits = 1
		s := start(t, lease.NewMemory(), server.WithOrdered(), server.WithLayout(slow))
		s.cut.Store(true)
		assert.Regexp(t, `^503 .*another may have taken over`, s.get("/v1/ids?count=5000"),
			"drawing these outlasts the term")
	})
}

func TestOrderHoldsUnderRandomFaults(t *testing.T) {
	for seed := range uint64(10) {
		simulate(t, func(t *testing.T) {
			store, h, random := lease.NewMemory(), history{t: t}, rand.New(rand.NewPCG(seed, 0))
			servers := []instance{ordered(t, store), ordered(t, store), ordered(t, store)}
			for range 40 {
				switch i := random.IntN(len(servers)); random.IntN(4) {
				case 0:
					servers[i].loseReplies.Store(!servers[i].loseReplies.Load())
				case 1:
					_ = servers[i].Close() // a crash, if it is cut off
					servers[i] = start(t, store, server.WithOrdered(), server.WithWorkers(random.IntN(3), 2))
				default:
					servers[i].cut.Store(!servers[i].cut.Load())
				}
				h.watch(time.Duration(random.IntN(3000))*time.Millisecond, servers...)
			}
			for _, s := range servers {
				s.cut.Store(false)
				s.loseReplies.Store(false)
			}
			h.watch(3*time.Second, servers...)
			assert.NotEqual(t, -1, h.ask(servers...), "seed %d", seed)
		})
	}
}

func TestOrderHoldsWhileTheSpaceMovesThereAndBack(t *testing.T) {
	simulate(t, func(t *testing.T) {
		a, b := space.Node{Name: "a", Store: lease.NewMemory()}, space.Node{Name: "b", Store: lease.NewMemory()}
		h := history{t: t}
		move := func(from, to space.Node) {
			survey, err := space.Inspect(t.Context(), []space.Node{from}, &to)
			require.NoError(t, err)
			plan, err := survey.Plan(snowflake.Default(), 0)
			require.NoError(t, err)
			require.NoError(t, plan.Apply(t.Context()))
		}
		onA := ordered(t, a.Store)
		onA.cut.Store(true) // so that it does not hear of the move
		move(a, b)
		onB := ordered(t, b.Store)
		h.until(onA, onB)

		onB.cut.Store(true)
		move(b, a)
		onA.cut.Store(false)
		h.until(onB, onA)
		onB.cut.Store(false)
		h.watch(time.Second, onB, onA)
		assert.Regexp(t, `^503 .*not the home`, onB.get("/healthz"))
	})
}

// forgetful is a store that can lose everything, as a Redis without persistence does.
type forgetful struct{ memory atomic.Value }

func (f *forgetful) forget()            { f.memory.Store(lease.NewMemory()) }
func (f *forgetful) store() lease.Store { return f.memory.Load().(lease.Store) }

func (f *forgetful) Now(ctx context.Context) (time.Time, error)     { return f.store().Now(ctx) }
func (f *forgetful) Space(ctx context.Context) (lease.Space, error) { return f.store().Space(ctx) }
func (f *forgetful) Workers(ctx context.Context) ([]lease.Worker, error) {
	return f.store().Workers(ctx)
}

func (f *forgetful) Worker(ctx context.Context, id int) (lease.Worker, error) {
	return f.store().Worker(ctx, id)
}

func (f *forgetful) SwapWorker(ctx context.Context, old int64, next lease.Worker) error {
	return f.store().SwapWorker(ctx, old, next)
}

func (f *forgetful) SwapSpace(ctx context.Context, old int64, next lease.Space) error {
	return f.store().SwapSpace(ctx, old, next)
}

func TestOrderHoldsWhenTheStoreForgetsEverything(t *testing.T) {
	for _, slowToNotice := range []bool{false, true} {
		simulate(t, func(t *testing.T) {
			store, h := new(forgetful), history{t: t}
			store.forget()
			require.NoError(t, start(t, store, server.WithOrdered(), server.WithLayout(snowflake.Leaf())).Close())
			servers := []instance{ordered(t, store), ordered(t, store)} // they adopt the layout
			h.watch(10*time.Second, servers...)

			servers[0].cut.Store(slowToNotice)
			store.forget()
			h.watch(time.Second, servers...)
			servers[0].cut.Store(false)
			h.watch(3*time.Second, servers...)

			active := h.ask(servers...)
			require.NotEqual(t, -1, active)
			require.NoError(t, servers[active].Close())
			assert.LessOrEqual(t, h.until(servers[active], servers[1-active]), 50*time.Millisecond,
				"a clean stop hands over at once again")
		})
	}
}

func TestAStandbyThatCouldNeverIssueIsRefused(t *testing.T) {
	store := lease.NewMemory()
	ordered(t, store)
	_, err := server.New(t.Context(), store, server.WithOrdered(), server.WithWorkers(5000, 5000))
	assert.ErrorContains(t, err, "worker 5000 is out of range")
	_, err = server.New(t.Context(), store, server.WithOrdered(), server.WithLayout(snowflake.Twitter()))
	assert.ErrorContains(t, err, "the ID space has the layout")
}

// Servers of different releases take turns through this record.
func TestTheTurnsFormat(t *testing.T) {
	store := lease.NewMemory()
	require.NoError(t, store.SwapWorker(t.Context(), 0,
		lease.Worker{ID: 1<<31 - 1, Holder: "worker 0: released in space version 0", Version: 1}))
	read := func() lease.Worker {
		record, err := store.Worker(t.Context(), 1<<31-1)
		require.NoError(t, err)
		assert.Zero(t, record.Ceiling)
		return record
	}
	s := ordered(t, store)
	assert.Regexp(t, `^worker 0: .* pid \d+ #\w{16}$`, read().Holder)
	require.NoError(t, s.Close())
	assert.Regexp(t, `^worker 0: released in space version [01]$`, read().Holder)
}
