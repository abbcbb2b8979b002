package space

import (
	"context"
	"errors"
	"fmt"

	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/snowflake"
)

// FunctionHolder names the holder of a database's reserved worker, given the database's record.
// A clone that joins the space gets another slice, and so another name.
func FunctionHolder(own lease.Space) string {
	return fmt.Sprintf("gormflake_next() of slice %d in space %s", own.Slice, own.ID)
}

// StillReserved reports whether the reservation that a holder once made stands.
// A move of the leases keeps a record's ceiling and clears its holder.
func StillReserved(ctx context.Context, home lease.Store, worker int, holder string) (bool, error) {
	w, err := home.Worker(ctx, worker)
	return w.Reserved() && (w.Holder == holder || w.Holder == ""), err
}

// Reserve takes a worker away from the generators for good, or finds the one that the holder
// has. Every ID that a generator has issued from that worker is below the time that the store shows.
func Reserve(ctx context.Context, home lease.Store, layout snowflake.Layout, holder string) (worker int, err error) {
	for {
		w, err := chooseReserved(ctx, home, layout, holder)
		if err == nil {
			err = seal(ctx, home)
		}
		if err == nil && !w.Reserved() {
			next := lease.Worker{ID: w.ID, Ceiling: lease.ReservedCeiling, Holder: holder, Version: w.Version + 1}
			err = home.SwapWorker(ctx, w.Version, next)
		}
		if !errors.Is(err, lease.ErrConflict) {
			return w.ID, err
		}
	}
}

// ErrNoSpareWorker means that no worker can be reserved.
var ErrNoSpareWorker = errors.New("the layout has no worker to spare")

// chooseReserved takes the highest worker that is free, since people who assign workers count up
// from 0. Worker 0 is left to the generators.
func chooseReserved(ctx context.Context, home lease.Store, l snowflake.Layout, holder string) (lease.Worker, error) {
	now, err := home.Now(ctx)
	if err != nil {
		return lease.Worker{}, err
	}
	records, err := home.Workers(ctx)
	if err != nil {
		return lease.Worker{}, err
	}
	byID := map[int]lease.Worker{}
	for _, w := range records {
		if w.Reserved() && w.Holder == holder {
			return w, nil
		}
		byID[w.ID] = w
	}
	for id := 1<<(l.DatacenterBits+l.MachineBits) - 1; id > 0; id-- {
		if w := byID[id]; w.Ceiling <= now.Add(-l.Tick).UnixMilli() {
			w.ID = id
			return w, nil
		}
	}
	return lease.Worker{}, ErrNoSpareWorker
}

// seal fixes the layout, as a generator does before its first ID.
func seal(ctx context.Context, home lease.Store) error {
	record, err := home.Space(ctx)
	if err != nil || record.Sealed {
		return err
	}
	record.Sealed, record.Version = true, record.Version+1
	return home.SwapSpace(ctx, record.Version-1, record)
}
