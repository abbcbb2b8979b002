package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gormflake/gormflake/internal/await"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/snowflake"
)

var (
	errStandby = errors.New("this server is standing by: ask the one whose /readyz passes")
	errInDoubt = errors.New("this server could not renew its turn in time, and another may have taken over")
	errClosed  = errors.New("this server is shutting down")
)

const (
	startTimeout = 20 * time.Second
	stepTimeout  = 3 * time.Second
)

// oracle issues snowflakes while it has the turn.
//
// Each turn has a generator of its own, started on a fixed worker after the
// turn was taken. So a turn's IDs lie above that worker's ceiling, which is
// above the IDs of all earlier turns. An ID is returned only if the turn still
// lasted after the ID was drawn, which is before any successor drew one.
type oracle struct {
	store   lease.Store
	options []snowflake.Option
	logger  *slog.Logger
	turn    *turn
	state   atomic.Pointer[state]

	stop      context.CancelFunc
	stopped   chan struct{}
	closeOnce sync.Once
}

// state is what requests see. One goroutine at a time replaces it.
type state struct {
	gen     *snowflake.Generator // nil without the turn
	renewed time.Time
	layout  snowflake.Layout
	err     error           // of the latest step
	past    snowflake.Stats // failed renewals of the turn, plus the counters of closed generators
}

// refusal says why no ID may be returned now, or is nil.
func (s *state) refusal() error {
	switch {
	case s.gen != nil && withinTerm(s.renewed):
		return nil
	case s.gen == nil && s.err == nil:
		return errStandby
	case s.gen == nil:
		return s.err
	case s.err == nil:
		return errInDoubt
	}
	return fmt.Errorf("%w: %w", errInDoubt, s.err)
}

func newOracle(ctx context.Context, store lease.Store, c *config) (*oracle, error) {
	var worker int
	if c.workers != nil {
		worker = c.workers[0]
	}
	o := &oracle{
		store: store, options: c.generatorOptions(snowflake.WithFixedWorker(worker)), logger: c.logger,
		turn: newTurn(store, worker, c.layout), stopped: make(chan struct{}),
	}
	o.state.Store(&state{layout: o.turn.layout})
	if err := o.step(ctx, startTimeout); err != nil {
		return nil, fmt.Errorf("server: %w", err)
	}
	if o.state.Load().gen == nil {
		o.logger.Info("gormflake: standing by")
	}
	background, stop := context.WithCancel(context.Background())
	o.stop = stop
	go o.run(background)
	return o, nil
}

func (o *oracle) run(ctx context.Context) {
	defer close(o.stopped)
	for {
		before := o.state.Load()
		delay := watchEvery
		if before.gen != nil || before.err != nil {
			delay = renewEvery
		}
		if await.Sleep(ctx, delay) != nil {
			return
		}
		err := o.step(ctx, stepTimeout)
		switch {
		case ctx.Err() != nil || errors.Is(err, lease.ErrClosed):
			return
		case err != nil && before.err == nil:
			o.logger.Warn("gormflake: the turn could not be taken or renewed", "error", err)
		case err == nil && before.err != nil:
			o.logger.Info("gormflake: the store answers again")
		}
	}
}

// step takes, renews or watches the turn once.
func (o *oracle) step(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	began := time.Now()
	held, err := o.turn.claim(ctx, func() { o.standDown(nil) })
	next := *o.state.Load()
	if held && next.gen == nil {
		next.gen, err = snowflake.New(ctx, o.store, o.options...)
		if err == nil {
			o.logger.Info("gormflake: took the turn, and issues ordered IDs")
		} else {
			_ = o.turn.release() // if this fails too, the turn lapses by itself
		}
	}
	next.layout, next.err = o.turn.layout, err
	if err != nil {
		next.past.RenewalFailures++
	} else if held {
		next.renewed = began
	}
	o.state.Store(&next)
	return err
}

// standDown stops answering, and then ends the turn's generator.
func (o *oracle) standDown(reason error) {
	next := *o.state.Load()
	gen := next.gen
	if gen != nil {
		next.past = sumCounters(next.past, gen.Stats())
	}
	next.gen, next.err = nil, reason
	o.state.Store(&next)
	if gen != nil {
		_ = gen.Close() // a lease that is not handed back only starts the successor further ahead
		o.logger.Info("gormflake: the turn has ended")
	}
}

// sumCounters adds up the counters, and leaves out the figures that describe one moment.
func sumCounters(a, b snowflake.Stats) snowflake.Stats {
	return snowflake.Stats{
		RenewalFailures: a.RenewalFailures + b.RenewalFailures, TicksBorrowed: a.TicksBorrowed + b.TicksBorrowed,
		Waits: a.Waits + b.Waits, Waited: a.Waited + b.Waited,
	}
}

func (o *oracle) Next(ctx context.Context) (int64, error) {
	var id [1]int64
	err := o.Fill(ctx, id[:])
	return id[0], err
}

func (o *oracle) Fill(ctx context.Context, ids []int64) error {
	return o.duringTurn(func(gen *snowflake.Generator) error { return gen.Fill(ctx, ids) })
}

func (o *oracle) FillFor(ctx context.Context, ids, keys []int64) error {
	return o.duringTurn(func(gen *snowflake.Generator) error { return gen.FillFor(ctx, ids, keys) })
}

// duringTurn succeeds only if one turn lasted from before the IDs were drawn until after.
func (o *oracle) duringTurn(draw func(*snowflake.Generator) error) error {
	before := o.state.Load()
	if err := before.refusal(); err != nil {
		return err
	}
	if err := draw(before.gen); err != nil {
		return err
	}
	after := o.state.Load()
	if after.gen != before.gen {
		return errInDoubt
	}
	return after.refusal()
}

func (o *oracle) Layout() snowflake.Layout { return o.state.Load().layout }

// Stats shows no reserve unless IDs can be issued now.
func (o *oracle) Stats() snowflake.Stats {
	s := o.state.Load()
	var live snowflake.Stats
	if s.gen != nil {
		live = s.gen.Stats()
	}
	stats := sumCounters(s.past, live)
	stats.Worker, stats.Renewed, stats.Err = o.turn.worker, live.Renewed, s.refusal()
	if stats.Err == nil {
		stats.ReserveLeft, stats.Err = live.ReserveLeft, errors.Join(s.err, live.Err)
	}
	return stats
}

func (o *oracle) Close() (err error) {
	o.closeOnce.Do(func() {
		o.stop()
		<-o.stopped
		o.standDown(errClosed)
		if failure := o.turn.release(); failure != nil {
			err = fmt.Errorf("server: the turn was not handed over and will lapse by itself: %w", failure)
		}
	})
	return err
}
