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
			if left >= 0 && (point == "COMMIT" || strings.Contains(point, "CONCURRENTLY")) {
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
	require.ErrorContains(t, err, "swapping")
	assert.Contains(t, planOf(t, pgOnline, db).String(), "swapping")
	apply(t, pgOnline, db)
	assert.Equal(t, rows, migratetest.Rows(t, db))
}

func TestPostgresOnlineStopsOnMismatch(t *testing.T) {
	t.Parallel()
	db := pgDatabase(t, "", shop)
	err := migratorOf(db).Run(pgBefore(t, "Compare", func() error {
		return pgBegin(t, db, `ALTER TABLE items DISABLE TRIGGER ALL; UPDATE items SET order_id = 2 WHERE id = 1;
			ALTER TABLE items ENABLE TRIGGER ALL, ENABLE ALWAYS TRIGGER "~gormflake"`).Commit()
	}), pgOnline)
	require.ErrorContains(t, err, "columns of items differ")
	assert.Equal(t, [][]string{{"integer"}}, migratetest.Select(t, db, "SELECT pg_typeof(id)::text FROM orders LIMIT 1"))

	apply(t, pgOnline, db)
	assert.EqualValues(t, 2, db.Int(t, "SELECT order_id FROM items WHERE id = 1"))
}

// The swap drops columns, and with them whatever it does not know of.
func TestPostgresOnlineNoticesSchemaChanges(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ before, change, stops string }{
		"trigger":  {"Copy the rows of items", "CREATE TRIGGER x AFTER UPDATE ON items FOR EACH ROW EXECUTE FUNCTION note(); ALTER TABLE items ENABLE ALWAYS TRIGGER x", "triggers of items"},
		"index":    {"swapping", "CREATE INDEX x ON items (order_id)", "an index of items"},
		"table":    {"swapping", "CREATE TABLE x (order_id bigint REFERENCES orders)", "a new table"},
		"nullable": {"swapping", "ALTER TABLE items ALTER order_id DROP NOT NULL", "compared again"},
		"others": {"swapping", "CREATE OR REPLACE VIEW sales AS SELECT id, 7::bigint AS n FROM orders; ALTER TABLE orders ADD CHECK (id > 0); " +
			"COMMENT ON COLUMN orders.id IS 'late'; GRANT SELECT (id) ON orders TO PUBLIC", ""},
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

// pgLarge has about a page for each row.
const pgLarge = shop + `
ALTER TABLE orders SET (fillfactor = 10), ADD padding text DEFAULT repeat('x', 500);
INSERT INTO orders SELECT n, n FROM generate_series(100, 1300) n;
CREATE INDEX backwards ON orders (id DESC);
ANALYZE orders;`

// The first connection is held up after one chunk, so the rest is the second one's work.
func TestPostgresOnlineCopiesFromBothEnds(t *testing.T) {
	t.Parallel()
	db := pgDatabase(t, pgRole(t), pgAudited+strings.TrimPrefix(pgLarge, shop))
	rows, m, held := migratetest.Rows(t, db), migratorOf(db), false
	m.Progress = func(p migrate.Progress) {
		if p.Done > 0 && !held {
			held = assert.Eventually(t, func() bool {
				return db.Int(t, "SELECT count(*) FROM orders o WHERE id > 700 AND to_jsonb(o)::text ~ 'gormflake_id_\\w+\": null'") == 0
			}, time.Minute, 10*time.Millisecond)
		}
	}
	require.NoError(t, m.Run(t.Context(), pgOnline))
	assert.True(t, held)
	assert.Equal(t, rows, migratetest.Rows(t, db), "with the audit, which the copy must not reach")
}

// Both connections meet the lock, and only the first may ask who holds it.
func TestPostgresOnlineCopyGivesUpOnALockedTable(t *testing.T) {
	t.Parallel()
	db := pgDatabase(t, "", pgLarge)
	m := migratorOf(db)
	m.LockWait = time.Nanosecond
	lock := sync.OnceFunc(func() { pgBegin(t, db, "LOCK TABLE orders IN SHARE MODE") })
	m.Progress = func(p migrate.Progress) {
		if p.Done > 0 {
			lock()
		}
	}
	assert.ErrorContains(t, m.Run(t.Context(), pgOnline), "In the way: process ")
}

func TestPostgresOnlineNoticesATriggerBetweenChunks(t *testing.T) {
	t.Parallel()
	db := pgDatabase(t, "", pgAudited+strings.TrimPrefix(pgLarge, shop))
	m := migratorOf(db)
	add := sync.OnceFunc(func() {
		db.Run(t, "CREATE TRIGGER x AFTER UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION note(); ALTER TABLE orders ENABLE ALWAYS TRIGGER x")
	})
	m.Progress = func(p migrate.Progress) {
		if p.Done > 0 {
			add()
		}
	}
	require.ErrorContains(t, m.Run(t.Context(), pgOnline), "triggers of orders are not as they were")
	assert.Zero(t, db.Int(t, "SELECT count(*) FROM audit"))
}

func TestPostgresOnlineResumesCopy(t *testing.T) {
	t.Parallel()
	for name, meanwhile := range map[string]string{"untouched": "SELECT", "rewritten": "CLUSTER orders USING backwards"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := pgDatabase(t, "", pgLarge)
			rows := migratetest.Rows(t, db)
			m := migratorOf(db)
			m.RowsPerSecond = 500
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			m.Progress = func(p migrate.Progress) {
				if p.Done > 0 && db.Int(t, `SELECT count(*) FROM gormflake_migrations WHERE detail ~ '"next":"[1-9]\d*","end"'`) > 0 {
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
		"a locked row":    {"Copy the rows of orders", "SELECT FROM orders WHERE id = 1 FOR UPDATE"},
		"an old snapshot": {"Build the indexes", "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1"},
		"a reader":        {"swapping", "SELECT FROM items"},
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
		err := migratorOf(db).Run(pgBefore(t, "swapping", func() error {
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
