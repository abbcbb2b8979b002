package planner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/internal/space"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/lease/sqllease"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
	"github.com/gormflake/gormflake/migrate/internal/state"
	"github.com/gormflake/gormflake/snowflake"
)

// TableStatus is the state of one table. Package migrate documents the fields.
type TableStatus struct {
	Database, Table, Key, Type string
	Stage                      journal.Stage
	Highest                    int64
	Used                       float64
	BandRows                   int64
	Drift                      []string
	Writers                    *Writers

	key shardKey
}

// Status compares the named tables, or all, with their records, and looks for the writers of
// those that are prepared. store may hold the leases. After an error it returns what it had found.
func Status(ctx context.Context, sessions []*engine.Session, store lease.Store, tables []string) (
	all []TableStatus, err error,
) {
	type identity struct {
		space string
		slice int
	}
	seen := map[identity]string{}
	var prepared []watched
	var places []int
	for _, s := range sessions {
		own, err := readOwnSpace(ctx, s)
		if err != nil {
			return all, s.Wrap(err)
		}
		store = cmp.Or(store, own.home)
		found, err := databaseStatus(ctx, s, tables, own)
		if err != nil {
			return all, s.Wrap(err)
		}
		original := seen[identity{own.ID, own.Slice}]
		seen[identity{own.ID, own.Slice}] = s.Name
		for _, t := range found {
			if original != "" && own.Slice != 0 && (journal.TakesSnowflakes(t.Stage) || t.Stage == journal.Prepared) {
				t.Drift = append(t.Drift,
					"its database is a clone of "+original+", and issues the same IDs: run apply with both")
				if t.Stage == journal.Prepared || t.Stage == journal.Switched {
					t.Drift[len(t.Drift)-1] += ", and no table"
				}
			}
			if t.Stage == journal.Prepared && t.key.Column != nil && hasWriters(t.key.Key) {
				prepared, places = append(prepared, watched{s, t.key.Key}), append(places, len(all))
			}
			all = append(all, t)
		}
	}
	if err := addIntruders(ctx, all); err != nil {
		return all, err
	}
	found, err := watchWriters(ctx, sessions, store, prepared)
	for i := range found {
		all[places[i]].Writers = &found[i]
	}
	return all, err
}

// ownSpace is a database's record of its ID space, with the layout that it has or would get.
type ownSpace struct {
	lease.Space
	layout snowflake.Layout
	// home is the database's store if that holds the leases, and otherwise nil.
	home lease.Store
	// nextFault asks once for all of the database's tables.
	nextFault func() (string, error)
}

// neighbourOf returns the other database's slice in which a key's counter stands, or 0.
// Only the home knows which slices have been handed out.
func (own ownSpace) neighbourOf(k Key) int {
	slice := ForeignSlice(k, own.layout)
	if slice == own.Slice || own.Role == lease.Home && slice > own.Slices {
		return 0
	}
	return slice
}

func readOwnSpace(ctx context.Context, s *engine.Session) (own ownSpace, err error) {
	own.layout = snowflake.Default()
	own.nextFault = sync.OnceValues(func() (string, error) { return findNextFault(ctx, s.Engine, own) })
	store, err := sqllease.New(ctx, s.Pool)
	if errors.Is(err, dialect.ErrNoLeaseKeyspace) {
		return own, nil
	}
	if err == nil {
		own.Space, err = store.Space(ctx)
	}
	if err == nil {
		err = own.CheckFormat()
	}
	if err != nil || own.Version == 0 {
		return own, err
	}
	if own.Role == lease.Home {
		own.home = store
	}
	own.layout, err = snowflake.ParseLayout(own.Layout)
	if err != nil {
		err = fmt.Errorf("the record of the ID space is damaged: %w", err)
	}
	return own, err
}

func databaseStatus(ctx context.Context, s *engine.Session, names []string, own ownSpace) (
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
			status, err := tableStatus(ctx, inv, k, own)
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
	return withStrays(ctx, s, all, tables)
}

// withStrays adds, for those of the tables that need it, how to remove what a copy has taken along.
func withStrays(ctx context.Context, s *engine.Session, all []TableStatus,
	tables []*schema.Table) ([]TableStatus, error) {
	finder, ok := s.Engine.(engine.StrayFinder)
	if !ok {
		return all, nil
	}
	repairs, err := finder.FindStrays(ctx)
	for _, t := range tables {
		if len(repairs[t.Name]) == 0 {
			continue
		}
		i := slices.IndexFunc(all, func(status TableStatus) bool { return status.Table == t.Name.String() })
		if i < 0 {
			i, all = len(all), append(all, TableStatus{Database: s.Name, Table: t.Name.String(), Stage: journal.Legacy})
		}
		all[i].Drift = append(all[i].Drift, "it has the triggers of an online widening without their log "+
			"(a dump of one table or a replica's filter does that): run "+strings.Join(repairs[t.Name], "; "))
	}
	return all, err
}

func tableStatus(ctx context.Context, inv *inventory, k Key, own ownSpace) (s TableStatus, err error) {
	s = TableStatus{Database: inv.Name, Table: k.name().String(), Key: k.Name, Type: k.Type, Stage: k.From}
	s.key = shardKey{k, inv.rows()}
	if err := checkReadable(inv, k); err != nil {
		return s, err
	}
	lo, hi := own.layout.Band()
	limit := min(k.Max, lo)
	if !k.takesSnowflakes() { // as in highestKey
		limit = k.Max
		_, hi = space.Band(own.layout, max(1, own.Slice, own.Slices))
	}
	if k.takesSnowflakes() {
		s.Highest, err = inv.rows().highestOutside(ctx, k.Column, lo, hi)
	} else { // the counter goes on above band rows here, so they are the highest in every sense
		s.Highest, err = inv.rows().highestOutside(ctx, k.Column, 0, 0)
	}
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
	if _, proxy := inv.Engine.(engine.Proxy); proxy {
		s.Drift, err = proxyDrift(ctx, inv, k)
		return s, err
	}
	s.Drift, err = findDrift(ctx, inv, k, own)
	return s, err
}
