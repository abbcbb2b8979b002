package planner

import (
	"cmp"
	"context"
	"slices"

	"github.com/gormflake/gormflake/internal/await"
	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/internal/ptr"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

func planFinish(ctx context.Context, j job, p *Plan) error {
	var prepared []string
	selections := map[*Script]selection{}
	err := p.each(func(s *Script) (err error) {
		selections[s], err = selectForFinish(s.inventory, j.Request)
		for _, k := range selections[s].Keys {
			if k.From == journal.Prepared {
				prepared = append(prepared, k.name().String())
			}
		}
		return err
	})
	if err == nil && len(prepared) > 0 { // only a fence wakes all dormant processes at one instant
		first := j
		first.Request = Request{Action: Switch, Tables: prepared, All: j.All, Force: true}
		err = writeSwitch(ctx, first, p, func(s *Script) []*schema.Table {
			unprepared := func(t *schema.Table) bool { return !slices.Contains(prepared, t.Name.String()) }
			return slices.DeleteFunc(s.recorded(), unprepared)
		})
		p.Warnings = nil // they are about a stage that does not last
	}
	if err != nil {
		return err
	}
	return p.each(func(s *Script) error {
		s.selection = selections[s]
		changes := finishChanges(s)
		if len(prepared) > 0 {
			writeLateFinish(j, s, changes)
			return nil
		}
		writeWakeUp(s)
		return writeKeyChanges(ctx, s, changes)
	})
}

// writeLateFinish adds a step that plans itself when it runs, since the switch before it changes the schema.
func writeLateFinish(j job, s *Script, changes []keyChange) {
	for _, c := range changes {
		s.put(c.record)
	}
	s.add(engine.Step{
		Summary: "Remove auto-increment from " + engine.List(s.Keys), Locks: "each table, for a moment",
		Run: func(ctx context.Context) error {
			late, err := j.plan(ctx, []*engine.Session{s.Session})
			for i := 0; err == nil && i < len(late.Steps); i++ {
				err = s.Run(ctx, late.Steps[i])
			}
			return err
		},
	})
}

func selectForFinish(inv *inventory, request Request) (selection, error) {
	sel, err := selectKeys(inv, request, inv.recorded())
	if err != nil {
		return sel, err
	}
	return sel.refine(func(k Key) (Key, error) {
		if !k.takesSnowflakes() && k.From != journal.Prepared {
			return k, ineligiblef("it is at the stage %s, and takes no snowflakes yet: "+
				"run `gormflake migrate prepare` or `gormflake migrate apply`, deploy, and then finish", k.From)
		}
		if inv.journal.Unfinished(k.name()) || !k.Wide {
			return k, ineligiblef("it has drifted, or a run was cut off: run `gormflake migrate %s` first",
				repairs[k.From])
		}
		return k, nil
	})
}

// finishChanges also warns of what the changes mean.
func finishChanges(s *Script) (changes []keyChange) {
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
		about(hazard.UnseenWriters, uncounted, "The key of %s has no auto-increment to remove. "+
			"If a default or a trigger fills it, a stray old writer goes unnoticed until you drop that."),
		about(hazard.OldWritersFail, counted, "From now on, an insert into %s that gives no ID fails. "+
			"Make sure that every writer has moved to snowflakes, scripts and scheduled jobs too."))
	return changes
}

// writeWakeUp lets the processes that still leave keys to a sequence learn to fill them. They
// meet no fence there, and an insert that found the default gone would abort its transaction.
func writeWakeUp(s *Script) {
	dormant := func(k Key) bool {
		return k.From == journal.Switched && k.Counter != nil && k.Counter.Kind == schema.Sequence
	}
	if slices.ContainsFunc(s.Keys, dormant) {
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
		r.Counter, r.Retired = ptr.To(*cmp.Or(r.Counter, k.Counter)), k.Counter.Next
		r.Counter.Restore = k.Counter.Restore // as of now, and not of the first run
	}
	if k.Table.Fenced && k.Counter != nil && k.Counter.Kind == schema.Sequence {
		change.Next = k.Counter.Next // the sequence outlives its fence
	}
	// Where the application has always chosen the key, even 0 may be meant.
	change.Counter, change.Guard = nil, r.Counter != nil
	return change
}
