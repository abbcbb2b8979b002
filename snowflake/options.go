package snowflake

import (
	"errors"
	"fmt"
	"log/slog"
	"time"
)

// Option configures a generator. [New] checks the options before it writes anything.
type Option func(*config)

type config struct {
	layout *Layout
	pools  []func(Layout) (pool, error)
	logger *slog.Logger

	// A simulation sets these, to step the wall clock and to replay a run.
	wall func() time.Time
	seed uint64
}

// WithLayout sets the layout of a new ID space, and refuses a space that has
// another. By default a generator adopts the recorded layout, or else [Default].
func WithLayout(l Layout) Option { return func(c *config) { c.layout = &l } }

// WithLogger sets where lease events go. The default is [slog.Default].
func WithLogger(logger *slog.Logger) Option {
	return func(c *config) {
		if logger != nil {
			c.logger = logger
		}
	}
}

// WithWorker fixes the worker. It is still leased, so two processes given the
// same one never collide, and a restart after a crash does not wait.
func WithWorker(datacenter, machine int) Option {
	return withPool(func(l Layout) (pool, error) {
		p, err := datacenterPool(l, datacenter)
		if err != nil {
			return pool{}, err
		}
		if machine < 0 || machine > p.hi-p.lo {
			return pool{}, fmt.Errorf("machine %d is out of range: this layout has 0 to %d", machine, p.hi-p.lo)
		}
		return pool{lo: p.lo + machine, hi: p.lo + machine, fixed: true}, nil
	})
}

// WithFixedWorker is [WithWorker] for the whole worker number, in any layout.
func WithFixedWorker(worker int) Option {
	return withPool(func(l Layout) (pool, error) {
		if worker < 0 || worker >= l.workers() {
			return pool{}, fmt.Errorf("worker %d is out of range: this layout has 0 to %d", worker, l.workers()-1)
		}
		return pool{lo: worker, hi: worker, fixed: true}, nil
	})
}

// WithDatacenter takes any free worker of one datacenter.
func WithDatacenter(n int) Option {
	return withPool(func(l Layout) (pool, error) { return datacenterPool(l, n) })
}

// WithWorkers takes any free worker from lo to hi, inclusive. It leaves the
// others to generators that do not use the store.
func WithWorkers(lo, hi int) Option {
	return withPool(func(l Layout) (pool, error) {
		if lo < 0 || lo > hi || hi >= l.workers() {
			return pool{}, fmt.Errorf("workers %d to %d are out of range: this layout has 0 to %d",
				lo, hi, l.workers()-1)
		}
		return pool{lo: lo, hi: hi}, nil
	})
}

func withPool(choose func(Layout) (pool, error)) Option {
	return func(c *config) { c.pools = append(c.pools, choose) }
}

func datacenterPool(l Layout, n int) (pool, error) {
	if l.DatacenterBits == 0 {
		return pool{}, errors.New("this layout has no datacenter field: " +
			"choose workers with WithWorkers or WithFixedWorker")
	}
	if n < 0 || n >= 1<<l.DatacenterBits {
		return pool{}, fmt.Errorf("datacenter %d is out of range: this layout has 0 to %d", n, 1<<l.DatacenterBits-1)
	}
	return pool{lo: n << l.MachineBits, hi: (n+1)<<l.MachineBits - 1}, nil
}

func (c *config) pool(l Layout) (pool, error) {
	switch len(c.pools) {
	case 0:
		return pool{hi: l.workers() - 1}, nil
	case 1:
		return c.pools[0](l)
	}
	return pool{}, errors.New("give only one of WithWorker, WithFixedWorker, WithDatacenter and WithWorkers")
}
