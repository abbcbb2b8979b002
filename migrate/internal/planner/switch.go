package planner

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/internal/ptr"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/refs"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// planSwitch fences the counters. That is the instant of the switch for every process, so
// all else comes first, in every database: the floor, and the function that a fence may call.
func planSwitch(ctx context.Context, j job, p *Plan) error {
	return writeSwitch(ctx, j, p, func(s *Script) []*schema.Table { return s.recorded() })
}

// writeSwitch switches the named tables or, under --all, each database's candidates.
func writeSwitch(ctx context.Context, j job, p *Plan, candidates func(*Script) []*schema.Table) error {
	err := p.each(func(s *Script) error {
		return writeWidening(ctx, j, s, candidates(s), func(k Key) error {
			if k.From == journal.Prepared || k.takesSnowflakes() {
				return nil
			}
			return ineligiblef("it is at the stage %s: run `gormflake migrate prepare`, "+
				"deploy the code with the plugin, and then switch", k.From)
		})
	})
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(p.Scripts, func(s *Script) bool { return len(s.Keys) > 0 }) {
		return errors.New("no table is ready for the switch: run `gormflake migrate prepare`, " +
			"deploy the code with the plugin, and then switch")
	}
	shared, err := writeSpace(ctx, j, p)
	if err == nil {
		err = checkWriters(ctx, j, p, shared)
	}
	if err == nil {
		err = writeNextFunctions(ctx, j, p, shared, true)
	}
	if err != nil {
		return err
	}
	p.warn(absentShardsWarning(p, shared))
	return p.each(func(s *Script) error { return writeFences(ctx, s) })
}

// absentShardsWarning is for a switch that may leave shards behind, whose counters a moved snowflake would drag.
func absentShardsWarning(p *Plan, shared sharedSpace) hazard.Hazard {
	drags := func(k Key) bool {
		return k.From == journal.Prepared && k.Counter != nil && k.Counter.Kind != schema.Sequence
	}
	concerned := slices.ContainsFunc(p.Scripts, func(s *Script) bool { return slices.ContainsFunc(s.Keys, drags) })
	if !concerned || shared.handedOut <= len(p.Scripts) {
		return hazard.Hazard{}
	}
	return hazard.ShardsOverlap.On("", "The ID space may have more databases than are given. Switch every shard "+
		"before a row moves between them: a snowflake drags the counter of a table that is only prepared, "+
		"which then gives the same IDs as the generators.")
}

func writeFences(ctx context.Context, s *Script) error {
	var changes []keyChange
	var failing, rowids, filled, uncounted []schema.Name
	for _, k := range s.Keys {
		change := switched(k)
		if k.From == journal.Finished {
			change = finished(k)
		}
		changes = append(changes, change)
		switch {
		case k.From == journal.Switched || k.From == journal.Finished:
		case k.Counter == nil:
			uncounted = append(uncounted, k.name())
		case k.Counter.Kind == schema.Sequence:
			filled = append(filled, k.name())
			if err := checkSequenceIsFree(s.selection, k); err != nil {
				return err
			}
		case k.Counter.Kind == schema.Highest:
			rowids = append(rowids, k.name())
		default:
			failing = append(failing, k.name())
		}
	}
	const fails = "From the switch on, an insert into %s that gives no ID fails, unless it goes through gormflake. "
	s.plan.warn(
		about(hazard.OldWritersFail, failing, fails+
			"If you have forgotten a writer, `gormflake migrate apply` lets it in again in a moment."),
		about(hazard.OldWritersFail, rowids, fails+"Without the AUTOINCREMENT keyword there can be no legacy band, "+
			"so no such writer can safely be let in again."),
		about(hazard.LargeIDsForAll, filled,
			"From the switch on, every writer of %s gets snowflakes, so all must hold IDs in 64 bits. "+
				"Code that calls nextval on the key's sequence gets an error: have it call gormflake_next()."),
		about(hazard.MixedWriters, uncounted, "The key of %s has no auto-increment, so there is no counter to fence. "+
			"If old code takes the highest key plus one, stop it before the switch."))
	if s.plan.Layout.ShardBits > 0 {
		s.plan.warn(about(hazard.WrongShard, filled,
			"The default of the key of %s cannot see a row's shard key, so a writer that gives no ID gets one for "+
				"any shard, and a lookup by that ID can miss the row. Where a table is sharded by another column, "+
				"have such writers insert gormflake_next_for(that column's value) as the ID. "+
				"`gormflake migrate verify --shard-key TABLE.COLUMN` finds the rows of those that do not."))
	}
	return writeKeyChanges(ctx, s, changes)
}

// switched is the change that fences a key's counter.
func switched(k Key) keyChange {
	change := changeTo(journal.Switched, k, "Fence the counter of "+k.String()+", so that new rows get snowflakes")
	if k.Counter != nil {
		change.Fence = true
		if k.record.Stage != journal.Switched {
			change.record.Retired = k.Counter.Next
		}
	} else if was := k.record.Counter; k.From == journal.Switched && was != nil && was.Kind == schema.Sequence {
		change.Fence, change.Counter = true, ptr.To(*was) // the sequence was dropped, and the default with it
		change.Counter.Next = max(k.record.Retired, 1)
	}
	return change
}

// checkSequenceIsFree refuses to fence a sequence that another column would go on needing,
// or beside which a partition would go on counting by itself.
func checkSequenceIsFree(sel selection, k Key) error {
	for _, t := range sel.catalog.Descendants(k.name()) {
		if c := t.Column(k.Name); !t.Fenced && !sel.has(t) && c.Counter != nil && c.Counter.Name != k.Counter.Name {
			return fmt.Errorf("%s has a sequence of its own, so rows inserted straight into it would stay small: "+
				"give it the default of %s", c, k)
		}
	}
	for _, c := range sel.catalog.FilledBy(k.Counter.Name) {
		if !c.Table.Fenced && !c.Inherited && (!sel.has(c.Table) || c != refs.KeyOf(c.Table)) {
			return fmt.Errorf("%s shares its sequence with %s, whose inserts would fail after the switch: "+
				"prepare and switch both tables together, or give %[2]s a sequence of its own", k, c)
		}
	}
	return nil
}

// checkFenceIsOwn refuses to reopen a sequence that another switched table would go on sharing.
func checkFenceIsOwn(sel selection, change engine.KeyChange) error {
	if change.Fence || change.Counter == nil || change.Counter.Kind != schema.Sequence {
		return nil
	}
	for _, c := range sel.catalog.FilledBy(change.Counter.Name) {
		if !c.Table.Fenced || sel.has(c.Table) {
			continue
		}
		if k, err := keyOf(sel.inventory, c.Table); err == nil && k.From == journal.Switched {
			return fmt.Errorf("%s shares its sequence with %s, which is switched and would get small IDs again: "+
				"name both tables, or give %[1]s a sequence of its own", change.Column, k)
		}
	}
	return nil
}

// reopen says where a fenced counter goes on, if the change leaves that open.
func reopen(ctx context.Context, rows rowReader, change *keyChange) error {
	if !change.Column.Table.Fenced || change.Fence || change.Counter == nil || change.Next != 0 {
		return nil
	}
	// The record has the counter's position as of the plan, and rows went on arriving until the fence stood.
	from := change.Column.Counter.Next
	highest, err := rows.highest(ctx, change.Column, from, from+leap)
	change.Next = max(from, highest+1)
	return err
}
