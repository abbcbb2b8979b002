package planner

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/internal/ptr"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

func planRollback(ctx context.Context, j job, p *Plan) error {
	return p.each(func(s *Script) error { return writeRollback(ctx, j, s) })
}

// writeRollback undoes in this order: online work, the counters, the types, and
// the removal of auto-increment. The records go last, so that it can be run again.
func writeRollback(ctx context.Context, j job, s *Script) error {
	gone, request := withoutGoneTables(s.inventory, j.Request)
	sel, err := selectKeys(s.inventory, request, s.recorded())
	if err != nil {
		return err
	}
	s.selection, err = sel.refine(func(k Key) (Key, error) { return withReferences(ctx, s.inventory, k, hints{}) })
	if err != nil {
		return err
	}
	keys := slices.DeleteFunc(slices.Clone(s.Keys), func(k Key) bool { return k.From == journal.Legacy })
	var puts, removals []string
	var names, live []schema.Name
	for _, k := range keys {
		k.record.Stage = journal.Started
		puts, names = append(puts, s.put(k.record)...), append(names, k.name())
		if k.takesSnowflakes() {
			live = append(live, k.name())
		}
	}
	s.plan.warn(about(hazard.SnowflakeWritersFail, live,
		"Stop every writer of snowflakes to %s first: after the rollback they would fail, "+
			"or collide with auto-increment. Rows keep the IDs that they have, and the floor is not lowered."))
	if err := writeRollbackFloor(ctx, j, s, keys); err != nil {
		return err
	}
	s.addJournalStep("Record that the rollback of "+engine.List(names)+" has begun", puts...)
	for _, work := range s.journal.Works {
		// No command can finish a broken one, so any rollback removes it.
		if work.Online && work.Broken(s.catalog) {
			if err := writeAbort(ctx, s, work); err != nil {
				return err
			}
		}
	}
	if len(keys) > 0 {
		if err := writeUndo(ctx, request, s, keys); err != nil {
			return err
		}
	}
	names = append(gone, names...)
	for _, name := range names {
		removals = append(removals, s.remove(name))
	}
	s.addJournalStep("Remove the record of "+engine.List(names), removals...)
	return nil
}

// withoutGoneTables takes out of a request the recorded tables that were dropped,
// renamed or lost their key. There is nothing to undo in those.
func withoutGoneTables(inv *inventory, request Request) (gone []schema.Name, rest Request) {
	for _, name := range inv.journal.Names() {
		if t := inv.catalog.Table(name); t != nil {
			if _, err := keyOf(inv, t); err == nil {
				continue
			}
		}
		named := func(text string) bool { return text == name.String() }
		if request.All || slices.ContainsFunc(request.Tables, named) {
			gone, request.Tables = append(gone, name), slices.DeleteFunc(slices.Clone(request.Tables), named)
		}
	}
	return gone, request
}

func writeUndo(ctx context.Context, request Request, s *Script, keys []Key) error {
	works, err := writeAborts(ctx, s, keys)
	if err != nil {
		return err
	}
	want, warnings, err := originalTypes(ctx, s.inventory, keys, works)
	if err != nil {
		return err
	}
	s.plan.warn(warnings...)
	var after []engine.Step
	for _, k := range keys {
		reopened := engine.KeyChange{Column: k.Column, Counter: cmp.Or(k.Counter, k.record.Counter)}
		if err := checkFenceIsOwn(s.selection, reopened); err != nil {
			return err
		}
		step, warning, err := restoreCounter(ctx, s.inventory, k, cmp.Or(want[k.Column], k.Type))
		s.plan.warn(warning)
		switch {
		case err != nil:
			return err
		case len(step.SQL) == 0:
			continue
		case k.Counter == nil || k.Table.Guarded: // the step redefines the table, which the copy's plan must not meet
			after = append(after, step)
		default:
			s.add(step)
		}
		s.altered = append(s.altered, k.name())
	}
	err = writeRetypes(ctx, s, request, works, want)
	s.add(after...)
	return err
}

// writeAborts removes the shadows of the online changes that concern the keys, and returns
// the unfinished blocking changes. Other online changes are none of a rollback's business.
func writeAborts(ctx context.Context, s *Script, keys []Key) (blocking []*engine.Work, err error) {
	var holders []*schema.Column
	for _, k := range keys {
		holders = append(holders, k.holders()...)
	}
	concerned := func(r engine.Retype) bool { return slices.Contains(holders, s.catalog.Column(r.ColumnName)) }
	for _, work := range s.journal.Works {
		i := slices.IndexFunc(holders, func(c *schema.Column) bool {
			return slices.Contains(work.Tables, c.Table.Name)
		})
		switch {
		case !work.Online:
			blocking = append(blocking, work)
		case work.Broken(s.catalog): // writeRollback has removed it
		case slices.ContainsFunc(work.Retypes, concerned):
			err = writeAbort(ctx, s, work)
		case i >= 0:
			err = fmt.Errorf("an online widening of %s has not finished: "+
				"run the command that began it, or roll that back too", holders[i].Table.Name)
		}
		if err != nil {
			return nil, err
		}
	}
	return blocking, nil
}

func writeAbort(ctx context.Context, s *Script, work *engine.Work) error {
	online, ok := s.Engine.(engine.Online)
	if !ok {
		return errNoOnlinePath
	}
	steps, err := online.PlanAbort(ctx, resume(s.catalog, work))
	s.add(steps...)
	s.addJournalStep("Record that the online widening of "+engine.List(work.Tables)+" is undone",
		work.Row().Delete(s.Dialect))
	s.altered = append(s.altered, work.Tables...)
	return err
}

const leap = journal.Leap

// restoreCounter plans a key's return to its original counter. to is the key's type afterwards.
func restoreCounter(ctx context.Context, inv *inventory, k Key, to string) (
	step engine.Step, warning hazard.Hazard, err error,
) {
	change := engine.KeyChange{Column: k.Column, Type: to, Counter: cmp.Or(k.Counter, k.record.Counter)}
	_, limit := inv.Engine.Bounds(to)
	highest, err := inv.rows().highest(ctx, k.Column, 0, math.MaxInt64-1)
	switch c := change.Counter; {
	case err != nil || c == nil || c.Kind == schema.Highest:
	case c.Kind == schema.Dragged:
		// The engine keeps the counter above the rows, whatever it is set to.
		next := max(k.record.Next, k.record.Floor+1, highest+1)
		if k.Counter == nil || k.Table.Fenced || c.Next > limit || c.Next-next > leap {
			change.Next = min(next, limit)
		}
	default:
		change.Counter, change.Next, err = restoreSequence(ctx, inv, k, limit)
	}
	if err != nil {
		return step, warning, err
	}
	if c := change.Counter; c != nil && highest-max(k.record.Floor, k.record.Next) > leap {
		goesOn := fmt.Sprintf("auto-increment goes on above them, from %d", highest+1)
		if c.Kind == schema.Sequence {
			goesOn = "the sequence goes on below them"
		}
		warning = hazard.Irreversible.On(k.name().String(),
			fmt.Sprintf("Cannot undo the large IDs in %s: those rows keep them, and %s.",
				k.name().String()+inv.where(), goesOn))
	}
	step, err = inv.Engine.PlanKey(ctx, change)
	step.Summary = "Return " + k.String() + " to auto-increment"
	return step, warning, err
}

// restoreSequence leaves a sequence where it is if it can, since legacy writers may be using it.
func restoreSequence(ctx context.Context, inv *inventory, k Key, limit int64) (*schema.Counter, int64, error) {
	want, position := ptr.To(*cmp.Or(k.Counter, k.record.Counter)), k.record.Retired
	if k.Counter != nil {
		position = k.Counter.Next
	}
	if original := k.record.Counter; original != nil && original.Kind == schema.Sequence {
		want.Always, want.Type, want.Limit = original.Always, original.Type, original.Limit
	}
	_, own := inv.Engine.Bounds(want.Type)
	if limit == math.MaxInt64 && (own < limit || want.Limit != 0 && want.Limit < position) {
		want.Type, want.Limit, own = "bigint", 0, math.MaxInt64
	}
	limit = min(limit, cmp.Or(want.Limit, own))
	if position <= limit && !k.Table.Fenced && (k.Counter != nil || want.Default != "") {
		return want, 0, nil
	}
	if position > limit {
		position = 0
	}
	below := cmp.Or(k.record.Hi, limit)
	if k.record.Retired != 0 && k.record.Hi == 0 { // the keys above are snowflakes
		below = lastSmall(k)
	}
	highest, err := inv.rows().highest(ctx, k.Column, 0, min(limit-1, below))
	return want, max(position, k.record.Next, highest+1), err
}
