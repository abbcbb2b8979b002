package migrate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// planRollback undoes in this order: online work, the counters, the types, and
// the removal of auto-increment. The records go last, so that it can be run again.
func (d *database) planRollback(ctx context.Context) error {
	forgotten := d.forgetGone()
	if err := d.choose(d.recorded(), func(k *key) error { return d.findRefs(ctx, k, hints{}) }); err != nil {
		return err
	}
	keys := slices.DeleteFunc(slices.Clone(d.keys), func(k *key) bool { return k.from == StageLegacy })
	var puts []string
	var names, live []schema.Name
	for _, k := range keys {
		k.record.Stage, names = StageStarted, append(names, k.name())
		puts, forgotten = append(puts, d.put(k.record)...), append(forgotten, k.record)
		if k.record.Stage = StageLegacy; k.from.takesSnowflakes() {
			live = append(live, k.name())
		}
	}
	if len(live) > 0 {
		d.job.warn("Stop every writer of snowflakes to %s first: after the rollback they would fail, or collide with auto-increment. "+
			"Rows keep the IDs that they have, and the ID space keeps its floor.", engine.List(live))
	}
	d.note("Record that the rollback of "+engine.List(names)+" has begun", puts)
	if len(keys) > 0 {
		if err := d.planUndo(ctx, keys); err != nil {
			return err
		}
	}
	var deletes []string
	names = nil
	for _, r := range forgotten {
		deletes, names = append(deletes, r.row().Delete(d.Dialect)), append(names, r.Name)
	}
	d.note("Remove the record of "+engine.List(names), deletes)
	return nil
}

// forgetGone returns the requested records whose tables were dropped, renamed or
// lost their key. There is nothing to undo in those.
func (d *database) forgetGone() (gone []record) {
	for _, name := range slices.SortedFunc(maps.Keys(d.records), schema.Name.Compare) {
		if t := d.catalog.Table(name); t != nil {
			if _, err := d.keyOf(t); err == nil {
				continue
			}
		}
		if i := slices.Index(d.wanted, name.String()); i >= 0 || d.job.request.All {
			gone, d.wanted = append(gone, d.records[name]), slices.DeleteFunc(d.wanted, func(text string) bool { return text == name.String() })
		}
	}
	return gone
}

func (d *database) planUndo(ctx context.Context, keys []*key) error {
	if err := d.planAborts(ctx, keys); err != nil {
		return err
	}
	want, err := d.originalTypes(ctx, keys)
	if err != nil {
		return err
	}
	var after []engine.Step
	for _, k := range keys {
		step, err := d.planRestore(ctx, k, want[k.Column])
		switch {
		case err != nil:
			return err
		case len(step.SQL) == 0:
			continue
		case k.Counter == nil || k.Table.Guarded: // the step redefines the table, which the copy's plan must not meet
			after = append(after, step)
		default:
			d.add(step)
		}
		d.altered = append(d.altered, k.name())
	}
	if err := d.planRetypes(ctx, want); err != nil {
		return err
	}
	for _, step := range after {
		d.add(step)
	}
	return nil
}

// planAborts removes the shadows of the online changes that concern the keys.
// Other online changes are none of a rollback's business.
func (d *database) planAborts(ctx context.Context, keys []*key) error {
	for _, work := range d.works {
		concerned := slices.ContainsFunc(work.Retypes, func(r engine.Retype) bool {
			return slices.ContainsFunc(keys, func(k *key) bool { return slices.Contains(k.holders(), d.catalog.Column(r.ColumnName)) })
		})
		if !work.Online || !concerned {
			continue
		}
		g, err := d.resume(work)
		if err != nil {
			return err
		}
		steps, err := d.online().PlanAbort(ctx, g)
		if err != nil {
			return err
		}
		for _, step := range steps {
			d.add(step)
		}
		d.note("Record that the online widening of "+engine.List(work.Tables)+" is undone", []string{work.Row().Delete(d.Dialect)})
		d.altered, work.Tables = append(d.altered, work.Tables...), nil
	}
	for _, work := range d.works {
		for _, k := range keys {
			if i := slices.IndexFunc(k.holders(), func(c *schema.Column) bool { return slices.Contains(work.Tables, c.Table.Name) }); i >= 0 && work.Online {
				return fmt.Errorf("an online widening of %s has not finished: run the command that began it, or roll that back too", k.holders()[i].Table.Name)
			}
		}
	}
	d.works = slices.DeleteFunc(d.works, func(w *engine.Work) bool { return w.Online })
	return nil
}

// originalTypes decides which columns go back. Those that foreign keys tie go
// together or not at all, and none goes back while its key stays wide.
func (d *database) originalTypes(ctx context.Context, keys []*key) (targets, error) {
	kept := map[*schema.Column]string{} // the columns that stay wide, and why
	for _, t := range d.recorded() {
		if k, err := d.keyOf(t); err == nil && !slices.ContainsFunc(keys, func(o *key) bool { return o.Table == t }) {
			for _, original := range k.record.Originals {
				kept[d.catalog.Column(original.ColumnName)] = "the migration of " + t.Name.String() + " needs " + original.String()
			}
		}
	}
	widened := func(k *key) (columns []*schema.Column) {
		for _, original := range k.record.Originals {
			if c := d.catalog.Column(original.ColumnName); c != nil && c.Kind == schema.Integer {
				columns = append(columns, c)
			}
		}
		return columns
	}
	for _, k := range keys {
		for _, c := range widened(k) {
			if err := d.checkNarrowing(ctx, c, kept); err != nil {
				return nil, err
			}
		}
	}
	for before := -1; before != len(kept); {
		before = len(kept)
		for _, k := range keys {
			for _, c := range widened(k) {
				for _, other := range append(d.finder.Tied(c), k.Column) {
					if why := cmp.Or(kept[c], kept[other]); why != "" && kept[c] == "" {
						kept[c] = why
					}
				}
			}
		}
	}
	want := targets{}
	for _, k := range keys {
		stay := map[string][]*schema.Column{}
		for _, c := range widened(k) {
			if why := kept[c]; why == "" {
				want[c] = d.originals[c.FullName()].Type
			} else if c.Wide || d.workOn(c.Table) != nil {
				want[c], stay[why] = d.Engine.WideType(c), append(stay[why], c)
			}
		}
		for _, why := range slices.Sorted(maps.Keys(stay)) {
			d.job.warn("Cannot undo the widening of %s, because %s.", engine.List(stay[why]), why)
		}
	}
	return want, nil
}

// checkNarrowing adds to kept whatever keeps c from its original type.
func (d *database) checkNarrowing(ctx context.Context, c *schema.Column, kept map[*schema.Column]string) error {
	for _, other := range d.finder.Tied(c) {
		if _, known := d.originals[other.FullName()]; !known && other.Generated == "" && other.Wide && d.Engine.TiesWidths() {
			kept[other] = "a foreign key ties it to " + other.String() + ", which was never narrow"
		}
	}
	if kept[c] != "" || !c.Wide {
		return nil
	}
	original := d.originals[c.FullName()].Type
	lo, hi := d.Engine.Bounds(original)
	fits, err := d.fits(ctx, c, lo, hi)
	if err == nil && !fits {
		kept[c] = fmt.Sprintf("%s holds IDs that do not fit %s", c, original)
	}
	return err
}

// planRestore plans a key's return to its original counter. to is its type afterwards, if that changes.
func (d *database) planRestore(ctx context.Context, k *key, to string) (engine.Step, error) {
	change := engine.KeyChange{Column: k.Column, Type: cmp.Or(to, k.Type), Counter: cmp.Or(k.Counter, k.record.Counter)}
	_, limit := d.Engine.Bounds(change.Type)
	highest, err := d.highest(ctx, k.Column, 0, math.MaxInt64-1)
	if err != nil {
		return engine.Step{}, err
	}
	switch c := change.Counter; {
	case c == nil || c.Kind == schema.Highest:
	case c.Kind == schema.Dragged:
		// The engine keeps the counter above the rows, whatever it is set to.
		if next := max(k.record.Next, k.record.Floor+1, highest+1); k.Counter == nil || c.Next > limit || c.Next-next > leap {
			change.Next = min(next, limit)
		}
	default:
		if change.Counter, change.Next, err = d.restoreSequence(ctx, k, limit); err != nil {
			return engine.Step{}, err
		}
	}
	if c := change.Counter; c != nil && highest-max(k.record.Floor, k.record.Next) > leap {
		goesOn := fmt.Sprintf("auto-increment goes on above them, from %d", highest+1)
		if c.Kind == schema.Sequence {
			goesOn = "the sequence goes on below them"
		}
		d.job.warn("Cannot undo the large IDs in %s: those rows keep them, and %s.", d.label(k.name()), goesOn)
	}
	step, err := d.Engine.PlanKey(ctx, change)
	step.Summary = "Return " + k.String() + " to auto-increment"
	return step, err
}

// leap is a gap between keys that deleted rows do not explain.
const leap = 1 << 32

// restoreSequence leaves a sequence where it is if it can, since legacy writers may be using it.
func (d *database) restoreSequence(ctx context.Context, k *key, limit int64) (want *schema.Counter, next int64, err error) {
	want, position := new(*cmp.Or(k.Counter, k.record.Counter)), k.record.Retired
	if k.Counter != nil {
		position = k.Counter.Next
	}
	if original := k.record.Counter; original != nil && original.Kind == schema.Sequence {
		want.Always, want.Type, want.Limit = original.Always, original.Type, original.Limit
	}
	if _, own := d.Engine.Bounds(want.Type); limit == math.MaxInt64 && (own < limit || want.Limit != 0 && want.Limit < position) {
		want.Type, want.Limit = "bigint", 0
	}
	_, own := d.Engine.Bounds(want.Type)
	limit = min(limit, cmp.Or(want.Limit, own))
	if position <= limit && (k.Counter != nil || want.Default != "") {
		return want, 0, nil
	}
	if position > limit {
		position = 0
	}
	highest, err := d.highest(ctx, k.Column, 0, min(limit-1, cmp.Or(k.record.Hi, limit)))
	return want, max(position, k.record.Next, highest+1), err
}
