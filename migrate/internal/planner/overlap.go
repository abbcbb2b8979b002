package planner

import (
	"context"
	"fmt"
	"math"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// oldKeys is the range of the keys that a table had in one database before its first snowflake.
type oldKeys struct {
	rows   rowReader
	key    *schema.Column
	lo, hi int64
}

// warnOfOverlap says which tables have old keys that several databases may share.
// It reads the ends of each key's index and a sample, and leaves the full count to verify.
func warnOfOverlap(ctx context.Context, p *Plan) error {
	if len(p.Scripts) < 2 {
		return nil
	}
	var names []schema.Name
	byTable := map[schema.Name][]oldKeys{}
	err := p.each(func(s *Script) error {
		for _, k := range s.Keys {
			old, err := readOldKeys(ctx, s.rows(), k)
			if err != nil {
				return err
			}
			if old.hi == 0 {
				continue
			}
			if byTable[k.name()] == nil {
				names = append(names, k.name())
			}
			byTable[k.name()] = append(byTable[k.name()], old)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, name := range names {
		warning, err := overlapWarning(ctx, name, byTable[name])
		if err != nil {
			return err
		}
		p.warn(warning)
	}
	return nil
}

func readOldKeys(ctx context.Context, rows rowReader, k Key) (old oldKeys, err error) {
	old = oldKeys{rows: rows, key: k.Column, hi: math.MaxInt64}
	if k.takesSnowflakes() {
		old.hi = k.record.Floor
	}
	old.hi, err = rows.highest(ctx, k.Column, 1, old.hi)
	if err == nil && old.hi > 0 {
		old.lo, err = rows.lowest(ctx, k.Column, 1, old.hi)
	}
	return old, err
}

// shared returns the part of the range that lies within the reach of other databases, or 0 and 0.
func (o oldKeys) shared(all []oldKeys) (lo, hi int64) {
	for _, other := range all {
		if other.key == o.key || other.hi < o.lo || other.lo > o.hi {
			continue
		}
		if from := max(o.lo, other.lo); lo == 0 || from < lo {
			lo = from
		}
		hi = max(hi, min(o.hi, other.hi))
	}
	return lo, hi
}

// overlapWarning samples the ranges that overlap, because shards that count in turns share no key.
func overlapWarning(ctx context.Context, table schema.Name, all []oldKeys) (hazard.Hazard, error) {
	var databases []string
	var example string
	from, to, readAll := int64(math.MaxInt64), int64(0), true
	holders := map[int64]string{}
	for _, o := range all {
		lo, hi := o.shared(all)
		if hi == 0 {
			continue
		}
		databases, from, to = append(databases, o.rows.Name), min(from, lo), max(to, hi)
		if example != "" {
			continue
		}
		keys, err := o.rows.latest(ctx, o.key, lo, hi, sampleRows)
		if err != nil {
			return hazard.Hazard{}, o.rows.Wrap(err)
		}
		readAll = readAll && len(keys) < sampleRows
		for _, key := range keys {
			if holder, found := holders[key]; found {
				example = fmt.Sprintf("%d is in both %s and %s", key, holder, o.rows.Name)
				break
			}
			holders[key] = o.rows.Name
		}
	}
	switch {
	case example != "":
		return hazard.OldKeysOverlap.On(table.String(), fmt.Sprintf("The old keys of %s overlap between %d and %d: %s. "+
			"Old rows keep their keys, so find them by their shard too, and give one side's rows other keys before "+
			"you merge shards or move such rows. After a clone, delete each row from the shard that it does not "+
			"belong to. `gormflake migrate verify` counts them.", table, from, to, example)), nil
	case !readAll:
		return hazard.OldKeysInterleave.On(table.String(), fmt.Sprintf("The old keys of %s have ranges that overlap "+
			"between %d and %d in %s, though a sample found no key twice. Run `gormflake migrate verify`, which "+
			"compares them all, before you merge shards or move rows.", table, from, to, engine.List(databases))), nil
	}
	return hazard.Hazard{}, nil
}
