package planner

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// planEnable orders the work so that no database takes a large ID before all can hold one.
func planEnable(ctx context.Context, j job, p *Plan) error {
	check := func(k Key) error {
		if j.NoBand && (k.From == journal.Prepared || k.From == journal.Switched) {
			return ineligiblef("it is at the stage %s, "+
				"where `gormflake migrate switch` does safely what --no-band would", k.From)
		}
		return nil
	}
	err := p.each(func(s *Script) error { return writeWidening(ctx, j, s, s.catalog.Tables, check) })
	if err == nil {
		err = warnOfOverlap(ctx, p)
	}
	if err != nil {
		return err
	}
	if j.WidenOnly {
		return planWidenOnly(ctx, j, p)
	}
	shared, err := writeSpace(ctx, j, p)
	if err == nil { // a clone that joins needs a worker and slices of its own, at whatever stage its tables are
		err = writeNextFunctions(ctx, j, p, shared, false)
	}
	if err == nil {
		err = writePrepared(ctx, p, shared, false)
	}
	if err != nil {
		return err
	}
	return p.each(func(s *Script) error { return writeCounters(ctx, j, s, shared) })
}

// selectForWidening returns the keys that can take snowflakes, with their references.
func selectForWidening(ctx context.Context, j job, sel selection, h hints) (selection, error) {
	inv := sel.inventory
	sel, err := sel.refine(func(k Key) (Key, error) {
		if why := j.tooHigh[k.name()]; why != "" && !k.takesSnowflakes() {
			return k, ineligible(why)
		}
		k, err := withReferences(ctx, inv, k, h)
		if err == nil {
			err = checkHolders(ctx, inv, k)
		}
		return k, err
	})
	if err == nil && len(sel.Keys) > 0 && h.verdicts == nil && j.Action != Switch {
		sel, err = withSurvey(ctx, sel, h)
	}
	if err == nil {
		sel, err = sel.refine(func(k Key) (Key, error) { return withOriginals(inv, k), nil })
	}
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

// checkHolders returns why the key or a column that holds it cannot be widened, if so.
func checkHolders(ctx context.Context, inv *inventory, k Key) error {
	err := obstacle(k)
	if r, ok := inv.Engine.(engine.Rehearser); ok && err == nil {
		if why := r.Rehearse(ctx, k.holders()); why != "" {
			err = ineligible(why)
		}
	}
	if err == nil {
		err = checkStoredValues(ctx, inv, k)
	}
	return err
}

// writeWidening selects the keys, records their original definitions, and widens what holds them.
// Under --all it selects from the candidates. check, if set, rules further keys out.
func writeWidening(ctx context.Context, j job, s *Script, candidates []*schema.Table, check func(Key) error) error {
	h, err := readHints(s.inventory, j.Request)
	if i := slices.Index(s.plan.Scripts, s); i < len(j.Verdicts) {
		h.verdicts = j.Verdicts[i].resolve(s.catalog)
	}
	if err == nil {
		s.selection, err = selectKeys(s.inventory, j.Request, candidates)
	}
	if err == nil && check != nil {
		s.selection, err = s.refine(func(k Key) (Key, error) { return k, check(k) })
	}
	if err == nil {
		s.selection, err = selectForWidening(ctx, j, s.selection, h)
	}
	if err != nil {
		return err
	}
	for _, t := range s.tables {
		if why := j.tooHigh[t.Name]; why != "" && why == s.reasons[t] {
			s.plan.warn(hazard.TableLeft.On(t.Name.String(),
				t.Name.String()+" is left as it is, because its keys are above today's snowflakes."))
		}
	}
	if len(s.Keys) == 0 {
		if j.All {
			s.plan.warn(hazard.TableLeft.On("", "No table of "+s.Name+" is eligible."))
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
	warnings, err := findHazards(ctx, s.selection, h)
	if err != nil {
		return err
	}
	s.plan.warn(warnings...)
	s.plan.warn(questionHazards(s.selection)...)
	return writeRetypes(ctx, s, j.Request, s.journal.Works, want)
}

// planWidenOnly records the widening, and leaves the counters where they are.
func planWidenOnly(ctx context.Context, j job, p *Plan) error {
	if j.store != nil {
		return errors.New("--widen-only leaves the ID space alone: give --store to the apply that follows it")
	}
	err := p.each(func(s *Script) error {
		var changes []keyChange
		for _, k := range s.Keys {
			if k.takesSnowflakes() || k.From == journal.Prepared {
				continue
			}
			change := changeTo(journal.Widened, k, "Let the sequence of "+k.String()+" count in 64 bits")
			err := keepSmall(ctx, s.inventory, &change, k)
			if err == nil && k.From != journal.Widened { // large keys that are there already are no drift
				var large int64
				large, err = s.rows().highest(ctx, k.Column, lastSmall(k)+1, math.MaxInt64)
				change.record.Floor = max(k.record.Floor, large)
			}
			if err != nil {
				return err
			}
			changes = append(changes, change)
		}
		return writeKeyChanges(ctx, s, changes)
	})
	if len(p.Steps) > 0 {
		p.warn(hazard.Timing.On("",
			"IDs stay small for now. Once all code holds them in 64-bit integers, run apply without --widen-only; "+
				"deploy no snowflake writer before that."))
	}
	return err
}
