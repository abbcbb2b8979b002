package migrate

import (
	"context"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/internal/space"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// planCounters keeps each table's legacy writers apart from the snowflakes, and
// from the legacy writers of other shards.
func (d *database) planCounters(ctx context.Context, s *spacePlan, slice int) error {
	// A database that changes its slice, as a clone does, or its layout has to move all its counters.
	for _, t := range d.recorded() {
		k, err := d.keyOf(t)
		if err == nil && k.from == StageEnabled && k.misplaced(s, slice) && !slices.ContainsFunc(d.keys, func(o *key) bool { return o.Table == t }) {
			d.keys = append(d.keys, k)
		}
	}
	var changes []keyChange
	var banded, unprotected, rowids, uncounted []schema.Name
	for _, k := range d.keys {
		change := keyChange{k: k, summary: "Let " + k.String() + " take 64-bit keys from the application", Counter: widened(k.Counter)}
		var group *[]schema.Name
		var err error
		switch k.record.Stage = StageNoBand; {
		case k.from == StageFinished:
			change = retire(k)
		case k.Counter == nil:
			group = &uncounted
		case k.Counter.Kind == schema.Highest:
			group = &rowids
		case d.job.request.NoBand && k.from != StageEnabled && k.Counter.Kind == schema.Dragged:
			group = &unprotected
		case d.job.request.NoBand && k.from != StageEnabled:
			k.record.Hi = k.Counter.Next + sequenceRange(s)
		case k.Counter.Kind == schema.Dragged:
			group, err = &banded, placeInBand(&change, s, slice)
		default:
			err = d.placeSequence(ctx, &change, s, slice)
		}
		if err != nil {
			return err
		}
		if group != nil && k.from != k.record.Stage {
			*group = append(*group, k.name())
		}
		changes = append(changes, change)
	}
	d.warnOfCounters(s, banded, unprotected, rowids, uncounted)
	return d.planKeys(ctx, changes)
}

// misplaced reports whether the key's recorded range belongs to another slice or layout.
func (k *key) misplaced(s *spacePlan, slice int) bool {
	lo, _ := space.Band(s.layout, slice)
	return k.record.Slice != slice || k.Counter != nil && k.Counter.Kind == schema.Dragged && k.record.Lo != lo
}

func (d *database) warnOfCounters(s *spacePlan, banded, unprotected, rowids, uncounted []schema.Name) {
	lo, _ := s.layout.Band()
	if len(banded) > 0 {
		javascript := ""
		if lo > 1<<53 {
			javascript = ", and JavaScript numbers round them"
		}
		d.job.warn("From the moment of apply, old code that inserts into %s gets IDs in the legacy band, from %d up. "+
			"32-bit integers cannot hold those%s. Such rows sort above every snowflake for good, which misleads ORDER BY id, db.Last and pollers of id > last.",
			engine.List(banded), lo, javascript)
		d.job.warn("So apply just before you deploy the code that writes snowflakes, and run finish after it. " +
			"To widen earlier, use --widen-only. If all writers switch at once, use --no-band.")
	}
	if len(unprotected) > 0 {
		d.job.warn("With --no-band, stop all old writers of %s before the first snowflake is written: their next ID would be that snowflake plus one, and collide.",
			engine.List(unprotected))
	}
	if len(rowids) > 0 {
		d.job.warn("Mixed writers are unsafe on %s: without the AUTOINCREMENT keyword there can be no legacy band, and an old writer's next ID is the "+
			"latest snowflake plus one. Stop all old writers before the first snowflake is written.", engine.List(rowids))
	}
	if len(uncounted) > 0 {
		d.job.warn("The key of %s has no auto-increment, so old code chooses its own. If that takes the highest plus one, stop it before the first snowflake is written.",
			engine.List(uncounted))
	}
}

// placeInBand moves a counter that snowflakes would drag along to above them all.
func placeInBand(change *keyChange, s *spacePlan, slice int) error {
	k := change.k
	lo, hi := space.Band(s.layout, slice)
	if k.Counter.Next > hi {
		return fmt.Errorf("the counter of %s is at %d, above this database's slice of the legacy band (%d to %d): "+
			"keep the layout that it was set for, or remove the row that put it there and set it back", k, k.Counter.Next, lo, hi)
	}
	if k.Counter.Next < lo {
		change.Next = lo
	}
	k.record.Stage, k.record.Slice, k.record.Lo, k.record.Hi = StageEnabled, slice, lo, hi
	change.summary = fmt.Sprintf("Move the counter of %s into the legacy band, to %d", k.name(), lo)
	return nil
}

// sequenceRange is the number of keys in a sequence's range. All slices together
// stay below 2^53 and, in the default layout, below the snowflakes of its first week.
func sequenceRange(s *spacePlan) int64 {
	lo, hi := space.Band(s.layout, 1)
	return min(1<<40, hi-lo+1)
}

// placeSequence gives a sequence a range below the snowflakes. That of a lone
// database stays where it is. Otherwise the keys are cut into blocks that go
// round the slices, and it takes its slice's first block above every shard's keys.
func (d *database) placeSequence(ctx context.Context, change *keyChange, s *spacePlan, slice int) error {
	k, size, today := change.k, sequenceRange(s), firstID(s.layout, s.now)
	r, next := &k.record, k.Counter.Next
	switch {
	case k.from == StageEnabled && r.Slice == slice:
	case slice == 1 && len(d.job.databases) == 1:
		r.Lo, r.Hi = 0, max(next, min(next+size, today))
	default:
		above := max(s.floors[k.name()], r.Floor) + size
		if next <= r.Hi {
			above = max(above, r.Hi)
		}
		const round = space.MaxSlices + 1
		block := above/size/round*round + int64(slice)
		if block < above/size || block == above/size && above >= 2*size {
			block += round
		}
		if r.Lo, r.Hi = block*size, (block+1)*size-1; r.Hi >= today {
			return fmt.Errorf("there is no room between the keys of %s and today's snowflakes for each shard's legacy writers: "+
				"switch all writers at once, with --no-band", k.name())
		}
		if err := d.checkSharers(k); err != nil {
			return err
		}
		d.job.warn("Each shard's sequences get a range of their own, from %d up, so that old writers of two shards never pick the same key. "+
			"From the moment of apply, 32-bit integers cannot hold those. To widen earlier, use --widen-only.", size)
	}
	r.Stage, r.Slice = StageEnabled, slice
	if r.Lo > 0 {
		change.Counter.Limit = 0
	}
	if next >= r.Lo && next <= r.Hi || next < 0 && r.Lo == 0 {
		return nil
	}
	highest, err := d.highest(ctx, k.Column, r.Lo, r.Hi)
	change.Next = max(r.Lo, highest+1)
	change.summary = fmt.Sprintf("Move the sequence of %s into this database's range, to %d", k.name(), change.Next)
	return err
}

// checkSharers refuses to move a sequence out of the reach of another column that it fills.
func (d *database) checkSharers(k *key) error {
	for _, t := range d.catalog.Tables {
		for _, c := range t.Columns {
			if c.Counter == nil || c.Counter.Name != k.Counter.Name || c.Wide {
				continue
			}
			if !slices.ContainsFunc(d.keys, func(o *key) bool { return slices.Contains(o.holders(), c) }) {
				return fmt.Errorf("%s shares its sequence with %s, which could not hold the new range: migrate both, or add --ref %[2]s=%s", k, c, k.name())
			}
		}
	}
	return nil
}
