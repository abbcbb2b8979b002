package planner

import (
	"context"
	"fmt"
	"math"

	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// Between prepare and switch, several databases may count for one table. If they
// would give the same numbers, each gets a range of its own below the snowflakes.

const (
	// minRange is the fewest keys worth giving to a database, to keep them within 32 bits.
	minRange = 1 << 24
	// farApart is a gap between two databases' keys that someone has left on purpose.
	farApart = 1_000_000
)

// ranges cuts the keys above base into blocks of one size, a block for each slice. The block
// before the first slice's stays empty, for the counters to go on in until they are moved.
type ranges struct{ base, size int64 }

func (r ranges) of(slice int) (lo, hi int64) {
	lo = r.base + int64(slice)*r.size
	return lo, lo + r.size - 1
}

// newRanges keeps the keys of all slices within 32 bits if it can, since old code may hold them so.
func newRanges(highest int64, slices int, wide int64) ranges {
	r := ranges{base: highest + 1}
	r.size = (math.MaxInt32 - r.base) / int64(max(16, 2*slices))
	if r.size < minRange {
		r.size = wide
	}
	return r
}

// counting is how one database numbers a table's rows.
type counting struct {
	rows rowReader
	key  *schema.Column
	next int64
	// step is the constant distance of its latest keys, or a divisor of their distances, and offset their remainder.
	step, offset int64
}

// collide reports whether two databases would give the same numbers. Rows below both counters say nothing of that.
func collide(ctx context.Context, a, b counting) (bool, error) {
	if a.next > b.next {
		a, b = b, a
	}
	if a.step > 1 && a.step == b.step && a.offset != b.offset { // interleaved
		return false, nil
	}
	taken, err := b.rows.lowest(ctx, b.key, a.next, b.next)
	return taken-a.next < farApart, b.rows.Wrap(err)
}

func anyCollide(ctx context.Context, all []counting) (bool, error) {
	for i, a := range all {
		for _, b := range all[:i] {
			if found, err := collide(ctx, a, b); found || err != nil {
				return found, err
			}
		}
	}
	return false, nil
}

// readCounting takes a table that has gone on to snowflakes as it was then, since its rows keep their numbers.
func readCounting(ctx context.Context, rows rowReader, k Key) (c counting, err error) {
	c = counting{rows: rows, key: k.Column, next: k.record.Floor + 1}
	if !k.takesSnowflakes() {
		c.next = k.Counter.Next
	}
	latest, err := rows.latest(ctx, k.Column, 1, c.next, 32)
	for i := 1; i < len(latest) && len(latest) > 2; i++ {
		for distance := latest[i-1] - latest[i]; distance != 0; {
			c.step, distance = distance, c.step%distance
		}
		c.offset = latest[0] % c.step
	}
	return c, err
}

// addSwitched adds a database's tables that take snowflakes while other databases still count for them.
func addSwitched(ctx context.Context, s *Script, countings map[schema.Name][]counting) error {
	for _, k := range s.Keys {
		if !k.takesSnowflakes() || k.record.Floor == 0 || countings[k.name()] == nil {
			continue
		}
		c, err := readCounting(ctx, s.rows(), k)
		if err != nil {
			return err
		}
		countings[k.name()] = append(countings[k.name()], c)
	}
	return nil
}

// findRanges returns the ranges of the tables that have them or need them.
func findRanges(ctx context.Context, p *Plan, keys map[*Script][]Key, shared sharedSpace) (
	map[schema.Name]ranges, error,
) {
	found, highest, countings := map[schema.Name]ranges{}, map[schema.Name]int64{}, map[schema.Name][]counting{}
	err := p.each(func(s *Script) error {
		for _, k := range keys[s] {
			if r := k.record; r.Lo > 0 {
				size := r.Hi - r.Lo + 1
				found[k.name()] = ranges{r.Lo - int64(r.Slice)*size, size}
			}
			if k.Counter == nil || !s.Several {
				continue
			}
			c, err := readCounting(ctx, s.rows(), k)
			if err != nil {
				return err
			}
			highest[k.name()] = max(highest[k.name()], shared.floors[k.name()], c.next)
			countings[k.name()] = append(countings[k.name()], c)
		}
		return nil
	})
	if err == nil {
		err = p.each(func(s *Script) error { return addSwitched(ctx, s, countings) })
	}
	if err != nil {
		return nil, err
	}
	last := 1
	for _, slice := range shared.slices {
		last = max(last, slice)
	}
	for name, all := range countings {
		needed, err := anyCollide(ctx, all)
		if err != nil {
			return nil, err
		}
		if _, has := found[name]; needed && !has {
			found[name] = newRanges(highest[name], last, sequenceRange(shared.layout))
		}
	}
	// A counter cannot go below its rows, so one that is past its range makes all start again above it.
	for s, own := range keys {
		for _, k := range own {
			r, has := found[k.name()]
			if _, hi := r.of(shared.slices[s.Session]); has && k.Counter != nil && k.Counter.Next > hi &&
				k.Counter.Next <= lastSmall(k) {
				_, inUse := r.of(shared.handedOut) // also by databases that are not given
				above := max(highest[k.name()], k.Counter.Next, inUse)
				found[k.name()] = newRanges(above, last, sequenceRange(shared.layout))
			}
		}
	}
	for name, r := range found {
		if _, hi := r.of(last); hi >= shared.today() {
			return nil, fmt.Errorf("there is no room between the keys of %s and today's snowflakes for each database "+
				"to count in: switch all writers at once, with `gormflake migrate apply --no-band`", name)
		}
	}
	return found, nil
}

// placeInRange moves a counter into its database's range, unless it is there.
func placeInRange(ctx context.Context, s *Script, change *keyChange, k Key, r ranges, slice int) error {
	if k.Counter == nil {
		return nil
	}
	if k.Counter.Kind == schema.Highest {
		s.plan.warn(hazard.ShardsOverlap.On(k.name().String(),
			"The databases give the same numbers to new rows of "+k.name().String()+" until the switch: "+
				"without the AUTOINCREMENT keyword its counter cannot be moved."))
		return nil
	}
	lo, hi := r.of(slice)
	change.record.Slice, change.record.Lo, change.record.Hi = slice, lo, hi
	if k.Counter.Kind == schema.Sequence && k.Counter.Limit < hi {
		change.Counter.Limit = 0
	}
	if k.Counter.Next >= lo {
		return nil
	}
	warning := "Several databases would give the same numbers to new rows of " + k.name().String() +
		". So each counts in a slice of its own, below the snowflakes, until the switch."
	if hi > math.MaxInt32 {
		warning += " 32-bit integers cannot hold those numbers."
		if k.Counter.Kind == schema.Sequence {
			if err := checkSharers(s.selection, k); err != nil {
				return err
			}
		}
	}
	s.plan.warn(hazard.ShardsOverlap.On(k.name().String(), warning))
	highest, err := s.rows().highest(ctx, k.Column, lo, hi)
	change.Next = max(lo, highest+1)
	change.summary = fmt.Sprintf("Move the counter of %s into this database's slice, to %d", k.name(), change.Next)
	return err
}
