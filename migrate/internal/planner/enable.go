package planner

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// planEnable orders the work so that no database takes a large ID before all can hold one.
func planEnable(ctx context.Context, j job, p *Plan) error {
	if err := p.each(func(s *Script) error { return writeWidening(ctx, j, s) }); err != nil {
		return err
	}
	if j.WidenOnly {
		return planWidenOnly(ctx, j, p)
	}
	shared, err := writeSpace(ctx, j, p)
	if err != nil {
		return err
	}
	return p.each(func(s *Script) error { return writeCounters(ctx, j, s, shared) })
}

// selectForWidening returns the requested keys that can take snowflakes, with their references.
func selectForWidening(ctx context.Context, j job, inv *inventory, h hints) (selection, error) {
	sel, err := selectKeys(inv, j.Request, inv.catalog.Tables)
	if err != nil {
		return sel, err
	}
	sel, err = sel.refine(func(k Key) (Key, error) {
		if why := j.tooHigh[k.name()]; why != "" && !k.takesSnowflakes() {
			return k, ineligible(why)
		}
		k, err := withReferences(ctx, inv, k, h)
		if err == nil {
			err = obstacle(k)
		}
		if r, ok := inv.Engine.(engine.Rehearser); ok && err == nil {
			if why := r.Rehearse(ctx, k.holders()); why != "" {
				err = ineligible(why)
			}
		}
		return withOriginals(inv, k), err
	})
	for parent, columns := range h.added {
		if err == nil && !sel.has(parent) {
			err = fmt.Errorf("--ref %s=%s: that is not one of the tables being migrated", columns[0], parent.Name)
			if why := sel.reasons[parent]; why != "" {
				err = fmt.Errorf("%w, because %s", err, why)
			}
		}
	}
	return sel, err
}

// writeWidening selects the keys, records their original definitions, and widens what holds them.
func writeWidening(ctx context.Context, j job, s *Script) error {
	h, err := readHints(s.inventory, j.Request)
	if err == nil {
		s.selection, err = selectForWidening(ctx, j, s.inventory, h)
	}
	if err != nil {
		return err
	}
	for _, t := range s.tables {
		if why := j.tooHigh[t.Name]; why != "" && why == s.reasons[t] {
			s.plan.warn(t.Name.String() + " is left as it is, because its keys are above today's snowflakes.")
		}
	}
	if len(s.Keys) == 0 {
		if j.All {
			s.plan.warn("No table of " + s.Name + " is eligible.")
		}
		return nil
	}
	want := targets{}
	var puts []string
	for _, k := range s.Keys {
		for _, c := range k.holders() {
			if c.Kind == schema.Integer {
				want[c] = s.Engine.WideType(c)
			}
		}
		if k.From == journal.Legacy {
			k.record.Stage = journal.Started
		}
		puts = append(puts, s.put(k.record)...)
	}
	s.addJournalStep("Record the original definitions, for rollback", puts...)
	s.plan.warn(findHazards(s.selection, h)...)
	return writeRetypes(ctx, s, j.Request, s.journal.Works, want)
}

// planWidenOnly records the widening, and leaves the counters where they are.
func planWidenOnly(ctx context.Context, j job, p *Plan) error {
	if j.store != nil {
		return errors.New("--widen-only leaves the ID space alone: give --store to the apply that follows it")
	}
	err := p.each(func(s *Script) error {
		var changes []keyChange
		for _, k := range slices.DeleteFunc(slices.Clone(s.Keys), Key.takesSnowflakes) {
			changes = append(changes, changeTo(journal.Widened, k, "Let the sequence of "+k.String()+" count in 64 bits"))
		}
		return writeKeyChanges(ctx, s, changes)
	})
	if len(p.Steps) > 0 {
		p.warn("IDs stay small for now. Once all code holds them in 64-bit integers, run apply without --widen-only; " +
			"deploy no snowflake writer before that.")
	}
	return err
}
