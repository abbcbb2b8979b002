package planner

import (
	"context"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/refs"
	"github.com/gormflake/gormflake/migrate/internal/rekey"
	"github.com/gormflake/gormflake/migrate/internal/schema"
	"github.com/gormflake/gormflake/migrate/internal/state"
)

// inventory is one database as inspect found it. No later phase changes it.
type inventory struct {
	*engine.Session
	catalog *schema.Catalog
	journal state.Journal
	finder  *refs.Finder
	// hasRekeyed means that rekey has left its table of old and new IDs.
	hasRekeyed bool
}

func inspect(ctx context.Context, s *engine.Session) (*inventory, error) {
	if proxy, found := s.Engine.(engine.Proxy); found {
		return inspectProxy(ctx, s, proxy)
	}
	var catalog *schema.Catalog
	var exists, hasRekeyed bool
	var rows []journal.Row
	err := s.Retry(ctx, nil, func() (err error) {
		catalog, err = s.Engine.Inspect(ctx)
		if err != nil {
			return fmt.Errorf("cannot read the schema: %w", err)
		}
		exists, err = s.Dialect.HasTable(ctx, s.Conn, journal.Table)
		if err == nil {
			hasRekeyed, err = s.Dialect.HasTable(ctx, s.Conn, rekey.Table)
		}
		if err == nil {
			rows, err = journal.Read(ctx, s.Conn, s.Dialect)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	j, err := state.Parse(exists, rows)
	if err != nil {
		return nil, err
	}
	inv := newInventory(s, catalog, j)
	inv.hasRekeyed = hasRekeyed
	return inv, nil
}

// newInventory completes the catalog with what only the journal knows: which column is a
// table's key, where a fenced counter stood, and the foreign keys that an interrupted run has dropped.
func newInventory(s *engine.Session, catalog *schema.Catalog, j state.Journal) *inventory {
	for name, r := range j.Records {
		t := catalog.Table(name)
		if t == nil {
			continue
		}
		t.Key = r.Key
		if key := t.Column(r.Key); t.Fenced && key != nil && key.Counter != nil {
			key.Counter.Next = max(r.Retired, r.Next, r.Lo, 1)
		}
	}
	for _, work := range j.Works {
		for _, fk := range work.Drops {
			same := func(o *schema.ForeignKey) bool { return o.Table == fk.Table && o.Name == fk.Name }
			if !slices.ContainsFunc(catalog.ForeignKeys, same) && catalog.Table(fk.Table) != nil {
				fk.Dropped = true
				catalog.ForeignKeys = append(catalog.ForeignKeys, fk)
			}
		}
	}
	return &inventory{Session: s, catalog: catalog, journal: j, finder: refs.NewFinder(catalog, rowReader{s}.sample)}
}

// recorded returns the tables that are in the journal, and still exist.
func (inv *inventory) recorded() (tables []*schema.Table) {
	for _, name := range inv.journal.Names() {
		if t := inv.catalog.Table(name); t != nil {
			tables = append(tables, t)
		}
	}
	return tables
}

func (inv *inventory) rows() rowReader { return rowReader{inv.Session} }
