package migrate

import (
	"cmp"
	"context"
	"slices"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

func (d *database) planFinish(ctx context.Context) error {
	err := d.choose(d.recorded(), func(k *key) error {
		if !k.from.takesSnowflakes() {
			return ineligiblef("it is at the stage %s, and takes no snowflakes yet: run `gormflake migrate apply`, deploy, and then finish", k.from)
		}
		if work := d.workOn(k.Table); work != nil || !k.Wide {
			return ineligible("it has drifted, or a run was cut off: run `gormflake migrate apply` first")
		}
		return nil
	})
	if err != nil {
		return err
	}
	var changes []keyChange
	var names, uncounted []schema.Name
	for _, k := range d.keys {
		switch changes = append(changes, retire(k)); {
		case k.from == StageFinished:
		case k.record.Counter == nil:
			uncounted = append(uncounted, k.name())
		default:
			names = append(names, k.name())
		}
	}
	if len(uncounted) > 0 {
		d.job.warn("The key of %s has no auto-increment to remove. If a default or a trigger fills it, a stray old writer goes unnoticed until you drop that.",
			engine.List(uncounted))
	}
	if len(names) > 0 {
		d.job.warn("From now on, an insert into %s that gives no ID fails. Make sure that every writer has moved to snowflakes, scripts and scheduled jobs too.",
			engine.List(names))
	}
	return d.planKeys(ctx, changes)
}

// retire is the change that finishes a table.
func retire(k *key) keyChange {
	k.record.Stage = StageFinished
	if k.Counter != nil && k.from != StageFinished {
		k.record.Counter, k.record.Retired = new(*cmp.Or(k.record.Counter, k.Counter)), k.Counter.Next
		k.record.Counter.Restore = k.Counter.Restore // as of now, and not of the first run
	}
	// Where the application has always chosen the key, even 0 may be meant.
	return keyChange{k: k, summary: "Remove auto-increment from " + k.String(), Guard: k.record.Counter != nil}
}

// workOn returns the unfinished change that includes a table, or nil.
func (d *database) workOn(t *schema.Table) *engine.Work {
	if i := slices.IndexFunc(d.works, func(w *engine.Work) bool { return slices.Contains(w.Tables, t.Name) }); i >= 0 {
		return d.works[i]
	}
	return nil
}
