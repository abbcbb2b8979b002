package snowflake

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	mathrand "math/rand/v2"
	"os"
	"sync/atomic"
	"time"

	"github.com/gormflake/gormflake/lease"
)

const (
	renewEvery = 2 * time.Second
	// leadTime keeps timestamps fresh through one failed renewal.
	leadTime = 5 * time.Second
	// staleAfter is how long a version must stand still before its holder counts as dead.
	staleAfter = 4 * renewEvery
	firstRetry = 100 * time.Millisecond
)

// keeper does all of a generator's writing to the store. One goroutine uses it
// at a time: New, then the renewer, then Close.
type keeper struct {
	store  *timedStore
	issuer *issuer
	logger *slog.Logger
	random *mathrand.Rand
	holder string
	pool   pool
	space  lease.Space

	held      lease.Worker // our record, as of the last write that granted something
	runStart  int64        // where our unbroken run of grants on it began
	displaced bool         // someone else has written the record since
	storeNow  time.Time    // the earlier of our clock and the store's, at the last look
	jumped    bool         // the store's clock is ahead, unconfirmed

	lastWrite atomic.Pointer[lease.Worker] // held, for other goroutines
}

// newHolder is unique by its random part; the rest is for people.
func newHolder() string {
	host, _ := os.Hostname()
	return fmt.Sprintf("%.40s pid %d #%.16s", host, os.Getpid(), rand.Text())
}

// run renews until ctx ends or the store is closed.
func (k *keeper) run(ctx context.Context) {
	for delay, retry := renewEvery, firstRetry; k.sleep(ctx, delay) == nil; {
		err := k.renew(ctx)
		if ctx.Err() != nil {
			return
		}
		switch previous := k.issuer.report(err); {
		case errors.Is(err, lease.ErrClosed):
			return
		case err != nil && previous == nil:
			k.logger.Warn("gormflake: the lease was not renewed; IDs come from its reserve meanwhile",
				"worker", k.held.ID, "error", err)
		case err == nil && previous != nil:
			k.logger.Info("gormflake: the lease is renewed again", "worker", k.held.ID)
		}
		if err == nil {
			k.store.timeout = requestTimeout
		}
		if err != nil || k.issuer.low() {
			delay, retry = retry, min(2*retry, renewEvery)
		} else {
			delay, retry = renewEvery, firstRetry
		}
	}
}

// sleep waits for a little less than d, so that generators fall out of step.
func (k *keeper) sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d - time.Duration(k.random.Int64N(int64(d/4))))
	defer timer.Stop()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-timer.C:
	case <-k.issuer.hungry:
	}
	return nil
}

func (k *keeper) renew(ctx context.Context) error {
	if err := k.readClock(ctx); err != nil {
		return err
	}
	// The swap alone would not do: after a failover, another's write can have our version.
	current, err := k.store.Worker(ctx, k.held.ID)
	if err != nil {
		return err
	}
	if !k.displaced && k.owns(current) {
		return k.raise(ctx, k.held, k.held.Ceiling)
	}
	if err := k.checkSpace(ctx); err != nil {
		return err
	}
	if k.forgotten(current) {
		// Below our run, the forgotten writes may have granted ticks to others.
		return k.raise(ctx, current, max(current.Ceiling, k.runStart))
	}
	if !k.displaced && current.Holder != "" && current.Holder != k.holder {
		k.logger.Warn("gormflake: another generator took this worker", "worker", k.held.ID, "by", current.Holder)
	}
	k.displaced = true
	if !k.pool.fixed {
		return k.claimAny(ctx)
	}
	// Taking a fixed worker straight back would have the two push each other into the future.
	if k.free(current) || k.issuer.low() {
		return k.raise(ctx, current, current.Ceiling)
	}
	return fmt.Errorf("worker %d is also given to %s: give each process its own, or none", current.ID, current.Holder)
}

// owns reports whether nobody else has written the record since our last grant.
// It may be one version ahead, by a write of ours whose reply was lost.
func (k *keeper) owns(current lease.Worker) bool {
	return current == k.held || current.Holder == k.holder && current.Version == k.held.Version+1
}

// forgotten reports, and logs, that the store no longer has our last grant.
func (k *keeper) forgotten(current lease.Worker) bool {
	if current.Version > k.held.Version || current == k.held {
		return false
	}
	k.logger.Error("gormflake: the store has lost writes (a restore or a failover?); rewriting the lease. "+
		"Generators that started since may have repeated IDs",
		"worker", k.held.ID, "version", current.Version, "expected", k.held.Version)
	return true
}

func (k *keeper) readClock(ctx context.Context) error {
	t, err := k.store.Now(ctx)
	if err != nil {
		return err
	}
	now, followed := k.issuer.follow(t)
	if !followed && !k.jumped {
		k.logger.Warn("gormflake: the store's clock jumped ahead and this machine's did not; ignoring the jump",
			"store", t, "used", now)
	}
	k.jumped, k.storeNow = !followed, earlier(t, now)
	return nil
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

// raise writes over the record old, and takes the ticks from the time from up to
// the new ceiling. from is never below old's ceiling.
func (k *keeper) raise(ctx context.Context, old lease.Worker, from int64) error {
	next := lease.Worker{ID: old.ID, Holder: k.holder, Version: old.Version + 1}
	unbroken := old.Version != 0 && old == k.held
	start := from
	if unbroken {
		start = k.runStart
	}
	next.Ceiling = max(k.issuer.wanted(start), from)
	if old.ID == k.held.ID && old.Version <= k.held.Version {
		next.Ceiling, next.Version = max(next.Ceiling, k.held.Ceiling), k.held.Version+1
	}
	next, err := k.swap(ctx, old.Version, next)
	if err != nil {
		return err
	}
	// A move of the space demotes this store and then reads the ceilings. We
	// write and then read the role. So either it sees this grant or we see it.
	before := k.space.Version
	if err := k.checkSpace(ctx); err != nil {
		return err
	}
	if k.space.Version != before { // the space may have moved away and back, which fenced the record
		if stored, err := k.store.Worker(ctx, next.ID); err != nil || stored != next {
			return cmp.Or(err, lease.ErrConflict)
		}
	}
	k.held, k.runStart, k.displaced = next, start, false
	k.lastWrite.Store(&next)
	if unbroken {
		k.issuer.prolong(next.Ceiling)
	} else {
		k.issuer.grant(next.ID, start, next.Ceiling)
	}
	return nil
}

// swap returns the record that was stored. A write that seemed to fail counts
// if the store shows our holder at its version. That may also be an earlier
// attempt which arrived late, so the ceiling is taken from the store.
func (k *keeper) swap(ctx context.Context, old int64, next lease.Worker) (lease.Worker, error) {
	err := k.store.SwapWorker(ctx, old, next)
	if err == nil {
		return next, nil
	}
	stored, readErr := k.store.Worker(ctx, next.ID)
	if readErr == nil && stored.Holder == k.holder && stored.Version == next.Version {
		return stored, nil
	}
	if readErr != nil && errors.Is(err, lease.ErrConflict) {
		err = readErr // the conflict may have been with ourselves
	}
	return lease.Worker{}, err
}

// release lowers the ceiling to just after lastTick, if the record is still
// ours. Below the start of our run lie other holders' ticks.
func (k *keeper) release(ctx context.Context, lastTick int64) error {
	ceiling := min(max(k.issuer.layout.millis(lastTick+1), k.runStart), k.held.Ceiling)
	current, err := k.store.Worker(ctx, k.held.ID)
	switch {
	case err != nil:
		return err
	case k.forgotten(current):
		ceiling = max(ceiling, current.Ceiling)
	case !k.owns(current):
		return nil
	}
	free := lease.Worker{ID: current.ID, Ceiling: ceiling, Version: max(current.Version, k.held.Version) + 1}
	if err := k.store.SwapWorker(ctx, current.Version, free); !errors.Is(err, lease.ErrConflict) {
		return err
	}
	return nil
}
