package planner

import (
	"context"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/internal/space"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/schema"
	"github.com/gormflake/gormflake/snowflake"
)

// A row that moves to another shard can drag that shard's counter into the slice that the row came from. The
// counter cannot go back below the row, and by then it may have given IDs that the slice's owner has yet to
// reach. So both databases leave that slice for good, and each takes a new one above all others.

// shardKey is a table's key in one of several databases.
type shardKey struct {
	Key
	rows rowReader
}

// hasRange reports whether the key has a counter, and a range that the counter should keep to.
func (k Key) hasRange() bool { return k.Counter != nil && k.record.Slice != 0 && k.record.Hi > 0 }

// Counts reports whether the key's counter is open and has such a range.
func (k Key) Counts() bool {
	return k.hasRange() && !k.Table.Fenced && (k.From == journal.Enabled || k.From == journal.Prepared)
}

func (k Key) inRange(id int64) bool { return k.record.Lo <= id && id <= k.record.Hi }

// ForeignSlice returns the other slice in which the key's counter stands, or 0.
func ForeignSlice(k Key, layout snowflake.Layout) int {
	if !k.Counts() || k.inRange(k.Counter.Next) {
		return 0
	}
	r, size := k.record, sequenceRange(layout)
	var base int64 // where the slice before the first would start
	if r.Lo > 0 {
		size = r.Hi - r.Lo + 1
		base = r.Lo - int64(r.Slice)*size
	}
	slice := (k.Counter.Next - base) / size
	if slice < 1 || slice > space.MaxSlices || int(slice) == r.Slice {
		return 0
	}
	return int(slice)
}

// Overshoots reports whether the key's open counter has been dragged or set past the keys that are its to give.
func (k Key) Overshoots() bool {
	if k.From == journal.Prepared && k.Counter != nil && k.Counter.Next > lastSmall(k) {
		return true
	}
	return k.Counts() && k.Counter.Next > k.record.Hi
}

// findIntruder says which other database has IDs, or is giving IDs, that the owner's counter has yet to give.
func findIntruder(ctx context.Context, owner shardKey, all []shardKey) (string, error) {
	from := owner.record.Lo
	if owner.inRange(owner.Counter.Next) {
		from = owner.Counter.Next
	}
	for _, other := range all {
		if other.rows == owner.rows {
			continue
		}
		if other.Counts() && !other.inRange(other.Counter.Next) && owner.inRange(other.Counter.Next) {
			return "the counter in " + other.rows.Name + " stands in the slice of " + owner.rows.Name, nil
		}
		theirs, err := other.rows.highest(ctx, other.Column, from, owner.record.Hi)
		if err != nil {
			return "", other.rows.Wrap(err)
		}
		if theirs == 0 {
			continue
		}
		// The counter has gone on since it was read, and a row that it gave meanwhile may have been copied.
		own, err := owner.rows.highest(ctx, owner.Column, from, owner.record.Hi)
		if err != nil {
			return "", owner.rows.Wrap(err)
		}
		if theirs > own {
			const ahead = "%s holds %d, which the counter in %s has yet to give"
			return fmt.Sprintf(ahead, other.rows.Name, theirs, owner.rows.Name), nil
		}
	}
	return "", nil
}

// findReslices returns the databases, by index, that need a new slice.
func findReslices(ctx context.Context, j job, p *Plan, shared sharedSpace) (reslice []int, err error) {
	byTable := map[schema.Name][]shardKey{}
	var given []int
	for i, s := range p.Scripts {
		given = append(given, shared.survey.Record(i).Slice)
		for _, t := range s.catalog.Tables {
			if k, err := keyOf(s.inventory, t); err == nil {
				byTable[t.Name] = append(byTable[t.Name], shardKey{k, s.rows()})
			}
		}
	}
	for i, s := range p.Scripts {
		placed := j.placedKeys(s, given[i])
		needed := given[i] != 0 && outgrows(slices.Concat(s.Keys, placed), shared.layout, given[i])
		for _, k := range placed {
			if slice := ForeignSlice(k, shared.layout); slice != 0 && slice <= shared.handedOut {
				p.warn(strayCounterWarning(s, k, slice, slices.Contains(given, slice)))
			}
			intruder, err := findIntruder(ctx, shardKey{k, s.rows()}, byTable[k.name()])
			if err != nil {
				return nil, err
			}
			if intruder != "" {
				needed = true
				p.warn(hazard.SharedSlice.On(k.name().String(), fmt.Sprintf("For %s, %s. So the latter takes a new "+
					"slice. Run `gormflake migrate verify` afterwards, to find IDs that both have given.",
					k.name(), intruder)))
			}
		}
		if needed {
			reslice = append(reslice, i)
		}
	}
	return reslice, nil
}

// placedKeys returns the keys that count in the database's slice, or are to count
// there again, and whose counters the action would move to a new one.
func (j job) placedKeys(s *Script, slice int) (keys []Key) {
	for _, t := range s.recorded() {
		k, err := keyOf(s.inventory, t)
		if err != nil || !k.hasRange() || k.record.Slice != slice || j.Action == Switch || j.Action == Finish {
			continue
		}
		banded := k.From == journal.Enabled || k.From == journal.Switched && s.has(t)
		if k.From == journal.Prepared || banded && j.Action != Prepare {
			keys = append(keys, k)
		}
	}
	return keys
}

func strayCounterWarning(s *Script, k Key, slice int, ownerIsGiven bool) hazard.Hazard {
	text := fmt.Sprintf("The counter of %s%s stands in slice %d, which is another database's. ",
		k.name(), s.where(), slice)
	if !ownerIsGiven {
		text += "That one is not given, and its counter may yet reach IDs that this one has given: " +
			"run the command again with every shard. "
	}
	return hazard.SharedSlice.On(k.name().String(), text+"Moving rows between shards does that: "+
		"switch the table before you move more, since no row can drag a fenced counter.")
}

// outgrows reports whether a row from another shard has dragged a counter past the database's slice.
func outgrows(keys []Key, layout snowflake.Layout, slice int) bool {
	_, hi := space.Band(layout, slice)
	return slices.ContainsFunc(keys, func(k Key) bool {
		return k.Counter != nil && k.Counter.Kind == schema.Dragged && k.Counter.Next > hi
	})
}

// addIntruders adds to the tables' drift what only the comparison of several databases shows.
func addIntruders(ctx context.Context, all []TableStatus) error {
	byTable := map[string][]shardKey{}
	for _, t := range all {
		if t.key.Column != nil {
			byTable[t.Table] = append(byTable[t.Table], t.key)
		}
	}
	for i, t := range all {
		if t.key.Column == nil || !t.key.Counts() {
			continue
		}
		intruder, err := findIntruder(ctx, t.key, byTable[t.Table])
		if err != nil {
			return err
		}
		if intruder != "" {
			all[i].Drift = append(all[i].Drift,
				intruder+", so both give the same IDs: run "+repairs[t.Stage]+" with every shard")
		}
	}
	return nil
}
