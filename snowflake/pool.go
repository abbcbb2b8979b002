package snowflake

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/gormflake/gormflake/lease"
)

const (
	// spread is how many workers a generator chooses among, while few are held.
	// Records are never deleted, so a wide pool must not be used up at random.
	spread = 1024
	// watchEvery is how often a starting generator looks at a full pool.
	watchEvery = renewEvery / 4
	// startFailures is how many store errors a start puts up with.
	startFailures = 3
)

// pool is the workers lo to hi, which a generator may take.
type pool struct {
	lo, hi int
	fixed  bool
	seen   map[int]sighting
}

// sighting is when a record was first seen at its present version.
type sighting struct {
	version int64
	since   time.Time
	renewed bool // we saw the version change
}

// start makes the first claim. A pool that looks full is watched until a holder
// turns out to be dead or every one has shown a sign of life.
func (k *keeper) start(ctx context.Context) error {
	var full error
	for failures, backoff := 0, 5*time.Millisecond; ; backoff = min(2*backoff, watchEvery) {
		err := k.claimAny(ctx)
		switch {
		case err == nil:
			return nil
		case errors.Is(err, ErrPoolFull):
			if k.pool.allAlive() {
				return err
			}
			full, backoff = err, watchEvery
		case errors.Is(err, lease.ErrConflict):
			err = fmt.Errorf("other generators kept taking the chosen worker first: %w", err)
		case full != nil && ctx.Err() != nil:
			err = full
		default:
			if failures++; failures == startFailures || errors.Is(err, ErrNotHome) {
				return err
			}
		}
		if k.sleep(ctx, backoff) != nil {
			if errors.Is(err, ctx.Err()) {
				return err
			}
			return fmt.Errorf("%w; stopped trying: %w", err, ctx.Err())
		}
		_ = k.readClock(ctx) // a stale reading only makes fewer leases look lapsed
	}
}

// claimAny makes one attempt at a worker of the pool.
func (k *keeper) claimAny(ctx context.Context) error {
	records, err := k.store.Workers(ctx)
	if err != nil {
		return err
	}
	k.catchUp(records)
	record, err := k.choose(records)
	if err != nil {
		return err
	}
	return k.raise(ctx, record, record.Ceiling)
}

// catchUp keeps IDs rising across a restart while the store's clock is behind:
// a time counts if both the wall clock and some record have reached it.
func (k *keeper) catchUp(records []lease.Worker) {
	var reached, highest int64
	for _, w := range records {
		if w.Reserved() {
			continue
		}
		at := w.Ceiling
		if w.Holder != "" {
			at -= (leadTime + reserveTime).Milliseconds()
		}
		reached, highest = max(reached, at), max(highest, w.Ceiling)
	}
	k.issuer.reach(highest)
	k.issuer.follow(earlier(time.UnixMilli(reached), k.issuer.clock.wall()))
}

// choose picks a free worker at random. It prefers one whose ceiling will not
// start us in the future.
func (k *keeper) choose(records []lease.Worker) (lease.Worker, error) {
	byID := make(map[int]lease.Worker, len(records))
	taken := map[int]bool{}
	var held []lease.Worker
	for _, w := range records {
		if k.pool.lo <= w.ID && w.ID <= k.pool.hi {
			byID[w.ID] = w
			if k.pool.fixed && w.Reserved() {
				return w, fmt.Errorf("worker %d is reserved for a database's gormflake_next(): choose another", w.ID)
			}
			if w.Reserved() || !k.pool.fixed && !k.free(w) {
				held, taken[w.ID] = append(held, w), true
			}
		}
	}
	var present, future []lease.Worker
	soon := k.storeNow.Add(borrowTime).UnixMilli()
	for id := k.pool.lo; id <= min(k.pool.hi, k.pool.lo+max(spread, 2*len(held))-1); id++ {
		switch w, written := byID[id]; {
		case !written:
			present = append(present, lease.Worker{ID: id})
		case taken[id]:
		case w.Ceiling <= soon:
			present = append(present, w)
		default:
			future = append(future, w)
		}
	}
	for _, candidates := range [][]lease.Worker{present, future} {
		if len(candidates) > 0 {
			return candidates[k.random.IntN(len(candidates))], nil
		}
	}
	return lease.Worker{}, k.pool.fullError(held)
}

// free reports whether w can be taken without disturbing a live holder. Taking
// one that is not free would be just as safe.
func (k *keeper) free(w lease.Worker) bool {
	if w.Holder == "" || w.Holder == k.holder || w.Ceiling <= k.storeNow.UnixMilli() {
		return true
	}
	if k.pool.seen == nil {
		k.pool.seen = map[int]sighting{}
	}
	s, known := k.pool.seen[w.ID]
	if !known || s.version != w.Version {
		s = sighting{version: w.Version, since: time.Now(), renewed: known}
		k.pool.seen[w.ID] = s
	}
	return time.Since(s.since) >= staleAfter
}

func (p *pool) allAlive() bool {
	for _, s := range p.seen {
		if !s.renewed {
			return false
		}
	}
	return true
}

func (p *pool) fullError(held []lease.Worker) error {
	const most = 8
	var names []string
	for _, w := range held[:min(len(held), most)] {
		names = append(names, fmt.Sprintf("%d by %s", w.ID, w.Holder))
	}
	if len(held) > most {
		names = append(names, fmt.Sprintf("and %d more (see `gormflake workers`)", len(held)-most))
	}
	return fmt.Errorf("%w from %d to %d: widen the pool, or close generators that are not needed. Held are %s",
		ErrPoolFull, p.lo, p.hi, strings.Join(names, ", "))
}
