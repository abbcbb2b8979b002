package onlinetest_test

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/migratetest"
)

// pgReset starts a database over, which is quicker than creating another.
func pgReset(t *testing.T, db *testdb.DB, script string) {
	t.Helper()
	db.Run(t, "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
	load(t, db, script)
}

// pgWrite does a little of everything, and always leaves the same rows.
func pgWrite(t *testing.T, db *testdb.DB) {
	t.Helper()
	db.Run(t, `INSERT INTO orders (id, note) VALUES (50, 'x'), (51, 'y'); INSERT INTO items (id, order_id) VALUES (50, 50), (51, 50);
		UPDATE items SET order_id = 51 WHERE id = 50; DELETE FROM orders WHERE id = 50; UPDATE orders SET id = 20 WHERE id = 2`)
	_, err := db.Exec("INSERT INTO items (id, order_id) VALUES (52, -1)")
	require.ErrorContains(t, err, "items_order")
}

// At every point in turn the migration is cut off, the application
// writes, and the same command finishes. Every third time a rollback comes first.
func TestPostgresOnlineSurvivesEveryCut(t *testing.T) {
	t.Parallel()
	db := pgDatabase(t, pgRole(t), pgAudited)
	original := pgSchema(t, db)
	pgWrite(t, db)
	apply(t, migrate.Request{Tables: pgOnline.Tables, Mode: migrate.Blocking, WidenOnly: true}, db)
	schema, rows := pgSchema(t, db), migratetest.Rows(t, db)

	for n, rollbacks := 0, 0; ; n++ {
		pgReset(t, db, pgAudited)
		left, at := n, ""
		err := migratorOf(db).Run(engine.WithFault(t.Context(), func(point string) error {
			// A cut inside a transaction leaves what a cut at its COMMIT does.
			if left >= 0 && point == "COMMIT" {
				left, at = left-1, fmt.Sprint(n, point)
			}
			if left < 0 {
				return migratetest.ErrKilled
			}
			return nil
		}), pgOnline)
		if err == nil {
			require.Greater(t, rollbacks, 3)
			return
		}
		require.ErrorIs(t, err, migratetest.ErrKilled)
		pgWrite(t, db)
		if n%3 == 0 {
			if err := migratorOf(db).Run(t.Context(), rollback); err != nil {
				require.ErrorContains(t, err, "past its swap", at)
			} else {
				require.Equal(t, original, pgSchema(t, db), at)
				rollbacks++
			}
		}
		require.NoError(t, migratorOf(db).Run(t.Context(), pgOnline), at)
		require.Equal(t, schema, pgSchema(t, db), at)
		require.Equal(t, rows, migratetest.Rows(t, db), at)
	}
}

func TestPostgresOnlineConnectionLostInSwap(t *testing.T) {
	t.Parallel()
	db := pgDatabase(t, "", pgAudited)
	rows, swapping := migratetest.Rows(t, db), false
	err := migratorOf(db).Run(engine.WithFault(t.Context(), func(point string) error {
		if swapping && point == "COMMIT" {
			db.Run(t, "SELECT pg_terminate_backend(pid, 5000) FROM pg_locks WHERE mode = 'AccessExclusiveLock' AND relation = 'orders'::regclass "+
				"AND database = (SELECT oid FROM pg_database WHERE datname = current_database())")
		}
		swapping = swapping || strings.Contains(point, "DROP COLUMN")
		return nil
	}), pgOnline)
	require.ErrorContains(t, err, "Swap orders")
	assert.Contains(t, planOf(t, pgOnline, db).Text(migrate.TextOptions{Verbose: true}), "Swap orders")
	apply(t, pgOnline, db)
	assert.Equal(t, rows, migratetest.Rows(t, db))
}

func TestPostgresOnlineStopsOnMismatch(t *testing.T) {
	t.Parallel()
	for _, damage := range []string{"UPDATE %s SET note = 'x'", "DELETE FROM %s WHERE id = 2", "INSERT INTO %s VALUES (9, '', '(7,1)')"} {
		db := pgDatabase(t, "", shop)
		rows := migratetest.Rows(t, db)
		err := migratorOf(db).Run(pgBefore(t, "Compare", func() error {
			return pgBegin(t, db, fmt.Sprintf(damage, "gormflake_new_"+pgOrders)).Commit()
		}), pgOnline)
		require.ErrorContains(t, err, "orders and its shadow differ")
		apply(t, pgOnline, db)
		assert.Equal(t, rows, migratetest.Rows(t, db))
	}
}

// pgOrders ends the names of what is made for the table orders.
const pgOrders = "4e9e928e"

// pgLastMoment is in the swap's own statement, which is sent once the catalog has been read.
const pgLastMoment = "RENAME TO gormflake_old_" + pgOrders

// The swap drops tables, and with them whatever it does not know of.
func TestPostgresOnlineNoticesChanges(t *testing.T) {
	t.Parallel()
	const startsOver = "starts the copy over"
	for name, c := range map[string]struct{ before, change, stops string }{
		"index":            {"Swap orders", "CREATE INDEX x ON items (order_id); ALTER TABLE items DROP CONSTRAINT items_pkey", "an index of items"},
		"no longer unique": {"Compare", "ALTER TABLE items DROP CONSTRAINT items_pkey; INSERT INTO items VALUES (1, 2)", "has been dropped"},
		"column":           {"Copy orders", "ALTER TABLE orders RENAME note TO remark; UPDATE orders SET remark = 'x'", startsOver},
		"refill":           {"Swap orders", "TRUNCATE items; INSERT INTO items VALUES (2, 2)", startsOver},
		"rewrite":          {"Swap orders", "CLUSTER items USING items_pkey", startsOver},
		"disabled":         {"Swap orders", "ALTER TABLE items DISABLE TRIGGER USER; UPDATE items SET order_id = 2; ALTER TABLE items ENABLE TRIGGER USER", startsOver},
		"dropped":          {"Swap orders", "DROP TRIGGER IF EXISTS gormflake_log_" + pgOrders + " ON orders; UPDATE orders SET note = 'x'", startsOver},
		"no log":           {"Swap orders", "DROP TABLE IF EXISTS gormflake_log_" + pgOrders + "; UPDATE orders SET note = 'x'", startsOver},
		"rotated": {"Swap orders", "ALTER TABLE items RENAME TO past; ALTER TABLE past DROP CONSTRAINT items_order; " +
			"CREATE TABLE items (id int, order_id int REFERENCES orders); INSERT INTO items VALUES (7, 1); INSERT INTO past VALUES (8, 1)", startsOver},
		"others": {"Swap orders", "CREATE TABLE x (order_id bigint REFERENCES orders); ALTER TABLE orders ADD CHECK (id > 0); " +
			"CREATE TRIGGER x AFTER UPDATE ON items FOR EACH ROW EXECUTE FUNCTION note(); COMMENT ON COLUMN orders.id IS 'late'", ""},
		"last view":       {pgLastMoment, "CREATE VIEW x AS SELECT id FROM orders", ""},
		"last definition": {pgLastMoment, "CREATE OR REPLACE VIEW sales AS SELECT id, 7::bigint AS n FROM orders", ""},
		"last grant":      {pgLastMoment, "GRANT SELECT (id) ON orders TO PUBLIC", ""},
		"last write":      {pgLastMoment, "UPDATE orders SET note = 'x'; UPDATE orders SET note = 'y'; DELETE FROM orders WHERE id = 1", ""},
		"left in the log": {pgLastMoment, "SET LOCAL gormflake.behind = on; UPDATE orders SET note = 'x'", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db, want := pgDatabase(t, "", pgAudited), pgDatabase(t, "", pgAudited)
			want.Run(t, c.change)
			apply(t, migrate.Request{Tables: pgOnline.Tables, Mode: migrate.Blocking, WidenOnly: true}, want)

			err := migratorOf(db).Run(pgBefore(t, c.before, func() error { return pgBegin(t, db, c.change).Commit() }), pgOnline)
			if c.stops != "" {
				require.ErrorContains(t, err, c.stops)
				err = migratorOf(db).Run(t.Context(), pgOnline)
			}
			require.NoError(t, err)
			assert.Equal(t, pgSchema(t, want), pgSchema(t, db))
			assert.Equal(t, migratetest.Rows(t, want), migratetest.Rows(t, db))
		})
	}
}

func TestPostgresOnlineRollsBackAfterRenames(t *testing.T) {
	t.Parallel()
	for _, change := range []string{
		"ALTER TABLE items RENAME order_id TO parent",
		"ALTER TABLE items RENAME TO past; CREATE VIEW items AS TABLE past",
		"ALTER TABLE orders RENAME id TO number",
		"ALTER TABLE items RENAME TO past; CREATE TABLE items (LIKE past INCLUDING ALL)",
	} {
		db := pgDatabase(t, "", shop)
		pgStopBefore(t, db, pgLastMoment)
		db.Run(t, change, "INSERT INTO orders VALUES (9); INSERT INTO items VALUES (9, 9)")
		require.NoError(t, migratorOf(db).Run(t.Context(), rollback), change)
		assert.NotRegexp(t, "gormflake_(log|new|replay)", pgSchema(t, db))
	}
}

// A table restored from a dump has the trigger, and must neither fail on it nor write to the log.
func TestPostgresOnlineTriggerIsHarmlessElsewhere(t *testing.T) {
	t.Parallel()
	db := pgDatabase(t, "", shop)
	pgStopBefore(t, db, "Swap orders")
	db.Run(t, `CREATE TABLE restored (LIKE orders); CREATE TRIGGER x AFTER INSERT ON restored
		FOR EACH ROW EXECUTE FUNCTION gormflake_log_`+pgOrders+`(); INSERT INTO restored VALUES (1)`)
	assert.Zero(t, db.Int(t, "SELECT count(*) FROM gormflake_log_"+pgOrders))
	apply(t, pgOnline, db)
	assert.NotContains(t, pgSchema(t, db), "gormflake")
}

func TestPostgresOnlineFreesAFullDisk(t *testing.T) {
	t.Parallel()
	db := pgDatabase(t, "", shop+`CREATE FUNCTION fill() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END'`)
	err := migratorOf(db).Run(pgBefore(t, "Copy orders", func() error {
		return pgBegin(t, db, "CREATE TRIGGER x BEFORE INSERT ON gormflake_new_"+pgOrders+" EXECUTE FUNCTION fill()").Commit()
	}), pgOnline)
	require.ErrorContains(t, err, "the disk is full")
	assert.NotRegexp(t, "gormflake_(log|new)", pgSchema(t, db))
	apply(t, pgOnline, db)
}

// The snapshot is taken after the last replay and a later write, by a user with no privilege on the log.
func TestPostgresOnlineSnapshotSeesEveryRow(t *testing.T) {
	t.Parallel()
	writer := pgRole(t)
	db := pgDatabase(t, "", shop+"GRANT ALL ON orders, items TO "+writer)
	var reader *sql.Tx
	require.NoError(t, migratorOf(db).Run(pgBefore(t, pgLastMoment, func() error {
		err := pgBegin(t, db, "SET LOCAL ROLE "+writer+"; INSERT INTO orders VALUES (10, 'late'); DELETE FROM orders WHERE id = 1").Commit()
		reader = pgBegin(t, db, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
		db.Run(t, "INSERT INTO orders VALUES (100, 'too late')")
		return err
	}), pgOnline))
	var sum int
	require.NoError(t, reader.QueryRow("SELECT sum(id) FROM orders").Scan(&sum))
	assert.Equal(t, 2+3+10, sum)
}

// The writer's snapshot has the row, but not the row's copy.
func TestPostgresOnlineWriterFromBeforeTheLastReplay(t *testing.T) {
	t.Parallel()
	db := pgDatabase(t, "", shop)
	m := migratorOf(db)
	m.LockWait = time.Millisecond
	var writer *sql.Tx
	require.ErrorContains(t, m.Run(pgBefore(t, "Swap orders", func() error {
		db.Run(t, "INSERT INTO orders VALUES (10, 'late')")
		writer = pgBegin(t, db, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
		return nil
	}), pgOnline), "an older transaction")
	_, err := writer.Exec("DELETE FROM orders WHERE id = 10")
	require.NoError(t, err)
	require.ErrorContains(t, writer.Commit(), "could not serialize")
	apply(t, pgOnline, db)
	assert.EqualValues(t, 4, db.Int(t, "SELECT count(*) FROM orders"))
}

// The first batch has a unique value that only a later entry frees.
func TestPostgresOnlineReplaysMoreThanABatch(t *testing.T) {
	t.Parallel()
	db := pgDatabase(t, "", shop+"ALTER TABLE orders ADD UNIQUE (note)")
	pgStopBefore(t, db, "Compare")
	early := pgBegin(t, db, "INSERT INTO orders SELECT generate_series(10, 10007)")
	db.Run(t, "UPDATE orders SET note = 'x' WHERE id = 2")
	_, err := early.Exec("INSERT INTO orders VALUES (5, 'b'), (6, NULL)")
	require.NoError(t, err)
	require.NoError(t, early.Commit())
	const all = "SELECT * FROM orders ORDER BY id"
	rows := migratetest.Select(t, db, all)
	apply(t, pgOnline, db)
	assert.Equal(t, rows, migratetest.Select(t, db, all))
}

// pgLarge has about a page for each row.
const pgLarge = shop + `
ALTER TABLE orders SET (fillfactor = 10), ADD padding text DEFAULT repeat('x', 500);
INSERT INTO orders SELECT n, n FROM generate_series(100, 1300) n;
CREATE INDEX backwards ON orders (id DESC);
ANALYZE orders;`

func TestPostgresOnlineCopyGivesUpOnALockedTable(t *testing.T) {
	t.Parallel()
	db := pgDatabase(t, "", pgLarge)
	m := migratorOf(db)
	m.LockWait = time.Nanosecond
	lock := sync.OnceFunc(func() { pgBegin(t, db, "LOCK TABLE orders") })
	m.Progress = func(p migrate.Progress) {
		if p.Done > 0 {
			lock()
		}
	}
	assert.ErrorContains(t, m.Run(t.Context(), pgOnline), "In the way: process ")
}

func TestPostgresOnlineResumesCopy(t *testing.T) {
	t.Parallel()
	for name, meanwhile := range map[string]string{"untouched": "SELECT", "rewritten": "CLUSTER orders USING backwards"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := pgDatabase(t, "", pgLarge)
			rows := migratetest.Rows(t, db)
			m := migratorOf(db)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			m.RowsPerSecond, m.Progress = 5000, func(p migrate.Progress) {
				if p.Done > 500 {
					cancel()
				}
			}
			require.ErrorIs(t, m.Run(ctx, pgOnline), context.Canceled)
			db.Run(t, meanwhile)

			var first int64
			m.RowsPerSecond, m.Progress = 0, func(p migrate.Progress) {
				if first == 0 {
					first = p.Done
				}
			}
			require.NoError(t, m.Run(t.Context(), pgOnline))
			assert.Equal(t, name == "untouched", first > 500, "the first chunk ended at row %d", first)
			assert.Equal(t, rows, migratetest.Rows(t, db))
		})
	}
}

// In each case the migration gives up and names the transaction, which is
// unharmed and has held nobody else up, and finishes once that has ended.
func TestPostgresOnlineGivesWay(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ before, holds string }{
		"a writer":        {"Create shadows", "UPDATE items SET id = id WHERE id = 1"},
		"an old snapshot": {"Copy orders", "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1"},
		"a reader":        {"Swap orders", "SELECT FROM items"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := pgDatabase(t, "", shop)
			m := migratorOf(db)
			m.LockWait = time.Millisecond
			var tx *sql.Tx
			var pid int
			err := m.Run(pgBefore(t, c.before, func() error {
				tx = pgBegin(t, db, c.holds)
				return tx.QueryRow("SELECT pg_backend_pid()").Scan(&pid)
			}), pgOnline)
			require.ErrorContains(t, err, fmt.Sprintf("process %d of", pid))
			pgWrite(t, db)
			require.NoError(t, tx.Commit())

			rows := migratetest.Select(t, db, "SELECT id, note FROM orders ORDER BY id")
			apply(t, pgOnline, db)
			assert.Equal(t, rows, migratetest.Select(t, db, "SELECT id, note FROM orders ORDER BY id"))
			assert.NotContains(t, pgSchema(t, db), "gormflake")
		})
	}
}

// The writers never pause, and take the tables in both orders, after the sequence, and through a view.
func TestPostgresOnlineCausesNoDeadlock(t *testing.T) {
	pgUsers(t, func(t *testing.T, owner string) {
		writers := 16
		if owner != "" { // who has no gates, and needs some luck
			writers = 4
		}
		db := pgDatabase(t, owner, pgAudited+`
INSERT INTO orders SELECT n, n FROM generate_series(100, 120) n;
INSERT INTO items SELECT n, n FROM generate_series(100, 120) n;`)
		scripts := slices.Repeat([]string{
			"BEGIN; UPDATE orders SET note = 'x' WHERE id = {n}; SELECT pg_sleep(0.001); UPDATE items SET id = id WHERE id = {n}; COMMIT",
			"BEGIN; UPDATE items SET id = id WHERE id = {n}; SELECT pg_sleep(0.001); UPDATE orders SET note = 'x' WHERE id = {n}; COMMIT",
			"BEGIN; SELECT nextval('orders_id_seq'); SELECT FROM orders; UPDATE orders SET note = 'x' WHERE id = {n}; COMMIT",
			"SELECT FROM sales",
		}, writers/4)
		db.Run(t, "ALTER VIEW sales SET (security_barrier)")
		app := db.Connect(t, "")
		app.SetMaxIdleConns(writers)
		running, stop := context.WithCancel(t.Context())
		defer stop()
		results := make(chan error, writers)
		err := migratorOf(db).Run(pgBefore(t, "Swap orders", func() error {
			for i, script := range scripts {
				script = strings.ReplaceAll(script, "{n}", fmt.Sprint(100+i))
				_, err := app.Exec(script)
				go func() {
					for err == nil && running.Err() == nil {
						_, err = app.Exec(script)
					}
					results <- err
				}()
			}
			return nil
		}), pgOnline)
		stop()
		require.NoError(t, err)
		for range scripts {
			assert.NoError(t, <-results)
		}
		assert.Contains(t, pgSchema(t, db), "security_barrier=true")
	})
}
