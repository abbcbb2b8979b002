package migrate_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/ptr"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/migrate/internal/migratetest"
	"github.com/gormflake/gormflake/snowflake"
)

var (
	prepareJSSafe = migrate.Request{Action: migrate.Prepare, Tables: orders.Tables, Layout: ptr.To(snowflake.JSSafe())}
	forceSwitch   = migrate.Request{Action: migrate.Switch, Tables: orders.Tables, Force: true}
)

func TestPrepareIsNotNoticedAndRollsBackExactly(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, fragile)
		before := migratetest.Schema(t, db)
		refuses(t, db, as(migrate.Prepare, orders), "--layout jssafe", "--layout default")
		refuses(t, db, forceSwitch, "stage legacy", "migrate prepare")
		refuses(t, db, migrate.Request{Action: migrate.Switch, All: true}, "no table", "migrate prepare")

		plan := apply(t, prepareJSSafe, db)
		assert.Equal(t, snowflake.JSSafe().String(), spaceOf(t, db).Layout)
		assert.Equal(t, migrate.StagePrepared, plan.Databases[0].Tables[0].To)
		if db.Engine != dialect.SQLite {
			assert.Equal(t, 4, strings.Count(fmt.Sprint(migratetest.Tables(t, db)), "gormflake_"))
			assert.Equal(t, 4, strings.Count(plan.String(), "GRANT SELECT"))
		}
		assert.EqualValues(t, 4, legacyID(t, db))
		assert.True(t, planOf(t, as(migrate.Prepare, orders), db).Empty(), "new rows and no layout are no change")
		assert.True(t, planOf(t, migrate.Request{Tables: orders.Tables, WidenOnly: true}, db).Empty())
		refuses(t, db, migrate.Request{Tables: orders.Tables, NoBand: true}, "migrate switch")

		apply(t, as(migrate.Rollback, orders), db)
		assert.Equal(t, before, migratetest.Schema(t, db))
		assert.EqualValues(t, 5, legacyID(t, db))
	})
}

func TestASnowflakeThatComesTooEarlyIsDrift(t *testing.T) {
	t.Parallel()
	widen := migrate.Request{Tables: orders.Tables, WidenOnly: true}
	for name, request := range map[string]migrate.Request{"prepared": prepareJSSafe, "widened": widen} {
		t.Run(name, func(t *testing.T) {
			parallel(t, func(t *testing.T, db *testdb.DB) {
				load(t, db, shop)
				apply(t, request, db)
				insertOrder(t, db, 600_000_000_000_000)
				assert.Contains(t, fmt.Sprint(statusOf(t, db, "orders").Drift), "600000000000000, a snowflake")
				refuses(t, db, request, "600000000000000", "delete them")
				db.Run(t, "DELETE FROM orders WHERE id > 3")
				apply(t, request, db)
				noDrift(t, db)
				assert.EqualValues(t, 4, legacyID(t, db))
			})
		})
	}
}

func TestLargeKeysFromBeforeAreNoDrift(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		loadWide(t, db, shop)
		insertOrder(t, db, 1<<45)
		apply(t, migrate.Request{Tables: orders.Tables, WidenOnly: true}, db)
		noDrift(t, db)
		apply(t, prepareJSSafe, db)
		noDrift(t, db)
	})
}

func TestClonesCountInSlicesOfTheirOwn(t *testing.T) {
	parallel(t, func(t *testing.T, first *testdb.DB) {
		load(t, first, shop)
		second := clone(t, first)
		assert.Contains(t, warningsOf(apply(t, prepareJSSafe, first, second)), "slice of its own")
		seen := map[int64]bool{1: true, 2: true, 3: true}
		insertInto := func(dbs ...*testdb.DB) {
			for _, db := range slices.Concat(dbs, dbs) {
				id := legacyID(t, db)
				require.False(t, seen[id], "%d came twice", id)
				require.Less(t, id, int64(1)<<31, "old code may hold it in 32 bits")
				seen[id] = true
			}
		}
		insertInto(first, second)
		third := clone(t, second)
		apply(t, migrate.Request{}, first, second, third)
		insertInto(first, second, third)
		all, err := migratorOf(first, second, third).Status(t.Context(), "orders")
		require.NoError(t, err)
		for _, s := range all {
			assert.Equal(t, migrate.StagePrepared, s.Stage)
			assert.Empty(t, s.Drift)
		}
		apply(t, forceSwitch, first, second, third)
		noDrift(t, first, second, third)
	})
}

func TestShardsThatCountApartKeepTheirCounters(t *testing.T) {
	parallel(t, func(t *testing.T, first *testdb.DB) {
		second := testdb.New(t, first.Engine)
		load(t, first, shop)
		load(t, second, strings.Split(shop, "INSERT")[0])
		insertOrder(t, second, 500_000_000)
		if second.Engine == dialect.Postgres {
			second.Run(t, "SELECT setval('orders_id_seq', 500000000)")
		}
		apply(t, prepareJSSafe, first, second)
		assert.EqualValues(t, 4, legacyID(t, first))
		assert.EqualValues(t, 500_000_001, legacyID(t, second))
	})
}

func TestEveryStepOfTheSwitchCanBeCutOff(t *testing.T) {
	life := []migrate.Request{prepareJSSafe, forceSwitch, orders, as(migrate.Rollback, orders)}
	parallel(t, func(t *testing.T, reference *testdb.DB) {
		stateOf := func(db *testdb.DB) string { // a plan, unlike the status, does not wait for writers
			return fmt.Sprintln(migratetest.Schema(t, db), migratetest.Rows(t, db),
				planOf(t, as(migrate.Rollback, orders), db).Databases[0].Tables[0].From)
		}
		load(t, reference, fragile)
		var want []string
		for _, request := range life {
			apply(t, request, reference)
			want = append(want, strings.ReplaceAll(stateOf(reference), reference.Name, ""))
		}
		for n, cut := 0, true; cut; n += migratetest.NewDatabaseStride(reference) {
			db := testdb.New(t, reference.Engine)
			load(t, db, fragile)
			cut = false
			for i, request := range life[:3] {
				point := n
				if request.Action == migrate.Prepare { // most of its points are the widening's, which another test cuts
					point = 4*n + n%4
				}
				if err := migratorOf(db).Run(migratetest.KillAt(t.Context(), point), request); err != nil {
					require.ErrorIs(t, err, migratetest.ErrKilled)
					apply(t, request, db)
					cut = true
				}
				got := strings.ReplaceAll(stateOf(db), db.Name, "")
				require.Equal(t, want[i], got, "%s, cut at point %d", request.Action, point)
			}
			noDrift(t, db)
			require.NoError(t, db.Close())
		}
	})
}

func TestTheWayBackFromSwitchedFailsNoInsert(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop)
		apply(t, prepareJSSafe, db)
		last := legacyID(t, db)
		apply(t, forceSwitch, db)
		insertOrder(t, db, nextID(t, db))
		apply(t, orders, db)
		assert.Equal(t, migrate.StageEnabled, statusOf(t, db, "orders").Stage)
		stop := writeAsOldCode(t, db)
		insertOrder(t, db, nextID(t, db))
		apply(t, as(migrate.Rollback, orders), db)
		assert.NoError(t, stop())
		assert.Greater(t, legacyID(t, db), last)
		s := statusOf(t, db, "orders")
		assert.Equal(t, db.Int(t, "SELECT MAX(id) FROM orders"), s.Highest, "band rows count after a rollback")
	})
}

func TestFinishFromPreparedAndFromSwitched(t *testing.T) {
	t.Parallel()
	for _, before := range [][]migrate.Request{{prepareJSSafe}, {prepareJSSafe, forceSwitch}} {
		t.Run(string(before[len(before)-1].Action), func(t *testing.T) {
			parallel(t, func(t *testing.T, db *testdb.DB) {
				load(t, db, shop)
				original := migratetest.Schema(t, db)
				for _, request := range append(before, as(migrate.Finish, orders)) {
					apply(t, request, db)
				}
				_, err := insertLegacy(t, db)
				require.Error(t, err)
				noDrift(t, db)
				assert.True(t, planOf(t, prepareJSSafe, db).Empty(), "prepare takes no table back")
				apply(t, as(migrate.Rollback, orders), db)
				assert.Equal(t, original, migratetest.Schema(t, db))
				assert.Less(t, legacyID(t, db), int64(10))
			})
		})
	}
}

func TestSwitchRefusesWhileAnOldWriterWouldFail(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop)
		apply(t, prepareJSSafe, db)
		stop := writeAsOldCode(t, db)
		seen := statusOf(t, db, "orders").Writers
		require.NotNil(t, seen)
		assert.Positive(t, seen.OtherRows)
		assert.Contains(t, seen.String(), "WITHOUT gormflake")
		err := migratorOf(db).Run(t.Context(), as(migrate.Switch, orders))
		require.NoError(t, stop())
		if db.Engine == dialect.Postgres {
			require.NoError(t, err, "its old writers get snowflakes")
			return
		}
		require.ErrorContains(t, err, "--force")
		apply(t, as(migrate.Switch, orders), db) // the rows that it wrote until just now are no evidence
	})
}

func TestTheBandsWarningOpensThePlanOfApply(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop)
		opening, _, _ := strings.Cut(planOf(t, orders, db).String(), "Plan for")
		for _, word := range []string{"ORDER", "JavaScript", "prepare", "jssafe"} {
			assert.Contains(t, opening, word)
		}
	}, draggers...)
}

// writeAsOldCode inserts orders without a key until stop, which returns the first error.
func writeAsOldCode(t *testing.T, db *testdb.DB) (stop func() error) {
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	var err error
	wg.Go(func() {
		for ; err == nil && ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			_, err = insertLegacy(t, db)
		}
	})
	return func() error {
		cancel()
		wg.Wait()
		return err
	}
}

func TestApplyRefusesARowThatWouldExhaustTheReopenedCounter(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop)
		apply(t, prepareJSSafe, db)
		apply(t, forceSwitch, db)
		_, top := snowflake.JSSafe().Band()
		insertOrder(t, db, top)
		refuses(t, db, orders, fmt.Sprint(top), "rekey")
	}, mysqls...)
}
