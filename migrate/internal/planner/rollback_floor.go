package planner

import (
	"cmp"
	"context"
	"math"

	"github.com/gormflake/gormflake/internal/space"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/schema"
	"github.com/gormflake/gormflake/snowflake"
)

// writeRollbackFloor raises the floor to where the keys' counters will go on. Their
// IDs would otherwise lie among the snowflakes, and look as if they carried a shard.
func writeRollbackFloor(ctx context.Context, j job, s *Script, keys []Key) error {
	large, err := draggedCounters(ctx, s, keys)
	if err != nil || len(large) == 0 {
		return err
	}
	own, err := readOwnSpace(ctx, s.Session)
	if err != nil {
		return err
	}
	var highest int64
	var names []schema.Name
	for _, k := range keys {
		if n, found := large[k.name()]; found && misleads(own.layout, k.record.Floor, n) {
			highest, names = max(highest, n), append(names, k.name())
		}
	}
	if len(names) == 0 {
		return nil
	}
	const misled = "Auto-increment goes on among the snowflakes of %s, and CarriesShard will be true of its IDs, " +
		"so a lookup by such an ID can miss the row. "
	home, record, err := findHome(ctx, j, s.plan, own.ID)
	if err != nil {
		return err
	}
	if home == nil {
		s.plan.warn(about(hazard.FalseShard, names, misled+
			"To prevent that, give the store that holds the leases as --store."))
		return nil
	}
	now, err := home.Now(ctx)
	if err != nil || !misleads(own.layout, record.Floor, highest) {
		return err
	}
	floor := min(highest, firstID(own.layout, now)) // a floor in the future would take all generators there
	if misleads(own.layout, floor, highest) {
		s.plan.warn(about(hazard.FalseShard, names, misled+"The floor cannot cover keys so far ahead of today's."))
		return nil
	}
	s.plan.Steps = append(s.plan.Steps, engine.Step{
		Summary: "Raise the ID space's floor to the highest key of " + engine.List(names) + s.where(), Locks: "nothing",
		Run: func(ctx context.Context) error { return space.RaiseFloor(ctx, home, floor) },
	})
	s.plan.warn(about(hazard.Irreversible, names, "The IDs that auto-increment gives to %s carry no shard, so the "+
		"floor is raised to them. CarriesShard is then false of the snowflakes so far, in every table, and those rows "+
		"are looked for on every shard. Programs that use ReadSpace have to call it again."))
	return nil
}

// misleads reports whether a counter that goes on from a key gives IDs that look as if they carried a shard.
func misleads(layout snowflake.Layout, floor, key int64) bool {
	ids := snowflake.Space{Layout: layout, Floor: floor}
	return ids.CarriesShard(key) || ids.CarriesShard(key+leap)
}

// draggedCounters returns the highest key of each table whose counter will go on far above its old keys.
func draggedCounters(ctx context.Context, s *Script, keys []Key) (map[schema.Name]int64, error) {
	large := map[schema.Name]int64{}
	for _, k := range keys {
		if c := cmp.Or(k.Counter, k.record.Counter); c != nil && c.Kind == schema.Sequence { // it goes on below them
			continue
		}
		highest, err := s.rows().highest(ctx, k.Column, 0, math.MaxInt64-leap)
		if err != nil {
			return nil, err
		}
		if highest-k.record.Floor > leap {
			large[k.name()] = highest
		}
	}
	return large, nil
}

// findHome returns the store, among those given, that holds the leases of a space, or nil.
func findHome(ctx context.Context, j job, p *Plan, id string) (lease.Store, lease.Space, error) {
	for _, s := range p.Scripts {
		own, err := readOwnSpace(ctx, s.Session)
		if err != nil || own.home != nil && own.ID == id {
			return own.home, own.Space, err
		}
	}
	if j.store != nil { // a rollback has to work while that store is away
		record, err := j.store.Store.Space(ctx)
		if err == nil && record.Role == lease.Home && record.ID == id {
			return j.store.Store, record, nil
		}
	}
	return nil, lease.Space{}, nil
}
