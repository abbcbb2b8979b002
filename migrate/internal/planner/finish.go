package planner

import (
	"cmp"
	"context"

	"github.com/gormflake/gormflake/internal/await"
	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/migrate/internal/engine"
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
		if !k.takesSnowflakes() && k.From != journal.Prepared {
			return k, ineligiblef("it is at the stage %s, and takes no snowflakes yet: "+
				"run `gormflake migrate prepare` or `gormflake migrate apply`, deploy, and then finish", k.From)
		}
		if s.journal.Unfinished(k.name()) || !k.Wide {
			return k, ineligiblef("it has drifted, or a run was cut off: run `gormflake migrate %s` first", repairs[k.From])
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
	writeWakeUp(s)
	return writeKeyChanges(ctx, s, changes)
}

// writeWakeUp lets the processes that still leave keys to a sequence learn to fill them. They
// meet no fence there, and an insert that found the default gone would abort its transaction.
func writeWakeUp(s *Script) {
	var puts []string
	dormant := false
	for _, k := range s.Keys {
		if k.Counter == nil || k.Counter.Kind != schema.Sequence {
			continue
		}
		if k.From == journal.Prepared {
			puts = append(puts, s.put(finished(k).record)...)
		}
		dormant = dormant || k.From == journal.Prepared || k.From == journal.Switched || k.From == journal.Finished
	}
	s.addJournalStep("Tell the processes to fill the keys", puts...)
	if dormant {
		s.add(engine.Step{
			Summary: "Wait until every process has read the stage", Locks: "nothing",
			Run: func(ctx context.Context) error { return await.Sleep(ctx, journal.RecheckEvery*3/2) },
		})
	}
}

// finished is the change that removes a key's auto-increment.
func finished(k Key) keyChange {
	change := changeTo(journal.Finished, k, "Remove auto-increment from "+k.String())
	r := &change.record
	if k.Counter != nil && k.From != journal.Finished {
		r.Counter, r.Retired = new(*cmp.Or(r.Counter, k.Counter)), k.Counter.Next
		r.Counter.Restore = k.Counter.Restore // as of now, and not of the first run
	}
	if k.Table.Fenced && k.Counter != nil && k.Counter.Kind == schema.Sequence {
		change.Next = k.Counter.Next // the sequence outlives its fence
	}
	// Where the application has always chosen the key, even 0 may be meant.
	change.Counter, change.Guard = nil, r.Counter != nil
	return change
}
