package snowflake

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gormflake/gormflake/lease"
)

const (
	// reserveTime is the end of a grant that is spent by count: in the default
	// layout, more than an hour at 10,000 IDs a second.
	reserveTime = 10 * time.Second
	// borrowTime is how far a burst may run ahead of the clock.
	borrowTime = 250 * time.Millisecond
	// outageWait bounds a call that finds the reserve spent.
	outageWait = 5 * time.Second
	// napTime is the longest sleep between looks at the caller's context.
	// Sleeping, unlike a timer, allocates nothing.
	napTime = 5 * time.Millisecond

	sealed = -1 // issuer.last after Close: its sequence reads as spent
)

// issuer hands out the IDs of the ticks that were granted. It does no I/O.
//
// Grants are whole ticks, so the rest of the last ID's tick is always ours, and
// issuing from it takes one compare-and-swap. Moving to another tick takes mu.
//
// Every ID takes a sequence number of its own, and leaves here with its shard bits
// at zero. Whatever is put into them, it stays unique and in order.
type issuer struct {
	layout          Layout
	unit, mask      int64 // the sequence's lowest bit, and all its bits
	shift           int
	reserve, borrow int64         // in ticks
	hungry          chan struct{} // wakes the keeper

	_     [64]byte     // keeps the contended words off the cache line of the constants
	last  atomic.Int64 // the last ID issued
	until atomic.Int64 // time since clock.origin at which last's tick goes stale
	_     [64]byte

	mu       sync.Mutex
	clock    clock
	random   *rand.Rand
	worker   int
	from, to int64 // the ticks from <= t < to may be used
	lead     int64 // how far ahead of the clock the grant or the floor made us start
	floor    int64
	horizon  int64 // the highest ceiling seen in the store

	failure            error
	failures, borrowed int64
	renewed            time.Time

	waits, waited atomic.Int64 // waited is a time.Duration
}

func (s *issuer) init(l Layout, c clock, floor int64, random *rand.Rand) {
	s.layout, s.clock, s.floor, s.random = l, c, floor, random
	s.shift, s.hungry = l.sequenceShift(), make(chan struct{}, 1)
	s.unit, s.mask = 1<<s.shift, l.maxSequence()<<s.shift
	s.reserve, s.borrow = l.ticks(reserveTime), l.ticks(borrowTime)
	s.last.Store(s.mask) // tick 0 counts as spent, so no ID is zero
}

// extend issues up to n IDs from the current tick, if that is fresh.
func (s *issuer) extend(n int64) (first, count int64) {
	if int64(time.Since(s.clock.origin)) >= s.until.Load() {
		return 0, 0
	}
	return s.spend(n)
}

func (s *issuer) spend(n int64) (first, count int64) {
	for {
		last := s.last.Load()
		count = min(n, (^last&s.mask)>>(s.shift&63))
		if count == 0 || s.last.CompareAndSwap(last, last+count*s.unit) {
			return last + s.unit, count
		}
	}
}

// take issues between 1 and n consecutive IDs, waiting if it must.
func (s *issuer) take(ctx context.Context, n int64) (first, count int64, err error) {
	if first, count = s.extend(n); count != 0 {
		return first, count, nil
	}
	var starved time.Duration
	for waiting := false; ; waiting = true {
		first, count, wait, err := s.advance(n)
		switch {
		case count != 0:
			return first, count, nil
		case errors.Is(err, ErrUnavailable) && !errors.Is(err, lease.ErrClosed) && starved < outageWait:
			wait, starved = napTime, starved+napTime
		case err != nil:
			return 0, 0, fmt.Errorf("snowflake: %w", err)
		}
		if ctx.Err() != nil {
			if err != nil {
				return 0, 0, fmt.Errorf("snowflake: %w; stopped waiting: %w", err, ctx.Err())
			}
			return 0, 0, fmt.Errorf("snowflake: stopped waiting for the next tick: %w", ctx.Err())
		}
		if !waiting {
			s.waits.Add(1)
		}
		began := time.Now()
		time.Sleep(min(wait, napTime))
		s.waited.Add(int64(time.Since(began)))
	}
}

// advance issues from the tick that is due, or says how long to wait for one.
func (s *issuer) advance(n int64) (first, count int64, wait time.Duration, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.layout
	if s.last.Load() == sealed {
		return 0, 0, 0, ErrClosed
	}
	now := s.clock.now()
	nowTick, lastTick, reserveFrom := l.tickAt(now.UnixMilli()), s.lastTick(), s.to-s.reserve
	due := max(min(nowTick, reserveFrom), s.from)
	if due <= lastTick {
		if first, count = s.spend(n); count != 0 {
			s.keepFresh(lastTick)
			return first, count, 0, nil
		}
	}

	tick := max(due, lastTick+1)
	s.lead = max(min(s.lead, tick-nowTick), 0)
	switch early := tick - s.lead - s.borrow; {
	case max(tick, nowTick) >= l.endTick():
		return 0, 0, 0, exhausted(l)
	case tick >= s.to && s.failure == nil:
		return 0, 0, 0, ErrUnavailable
	case tick >= s.to:
		return 0, 0, 0, fmt.Errorf("%w: %w", ErrUnavailable, s.failure)
	case early > nowTick:
		return 0, 0, time.UnixMilli(l.millis(early)).Sub(now), nil
	}

	// A random start keeps id % n even at low traffic. It would waste capacity
	// when the last tick was spent early, and in the reserve.
	var sequence int64
	if tick == due && tick < reserveFrom {
		sequence = s.random.Int64N(l.maxSequence() + 1)
	}
	if tick > due && tick > nowTick {
		s.borrowed++
	}
	first, count = l.compose(tick, s.worker, sequence), min(n, l.maxSequence()+1-sequence)
	s.last.Store(first + (count-1)*s.unit) // racing calls can only have spent more of the old tick
	s.keepFresh(tick)
	return first, count, 0, nil
}

func exhausted(l Layout) error {
	return fmt.Errorf("%w: its last tick was at %s; start a new ID space with a wider time field or a later epoch",
		ErrExhausted, stamp(l.End()))
}

// keepFresh lets calls use a tick without the lock until the next one is due.
func (s *issuer) keepFresh(tick int64) {
	elapsed := time.Since(s.clock.origin)
	left := reserveTime
	if tick < s.to-s.reserve {
		left = min(left, time.UnixMilli(s.layout.millis(tick+1)).Sub(s.clock.base.Add(elapsed)))
	}
	s.until.Store(int64(elapsed + left))
}

func (s *issuer) lastTick() int64 { return s.layout.tickOf(s.last.Load()) }

// seal stops all issuing and returns the last tick used.
func (s *issuer) seal() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.layout.tickOf(s.last.Swap(sealed))
}

func (s *issuer) stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := Stats{
		Worker: s.worker, RenewalFailures: s.failures, TicksBorrowed: s.borrowed,
		Waits: s.waits.Load(), Waited: time.Duration(s.waited.Load()), Renewed: s.renewed, Err: s.failure,
	}
	if s.last.Load() == sealed {
		stats.Err = ErrClosed
	} else {
		stats.ReserveLeft = s.reserveLeft() << s.layout.SequenceBits
	}
	return stats
}
