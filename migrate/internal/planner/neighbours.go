package planner

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/internal/dialect/catalog"
	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/internal/space"
	"github.com/gormflake/gormflake/migrate/internal/engine"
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

// countsWithoutRange reports whether prepare has left a counter where it was, and a row can drag it.
func (k Key) countsWithoutRange() bool {
	return k.From == journal.Prepared && k.record.Lo == 0 && !k.Table.Fenced && !k.Overshoots() &&
		k.Counter != nil && k.Counter.Kind == schema.Dragged
}

// NearKey returns a key that the holder has given, or gives next, and that k's counter is about to reach, or 0.
// That is how a moved row shows in shards that were too far apart to get ranges. s is the holder's database.
func NearKey(ctx context.Context, k, holder Key, s *engine.Session) (int64, error) {
	if !k.countsWithoutRange() || !holder.countsWithoutRange() || k.Counter.Next > holder.Counter.Next {
		return 0, nil
	}
	step, err := catalog.Table{DB: s.Conn, Engine: s.Dialect}.CounterStep(ctx)
	if err != nil || step > 1 { // they count in turns
		return 0, err
	}
	taken, err := rowReader{s}.lowest(ctx, holder.Column, k.Counter.Next, holder.Counter.Next)
	taken = cmp.Or(taken, holder.Counter.Next)
	if err != nil || taken-k.Counter.Next >= farApart/10 {
		return 0, err
	}
	return taken, nil
}

// findCloseNeighbour is findIntruder for a counter that has no range.
func findCloseNeighbour(ctx context.Context, k shardKey, all []shardKey) (string, error) {
	for _, other := range all {
		if other.rows == k.rows {
			continue
		}
		id, err := NearKey(ctx, k.Key, other.Key, other.rows.Session)
		if err != nil {
			return "", other.rows.Wrap(err)
		}
		if id != 0 {
			return fmt.Sprintf("the counter is at %d, and %s counts on from %d", k.Counter.Next, other.rows.Name, id), nil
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
				// After a run that was cut off, only the owner's table may still name the slice.
				owns := func(other shardKey) bool { return other.record.Slice == slice }
				if !slices.Contains(given, slice) && !slices.ContainsFunc(byTable[k.name()], owns) && !j.Force {
					return nil, absentOwnerError(s, k, slice)
				}
				needed = true
				p.warn(strayCounterWarning(s, k, slice))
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

// absentOwnerError refuses half a repair, after which neither database alone would show that IDs still repeat.
// No record says which slices have been left for good, so only the user can tell that none is absent.
func absentOwnerError(s *Script, k Key, slice int) error {
	return fmt.Errorf("the counter of %s%s stands in slice %d, whose database is not given and would go on to "+
		"repeat the IDs from there: run the command again with a --dsn for every shard. If you have given them all, "+
		"the slice is one that a shard has left: add --force", k.name(), s.where(), slice)
}

func strayCounterWarning(s *Script, k Key, slice int) hazard.Hazard {
	return hazard.SharedSlice.On(k.name().String(), fmt.Sprintf("The counter of %s%s stands in slice %d, which is "+
		"another database's. Moving rows between shards does that: switch the table before you move more, since no "+
		"row can drag a fenced counter.", k.name(), s.where(), slice))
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
	byTable, drifted := map[string][]shardKey{}, map[string]bool{}
	for _, t := range all {
		drifted[t.Table] = drifted[t.Table] || len(t.Drift) > 0
		if t.key.Column != nil {
			byTable[t.Table] = append(byTable[t.Table], t.key)
		}
	}
	for i, t := range all {
		var intruder string
		var err error
		switch {
		case t.key.Column == nil:
		case t.key.Counts():
			intruder, err = findIntruder(ctx, t.key, byTable[t.Table])
		case !drifted[t.Table]: // a clone has been reported as such, with its own remedy
			intruder, err = findCloseNeighbour(ctx, t.key, byTable[t.Table])
		}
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
