package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
	"github.com/gormflake/gormflake/snowflake"
)

// planEnable orders the work so that no database takes a large ID before all can hold one.
func (j *job) planEnable(ctx context.Context) (*snowflake.Layout, error) {
	if err := j.each(func(d *database) error { return d.planWidening(ctx) }); err != nil {
		return nil, err
	}
	if j.request.WidenOnly {
		if j.Store != nil {
			return nil, errors.New("--widen-only leaves the ID space alone: give --store to the apply that follows it")
		}
		err := j.each(func(d *database) error { return d.planWidened(ctx) })
		if len(j.steps) > 0 {
			j.warn("IDs stay small for now. Once all code holds them in 64-bit integers, run apply without --widen-only; deploy no snowflake writer before that.")
		}
		return nil, err
	}
	s, err := j.planSpace(ctx)
	if err != nil {
		return nil, err
	}
	for i, d := range j.databases {
		if err := d.planCounters(ctx, s, s.slices[i]); err != nil {
			return nil, d.wrap(err)
		}
	}
	return &s.layout, nil
}

// planWidening chooses the keys, records their original definitions, and widens what holds them.
func (d *database) planWidening(ctx context.Context) error {
	h, err := d.readHints()
	if err != nil {
		return err
	}
	err = d.choose(d.catalog.Tables, func(k *key) error {
		if why := d.job.left[k.name()]; why != "" && !k.from.takesSnowflakes() {
			d.job.warn("%s is left as it is, because its keys are above today's snowflakes.", k.name())
			return ineligible(why)
		}
		if err := d.findRefs(ctx, k, h); err != nil {
			return err
		}
		if err := k.obstacle(); err != nil {
			return err
		}
		if r, ok := d.Engine.(engine.Rehearser); ok {
			if why := r.Rehearse(ctx, k.holders()); why != "" {
				return ineligible(why)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for parent, columns := range h.added {
		if !slices.ContainsFunc(d.keys, func(k *key) bool { return k.Table == parent }) {
			return fmt.Errorf("--ref %s=%s: that is not one of the tables being migrated%s", columns[0], parent.Name, d.whySkipped(parent))
		}
	}
	if len(d.keys) == 0 && d.job.request.All {
		d.job.warn("No table of %s is eligible.", d.name)
	}
	want := targets{}
	var puts []string
	var holders []*schema.Column
	for _, k := range d.keys {
		for _, c := range k.holders() {
			d.recordOriginal(k, c)
			if c.Kind == schema.Integer {
				want[c] = d.Engine.WideType(c)
			}
		}
		if k.from == StageLegacy {
			k.record.Stage = StageStarted
		}
		if !k.from.takesSnowflakes() {
			holders, h.skipped = append(holders, k.holders()...), append(h.skipped, d.columns(k.record.SkipRefs, nil)...)
			d.warnOfMisfits(k)
		}
		puts = append(puts, d.put(k.record)...)
	}
	d.note("Record the original definitions, for rollback", puts)
	if len(holders) > 0 {
		for _, warning := range d.finder.Hazards(holders, h.skipped) {
			d.job.warn("%s", warning)
		}
	}
	if len(d.keys) == 0 {
		return nil
	}
	return d.planRetypes(ctx, want)
}

func (d *database) whySkipped(t *schema.Table) string {
	if i := slices.IndexFunc(d.result.Skipped, func(s Skipped) bool { return s.Table == t.Name.String() }); i >= 0 {
		return ", because " + d.result.Skipped[i].Reason
	}
	return ""
}

// recordOriginal remembers a column's type, or the one that it had before another table's migration.
func (d *database) recordOriginal(k *key, c *schema.Column) {
	if k.record.widened(c) {
		return
	}
	if !c.Wide {
		k.record.Originals = append(k.record.Originals, engine.Retype{ColumnName: c.FullName(), Type: c.Type})
	} else if original, found := d.originals[c.FullName()]; found {
		k.record.Originals = append(k.record.Originals, original)
	}
}

func (d *database) warnOfMisfits(k *key) {
	for _, r := range k.refs {
		if c := r.Column; c.Kind != schema.Integer && !c.Wide && !slices.Contains(k.record.SkipRefs, c.FullName()) {
			d.job.warn("%s looks like a reference to %s, and is a %s, which could cut or round an ID of 19 digits. "+
				"gormflake does not convert it: if it is one, change its type before the first large ID arrives.", c, k.name(), c.Type)
		}
	}
}

// planWidened completes a --widen-only.
func (d *database) planWidened(ctx context.Context) error {
	var changes []keyChange
	for _, k := range d.keys {
		if k.from.takesSnowflakes() {
			continue
		}
		k.record.Stage = StageWidened
		change := keyChange{k: k, summary: "Let the sequence of " + k.String() + " count in 64 bits", Counter: widened(k.Counter)}
		if k.Counter != nil {
			change.Counter.Always = k.Counter.Always
		}
		changes = append(changes, change)
	}
	return d.planKeys(ctx, changes)
}

// widened returns a counter like c that counts in 64 bits, and lets the application give keys.
func widened(c *schema.Counter) *schema.Counter {
	if c == nil {
		return nil
	}
	wide := *c
	if c.Kind == schema.Sequence {
		wide.Type, wide.Always = "bigint", false
	}
	return &wide
}

// keyChange is an engine.KeyChange for a key that is wide by then.
type keyChange struct {
	k       *key
	summary string
	Counter *schema.Counter
	Next    int64
	Guard   bool
}

func (d *database) planKey(ctx context.Context, c keyChange) (engine.Step, error) {
	step, err := d.Engine.PlanKey(ctx, engine.KeyChange{Column: c.k.Column, Type: d.Engine.WideType(c.k.Column), Counter: c.Counter, Next: c.Next, Guard: c.Guard})
	step.Summary = c.summary
	return step, err
}

// planKeys adds a step for each change that needs SQL, with its key's record,
// and one step for the records of all the others.
func (d *database) planKeys(ctx context.Context, changes []keyChange) error {
	var puts []string
	var names []schema.Name
	for _, c := range changes {
		step, err := d.planKey(ctx, c)
		if err != nil {
			return err
		}
		if step.Journal = d.put(c.k.record); len(step.SQL) > 0 {
			d.add(step)
			d.altered = append(d.altered, c.k.name())
		} else if len(step.Journal) > 0 {
			puts, names = append(puts, step.Journal...), append(names, c.k.name())
		}
	}
	d.note("Record the new stage of "+engine.List(names), puts)
	return nil
}
