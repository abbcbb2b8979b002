package snowflake

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/gormflake/gormflake/internal/spaceformat"
	"github.com/gormflake/gormflake/lease"
)

// openSpace reads the space or creates it, and seals its layout. It writes
// nothing unless the generator can start.
func openSpace(ctx context.Context, store lease.Store, c *config, now time.Time) (lease.Space, Layout, pool, error) {
	for {
		space, err := store.Space(ctx)
		if err != nil {
			return space, Layout{}, pool{}, err
		}
		old := space.Version
		if old == 0 {
			space = lease.Space{ID: rand.Text(), Role: lease.Home, Layout: Default().String()}
			if c.layout != nil {
				space.Layout = c.layout.String()
			}
			space.Format = spaceformat.For(space.Layout)
		}
		layout, err := usableLayout(space, c.layout, now)
		if err != nil {
			return space, layout, pool{}, err
		}
		p, err := c.pool(layout)
		if err == nil && !space.Sealed {
			space.Sealed, space.Version = true, old+1
			err = store.SwapSpace(ctx, old, space)
		}
		if !errors.Is(err, lease.ErrConflict) {
			return space, layout, p, err
		}
	}
}

func usableLayout(space lease.Space, asked *Layout, now time.Time) (Layout, error) {
	if err := checkHome(space); err != nil {
		return Layout{}, err
	}
	if asked != nil {
		if err := asked.Validate(); err != nil {
			return Layout{}, err
		}
	}
	l, err := recordedLayout(space)
	switch {
	case err != nil:
		return l, err
	case asked != nil && asked.String() != l.String():
		return l, fmt.Errorf("the ID space has the layout %s, and IDs of the layout %s could collide with its own: "+
			"leave the layout out to adopt the recorded one", l, asked)
	case l.EpochMillis > now.UnixMilli():
		return l, fmt.Errorf("the layout's epoch (%s) is in the future, by the store's clock (%s): "+
			"choose an earlier one", stamp(time.UnixMilli(l.EpochMillis)), stamp(now))
	case l.tickAt(now.UnixMilli()) >= l.endTick():
		return l, exhausted(l)
	case l.tickOf(space.Floor)+1 >= l.endTick():
		return l, fmt.Errorf("%w: no ID of it is above the space's floor, %d", ErrExhausted, space.Floor)
	}
	return l, nil
}

func recordedLayout(space lease.Space) (Layout, error) {
	l, err := ParseLayout(space.Layout)
	if err != nil {
		return l, fmt.Errorf("the store's record of the ID space is damaged: %w", err)
	}
	return l, nil
}

func checkHome(space lease.Space) error {
	if err := space.CheckFormat(); err != nil {
		return err
	}
	home := space.Home
	if home == "" {
		home = "another store"
	}
	switch space.Role {
	case lease.Home:
		return nil
	case lease.Arriving, lease.Leaving:
		return fmt.Errorf("%w: a move of the leases to %s has not finished; "+
			"run the same `gormflake migrate apply` again", ErrNotHome, home)
	default:
		return fmt.Errorf("%w: it is a member, and the leases are in %s; lease from there", ErrNotHome, home)
	}
}

// checkSpace confirms that the store still grants our leases, and adopts its floor.
func (k *keeper) checkSpace(ctx context.Context) error {
	space, err := k.store.Space(ctx)
	if err != nil {
		return err
	}
	if space.Version == 0 { // lost in a restore; without it, a newcomer could choose another layout
		return errors.Join(errors.New("the store lost its record of the ID space, which is being rewritten"),
			k.store.SwapSpace(ctx, 0, k.space))
	}
	if err := checkHome(space); err != nil {
		return err
	}
	if space.Layout != k.space.Layout {
		return fmt.Errorf("the store now records the layout %s, and this generator uses %s: restart the process",
			space.Layout, k.space.Layout)
	}
	k.space = space
	k.issuer.raiseFloor(space.Floor)
	return nil
}

// Join records, in the store of a database that will receive the generator's
// IDs, that it belongs to the generator's ID space. From then on it cannot start
// leases of its own. Join refuses a database of another space, and a copy of the
// home that it can recognise.
func (g *Generator) Join(ctx context.Context, database lease.Store) error {
	for {
		err := g.join(ctx, database)
		if err == nil {
			return nil
		}
		if !errors.Is(err, lease.ErrConflict) {
			return fmt.Errorf("snowflake: %w", err)
		}
	}
}

func (g *Generator) join(ctx context.Context, database lease.Store) error {
	space, err := database.Space(ctx)
	switch {
	case err != nil:
		return err
	case space.Version == 0:
		// The database may be the home itself, emptied, which must not become a member.
		restored := g.restoreSpace(ctx)
		err := database.SwapSpace(ctx, 0, lease.Space{
			Format: g.space.Format, ID: g.space.ID, Layout: g.space.Layout, Role: lease.Member, Version: 1,
		})
		if restored && errors.Is(err, lease.ErrConflict) {
			return nil
		}
		return err
	case space.CheckFormat() != nil:
		return space.CheckFormat()
	case space.ID != g.space.ID:
		return fmt.Errorf("the database belongs to the ID space %s and the generator to %s, "+
			"so their IDs could collide: use a generator of the database's space, "+
			"or merge the two with `gormflake migrate apply --dsn THIS --store HOME`", space.ID, g.space.ID)
	case space.Role != lease.Home:
		return nil
	}
	ours := g.keeper.lastWrite.Load()
	stored, err := database.Worker(ctx, ours.ID)
	if err == nil && stored.Version < ours.Version {
		err = errors.New("the database claims to be the home of the ID space but lacks this generator's lease, " +
			"so it is a copy that could grant the same IDs: run `gormflake migrate apply --dsn THIS --store HOME`")
	}
	return err
}

// restoreSpace rewrites the home's record if it is gone, and reports whether it did.
func (g *Generator) restoreSpace(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	space, err := g.store.Space(ctx)
	return err == nil && space.Version == 0 && g.store.SwapSpace(ctx, 0, g.space) == nil
}

// CheckMax returns an error if id, the highest key of a table outside the legacy
// band, lies where no generator of this space can have issued yet. New IDs
// would then sort below it, and could later collide with it.
//
// It asks the store only about an ID that looks wrong, and for a second at most.
func (g *Generator) CheckMax(ctx context.Context, id int64) error {
	within := func(ceiling int64, slack time.Duration) bool {
		floor, millis := g.reach(ceiling)
		return id <= floor || g.layout.tickOf(id) <= g.layout.tickAt(millis+slack.Milliseconds())
	}
	if within(0, 0) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	var ceiling int64
	var slack time.Duration
	records, listErr := g.store.Workers(ctx)
	for _, w := range records {
		if !w.Reserved() {
			ceiling = max(ceiling, w.Ceiling)
		}
	}
	space, err := g.store.Space(ctx)
	if err == nil && listErr == nil {
		g.raiseFloor(space.Floor)
	} else {
		slack = maxSkew // the caller may hold the only connection, and others may be this far ahead
	}
	if within(ceiling, slack) {
		return nil
	}
	return fmt.Errorf("snowflake: the key %d is above every ID that this space can have issued so far", id)
}
