package migrate_test

import (
	"database/sql"
	"fmt"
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

func TestWholeLife(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop)
		assert.Equal(t, migrate.StageLegacy, statusOf(t, db, "orders").Stage)
		refuses(t, db, as(migrate.Finish, orders), "takes no snowflakes yet")

		apply(t, migrate.Request{Tables: orders.Tables, WidenOnly: true}, db)
		assert.Equal(t, migrate.StageWidened, statusOf(t, db, "orders").Stage)
		assert.EqualValues(t, 4, legacyID(t, db), "IDs stay small")

		plan := apply(t, orders, db)
		assert.Empty(t, plan.Databases[0].Groups, "nothing is copied twice")
		id := nextID(t, db)
		insertOrder(t, db, id)
		s := migrate.TableStatus{Stage: migrate.StageEnabled, Highest: id, BandRows: 1}
		if db.Engine == dialect.Postgres {
			assert.EqualValues(t, 5, legacyID(t, db))
			s.BandRows = 0
		} else {
			assert.Contains(t, warningsOf(plan), "legacy band")
			assert.EqualValues(t, bandStart, legacyID(t, db))
		}
		got := statusOf(t, db, "orders")
		assert.Equal(t, s, migrate.TableStatus{Stage: got.Stage, Highest: got.Highest, BandRows: got.BandRows})
		assert.InDelta(t, float64(id)/bandStart, got.Used, 1e-9)
		assert.True(t, planOf(t, orders, db).Empty(), "neither kind of new row is a reason to do anything")

		apply(t, as(migrate.Finish, orders), db)
		_, err := insertLegacy(t, db)
		require.Error(t, err)
		if db.Engine.MySQLFamily() {
			_, err := db.Connect(t, "sql_mode=''").ExecContext(t.Context(), "INSERT INTO orders (note) VALUES ('stray')")
			require.True(t, dialect.MetFence(err), err)
		}
		insertOrder(t, db, id+1)
		assert.True(t, planOf(t, orders, db).Empty(), "apply does not undo finish")

		rows := migratetest.Rows(t, db)
		plan = apply(t, as(migrate.Rollback, orders), db)
		if db.Engine != dialect.SQLite {
			assert.Contains(t, warningsOf(plan), "Cannot undo the widening of orders.id and items.order_id")
		}
		assert.Equal(t, rows, migratetest.Rows(t, db))
		assert.Equal(t, migrate.StageLegacy, statusOf(t, db, "orders").Stage)
		legacyID(t, db)

		apply(t, orders, db)
		assert.Less(t, nextID(t, db), int64(bandStart), "rows in the band are no part of the maximum")
	})
}

func TestNoBand(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop)
		plan := apply(t, migrate.Request{Tables: orders.Tables, NoBand: true}, db)
		assert.Contains(t, warningsOf(plan), "stop all old writers")
		assert.EqualValues(t, 4, legacyID(t, db))
		insertOrder(t, db, nextID(t, db))
		assert.Equal(t, migrate.StageNoBand, statusOf(t, db, "orders").Stage)
		noDrift(t, db)
	}, draggers...)
}

func TestFinishAndTheKey0(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop+"\nCREATE TABLE levels (n int PRIMARY KEY);\nUPDATE orders SET id = 0 WHERE id = 2;")
		apply(t, migrate.Request{All: true}, db)
		apply(t, migrate.Request{Action: migrate.Finish, All: true}, db)
		db.Run(t, "INSERT INTO levels VALUES (0)", "UPDATE orders SET note = 'still writable' WHERE id = 0")
		_, err := db.Connect(t, "sql_mode=''").ExecContext(t.Context(), "INSERT INTO orders (note) VALUES ('stray')")
		assert.True(t, dialect.MetFence(err), err)
		_, err = db.Connect(t, "sql_mode=''").ExecContext(t.Context(), "REPLACE INTO orders (note) VALUES ('stray')")
		assert.True(t, dialect.MetFence(err), err)
		assert.Zero(t, db.Int(t, "SELECT COUNT(*) FROM orders WHERE note = 'stray'"))
	}, mysqls...)
}

func TestRollbackReturnsTheCounter(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop+"\nDELETE FROM orders WHERE id = 3;")
		apply(t, orders, db)
		apply(t, as(migrate.Rollback, orders), db)
		assert.EqualValues(t, 4, legacyID(t, db), "not even a deleted row's ID comes again")
	})
}

func TestRollbackKeepsWhatAnotherTableNeeds(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		const schema = "CREATE TABLE orders (id {key});\nCREATE TABLE users (id {key});\nCREATE TABLE audit (subject {int});"
		load(t, db, schema)
		original := migratetest.Schema(t, db)
		apply(t, migrate.Request{Tables: []string{"orders"}, Refs: []string{"audit.subject=orders"}}, db)
		apply(t, migrate.Request{Tables: []string{"users"}, Refs: []string{"audit.subject=users.id"}}, db)
		plan := apply(t, as(migrate.Rollback, orders), db)
		assert.Contains(t, warningsOf(plan), "the migration of users needs audit.subject")
		noDrift(t, db)
		apply(t, migrate.Request{Action: migrate.Rollback, All: true}, db)
		assert.Equal(t, original, migratetest.Schema(t, db))
	}, servers...)
}

// A large ID that arrives between the plan and the copy must stop the copy, not be cut to fit.
func TestRollbackNeverCutsAnID(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop)
		apply(t, orders, db)
		id := nextID(t, db)
		err := migratorOf(db).Run(migratetest.At(t.Context(), 0, func() { insertOrder(t, db, id) }), as(migrate.Rollback, orders))
		require.ErrorContains(t, err, "range")
		apply(t, as(migrate.Rollback, orders), db)
		assert.EqualValues(t, 1, db.Int(t, "SELECT COUNT(*) FROM orders WHERE id = ?", id))
		_, err = db.ExecContext(t.Context(), "INSERT INTO items VALUES (9, 999)")
		assert.Error(t, err, "the foreign key is still there")
	}, servers...)
}

func TestDriftIsReportedAndRepaired(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, damage, report string
		engines              []dialect.Engine
		finished             bool
	}{
		{"truncate", "DROP TABLE items;\nTRUNCATE orders", "below its range", mysqls, false},
		{"reset", "DELETE FROM sqlite_sequence", "below its range", allEngines[:1], false},
		{"row of another shard", "INSERT INTO orders (id) VALUES (9000218136754740993)", "above its range", draggers, false},
		{"setval", "SELECT setval('orders_id_seq', 800000000000000000)", "above its range", postgres, false},
		{"narrowed", "ALTER TABLE items DROP FOREIGN KEY items_order;\nALTER TABLE items MODIFY order_id int", "items.order_id is int", mysqls, false},
		{"all narrowed", "DROP TABLE items;\nALTER TABLE orders MODIFY id int AUTO_INCREMENT", "orders.id is int", mysqls, false},
		{"narrowed key", "ALTER TABLE orders ALTER id TYPE int", "orders.id is integer again", postgres, false},
		{"new child", "CREATE TABLE notes (order_id int)", "notes.order_id is int", servers, false},
		{"default is back", "ALTER TABLE orders ALTER id SET DEFAULT nextval('orders_id_seq')", "accepted again", postgres, true},
		{"guard is gone", "DROP TRIGGER gormflake_guard_orders", "accepted again", allEngines[:1], true},
		{"space is gone", "DROP TABLE gormflake_space", "no record of its ID space", nil, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			parallel(t, func(t *testing.T, db *testdb.DB) {
				load(t, db, shop)
				apply(t, orders, db)
				if c.finished {
					apply(t, as(migrate.Finish, orders), db)
				}
				load(t, db, c.damage)
				assert.Contains(t, fmt.Sprint(statusOf(t, db, "orders").Drift), c.report)
				apply(t, orders, db)
				noDrift(t, db)
				id, err := insertLegacy(t, db)
				assert.Equal(t, c.finished, err != nil, err)
				assert.True(t, id < 100 && (db.Engine == dialect.Postgres || c.finished) || id >= bandStart, id)
			}, c.engines...)
		})
	}
}

func TestANewLayoutMovesEveryBand(t *testing.T) {
	db := testdb.New(t, dialect.SQLite)
	load(t, db, shop)
	apply(t, migrate.Request{Tables: orders.Tables, Layout: ptr.To(snowflake.JSSafe())}, db)
	apply(t, migrate.Request{Tables: []string{"items"}, Layout: ptr.To(snowflake.Default())}, db)
	assert.EqualValues(t, bandStart, legacyID(t, db))
	refuses(t, db, migrate.Request{Tables: []string{"items"}, Layout: ptr.To(snowflake.JSSafe())}, "keep the layout")
}

func TestADroppedTableCanBeForgotten(t *testing.T) {
	db := testdb.New(t, dialect.SQLite)
	load(t, db, shop)
	apply(t, migrate.Request{All: true}, db)
	db.Run(t, "DROP TABLE items")
	all, err := migratorOf(db).Status(t.Context())
	require.NoError(t, err)
	assert.Contains(t, all[1].Drift[0], "the table is gone")
	require.NoError(t, migratorOf(db).Run(t.Context(), migrate.Request{Action: migrate.Rollback, Tables: []string{"items"}}))
	noDrift(t, db)
}

func TestStatusShowsAKeyRunningOut(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop+"\nINSERT INTO orders (id) VALUES (1932735282);")
		assert.InDelta(t, 0.9, statusOf(t, db, "orders").Used, 1e-6)
		if db.Engine == dialect.Postgres {
			db.Run(t, "ALTER TABLE orders ALTER id TYPE bigint", "SELECT setval('orders_id_seq', 1073741824)")
			assert.InDelta(t, 0.5, statusOf(t, db, "orders").Used, 1e-6, "the sequence is still an integer")
		}
	}, servers...)
}

func TestInMemoryWithOneConnection(t *testing.T) {
	pool, err := sql.Open("sqlite3", ":memory:")
	require.NoError(t, err)
	defer pool.Close()
	pool.SetMaxOpenConns(1)
	db := &testdb.DB{DB: pool, Engine: dialect.SQLite}
	db.Run(t, "CREATE TABLE orders (id INTEGER PRIMARY KEY AUTOINCREMENT, note text)")
	require.NoError(t, migrate.New(pool).Run(t.Context(), orders))
	assert.EqualValues(t, bandStart, legacyID(t, db))
}

func TestThePoolKeepsItsSettings(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop)
		db.SetMaxOpenConns(3)
		const settings = "SELECT @@sql_mode, @@lock_wait_timeout, @@foreign_key_checks"
		before := migratetest.Select(t, db, settings)
		apply(t, orders, db)
		for range 3 {
			conn, err := db.Conn(t.Context())
			require.NoError(t, err)
			t.Cleanup(func() { _ = conn.Close() })
			got := make([]string, 3)
			require.NoError(t, conn.QueryRowContext(t.Context(), settings).Scan(&got[0], &got[1], &got[2]))
			assert.Equal(t, before[0], got)
		}
	}, mysqls...)
}

func TestFinishSaysWhenThereIsNothingToRemove(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, "CREATE TABLE orders (id int PRIMARY KEY DEFAULT (abs(random())))")
		apply(t, orders, db)
		warnings := warningsOf(apply(t, as(migrate.Finish, orders), db))
		assert.Contains(t, warnings, "has no auto-increment to remove")
		assert.NotContains(t, warnings, "gives no ID fails")
	}, allEngines[0])
}
