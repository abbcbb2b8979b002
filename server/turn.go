package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/gormflake/gormflake/internal/ptr"
	"github.com/gormflake/gormflake/internal/space"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/snowflake"
)

const (
	renewEvery = 250 * time.Millisecond
	watchEvery = 50 * time.Millisecond
	// term is how long a turn lasts, from before the requests that renewed it.
	term = 1600 * time.Millisecond
	// lapseAfter is how long the records must stand still before a standby takes
	// over. It is longer than term, to allow for clocks that run at different rates.
	lapseAfter = 2 * time.Second

	// The record's holder has one of these forms.
	heldForm     = "worker %d: %.40s pid %d #%.16s"
	releasedForm = "worker %d: released in space version %d"
)

// withinTerm reports whether a term that began at t is still running. It asks the
// wall clock too, because the monotonic one stops while a machine is suspended.
func withinTerm(t time.Time) bool {
	now := time.Now()
	return now.Sub(t) < term && now.Round(0).Sub(t) < term
}

// turn is one server's view of the record through which ordered servers take turns.
type turn struct {
	store  lease.Store
	worker int
	asked  *snowflake.Layout
	holder string

	home      lease.Space      // the space record, as last read
	layout    snowflake.Layout // the layout of that record
	highest   int64            // the highest version of the record so far
	heldIn    int64            // the space's version at our last claim
	seen      [2]int64         // the versions of the turn record and the space record
	seenSince time.Time        // when either version last changed
}

func newTurn(store lease.Store, worker int, layout *snowflake.Layout) *turn {
	host, _ := os.Hostname()
	return &turn{
		store: store, worker: worker, asked: layout, layout: *cmp.Or(layout, ptr.To(snowflake.Default())),
		holder: fmt.Sprintf(heldForm, worker, host, os.Getpid(), rand.Text()),
	}
}

// spaceUnmovedSince reports whether the ID space has been on this store since its record had the given version.
// If not, a server on another store may be active. A move to this store writes the record twice, so one write is none.
func (t *turn) spaceUnmovedSince(since int64) bool {
	return t.home.Version == since || t.home.Version == since+1
}

// claim renews the turn, or takes it if it is free. It calls lost first if
// another server may have had the turn since the last claim.
func (t *turn) claim(ctx context.Context, lost func()) (held bool, err error) {
	record, err := t.store.Worker(ctx, space.TurnRecord)
	if err != nil {
		return false, err
	}
	t.highest = max(t.highest, record.Version)
	if err := t.readSpace(ctx); err != nil {
		return false, err
	}
	if err := t.check(); err != nil {
		lost()
		return false, err
	}
	if record.Holder != t.holder || !t.spaceUnmovedSince(t.heldIn) {
		lost()
		if !t.free(record) {
			return false, nil
		}
		if err := t.inheritCeiling(ctx, record); err != nil {
			return false, err
		}
	}
	t.heldIn, t.seenSince = t.home.Version, time.Time{}
	err = t.write(ctx, record, t.holder)
	if errors.Is(err, lease.ErrConflict) {
		return false, nil // the next claim sees who won
	}
	return err == nil, err
}

// readSpace puts back a record that the store has lost. Without it, the next
// turn would begin a new ID space, perhaps in another layout.
func (t *turn) readSpace(ctx context.Context) error {
	home, err := t.store.Space(ctx)
	switch {
	case err != nil:
		return err
	case home.Version == 0 && t.home.Version != 0:
		err := t.store.SwapSpace(ctx, 0, t.home)
		return errors.Join(errors.New("the store lost its record of the ID space, which is being rewritten"), err)
	}
	t.home = home
	return nil
}

// check refuses a store on which this server could not issue.
func (t *turn) check() error {
	if home := t.home; home.Version != 0 {
		if err := home.CheckFormat(); err != nil {
			return err
		}
		if home.Role != lease.Home {
			return fmt.Errorf("%w: the leases are in, or moving to, %s; start the server there",
				snowflake.ErrNotHome, cmp.Or(home.Home, "another store"))
		}
		layout, err := snowflake.ParseLayout(home.Layout)
		if err != nil {
			return fmt.Errorf("the store's record of the ID space is damaged: %w", err)
		}
		t.layout = layout
		if t.asked != nil && t.asked.String() != layout.String() {
			return fmt.Errorf("the ID space has the layout %s, and not %s: "+
				"leave the layout out to adopt the recorded one", layout, t.asked)
		}
	}
	if err := t.layout.Validate(); err != nil {
		return err
	}
	if workers := 1 << (t.layout.DatacenterBits + t.layout.MachineBits); t.worker < 0 || t.worker >= workers {
		return fmt.Errorf("worker %d is out of range: this layout has 0 to %d", t.worker, workers-1)
	}
	return nil
}

// inheritCeiling raises our worker's ceiling to the predecessor's, if it had another.
// It comes before the turn is taken, so that the worker named in the record
// always has a ceiling above every ID returned so far.
func (t *turn) inheritCeiling(ctx context.Context, record lease.Worker) error {
	theirs, _ := t.parse(record)
	if theirs == t.worker {
		return nil
	}
	w, err := t.store.Worker(ctx, theirs)
	if err != nil {
		return err
	}
	return space.Fence(ctx, t.store, t.worker, w.Ceiling)
}

// parse returns the worker that a record names, and whether the turn can be taken at once. It can if it was released
// or never held, unless the space has moved or the store has lost writes: a server may then be active unseen.
func (t *turn) parse(record lease.Worker) (worker int, vacant bool) {
	var since int64
	worker = t.worker
	_, err := fmt.Sscanf(record.Holder, releasedForm, &worker, &since)
	return worker, (err == nil || record.Version == 0) && t.spaceUnmovedSince(since) && record.Version == t.highest
}

// free reports whether every other server's term is over.
func (t *turn) free(record lease.Worker) bool {
	if seen := [2]int64{record.Version, t.home.Version}; seen != t.seen || t.seenSince.IsZero() {
		t.seen, t.seenSince = seen, time.Now()
	}
	_, vacant := t.parse(record)
	return vacant || time.Since(t.seenSince) >= lapseAfter
}

func (t *turn) write(ctx context.Context, old lease.Worker, holder string) error {
	next := lease.Worker{ID: space.TurnRecord, Holder: holder, Version: max(old.Version, t.highest) + 1}
	return t.store.SwapWorker(ctx, old.Version, next)
}

// release lets a standby take over at once. The caller has stopped answering.
func (t *turn) release() error {
	ctx, cancel := context.WithTimeout(context.Background(), lapseAfter)
	defer cancel()
	for {
		record, err := t.store.Worker(ctx, space.TurnRecord)
		if err == nil && record.Holder == t.holder {
			err = t.write(ctx, record, fmt.Sprintf(releasedForm, t.worker, t.heldIn))
		}
		switch {
		case errors.Is(err, lease.ErrClosed):
			return nil
		case !errors.Is(err, lease.ErrConflict): // a conflict may be with our own late renewal, so try again
			return err
		}
	}
}
