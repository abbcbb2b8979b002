package planner

import (
	"cmp"
	"context"

	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

func planFinish(ctx context.Context, j job, p *Plan) error {
	return p.each(func(s *Script) error { return writeFinish(ctx, j, s) })
}

func writeFinish(ctx context.Context, j job, s *Script) error {
	sel, err := selectKeys(s.inventory, j.Request, s.recorded())
	if err != nil {
		return err
	}
	s.selection, err = sel.refine(func(k Key) (Key, error) {
		if !k.takesSnowflakes() {
			return k, ineligiblef("it is at the stage %s, and takes no snowflakes yet: "+
				"run `gormflake migrate apply`, deploy, and then finish", k.From)
		}
		if s.journal.Unfinished(k.name()) || !k.Wide {
			return k, ineligible("it has drifted, or a run was cut off: run `gormflake migrate apply` first")
		}
		return k, nil
	})
	if err != nil {
		return err
	}
	var changes []keyChange
	var counted, uncounted []schema.Name
	for _, k := range s.Keys {
		change := finished(k)
		changes = append(changes, change)
		switch {
		case k.From == journal.Finished:
		case change.record.Counter == nil:
			uncounted = append(uncounted, k.name())
		default:
			counted = append(counted, k.name())
		}
	}
	s.plan.warn(
		about(uncounted, "The key of %s has no auto-increment to remove. "+
			"If a default or a trigger fills it, a stray old writer goes unnoticed until you drop that."),
		about(counted, "From now on, an insert into %s that gives no ID fails. "+
			"Make sure that every writer has moved to snowflakes, scripts and scheduled jobs too."))
	return writeKeyChanges(ctx, s, changes)
}

// finished is the change that removes a key's auto-increment.
func finished(k Key) keyChange {
	change := changeTo(journal.Finished, k, "Remove auto-increment from "+k.String())
	r := &change.record
	if k.Counter != nil && k.From != journal.Finished {
		r.Counter, r.Retired = new(*cmp.Or(r.Counter, k.Counter)), k.Counter.Next
		r.Counter.Restore = k.Counter.Restore // as of now, and not of the first run
	}
	// Where the application has always chosen the key, even 0 may be meant.
	change.Counter, change.Guard = nil, r.Counter != nil
	return change
}
