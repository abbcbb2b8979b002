package snowflake

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/gormflake/gormflake/lease"
)

var (
	// ErrClosed is returned after [Generator.Close].
	ErrClosed = errors.New("the generator is closed")
	// ErrExhausted means that the layout's time field has run out.
	ErrExhausted = errors.New("the layout has run out")
	// ErrPoolFull means that live generators hold every worker of the pool.
	ErrPoolFull = errors.New("no worker is free")
	// ErrUnavailable means that the reserve is spent and the lease cannot be renewed.
	ErrUnavailable = errors.New("the lease could not be renewed and its reserve is spent")
	// ErrNotHome means that the store belongs to an ID space whose leases are elsewhere.
	ErrNotHome = errors.New("this store is not the home of its ID space")
)

// startTimeout bounds New. It leaves time to see that a holder has gone stale.
const startTimeout = staleAfter + 12*time.Second

// Generator issues IDs. It is safe for concurrent use, and one is enough for a process.
type Generator struct {
	issuer
	store lease.Store
	space lease.Space // as it was at the start

	keeper    *keeper
	stop      context.CancelFunc
	stopped   chan struct{}
	closeOnce sync.Once
}

// New leases a worker from store, and keeps the lease until [Generator.Close],
// or until the store's connection is closed. The first generator on a store
// records the ID space there. ctx covers the start only, which takes at most
// 20 seconds.
func New(ctx context.Context, store lease.Store, options ...Option) (*Generator, error) {
	c := config{logger: slog.Default(), wall: time.Now, seed: rand.Uint64()}
	for _, option := range options {
		option(&c)
	}
	if store == nil {
		return nil, errors.New("snowflake: the store is nil: use sqllease.New or lease.NewMemory")
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	g := &Generator{store: store, stopped: make(chan struct{})}
	if err := g.start(ctx, &c); err != nil {
		return nil, fmt.Errorf("snowflake: %w", err)
	}
	background, stop := context.WithCancel(context.Background())
	g.stop = stop
	go func() {
		defer close(g.stopped)
		g.keeper.run(background)
	}()
	return g, nil
}

func (g *Generator) start(ctx context.Context, c *config) error {
	now, err := g.store.Now(ctx)
	if err != nil {
		return err
	}
	clock, err := newClock(now, c.wall)
	if err != nil {
		return err
	}
	space, layout, pool, err := openSpace(ctx, g.store, c, now)
	if err != nil {
		return err
	}
	g.space = space
	g.init(layout, clock, space.Floor, rand.New(rand.NewPCG(c.seed, 1)))
	g.keeper = &keeper{
		store: &timedStore{g.store, requestTimeout}, issuer: &g.issuer, logger: c.logger,
		random: rand.New(rand.NewPCG(c.seed, 2)),
		holder: newHolder(), pool: pool, space: space, storeNow: now,
	}
	return g.keeper.start(ctx)
}

// Layout returns the layout of the generator's IDs.
func (g *Generator) Layout() Layout { return g.layout }

// Store returns the store that the generator leases from.
func (g *Generator) Store() lease.Store { return g.store }

// Next returns an ID above every one that the generator returned before.
//
// It does no I/O and allocates nothing. It waits, until ctx ends, only when the
// caller outruns the layout's rate, or when the store has been unreachable for
// so long that the reserve is spent; that wait ends in [ErrUnavailable] after
// five seconds at most.
//
// If the layout has shard bits, the IDs spread evenly over the shards.
func (g *Generator) Next(ctx context.Context) (int64, error) {
	if id, n := g.extend(1); n != 0 {
		return g.spread(id), nil
	}
	id, _, err := g.take(ctx, 1)
	if err != nil {
		return 0, err
	}
	return g.spread(id), nil
}

// Fill sets ids to rising IDs, as calls of [Generator.Next] would, only faster.
// After an error, use none of them.
func (g *Generator) Fill(ctx context.Context, ids []int64) error {
	if err := g.fill(ctx, ids); err != nil || g.layout.ShardBits == 0 {
		return err
	}
	for i, id := range ids {
		ids[i] = g.spread(id)
	}
	return nil
}

// fill leaves the shard bits at zero.
func (g *Generator) fill(ctx context.Context, ids []int64) error {
	for len(ids) > 0 {
		id, n, err := g.take(ctx, int64(len(ids)))
		if err != nil {
			return err
		}
		unit := g.unit
		for i := range ids[:n] {
			ids[i] = id
			id += unit
		}
		ids = ids[n:]
	}
	return nil
}

// Close stops the generator and hands the unused time of its lease back. An
// error costs nothing but time: the lease then lapses by itself. Further calls
// do nothing.
func (g *Generator) Close() (err error) {
	g.closeOnce.Do(func() {
		lastTick := g.seal()
		g.stop()
		<-g.stopped
		ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
		defer cancel()
		if failure := g.keeper.release(ctx, lastTick); failure != nil && !errors.Is(failure, lease.ErrClosed) {
			err = fmt.Errorf("snowflake: the lease was not handed back and will lapse by itself: %w", failure)
		}
	})
	return err
}

// Stats are a generator's figures for monitoring.
type Stats struct {
	// Worker is the worker that IDs are issued from.
	Worker int
	// ReserveLeft is how many IDs could still be issued with no further renewal,
	// however long the store stays away.
	ReserveLeft int64
	// RenewalFailures counts the renewals that failed, since the start.
	RenewalFailures int64
	// TicksBorrowed counts the ticks used ahead of their time because the one
	// before was spent.
	TicksBorrowed int64
	// Waits counts the times that a caller had to wait, because it outran the layout's
	// rate or found the reserve spent. Waited is how long all of them have waited.
	Waits  int64
	Waited time.Duration
	// Renewed is when the lease was taken or last renewed, by this machine's clock.
	Renewed time.Time
	// Err says why the latest renewal failed, and is nil if it succeeded.
	Err error
}

// Stats returns the current figures.
func (g *Generator) Stats() Stats { return g.stats() }
