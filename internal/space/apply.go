package space

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/gormflake/gormflake/lease"
)

// Apply writes the planned records. It fails with lease.ErrConflict, having done
// no harm, if a record has changed since Inspect. A Plan is applied once.
//
// The order matters. A new home grants nothing until every old one has stopped
// granting and its ceilings have been copied.
func (p *Plan) Apply(ctx context.Context) error {
	if len(p.Changes) == 0 {
		return nil
	}
	s := p.survey
	if err := s.detectAliases(ctx); err != nil {
		return err
	}
	var sources []*node
	for _, n := range s.nodes {
		if n != s.home && n.leases() {
			sources = append(sources, n)
		}
	}
	first := p.want[s.home]
	if len(sources) > 0 && s.home.record.Role != lease.Home {
		first.Role, first.Home = lease.Arriving, s.home.Name
		if s.home.record.Role == lease.Arriving {
			first.Home = s.home.record.Home // pairs the two ends, however the address is spelt today
		}
	}
	if err := s.home.ensure(ctx, first); err != nil {
		return err
	}
	for _, n := range sources {
		leaving := p.want[n]
		leaving.Role, leaving.Sealed, leaving.Home = lease.Leaving, n.record.Sealed, cmp.Or(first.Home, leaving.Home)
		// Written even when it stands already: a SQLite store may not have told its generators.
		if err := n.write(ctx, leaving); err != nil {
			return err
		}
		if err := moveCeilings(ctx, n, s.home); err != nil {
			return err
		}
	}
	for _, n := range append([]*node{s.home}, s.nodes...) {
		if err := n.ensure(ctx, p.want[n]); err != nil {
			return err
		}
	}
	return nil
}

// detectAliases rewrites identical records unchanged. A clone takes the write,
// and a second name for the same database conflicts, before it has been demoted.
func (s *Survey) detectAliases(ctx context.Context) error {
	count := map[lease.Space]int{}
	for _, n := range s.nodes {
		count[n.record]++
	}
	for _, n := range s.nodes {
		if n.record.Version != 0 && count[n.record] > 1 {
			if err := n.write(ctx, n.record); err != nil {
				return err
			}
		}
	}
	return nil
}

func (n *node) ensure(ctx context.Context, record lease.Space) error {
	record.Version = n.record.Version
	if record == n.record {
		return nil
	}
	return n.write(ctx, record)
}

func (n *node) write(ctx context.Context, record lease.Space) error {
	record.Version = n.record.Version + 1
	err := n.Store.SwapSpace(ctx, n.record.Version, record)
	if errors.Is(err, lease.ErrConflict) {
		return fmt.Errorf("%s: its record of the ID space changed meanwhile: "+
			"check that no database is given twice under different names, "+
			"and run the command again (%w)", n.Name, err)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", n.Name, err)
	}
	n.record = record
	return nil
}

// moveCeilings fences the workers of a demoted store and raises the home's to theirs.
func moveCeilings(ctx context.Context, from, home *node) error {
	workers, err := from.Store.Workers(ctx)
	if err != nil {
		return fmt.Errorf("%s: %w", from.Name, err)
	}
	for _, w := range workers {
		if w.ID == TurnRecord {
			continue
		}
		for _, n := range []*node{from, home} {
			if err := Fence(ctx, n.Store, w.ID, w.Ceiling); err != nil {
				return fmt.Errorf("%s: %w", n.Name, err)
			}
		}
	}
	return nil
}

// Fence raises a ceiling and clears the holder. A live holder is displaced even
// if its ceiling is high enough: its grant may overlap the other store's, and
// its Close would lower the ceiling again.
func Fence(ctx context.Context, store lease.Store, id int, ceiling int64) error {
	for {
		w, err := store.Worker(ctx, id)
		if err != nil || w.Holder == "" && w.Ceiling >= ceiling {
			return err
		}
		fenced := lease.Worker{ID: id, Ceiling: max(w.Ceiling, ceiling), Version: w.Version + 1}
		err = store.SwapWorker(ctx, w.Version, fenced)
		if !errors.Is(err, lease.ErrConflict) {
			return err
		}
	}
}
