package migrate_test

import (
	"fmt"
	"strings"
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

func TestANewShardCountsAboveTheRowsOfASwitchedOne(t *testing.T) {
	parallel(t, func(t *testing.T, first *testdb.DB) {
		second := testdb.New(t, first.Engine)
		loadWide(t, first, shop)
		loadWide(t, second, strings.Split(shop, "INSERT")[0])
		apply(t, prepareJSSafe, first)
		apply(t, forceSwitch, first)
		apply(t, prepareJSSafe, first, second)
		assert.Greater(t, legacyID(t, second), first.Int(t, "SELECT MAX(id) FROM orders"))
		assert.True(t, planOf(t, prepareJSSafe, first, second).Empty())
	})
}

func TestPrepareSaysWhatBecomesOfAnotherGeneratorsKeys(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		loadWide(t, db, shop)
		insertOrder(t, db, 600_000_000_000_000)
		assert.Contains(t, warningsOf(apply(t, prepareJSSafe, db)), "another generator")
		insertOrder(t, db, 600_100_000_000_000)
		assert.Contains(t, fmt.Sprint(statusOf(t, db, "orders").Drift), "migrate switch")
	}, dialect.SQLite)
}

func TestFinishOfAllTakesPreparedTablesThatOnlyOneShardHas(t *testing.T) {
	parallel(t, func(t *testing.T, first *testdb.DB) {
		second := testdb.New(t, first.Engine)
		load(t, first, shop)
		second.Run(t, "CREATE TABLE notes (id integer PRIMARY KEY AUTOINCREMENT)")
		apply(t, migrate.Request{Action: migrate.Prepare, All: true, Layout: prepareJSSafe.Layout}, first, second)

		alone := statusOf(t, second, "notes").Writers.String()
		assert.NotContains(t, alone, "No process runs", "the leases are out of its sight")

		apply(t, migrate.Request{Action: migrate.Finish, All: true}, first, second)
		assert.Equal(t, migrate.StageFinished, statusOf(t, second, "notes").Stage)
	}, dialect.SQLite)
}
