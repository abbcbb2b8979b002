package planner

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/space"
	"github.com/gormflake/gormflake/snowflake"
)

// Space.CarriesShard leaves a margin above the floor, which has to cover every range that a counter can be given.
func TestNoCountersRangeLooksAsIfItCarriedAShard(t *testing.T) {
	for _, text := range []string{
		"default,worker=8,sequence=10,shard=4", "jssafe,worker=4,sequence=7,shard=4",
		"jssafe,tick=1s,time=31,worker=2,sequence=4,shard=2",
	} {
		layout, err := snowflake.ParseLayout(text)
		require.NoError(t, err)
		size := sequenceRange(layout)
		for _, floor := range []int64{0, 5000, 1 << 31, size, 7*size + 1, 1 << 50} {
			ids := snowflake.Space{Layout: layout, Floor: floor}
			for slice := 1; slice <= space.MaxSlices; slice++ {
				_, prepared := newRanges(floor, slice, size).of(slice)
				require.False(t, ids.CarriesShard(prepared), "%s: slice %d above %d", text, slice, floor)
				enabled := firstBlock(slice, size, floor+size) + size - 1
				require.False(t, ids.CarriesShard(enabled), "%s: slice %d above %d", text, slice, floor)
			}
		}
	}
}
