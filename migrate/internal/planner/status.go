package planner

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/internal/space"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/lease/sqllease"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/refs"
	"github.com/gormflake/gormflake/migrate/internal/schema"
	"github.com/gormflake/gormflake/migrate/internal/state"
	"github.com/gormflake/gormflake/snowflake"
)

// TableStatus has the fields of migrate.TableStatus.
type TableStatus struct {
	Database, Table, Key, Type string
	Stage                      journal.Stage
	Highest                    int64
	Used                       float64
	BandRows                   int64
	Drift                      []string
}

// Status compares the named tables, or all, with their records. After an error it returns what it had found.
func Status(ctx context.Context, sessions []*engine.Session, tables []string) (all []TableStatus, err error) {
	type identity struct {
		space string
		slice int
	}
	seen := map[identity]string{}
	for _, s := range sessions {
		own, layout, err := readOwnSpace(ctx, s)
		if err != nil {
			return all, s.Wrap(err)
		}
		found, err := databaseStatus(ctx, s, tables, own, layout)
		if err != nil {
			return all, s.Wrap(err)
		}
		original := seen[identity{own.ID, own.Slice}]
		seen[identity{own.ID, own.Slice}] = s.Name
		for _, t := range found {
			if original != "" && own.Slice != 0 && state.TakesSnowflakes(t.Stage) {
				t.Drift = append(t.Drift,
					"its database is a clone of "+original+", and issues the same IDs: run apply with both")
			}
			all = append(all, t)
		}
	}
	return all, nil
}

// readOwnSpace returns a database's record of its ID space, and the layout that it has or would get.
func readOwnSpace(ctx context.Context, s *engine.Session) (own lease.Space, layout snowflake.Layout, err error) {
	store, err := sqllease.New(ctx, s.Pool)
	if err == nil {
		own, err = store.Space(ctx)
	}
	if err == nil {
		err = own.CheckFormat()
	}
	if err != nil || own.Version == 0 {
		return own, snowflake.Default(), err
	}
	layout, err = snowflake.ParseLayout(own.Layout)
	if err != nil {
		err = fmt.Errorf("the record of the ID space is damaged: %w", err)
	}
	return own, layout, err
}

func databaseStatus(ctx context.Context, s *engine.Session, names []string, own lease.Space, layout snowflake.Layout) (
	all []TableStatus, err error,
) {
	inv, err := inspect(ctx, s)
	if err != nil {
		return nil, err
	}
	tables, err := findTables(inv.catalog, names)
	if err != nil {
		return nil, err
	}
	if len(names) == 0 {
		tables = inv.catalog.Tables
	}
	lost := func(r state.Record, why string) TableStatus {
		return TableStatus{Database: s.Name, Table: r.Name.String(), Key: r.Key, Stage: r.Stage, Drift: []string{why}}
	}
	for _, t := range tables {
		r, recorded := inv.journal.Records[t.Name]
		switch k, err := keyOf(inv, t); {
		case err == nil && (recorded || t.Outside == "" || len(names) > 0):
			status, err := tableStatus(ctx, inv, k, own, layout)
			if err != nil {
				return nil, err
			}
			all = append(all, status)
		case recorded:
			all = append(all, lost(r, err.Error()+": restore the key"))
		case len(names) > 0:
			return nil, fmt.Errorf("%s has no stage: %w", t.Name, err)
		}
	}
	for _, name := range inv.journal.Names() {
		if len(names) == 0 && inv.catalog.Table(name) == nil {
			const why = "the table is gone: if that is meant, rollback removes its record"
			all = append(all, lost(inv.journal.Records[name], why))
		}
	}
	return all, nil
}

func tableStatus(ctx context.Context, inv *inventory, k Key, own lease.Space, layout snowflake.Layout) (
	s TableStatus, err error,
) {
	s = TableStatus{Database: inv.Name, Table: k.name().String(), Key: k.Name, Type: k.Type, Stage: k.From}
	lo, hi := layout.Band()
	limit := min(k.Max, lo)
	if !k.takesSnowflakes() { // as in highestKey
		limit = k.Max
		_, hi = space.Band(layout, max(1, own.Slice, own.Slices))
	}
	s.Highest, err = inv.rows().highestOutside(ctx, k.Column, lo, hi)
	if err == nil && k.Wide {
		s.BandRows, err = inv.rows().count(ctx, k.Column, lo, hi)
	}
	if err != nil {
		return s, err
	}
	reached := s.Highest
	if c := k.Counter; c != nil && c.Next < lo {
		reached = max(reached, c.Next-1)
	}
	s.Used = float64(reached) / float64(limit)
	if c := k.Counter; c != nil && c.Kind == schema.Sequence { // it can run out before its column
		_, own := inv.Engine.Bounds(c.Type)
		s.Used = max(s.Used, float64(c.Next-1)/float64(cmp.Or(c.Limit, own)))
	}
	s.Used = min(s.Used, 1)
	s.Drift, err = findDrift(ctx, inv, k, own)
	return s, err
}

// findDrift compares a table with its record.
func findDrift(ctx context.Context, inv *inventory, k Key, own lease.Space) ([]string, error) {
	drift := []string{}
	flag := map[journal.Stage]string{journal.Widened: " --widen-only", journal.NoBand: " --no-band"}[k.From]
	add := func(format string, args ...any) {
		drift = append(drift, fmt.Sprintf(format, args...)+": run apply"+flag)
	}
	if k.From == journal.Legacy {
		return drift, nil
	}
	k, err := withReferences(ctx, inv, k, hints{})
	if err != nil {
		return nil, err
	}
	unfinished := func(c *schema.Column) bool { return inv.journal.Unfinished(c.Table.Name) }
	if k.From == journal.Started || slices.ContainsFunc(k.holders(), unfinished) {
		return append(drift, "a run is under way, or was cut off: if none is running, run its command again"), nil
	}
	for _, r := range append([]refs.Ref{{Column: k.Column, Holds: true}}, k.Refs...) {
		switch {
		case r.Column.Wide || !r.Holds:
		case k.record.Widened(r.Column):
			add("%s is %s again, too narrow for an ID (an old binary's AutoMigrate does that)", r.Column, r.Column.Type)
		case !r.Doubtful:
			add("%s is %s, too narrow for an ID", r.Column, r.Column.Type)
		}
	}
	switch r, c := k.record, k.Counter; {
	case k.From == journal.Widened:
	case own.Version == 0:
		add("the database has no record of its ID space")
	case k.From == journal.Finished:
		step, err := finished(k).step(ctx, inv.Engine)
		if err != nil {
			return nil, err
		}
		if len(step.SQL) > 0 {
			add("inserts without an ID are accepted again")
		}
	case c != nil && c.Always:
		add("%s is GENERATED ALWAYS, and refuses snowflakes", k)
	case k.From == journal.NoBand:
	case c == nil || c.Kind == schema.Highest:
		add("%s has lost its auto-increment, and the legacy band with it", k)
	case r.Slice != own.Slice:
		add("the counter is in slice %d, and the database has slice %d", r.Slice, own.Slice)
	case c.Next < r.Lo && r.Lo > 0:
		add("the counter is at %d, below its range from %d (TRUNCATE or a table copy does that), "+
			"so old writers can collide", c.Next, r.Lo)
	case c.Next > r.Hi:
		add("the counter is at %d, above its range up to %d, so old writers can collide", c.Next, r.Hi)
	}
	return drift, nil
}
