package snowflake

import (
	"context"
	"errors"
	"fmt"

	"github.com/gormflake/gormflake/lease"
)

// ErrNoSpace means that neither a generator nor a migration has used the store yet.
var ErrNoSpace = errors.New("the store has no ID space yet")

// Space is what a program that issues no IDs needs to read those of an ID space.
type Space struct {
	Layout Layout
	// Floor is the highest key that the space's tables had when they were migrated or rolled back.
	Floor int64
}

// ReadSpace reads the ID space from the store that holds its leases. It writes
// nothing and takes no worker. Read it again after a table is migrated or
// rolled back, which can raise the floor.
func ReadSpace(ctx context.Context, store lease.Store) (Space, error) {
	record, err := store.Space(ctx)
	if err != nil {
		return Space{}, fmt.Errorf("snowflake: %w", err)
	}
	if record.Version == 0 {
		return Space{}, fmt.Errorf("snowflake: %w: use the store that the generators lease from", ErrNoSpace)
	}
	if err := checkHome(record); err != nil { // a member does not know the floor
		return Space{}, fmt.Errorf("snowflake: %w", err)
	}
	layout, err := recordedLayout(record)
	if err != nil {
		return Space{}, fmt.Errorf("snowflake: %w", err)
	}
	return Space{Layout: layout, Floor: record.Floor}, nil
}

// CarriesShard reports whether id is sure to be a snowflake with shard bits. It is
// false of the keys that auto-increment gave before or during a migration, and of
// those in the legacy band. Look for such a row on every shard.
//
// It errs on the side of false: the snowflakes just above the floor, 6 days' worth in
// the default layout and 3 months' in [JSSafe], cannot be told from such keys. Nor can it tell
// which call made an ID: one from [Generator.Next] carries a shard, but not that of any key.
func (s Space) CarriesShard(id int64) bool {
	if s.Layout.ShardBits == 0 {
		return false
	}
	// The floor is measured while counters still run, and a migration may then move each
	// database's counter up to a range of its own. There are 1,024 of those, each as wide as a
	// sixteenth of a slice of the band or 2^40 keys, whichever is less. The margin is twice their
	// sum, and no less than the 32 bits within which small ranges are cut.
	lo, hi := s.Layout.Band()
	margin := max(2*min((hi-lo)/16, 1<<50), 1<<32)
	return id > s.Floor && id-s.Floor > margin && id < lo
}

// CarriesShard is [Space.CarriesShard], with the floor as of the latest renewal. It does no I/O.
func (g *Generator) CarriesShard(id int64) bool {
	floor, _ := g.reach(0)
	return Space{Layout: g.layout, Floor: floor}.CarriesShard(id)
}
