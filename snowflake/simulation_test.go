package snowflake_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/space"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/snowflake"
)

var schedules = flag.Int("schedules", 1000, "number of seeds for TestSimulation")

// cramped has four workers and four IDs a tick, so that a short run fills the
// pool, clashes on workers and spends whole reserves.
var cramped = snowflake.Layout{
	EpochMillis: 1596211200000, Tick: 250 * time.Millisecond, TimeBits: 40, MachineBits: 2, SequenceBits: 2,
}

// layoutFor gives every second seed shard bits, and every fourth the worker below the sequence.
func layoutFor(seed uint64) snowflake.Layout {
	l := cramped
	l.ShardBits, l.WorkerLast = []int{0, 1, 0, 3}[seed%4], seed%16 >= 12
	return l
}

// TestSimulation runs generators through a storm of faults on a fake clock.
// Replay a failure with -run 'TestSimulation/seed=N$'. scripts/mutants shows
// that it notices a broken lease.
func TestSimulation(t *testing.T) {
	seeds := uint64(*schedules)
	if testing.Short() {
		seeds /= 10
	}
	for seed := range seeds {
		t.Run(fmt.Sprintf("seed=%d", seed), func(t *testing.T) {
			bubble(t, func(t *testing.T) { newWorld(t, seed).run() })
		})
	}
}

type world struct {
	t      *testing.T
	layout snowflake.Layout
	stores [2]lease.Store // the space may move from the first to the second
	offset atomic.Int64
	calm   time.Time // when the faults stop
	faults float64   // the share of requests that go wrong
	tasks  sync.WaitGroup

	mu      sync.Mutex
	random  *rand.Rand
	issuers map[snowflake.Parts]*snowflake.Generator // by tick and worker
	alive   []*process
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{
		t: t, stores: [2]lease.Store{lease.NewMemory(), lease.NewMemory()}, calm: time.Now().Add(90 * time.Second),
		random: rand.New(rand.NewPCG(seed, 0)), issuers: map[snowflake.Parts]*snowflake.Generator{},
		layout: layoutFor(seed),
	}
	w.faults = []float64{0.02, 0.15, 0.4}[w.n(3)]
	return w
}

func (w *world) n(n int) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.random.IntN(n)
}

// upTo has nanoseconds, so that events rarely tie and a seed replays.
func (w *world) upTo(d time.Duration) time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	return time.Duration(w.random.Int64N(int64(d)))
}

func (w *world) stormy() bool { return time.Now().Before(w.calm) }

// process is one life of a generator, with its own view of the network and the clock.
type process struct {
	*world
	gen    *snowflake.Generator
	last   int64
	wall   atomic.Int64
	cutOff atomic.Int64 // until this Unix time, in nanoseconds
}

func (p *process) carry(ctx context.Context, r request) error {
	time.Sleep(p.upTo(20 * time.Millisecond))
	if time.Now().UnixNano() < p.cutOff.Load() {
		return errDown
	}
	if !p.stormy() || float64(p.n(1000)) >= 1000*p.faults {
		return r.apply()
	}
	switch p.n(6) {
	case 0: // the request is lost
	case 1: // the reply is lost
		_ = r.apply()
	case 2: // the request arrives after its sender has given up
		delay := p.upTo(8 * time.Second)
		p.tasks.Go(func() { time.Sleep(delay); _ = r.apply() })
	case 3: // a freeze before the request
		time.Sleep(p.upTo(25 * time.Second))
		return r.apply()
	case 4: // a freeze before the reply
		defer time.Sleep(p.upTo(25 * time.Second))
		return r.apply()
	case 5:
		<-ctx.Done()
	}
	return errDown
}

func (p *process) connect(store int) lease.Store {
	return &network{Store: p.stores[store], carry: p.carry, offset: &p.offset}
}

func (p *process) start(options ...snowflake.Option) (err error) {
	wall := func() time.Time { return time.Now().Add(time.Duration(p.wall.Load())) }
	options = append(options, quiet, snowflake.WithLayout(p.layout), snowflake.Simulated(wall, uint64(p.n(1<<30))))
	if p.gen, err = snowflake.New(p.t.Context(), p.connect(0), options...); errors.Is(err, snowflake.ErrNotHome) {
		p.gen, err = snowflake.New(p.t.Context(), p.connect(1), options...)
	}
	return err
}

// drawOnce takes one to three IDs. The turn decides how many, and by which of the four calls.
func (p *process) drawOnce(ctx context.Context, turn int) (ids []int64, err error) {
	ids = make([]int64, 1+turn%3)
	var keys []int64
	if p.layout.ShardBits > 0 && turn%4 < 2 {
		for range ids {
			keys = append(keys, int64(p.n(1<<30)))
		}
	}
	switch {
	case keys == nil && len(ids) == 1:
		ids[0], err = p.gen.Next(ctx)
	case keys == nil:
		err = p.gen.Fill(ctx, ids)
	case len(ids) == 1:
		ids[0], err = p.gen.NextFor(ctx, keys[0])
	default:
		err = p.gen.FillFor(ctx, ids, keys)
	}
	for i, key := range keys {
		if shards := int64(1) << p.layout.ShardBits; err == nil && ids[i]%shards != key%shards {
			p.t.Errorf("shard: %d is not on the shard of its key, %d", ids[i], key)
		}
	}
	return ids, err
}

// draw checks more than that IDs differ: no two generators may share even a tick of a worker.
func (p *process) draw(count int, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(p.t.Context(), patience)
	defer cancel()
	for ; count > 0; count-- {
		ids, err := p.drawOnce(ctx, count)
		if err != nil {
			return err
		}
		p.mu.Lock()
		for _, id := range ids {
			parts, err := p.layout.Decode(id)
			if err != nil {
				p.t.Error(err)
			}
			grant := snowflake.Parts{Time: parts.Time, Worker: parts.Worker}
			if other := p.issuers[grant]; other != nil && other != p.gen {
				p.t.Errorf("duplicate: two generators issued from the tick and worker of %d", id)
			}
			if id <= p.last {
				p.t.Errorf("order: %d follows %d", id, p.last)
			}
			p.issuers[grant], p.last = p.gen, id
		}
		p.mu.Unlock()
	}
	return nil
}

// live starts a process and works it until it ends, or the faults do.
func (w *world) live() {
	p := &process{world: w}
	options := []snowflake.Option{quiet, quiet, snowflake.WithWorkers(0, 1), snowflake.WithFixedWorker(0)}
	if p.start(options[w.n(4)]) != nil {
		return
	}
	for w.stormy() {
		time.Sleep(w.upTo(3 * time.Second))
		_ = p.draw([]int{0, 1, 3, 150}[w.n(4)], 20*time.Millisecond)
		switch w.n(24) {
		case 0, 1:
			_ = p.gen.Close()
			return
		case 2: // a crash hands nothing back
			p.cutOff.Store(1<<63 - 1)
			_ = p.gen.Close()
			return
		case 3:
			p.cutOff.Store(time.Now().Add(w.upTo(40 * time.Second)).UnixNano())
		case 4:
			p.wall.Store(int64(w.upTo(2*time.Minute) - time.Minute))
		case 5:
			w.offset.Store(int64([]time.Duration{0, w.upTo(time.Minute), -w.upTo(time.Minute), -time.Hour}[w.n(4)]))
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.alive = append(w.alive, p)
}

// move takes the space to the second store, through the same faults.
func (w *world) move() {
	p := &process{world: w}
	home := space.Node{Name: "second", Store: p.connect(1)}
	for time.Sleep(w.upTo(time.Minute)); ; time.Sleep(w.upTo(time.Second)) {
		if first, _ := w.stores[0].Space(w.t.Context()); first.Version == 0 && w.stormy() {
			continue
		}
		ctx, cancel := context.WithTimeout(w.t.Context(), 10*time.Second)
		survey, err := space.Inspect(ctx, []space.Node{{Name: "first", Store: p.connect(0)}}, &home)
		if err == nil {
			var plan *space.Plan
			if plan, err = survey.Plan(w.layout, 0); err == nil {
				err = plan.Apply(ctx)
			}
		}
		if cancel(); err == nil {
			return
		}
		if time.Since(w.calm) > time.Minute {
			w.t.Errorf("recovery: the move does not finish: %v", err)
			return
		}
	}
}

func (w *world) run() {
	var storm sync.WaitGroup
	moves := w.n(3) == 0
	if moves {
		storm.Go(w.move)
	}
	for i := range 2 + w.n(5) {
		storm.Go(func() {
			for time.Sleep(time.Duration(i + 1)); w.stormy(); time.Sleep(w.upTo(2 * time.Second)) {
				w.live()
			}
		})
	}
	storm.Wait()
	w.offset.Store(0)
	time.Sleep(40 * time.Second) // the last partitions end

	// One survivor stays. Those on a store that the space has left cannot recover.
	if !moves && len(w.alive) > 0 {
		survivor := w.alive[0]
		for _, p := range w.alive[1:] {
			_ = p.gen.Close()
		}
		time.Sleep(15 * time.Second)
		defer survivor.gen.Close()
		require.NoError(w.t, survivor.gen.Stats().Err, "recovery")
		require.NoError(w.t, survivor.draw(100, time.Minute), "recovery")
	} else {
		for _, p := range w.alive {
			_ = p.draw(150, 20*time.Millisecond)
			_ = p.gen.Close()
		}
	}
	newcomer := &process{world: w}
	require.NoError(w.t, newcomer.start(), "recovery")
	defer newcomer.gen.Close()
	require.NoError(w.t, newcomer.draw(5, time.Minute), "recovery")
	w.tasks.Wait()
}
