package migrate_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
)

func TestShardsThatWereRolledBackFromTheBandCanBePrepared(t *testing.T) {
	parallel(t, func(t *testing.T, first *testdb.DB) {
		loadWide(t, first, shop)
		second := clone(t, first)
		apply(t, orders, first, second)
		last := []int64{legacyID(t, first), legacyID(t, second)}
		apply(t, as(migrate.Rollback, orders), first, second)

		warnings := warningsOf(apply(t, as(migrate.Prepare, orders), first, second))
		if first.Engine != dialect.Postgres { // a sequence never was in the band
			assert.Contains(t, warnings, "migrate rekey")
		}
		assert.Equal(t, []int64{last[0] + 1, last[1] + 1}, []int64{legacyID(t, first), legacyID(t, second)})
	})
}

func TestAShardsSequenceReturnsToItsRangeAfterASwitch(t *testing.T) {
	parallel(t, func(t *testing.T, first *testdb.DB) {
		load(t, first, shop)
		second := clone(t, first)
		apply(t, orders, first, second)
		last := legacyID(t, second)
		apply(t, forceSwitch, first, second)
		apply(t, orders, first, second)
		assert.Equal(t, last+1, legacyID(t, second), "new ranges soon reach the snowflakes, and bar the way back")
	}, dialect.Postgres)
}
