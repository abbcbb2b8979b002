package planner

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/internal/space"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/rekey"
	"github.com/gormflake/gormflake/migrate/internal/schema"
	"github.com/gormflake/gormflake/snowflake"
)

// writeCounters keeps each table's legacy writers apart from the snowflakes, and
// from the legacy writers of other shards.
func writeCounters(ctx context.Context, j job, s *Script, shared sharedSpace) error {
	slice := shared.slices[s.Session]
	// A database that changes its slice, as a clone does, or its layout has to move all its counters.
	for _, t := range s.recorded() {
		k, err := keyOf(s.inventory, t)
		if err == nil && k.From == journal.Enabled && misplaced(k, shared.layout, slice) && !s.has(t) {
			s.addKey(k)
		}
	}
	var changes []keyChange
	var banded, unprotected, rowids, uncounted []schema.Name
	for _, k := range s.Keys {
		change := changeTo(journal.NoBand, k, "Let "+k.String()+" take 64-bit keys from the application")
		if change.Counter != nil {
			change.Counter.Always = false
		}
		var list *[]schema.Name
		var err error
		switch noBand := j.NoBand && k.From != journal.Enabled; {
		case k.From == journal.Finished:
			change = finished(k)
		case k.Counter == nil:
			list = &uncounted
		case k.Counter.Kind == schema.Highest:
			list = &rowids
		case noBand && k.Counter.Kind == schema.Dragged:
			list = &unprotected
		case noBand:
			change.record.Hi = k.Counter.Next + sequenceRange(shared.layout)
		case k.Counter.Kind == schema.Dragged:
			list, err = &banded, placeInBand(ctx, s, &change, k, shared.layout, slice)
		default:
			err = placeSequence(ctx, s, &change, k, shared)
		}
		if err != nil {
			return err
		}
		if list != nil && k.From != change.record.Stage {
			*list = append(*list, k.name())
		}
		changes = append(changes, change)
	}
	later := s.plan.Warnings
	s.plan.Warnings = bandWarnings(shared.layout, banded)
	s.plan.warn(later...)
	s.plan.warn(
		about(hazard.MixedWriters, unprotected,
			"With --no-band, stop all old writers of %s before the first snowflake is written: "+
				"their next ID would be that snowflake plus one, and collide."),
		about(hazard.MixedWriters, rowids,
			"Mixed writers are unsafe on %s: without the AUTOINCREMENT keyword there can be no legacy band, "+
				"and an old writer's next ID is the latest snowflake plus one. "+
				"Stop all old writers before the first snowflake is written."),
		about(hazard.MixedWriters, uncounted, "The key of %s has no auto-increment, so old code chooses its own. "+
			"If that takes the highest plus one, stop it before the first snowflake is written."))
	return writeKeyChanges(ctx, s, changes)
}

// misplaced reports whether the key's counter or its recorded range belongs to another slice or layout.
func misplaced(k Key, layout snowflake.Layout, slice int) bool {
	lo, _ := space.Band(layout, slice)
	return k.record.Slice != slice || ForeignSlice(k, layout) != 0 ||
		k.Counter != nil && k.Counter.Kind == schema.Dragged && k.record.Lo != lo
}

// bandWarnings returns what the band does to readers. These come before all others.
func bandWarnings(layout snowflake.Layout, tables []schema.Name) []hazard.Hazard {
	if len(tables) == 0 {
		return nil
	}
	lo, _ := layout.Band()
	javascript := ""
	if lo > 1<<53 {
		javascript = ", and JavaScript numbers round them to the IDs of other rows, unless the layout is jssafe"
	}
	band := fmt.Sprintf("From the moment of apply, old code that inserts into %s gets IDs in the legacy band, "+
		"from %d up. 32-bit integers cannot hold those%s. Such rows sort above every snowflake "+
		"for good, which misleads ORDER BY id, db.Last and pollers of id > last. "+
		"If all writers can be changed, `gormflake migrate prepare` and `switch` avoid that, "+
		"with --layout jssafe where IDs reach browsers as numbers.", engine.List(tables), lo, javascript)
	return []hazard.Hazard{
		hazard.New(hazard.LegacyBand, tables, band),
		hazard.Timing.On("", "Apply just before you deploy the code that writes snowflakes, and run finish after it. "+
			"To widen earlier, use --widen-only."),
	}
}

// placeInBand moves a counter that snowflakes would drag along to above them all.
func placeInBand(ctx context.Context, s *Script, change *keyChange, k Key, layout snowflake.Layout, slice int) error {
	lo, hi := space.Band(layout, slice)
	if k.Counter.Next > hi {
		return fmt.Errorf("the counter of %s is at %d, above this database's slice of the legacy band (%d to %d): "+
			"keep the layout that it was set for, or remove the row that put it there and set it back",
			k, k.Counter.Next, lo, hi)
	}
	if k.Table.Fenced && hi < math.MaxInt64 { // the fence hides that such a row would drag the counter along
		above, err := s.rows().highest(ctx, k.Column, hi+1, math.MaxInt64)
		if err != nil {
			return err
		}
		if above != 0 {
			return fmt.Errorf("%s holds %d, above this database's slice of the legacy band, so its counter cannot "+
				"go there: give that row another key, with `gormflake migrate rekey` if it is in the band", k, above)
		}
	}
	var rekeyed int64
	if s.hasRekeyed {
		var err error
		rekeyed, _, err = rekey.Highest(ctx, s.Session, k.name(), lo, hi)
		if err != nil {
			return err
		}
	}
	lowest := max(lo, rekeyed+1) // links outside the database still mean the rows that had those IDs
	if k.Counter.Next < lowest || k.Table.Fenced {
		change.Next = max(lowest, k.Counter.Next)
	}
	change.record.Stage, change.record.Slice, change.record.Lo, change.record.Hi = journal.Enabled, slice, lo, hi
	change.summary = fmt.Sprintf("Move the counter of %s into the legacy band, to %d", k.name(), lowest)
	return nil
}

// sequenceRange is the number of keys in a sequence's range. All slices together
// stay below 2^53 and, in the default layout, below the snowflakes of its first week.
func sequenceRange(layout snowflake.Layout) int64 {
	lo, hi := space.Band(layout, 1)
	if layout.ShardBits > 0 { // CarriesShard is false wherever a range can be, so these take less room
		return min(1<<40, (hi-lo)/16+1)
	}
	return min(1<<40, hi-lo+1)
}

// firstBlock cuts the keys into blocks of a size that go round the slices, and
// returns where a slice's first block at or above a key starts.
func firstBlock(slice int, size, above int64) int64 {
	const round = space.MaxSlices + 1
	block := above/size/round*round + int64(slice)
	if block < above/size || block == above/size && above >= 2*size {
		block += round
	}
	return block * size
}

// placeSequence gives a sequence a range below the snowflakes. That of a lone database
// stays where it is. Otherwise it takes its slice's first block above every shard's keys.
func placeSequence(ctx context.Context, s *Script, change *keyChange, k Key, shared sharedSpace) error {
	slice, size, today := shared.slices[s.Session], sequenceRange(shared.layout), shared.today()
	r, next := &change.record, k.Counter.Next
	switch {
	case k.From == journal.Enabled && r.Slice == slice:
	case k.From == journal.Switched && r.Lo > 0 && r.Lo == firstBlock(slice, size, r.Lo-1): // it had that before
	case slice == 1 && !s.Several:
		r.Lo, r.Hi = 0, max(next, min(next+size, today))
	default:
		above := max(shared.floors[k.name()], r.Floor) + size
		if next <= r.Hi {
			above = max(above, r.Hi)
		}
		r.Lo = firstBlock(slice, size, above)
		r.Hi = r.Lo + size - 1
		if r.Hi >= today {
			return fmt.Errorf("there is no room between the keys of %s and today's snowflakes for each shard's "+
				"legacy writers: switch all writers at once, with --no-band", k.name())
		}
		if err := checkSharers(s.selection, k); err != nil {
			return err
		}
		s.plan.warn(hazard.LargeIDsForAll.On("",
			fmt.Sprintf("Each shard's sequences get a range of their own, from %d up, "+
				"so that old writers of two shards never pick the same key. From the moment of apply, "+
				"32-bit integers cannot hold those. To widen earlier, use --widen-only.", size)))
	}
	r.Stage, r.Slice = journal.Enabled, slice
	if r.Lo > 0 {
		change.Counter.Limit = 0
	}
	if next >= r.Lo && next <= r.Hi || next < 0 && r.Lo == 0 {
		return nil
	}
	highest, err := s.rows().highest(ctx, k.Column, r.Lo, r.Hi)
	change.Next = max(r.Lo, highest+1)
	change.summary = fmt.Sprintf("Move the sequence of %s into this database's range, to %d", k.name(), change.Next)
	return err
}

// checkSharers refuses to move a sequence out of the reach of another column that it fills.
func checkSharers(sel selection, k Key) error {
	for _, c := range sel.catalog.FilledBy(k.Counter.Name) {
		holds := func(o Key) bool { return slices.Contains(o.holders(), c) }
		if !c.Wide && c != k.Column && !slices.ContainsFunc(sel.Keys, holds) {
			return fmt.Errorf("%s shares its sequence with %s, which could not hold the new range: "+
				"migrate both, or add --ref %[2]s=%s", k, c, k.name())
		}
	}
	return nil
}
