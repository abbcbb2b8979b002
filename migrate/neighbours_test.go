package migrate_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/ptr"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/migrate/internal/migratetest"
	"github.com/gormflake/gormflake/snowflake"
)

const plainOrders = "CREATE TABLE orders (id {key}, note varchar(40))"

var prepareShards = migrate.Request{Action: migrate.Prepare, Tables: orders.Tables, Layout: ptr.To(snowflake.Default())}

// shardsOf returns n databases with an empty table of orders, of which db is the first.
func shardsOf(t *testing.T, db *testdb.DB, n int) []*testdb.DB {
	shards := []*testdb.DB{db}
	for len(shards) < n {
		shards = append(shards, testdb.New(t, db.Engine))
	}
	for _, shard := range shards {
		loadWide(t, shard, plainOrders)
	}
	return shards
}

// moveOrder moves a row, and on PostgreSQL then sets the sequence as tools that move rows do.
func moveOrder(t *testing.T, id int64, from, to *testdb.DB) {
	insertOrder(t, to, id)
	from.Run(t, fmt.Sprint("DELETE FROM orders WHERE id = ", id))
	if to.Engine == dialect.Postgres {
		to.Run(t, fmt.Sprintf("SELECT setval('orders_id_seq', %d)", id))
	}
}

// collide makes to count in the slice of from, and run ahead of it.
func collide(t *testing.T, from, to *testdb.DB) {
	moveOrder(t, legacyID(t, from), from, to)
	require.Equal(t, legacyID(t, from), legacyID(t, to), "the moved row has dragged the counter")
	legacyID(t, to)
	legacyID(t, to)
}

// requireApart checks that each shard's next keys are in no shard yet.
func requireApart(t *testing.T, shards ...*testdb.DB) {
	t.Helper()
	for range 3 {
		for _, shard := range shards {
			id, holders := legacyID(t, shard), int64(0)
			for _, other := range shards {
				holders += other.Int(t, "SELECT COUNT(*) FROM orders WHERE id = ?", id)
			}
			require.EqualValues(t, 1, holders, "%d came twice", id)
		}
	}
}

func driftOf(t *testing.T, shards ...*testdb.DB) (drift []string) {
	all, err := migratorOf(shards...).Status(t.Context(), "orders")
	require.NoError(t, err)
	for _, s := range all {
		drift = append(drift, strings.Join(s.Drift, "\n"))
	}
	return drift
}

// atEachStage runs a test with each request that gives shards their slices.
// Status watches a prepared table for two seconds, so one engine has to do there.
func atEachStage(t *testing.T, test func(t *testing.T, db *testdb.DB, request migrate.Request)) {
	t.Parallel()
	t.Run("enabled", func(t *testing.T) {
		parallel(t, func(t *testing.T, db *testdb.DB) { test(t, db, orders) })
	})
	t.Run("prepared", func(t *testing.T) {
		parallel(t, func(t *testing.T, db *testdb.DB) { test(t, db, prepareShards) }, dialect.SQLite)
	})
}

func TestACounterInANeighboursSliceIsRepaired(t *testing.T) {
	atEachStage(t, func(t *testing.T, db *testdb.DB, request migrate.Request) {
		shards := shardsOf(t, db, 3)
		a, b, c := shards[0], shards[1], shards[2]
		apply(t, request, shards...)
		moveOrder(t, legacyID(t, b), b, a)
		moveOrder(t, legacyID(t, c), c, b)
		assert.Contains(t, driftOf(t, a)[0], "in slice 2, which is another database's", "the home alone")
		assert.Contains(t, driftOf(t, b)[0], "in slice 3, which is another database's", "a member alone")
		assert.Contains(t, driftOf(t, shards...)[2], "the counter in "+b.Name+" stands in the slice of "+c.Name)
		legacyID(t, a)
		legacyID(t, b)

		rows := fmt.Sprint(migratetest.Rows(t, a), migratetest.Rows(t, b))
		plan := apply(t, migrate.Request{}, shards...)
		assert.Contains(t, warningsOf(plan), "migrate verify")
		assert.Equal(t, rows, fmt.Sprint(migratetest.Rows(t, a), migratetest.Rows(t, b)))
		assert.Equal(t, []string{"", "", ""}, driftOf(t, shards...))
		requireApart(t, shards...)
	})
}

func TestARepairNeedsTheNeighbour(t *testing.T) {
	atEachStage(t, func(t *testing.T, db *testdb.DB, request migrate.Request) {
		shards := shardsOf(t, db, 2)
		a, b := shards[0], shards[1]
		apply(t, request, a, b)
		collide(t, b, a)
		require.ErrorContains(t, migratorOf(a).Run(t.Context(), request), "with a --dsn for every shard")
		assert.Contains(t, driftOf(t, a)[0], "in slice 2")

		forced := request
		forced.Force = true
		apply(t, forced, a) // as 07fe940 did
		assert.Contains(t, driftOf(t, a, b)[1], "which the counter in "+b.Name+" has yet to give")
		apply(t, request, a, b)
		assert.Equal(t, []string{"", ""}, driftOf(t, a, b))
		requireApart(t, a, b)
	})
}

func TestARowThatMovesBetweenShardsWithoutSlices(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		shards := shardsOf(t, db, 2)
		a, b := shards[0], shards[1]
		insertOrder(t, a, 10)
		insertOrder(t, b, 1_000_020)
		apply(t, prepareShards, a, b)
		insertOrder(t, a, 500)
		require.EqualValues(t, 1_000_021, legacyID(t, b), "they are far enough apart to be left alone")
		finds(t, verified(t, everything, a, b))

		moveOrder(t, 1_000_020, b, a)
		assert.Contains(t, driftOf(t, a, b)[0], "counts on from 1000021, so both give the same IDs: run prepare")
		finds(t, verified(t, everything, a, b), "counter-in-other-slice orders.id 1")
		apply(t, migrate.Request{}, a, b)
		requireApart(t, a, b)
		finds(t, verified(t, everything, a, b))
	}, dialect.SQLite, dialect.MySQL, dialect.MariaDB)
}

func TestTheRepairOfASliceCanBeCutOffUnderWrites(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		shards := shardsOf(t, db, 2)
		apply(t, orders, shards...)
		m := migratorOf(shards...)
		for n, cut := 0, true; cut; n += migratetest.NewDatabaseStride(db) {
			low, high := shards[0], shards[1]
			if spaceOf(t, low).Slice > spaceOf(t, high).Slice {
				low, high = high, low
			}
			collide(t, high, low)
			err := m.Run(migratetest.KillAt(t.Context(), n), orders)
			if cut = err != nil; cut {
				require.ErrorIs(t, err, migratetest.ErrKilled)
				legacyID(t, low)
				write := migratetest.At(t.Context(), 0, func() { legacyID(t, low) })
				require.NoError(t, m.Run(write, orders), "cut at point %d", n)
			}
			noDrift(t, shards...)
			requireApart(t, shards...)
		}
	})
}

func TestAResetCounterSkipsRowsThatHaveMovedAway(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		shards := shardsOf(t, db, 2)
		a, b := shards[0], shards[1]
		apply(t, orders, a, b)
		insertOrder(t, b, legacyID(t, a))
		noDrift(t, a, b)
		switch db.Engine {
		case dialect.SQLite:
			a.Run(t, "DELETE FROM orders", "DELETE FROM sqlite_sequence")
		case dialect.Postgres:
			a.Run(t, "TRUNCATE orders RESTART IDENTITY")
		default:
			a.Run(t, "TRUNCATE orders")
		}
		apply(t, orders, a, b)
		requireApart(t, a, b)
	})
}

func TestRowsThatMoveAroundTheSwitch(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		shards := shardsOf(t, db, 2)
		a, b := shards[0], shards[1]
		apply(t, prepareShards, a, b)
		counted := legacyID(t, b)
		warnings := warningsOf(planOf(t, as(migrate.Switch, orders), a))
		assert.Equal(t, db.Engine != dialect.Postgres, strings.Contains(warnings, "Switch every shard"), warnings)
		insertOrder(t, b, nextID(t, a))
		assert.Contains(t, driftOf(t, b)[0], "a snowflake that came too early")
		if db.Engine != dialect.Postgres {
			report := verified(t, everything, a, b)
			finds(t, report, "counter-in-other-slice orders.id 1")
			assert.Contains(t, report.Findings[0].Remedy, "migrate switch")
		}

		require.NoError(t, migratorOf(a, b).Run(t.Context(), as(migrate.Switch, orders)))
		for _, id := range []int64{counted, nextID(t, a), bandStart + 1e15} {
			insertOrder(t, a, id)
		}
		noDrift(t, a, b)
		for _, shard := range shards {
			id, err := insertLegacy(t, shard)
			if db.Engine != dialect.Postgres {
				require.Error(t, err, "the fence stands")
				continue
			}
			require.NoError(t, err)
			assert.True(t, id > 1<<50 && id < bandStart, "%d is a snowflake", id)
		}
	})
}

func TestAPlanReportsOldKeysThatOverlap(t *testing.T) {
	type keys struct{ first, last, step int }
	parallel(t, func(t *testing.T, db *testdb.DB) {
		shards := shardsOf(t, db, 3)
		for _, c := range []struct {
			keys       [3]keys
			kind, text string
		}{
			{[3]keys{{1, 50, 1}, {51, 90, 1}, {1, 0, 1}}, "", ""},
			{[3]keys{{1, 99, 2}, {2, 100, 2}, {500, 510, 1}}, "", ""},
			{[3]keys{{1, 2500, 2}, {2, 2500, 2}, {1, 0, 1}}, "old-keys-interleave", "between 2 and 2499"},
			{[3]keys{{1, 99, 2}, {2, 100, 2}, {3, 51, 2}}, "old-keys-overlap", "51 is in both " + db.Name},
			{[3]keys{{40, 2500, 1}, {9000, 9001, 1}, {1, 70, 1}}, "old-keys-overlap", "between 40 and 70"},
		} {
			for i, k := range c.keys {
				var values []string
				for id := k.first; id <= k.last; id += k.step {
					values = append(values, fmt.Sprintf("(%d)", id))
				}
				shards[i].Run(t, "DELETE FROM orders")
				if values != nil {
					shards[i].Run(t, "INSERT INTO orders (id) VALUES "+strings.Join(values, ", "))
				}
			}
			var kind, text string
			for _, h := range planOf(t, orders, shards...).Hazards {
				if strings.HasPrefix(h.Kind, "old-keys") {
					kind, text = h.Kind, h.Text
				}
			}
			assert.Equal(t, c.kind, kind, c.keys)
			assert.Contains(t, text, c.text)
		}
		assert.Contains(t, warningsOf(planOf(t, prepareShards, shards...)), "old keys of orders overlap")
		apply(t, orders, shards...)
		assert.Contains(t, planOf(t, orders, shards...).String(), "old keys of orders overlap", "with nothing to do")
	})
}
