package migrate_test

import (
	"context"
	"database/sql"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/lease/sqllease"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/migratetest"
	"github.com/gormflake/gormflake/snowflake"
)

const (
	selectNext = "SELECT gormflake_next()"
	oneTable   = "CREATE TABLE orders (id {key}, note varchar(40));"
)

var forcedSwitch = migrate.Request{Action: migrate.Switch, Tables: orders.Tables, Force: true}

// prepareOneTable gives each database a prepared table of orders.
func prepareOneTable(t *testing.T, layout snowflake.Layout, dbs ...*testdb.DB) {
	t.Helper()
	for _, db := range dbs {
		loadWide(t, db, oneTable)
	}
	request := migrate.Request{Action: migrate.Prepare, Tables: orders.Tables, Layout: &layout}
	require.NoError(t, migratorOf(dbs...).Run(t.Context(), request))
}

func installNext(t *testing.T, layout snowflake.Layout, dbs ...*testdb.DB) {
	t.Helper()
	prepareOneTable(t, layout, dbs...)
	apply(t, forcedSwitch, dbs...)
}

// drawNext calls the function n times in one statement.
func drawNext(t *testing.T, q dialect.Querier, n int) (ids []int64) {
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	var id int64
	query := selectNext + " FROM (SELECT 1" + strings.Repeat(" UNION ALL SELECT 1", n-1) + ") n"
	assert.NoError(t, engine.Query(ctx, q, query, []any{&id}, func() { ids = append(ids, id) }))
	return ids
}

func noRepeats(t *testing.T, ids []int64) {
	t.Helper()
	assert.Len(t, slices.Compact(slices.Sorted(slices.Values(ids))), len(ids), "an ID came twice")
}

// workerOfNext returns the worker of a database's function, in the default layout.
func workerOfNext(t *testing.T, db *testdb.DB) int {
	t.Helper()
	parts, err := snowflake.Default().Decode(db.Int(t, selectNext))
	require.NoError(t, err)
	return parts.Worker
}

func leasesIn(t *testing.T, db *testdb.DB) lease.Store {
	t.Helper()
	store, err := sqllease.New(t.Context(), db.DB)
	require.NoError(t, err)
	return store
}

func reservedIn(t *testing.T, store lease.Store) (workers []int) {
	t.Helper()
	records, err := store.Workers(t.Context())
	require.NoError(t, err)
	for _, w := range records {
		if w.Reserved() {
			workers = append(workers, w.ID)
		}
	}
	return workers
}

func begin(t *testing.T, db *testdb.DB, statements ...string) *sql.Tx {
	t.Helper()
	tx, err := db.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	t.Cleanup(func() { _ = tx.Rollback() })
	require.NoError(t, engine.Exec(t.Context(), tx, statements...))
	return tx
}

func TestNextBesideGenerators(t *testing.T) {
	t.Parallel()
	layouts := map[string]snowflake.Layout{
		"default": snowflake.Default(), "jssafe": snowflake.JSSafe(), "sonyflake": snowflake.Sonyflake(),
	}
	for name, layout := range layouts {
		t.Run(name, func(t *testing.T) {
			parallel(t, func(t *testing.T, db *testdb.DB) {
				prepareOneTable(t, layout, db)
				gen := generatorOn(t, db)
				apply(t, forcedSwitch, db)
				start := time.Now()
				drawn := make([][]int64, 5)
				var sessions sync.WaitGroup
				for i := range drawn[1:] {
					sessions.Go(func() {
						for range 10 {
							drawn[i+1] = append(drawn[i+1], drawNext(t, db, 30)...)
						}
						assert.True(t, slices.IsSorted(drawn[i+1]), "a session's IDs rise")
					})
				}
				drawn[0] = make([]int64, 5000)
				assert.NoError(t, gen.Fill(t.Context(), drawn[0]))
				sessions.Wait()
				noRepeats(t, slices.Concat(drawn...))
				reserved := reservedIn(t, leasesIn(t, db))
				for _, id := range slices.Concat(drawn[1:]...) {
					parts, err := layout.Decode(id)
					require.NoError(t, err)
					require.Equal(t, reserved, []int{parts.Worker})
					require.WithinRange(t, parts.Time, start.Add(-time.Second), time.Now().Add(time.Second))
				}
				assert.NoError(t, gen.CheckMax(t.Context(), db.Int(t, selectNext)))
			}, servers...)
		})
	}
}

// The layout's tick is a minute, so the clock cannot hide a counter that a rollback has taken back.
func TestNextWaitsForNoTransactionAndRepeatsNoneOfItsIDs(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		layout := snowflake.Default()
		layout.Tick, layout.TimeBits, layout.SequenceBits = time.Minute, 30, 23
		installNext(t, layout, db)
		undone := begin(t, db, "INSERT INTO orders (id) VALUES (1)", "SAVEPOINT before_next")
		ids := drawNext(t, undone, 3)
		require.NoError(t, engine.Exec(t.Context(), undone, "ROLLBACK TO SAVEPOINT before_next"))
		open := begin(t, db)
		ids = slices.Concat(ids, drawNext(t, open, 3), drawNext(t, db, 3), drawNext(t, undone, 3))
		require.NoError(t, open.Rollback())
		require.NoError(t, undone.Rollback())
		noRepeats(t, append(ids, drawNext(t, db, 12)...))
	}, servers...)
}

func TestNextStaysNearTheClockInABurst(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		layout := snowflake.Default()
		layout.Tick, layout.SequenceBits = 20*time.Millisecond, 1
		installNext(t, layout, db)
		ids := drawNext(t, db, 200)
		noRepeats(t, ids)
		parts, err := layout.Decode(slices.Max(ids))
		require.NoError(t, err)
		assert.Less(t, time.Until(parts.Time), 1200*time.Millisecond, "200 IDs take 2 s of this layout")
	}, servers...)
}

func TestNextOnShardsAndClones(t *testing.T) {
	parallel(t, func(t *testing.T, first *testdb.DB) {
		second := testdb.New(t, first.Engine)
		installNext(t, snowflake.Default(), first, second)
		workers := []int{workerOfNext(t, second), workerOfNext(t, first)}
		require.NotEqual(t, workers[0], workers[1])

		for _, original := range []*testdb.DB{first, second} {
			twin := clone(t, original)
			all, err := migratorOf(first, second, twin).Status(t.Context(), "orders")
			require.NoError(t, err)
			assert.Contains(t, strings.Join(all[2].Drift, "\n"), "is a clone of "+original.Name)
			apply(t, migrate.Request{}, first, second, twin)
			assert.Equal(t, statusOf(t, first, "orders").Stage, statusOf(t, twin, "orders").Stage)
			workers = append(workers, workerOfNext(t, twin))
			apply(t, forcedSwitch, first, second, twin) // clone leaves out the trigger of MariaDB's fence
			noDrift(t, first, second, twin)
		}
		assert.ElementsMatch(t, reservedIn(t, leasesIn(t, first)), workers)
		assert.Equal(t, workers[:2], []int{workerOfNext(t, second), workerOfNext(t, first)})
	}, servers...)
}

func TestNextKeepsItsWorkerWhenTheLeasesMove(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		installNext(t, snowflake.Default(), db)
		worker := workerOfNext(t, db)
		m := migratorOf(db)
		m.Store = lease.NewMemory()
		plan, err := m.Plan(t.Context(), migrate.Request{})
		require.NoError(t, err)
		assert.NotContains(t, plan.Text(migrate.TextOptions{Verbose: true}), "gormflake_next()")
		require.NoError(t, m.Apply(t.Context(), plan))
		plan, err = m.Plan(t.Context(), forcedSwitch)
		require.NoError(t, err)
		assert.True(t, plan.Empty(), plan)
		assert.Equal(t, []int{worker}, reservedIn(t, m.Store))
		assert.Equal(t, worker, workerOfNext(t, db))
		noDrift(t, db)
	}, servers...)
}

func TestNextIsInstalledAfterAKillAtAnyPoint(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		for n, inside := 0, true; inside; n += migratetest.Stride() {
			db := testdb.New(t, db.Engine)
			prepareOneTable(t, snowflake.Default(), db)
			m, points := migratorOf(db), n
			inside = false
			m.Progress = func(p migrate.Progress) { inside = strings.Contains(p.Summary, "gormflake_next()") }
			err := m.Run(engine.WithFault(t.Context(), func(string) error {
				if !inside {
					return nil
				}
				if points--; points < 0 {
					return migratetest.ErrKilled
				}
				return nil
			}), forcedSwitch)
			if inside || n == 0 {
				require.ErrorIs(t, err, migratetest.ErrKilled)
			}
			require.NoError(t, migratorOf(db).Run(t.Context(), forcedSwitch))
			require.Equal(t, []int{workerOfNext(t, db)}, reservedIn(t, leasesIn(t, db)), "killed at point %d", n)
			require.NoError(t, db.Close())
		}
	}, servers...)
}

func TestSwitchWithoutThePrivilegesForNext(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		prepareOneTable(t, snowflake.Default(), db)
		user, limited := db.Name, *db
		if db.Engine == dialect.Postgres {
			db.Run(t, "CREATE ROLE "+user, "REVOKE CREATE ON SCHEMA public FROM PUBLIC",
				"GRANT ALL ON ALL TABLES IN SCHEMA public TO "+user, "ALTER TABLE orders OWNER TO "+user)
			t.Cleanup(func() { _, _ = db.Exec("DROP OWNED BY " + user + " CASCADE; DROP ROLE " + user) })
			limited.DB = db.Connect(t, "role="+user)
			refuses(t, &limited, forcedSwitch, "gormflake_next()", "lacks CREATE") // its fence calls the function
			assert.Empty(t, reservedIn(t, leasesIn(t, db)))
			return
		}
		db.Run(t, "CREATE USER "+user, "GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, DROP, TRIGGER, "+
			"LOCK TABLES, REFERENCES ON "+db.Name+".* TO "+user)
		t.Cleanup(func() { _, _ = db.Exec("DROP USER " + user) })
		limited.Source = user + db.Source[strings.LastIndex(db.Source, "@"):]
		limited.DB = limited.Connect(t, "")
		assert.Regexp(t, `gormflake_next\(\) is not installed.*CREATE ROUTINE`, warningsOf(apply(t, forcedSwitch, &limited)))
		assert.EqualValues(t, "switched", statusOf(t, db, "orders").Stage)
		assert.Empty(t, reservedIn(t, leasesIn(t, db)))

		assert.Contains(t, warningsOf(apply(t, forcedSwitch, db)), "GRANT EXECUTE ON FUNCTION")
		db.Run(t, "GRANT EXECUTE ON FUNCTION gormflake_next TO "+user)
		assert.Equal(t, workerOfNext(t, db), workerOfNext(t, &limited))

		db.Run(t, "DROP FUNCTION gormflake_next", "UPDATE gormflake_next_settings SET holder = 'the original'")
		apply(t, migrate.Request{}, &limited)
		noDrift(t, &limited) // who cannot see the function
		drift := statusOf(t, db, "orders").Drift
		require.Len(t, drift, 1, "it has a worker of its own again")
		assert.Contains(t, drift[0], "is gone")
	}, servers...)
}
