package planner

import (
	"context"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/refs"
	"github.com/gormflake/gormflake/migrate/internal/schema"
	"github.com/gormflake/gormflake/migrate/internal/state"
	"github.com/gormflake/gormflake/snowflake"
)

// Description is what the first phases know of a database, for a caller that writes no steps.
type Description struct {
	*engine.Session
	Catalog *schema.Catalog
	Finder  *refs.Finder
	Records map[schema.Name]state.Record
	// Space has the version 0 in a database that belongs to none. Layout is the default then.
	Space  lease.Space
	Layout snowflake.Layout
	// Tables are the requested ones. A partition is read through its table, and is left out under All.
	Tables []*schema.Table
	// Keys are those of all eligible tables, with their references, since a requested table may refer to any.
	Keys []Key
	// RuledOut are the columns that --skip-ref names, now or in an earlier run.
	RuledOut []*schema.Column
}

// Describe reads a database for the request's Tables or All, Refs and SkipRefs. It needs only SELECT.
func Describe(ctx context.Context, s *engine.Session, request Request) (Description, error) {
	own, err := readOwnSpace(ctx, s)
	if err != nil {
		return Description{}, err
	}
	inv, err := inspect(ctx, s)
	if err != nil {
		return Description{}, err
	}
	d := Description{
		Session: s, Catalog: inv.catalog, Finder: inv.finder, Records: inv.journal.Records,
		Space: own.Space, Layout: own.layout,
	}
	d.Tables, err = findTables(inv.catalog, request.Tables)
	if err != nil {
		return d, err
	}
	if request.All {
		d.Tables = d.OwnTables()
	}
	h, err := readHints(inv, request)
	if err != nil {
		return d, err
	}
	d.RuledOut = h.skipped
	for _, t := range inv.catalog.Tables {
		k, why := keyOf(inv, t)
		if why != nil && len(h.added[t]) > 0 {
			return d, fmt.Errorf("--ref %s=%s: %w", h.added[t][0], t.Name, why)
		}
		if why != nil {
			continue
		}
		k, err := withReferences(ctx, inv, k, h)
		if err != nil && (slices.Contains(d.Tables, t) || !dialect.Is(err, dialect.MissingPrivilege)) {
			return d, err
		}
		d.Keys = append(d.Keys, k)
		d.RuledOut = append(d.RuledOut, findColumns(inv.catalog, k.record.SkipRefs, nil)...)
	}
	return d, d.addSurveyed(ctx, inv)
}

// Key returns a table's key, if the table is there and eligible.
func (d Description) Key(table schema.Name) (Key, bool) {
	i := slices.IndexFunc(d.Keys, func(k Key) bool { return k.name() == table })
	if i < 0 {
		return Key{}, false
	}
	return d.Keys[i], true
}

// OwnTables returns the tables that --all takes.
func (d Description) OwnTables() []*schema.Table {
	return slices.DeleteFunc(slices.Clone(d.Catalog.Tables), func(t *schema.Table) bool {
		_, recorded := d.Records[t.Name]
		return t.Outside != "" && !recorded || isPartition(d.Catalog, t)
	})
}

// addSurveyed adds the references that only the rows show. Once a migration has begun, its record has them.
// Unlike withSurvey it rehearses no widening, which would take more than SELECT.
func (d Description) addSurveyed(ctx context.Context, inv *inventory) error {
	scope := refs.Scope{Keys: map[*schema.Column]bool{}, Settled: map[*schema.Column]bool{}}
	for _, c := range d.RuledOut {
		scope.Settled[c] = true
	}
	for _, k := range d.Keys {
		if k.From == journal.Legacy && slices.Contains(d.Tables, k.Table) {
			scope.Keys[k.Column], scope.Settled[k.Column] = true, true
		}
		for _, c := range k.holders()[1:] {
			scope.Settled[c] = true
		}
	}
	if len(scope.Keys) == 0 {
		return nil
	}
	found, err := inv.finder.Survey(ctx, inv.rows(), scope)
	for i, k := range d.Keys {
		d.Keys[i].Refs = append(k.Refs, found[k.Column]...) //nolint:gocritic // k is a copy of d.Keys[i]
	}
	return err
}
