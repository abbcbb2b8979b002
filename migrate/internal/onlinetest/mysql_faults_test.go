package onlinetest_test

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/migratetest"
)

const myShop = `
CREATE TABLE customers (id int PRIMARY KEY);
CREATE TABLE orders (id {key}, customer int, note varchar(40), CONSTRAINT placed FOREIGN KEY (customer) REFERENCES customers (id) ON DELETE CASCADE);
CREATE TABLE items (id int PRIMARY KEY, order_id {int} NOT NULL, CONSTRAINT part FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE);
CREATE TRIGGER one BEFORE INSERT ON orders FOR EACH ROW SET NEW.note = CONCAT(NEW.note, '1');
CREATE TRIGGER two BEFORE INSERT ON orders FOR EACH ROW SET NEW.note = CONCAT(NEW.note, '2');
INSERT INTO customers VALUES (0), (1);
INSERT INTO orders VALUES (1, 1, ''), (2, 1, '');
INSERT INTO items VALUES (1, 1), (2, 2);`

// myTrade is the application's n-th piece of work. It moves an order to a new customer and deletes the old one.
func myTrade(t *testing.T, db *testdb.DB, n int) {
	t.Helper()
	db.Run(t, fmt.Sprintf("INSERT INTO customers VALUES (%d)", n+2),
		fmt.Sprintf("INSERT INTO orders VALUES (%d, 0, ''), (%d, %d, '')", 2*n+3, 2*n+4, n+2),
		fmt.Sprintf("INSERT INTO items VALUES (1000 + %d, %[1]d), (1000 + %d, %[2]d)", 2*n+3, 2*n+4),
		fmt.Sprintf("UPDATE orders SET customer = %d WHERE id = 1", n+2),
		fmt.Sprintf("DELETE FROM customers WHERE id = %d", n+1))
	for _, orphan := range []string{"INSERT INTO items VALUES (0, -1)", "INSERT INTO orders VALUES (-1, -1, '')"} {
		_, err := db.Exec(orphan)
		require.ErrorContains(t, err, "foreign key constraint fails")
	}
}

// Each run is killed just after the first statement that no run has got past yet.
func TestMySQLOnlineSurvivesAKillAfterEveryStatement(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		twin := myTwins(t, db, myShop)
		passed := map[string]bool{}
		for n := 0; ; n++ {
			require.Less(t, n, 200, "the migration does not finish")
			doomed := false
			err := migratorOf(db).Run(engine.WithFault(t.Context(), func(point string) error {
				if doomed {
					return migratetest.ErrKilled
				}
				point, _, _ = strings.Cut(point, " WHERE ")
				point, _, _ = strings.Cut(point, " VALUES ")
				point, _, _ = strings.Cut(point, "AUTO_INCREMENT = ")
				doomed, passed[point] = !passed[point], true
				return nil
			}), myOnline)
			if err == nil {
				assert.Greater(t, n, 30)
				break
			}
			require.ErrorIs(t, err, migratetest.ErrKilled)
			require.NotContains(t, err.Error(), "starts the copy over")
			myTrade(t, db, n)
			myTrade(t, twin, n)
			require.Equal(t, migratetest.Rows(t, twin)["`orders`"], migratetest.Rows(t, db)["`orders`"])
		}
		require.NoError(t, migratorOf(twin).Run(t.Context(), myBlocking))
		myAlike(t, twin, db)
	}, mysqls...)
}

func TestMySQLOnlineResumesAfterAKeyWasAddedAgain(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		twin := myTwins(t, db, shop)
		myStopBefore(t, db, "ADD CONSTRAINT `items_order`")
		db.Run(t, "ALTER TABLE items ADD CONSTRAINT items_order FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE")
		apply(t, myOnline, db)
		apply(t, myBlocking, twin)
		myAlike(t, twin, db)
	}, mysqls...)
}

// remarks is copied twice: as a descendant of orders, and for its undeclared reference.
func TestMySQLOnlineResumesWithASecondGroupToCome(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		twin := myTwins(t, db, shop+`
CREATE TABLE parts (id int PRIMARY KEY, item int, CONSTRAINT a FOREIGN KEY (item) REFERENCES items (id));
CREATE TABLE remarks (id int PRIMARY KEY, order_id {int}, part int, CONSTRAINT b FOREIGN KEY (part) REFERENCES parts (id));
CREATE TRIGGER noted BEFORE INSERT ON remarks FOR EACH ROW SET @noted = 1;`)
		require.Equal(t, 2, strings.Count(planOf(t, myOnline, db).Text(migrate.TextOptions{Verbose: true}), "Swap "))
		myStopBefore(t, db, "Compare")
		myStopBefore(t, db, "_old_1` DROP")
		apply(t, myOnline, db)
		apply(t, myBlocking, twin)
		myAlike(t, twin, db)
	}, mysqls...)
}

func TestMySQLOnlineRollback(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		twin := myTwins(t, db, myShop)
		for n, point := range []string{"AFTER UPDATE", "_new_1` (", "RENAME TABLE"} {
			myStopBefore(t, db, point)
			myTrade(t, db, n)
			myTrade(t, twin, n)
			cut := myBefore(t.Context(), "DROP TABLE", func() error { return migratetest.ErrKilled })
			require.ErrorIs(t, migratorOf(db).Run(cut, rollback), migratetest.ErrKilled)
			require.NoError(t, migratorOf(db).Run(t.Context(), rollback))
			assert.Equal(t, migratetest.Schema(t, twin), migratetest.Schema(t, db))
			assert.Equal(t, migratetest.Rows(t, twin), migratetest.Rows(t, db))
		}
		myStopBefore(t, db, "Drop the old")
		refuses(t, db, rollback, "run apply to finish")
	}, mysqls...)
}

func TestMySQLOnlineStartsOverIfTheShadowsCannotBeTrusted(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ name, before, statement, want string }{
		{"a mismatch", "Compare", "UPDATE {shadow} SET note = NULL WHERE id = 2", "checksums of orders and its shadow differ where (`id` > 1) AND (`id` <= 2)"},
		{"an early TRUNCATE", "Compare", "TRUNCATE items", "checksums of items"},
		{"a late TRUNCATE", "LOCK TABLES", "TRUNCATE items", "checksums of items"},
		{"a new child", "Compare", "CREATE TABLE notes (id int PRIMARY KEY, item int, FOREIGN KEY (item) REFERENCES items (id))", "schema has changed"},
		{"a late ALTER", "LOCK TABLES", "ALTER TABLE items ADD q int DEFAULT 7", "items was altered"},
	} {
		t.Run(c.name, func(t *testing.T) {
			parallel(t, func(t *testing.T, db *testdb.DB) {
				twin := myTwins(t, db, shop)
				err := migratorOf(db).Run(myBefore(t.Context(), c.before, func() error {
					shadow := migratetest.Select(t, db, "SHOW TABLES LIKE 'gormflake%new_0'")[0][0]
					if db.Run(t, strings.ReplaceAll(c.statement, "{shadow}", shadow)); !strings.Contains(c.statement, "{shadow}") {
						twin.Run(t, c.statement)
					}
					return nil
				}), myOnline)
				require.ErrorContains(t, err, c.want)
				assert.Contains(t, migratetest.Select(t, db, "SHOW CREATE TABLE orders")[0][1], "`id` int")

				require.NoError(t, migratorOf(db).Run(t.Context(), myOnline))
				require.NoError(t, migratorOf(twin).Run(t.Context(), myBlocking))
				myAlike(t, twin, db)
			}, mysqls...)
		})
	}
}

// A table's InnoDB id changes if it is rebuilt. The settings are those of an unusual server.
func TestMySQLOnlineRebuildsNothingOnceItLocks(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, myShop+"\nALTER TABLE orders AUTO_INCREMENT = 99, ADD at timestamp NOT NULL DEFAULT '2020-01-01';")
		view := map[dialect.Engine]string{dialect.MySQL: "innodb_tables", dialect.MariaDB: "innodb_sys_tables"}[db.Engine]
		ids := func(names string) [][]string {
			return migratetest.Select(t, db, "SELECT table_id FROM information_schema."+view+" WHERE name REGEXP '^"+db.Name+"/("+names+")$' ORDER BY 1")
		}
		var shadows [][]string
		odd := db.Connect(t, "sql_safe_updates=1&old_alter_table=1&explicit_defaults_for_timestamp=0")
		var meant bool // a small shadow is rebuilt if the server has an older snapshot, such as another test's
		require.NoError(t, migrate.New(odd).Run(engine.WithFault(t.Context(), func(point string) error {
			first := shadows == nil && strings.Contains(point, "Swap")
			if first {
				db.Run(t, "DELETE FROM orders WHERE id = 1")
			}
			if first || meant {
				shadows = ids(".*_new_.")
			}
			meant = db.Engine == dialect.MariaDB && strings.HasSuffix(point, " FORCE")
			return nil
		}), myOnline))
		assert.Len(t, shadows, 2)
		assert.Equal(t, shadows, ids("orders|items"))
		assert.NotContains(t, migratetest.Schema(t, db), "ON UPDATE")
	}, mysqls...)
}

func TestMySQLOnlineStandInsFireForAnOldSnapshot(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, myShop+"\nCREATE TABLE other (n int);")
		old, err := db.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		myStopIn(myBefore(t.Context(), "LOCK TABLES", func() error { return engine.Exec(t.Context(), old, "SELECT * FROM other") }), t, db, "DROP TRIGGER")
		require.NoError(t, engine.Exec(t.Context(), old, "INSERT INTO orders VALUES (9, 1, '')"))
		require.NoError(t, old.Commit())
		assert.Equal(t, [][]string{{"12"}}, migratetest.Select(t, db, "SELECT note FROM orders WHERE id = 9"))
	}, mysqls...)
}

// The dump's snapshot is from when the shadows were empty. It has written, and reaches the tables late, from another database.
func TestMySQLOnlineWaitsForADump(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop)
		elsewhere := testdb.New(t, db.Engine)
		elsewhere.Run(t, "CREATE TABLE first (n int)")
		myStopBefore(t, db, "Copy")
		dump, err := elsewhere.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		defer dump.Rollback() //nolint:errcheck // it fails after a commit
		require.NoError(t, engine.Exec(t.Context(), dump, "INSERT INTO first VALUES (1)"))
		var id string
		var rows int
		require.NoError(t, dump.QueryRow("SELECT CONNECTION_ID(), COUNT(*) FROM first").Scan(&id, &rows))

		m := migratorOf(db)
		m.LockWait = 300 * time.Millisecond
		assert.Regexp(t, "connection "+id+" of |innodb_trx too often", m.Run(t.Context(), myOnline)) // other tests read that too
		require.NoError(t, dump.QueryRow("SELECT COUNT(*) FROM "+db.Name+".orders").Scan(&rows))
		assert.Equal(t, 3, rows)
		require.NoError(t, dump.Commit())
		apply(t, myOnline, db)
	}, mysqls...)
}

func TestMySQLOnlineWaitsForAPreparedTransaction(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop)
		myStopBefore(t, db, "Swap")
		load(t, db, strings.ReplaceAll("XA START 'x';\nUPDATE orders SET note = 'xa';\nXA END 'x';\nXA PREPARE 'x';", "'x'", "'"+db.Name+"'"))
		m := migratorOf(db)
		m.LockWait = 200 * time.Millisecond
		assert.ErrorContains(t, m.Run(t.Context(), myOnline), "gave up waiting")
		db.Run(t, "XA COMMIT '"+db.Name+"'")
		apply(t, myOnline, db)
		assert.EqualValues(t, 3, db.Int(t, "SELECT COUNT(*) FROM orders WHERE note = 'xa'"))
	}, mysqls...)
}

func TestMySQLOnlineGivesWayToALongTransaction(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop)
		myStopBefore(t, db, "Swap")
		long, err := db.BeginTx(t.Context(), &sql.TxOptions{Isolation: sql.LevelReadCommitted})
		require.NoError(t, err)
		_, err = long.Exec("SELECT * FROM items")
		require.NoError(t, err)

		m := migratorOf(db)
		m.LockWait = 700 * time.Millisecond
		require.ErrorContains(t, m.Run(t.Context(), myOnline), "gave up waiting")
		_, err = long.Exec("INSERT INTO orders (note) VALUES ('late')")
		require.NoError(t, err)
		require.NoError(t, long.Commit())

		apply(t, myOnline, db)
		assert.EqualValues(t, 4, db.Int(t, "SELECT COUNT(*) FROM orders"))
	}, mysqls...)
}

// Transactions that arrive during the swap wait for it, whatever they begin with.
func TestMySQLOnlineSwapFailsNoWaitingTransaction(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		deadlocks := deadlocksBehindTheSwap(t, db)
		// On a MariaDB that is short of CPU, a few swaps in a hundred still fail a transaction that has read,
		// which the manual says can happen. So there the test asks for one clean swap in three.
		for try := 1; deadlocks > 0 && db.Engine == dialect.MariaDB && try < 3; try++ {
			deadlocks = deadlocksBehindTheSwap(t, testdb.New(t, db.Engine))
		}
		assert.Zero(t, deadlocks)
	}, mysqls...)
}

func deadlocksBehindTheSwap(t *testing.T, db *testdb.DB) (deadlocks int) {
	t.Helper()
	load(t, db, shop+"\nCREATE TABLE audit (n int);")
	scripts := [][]string{
		{"SELECT * FROM orders", "INSERT INTO orders (note) VALUES ('x')"},
		{"SELECT * FROM items", "INSERT INTO orders (note) VALUES ('x')"},
		{"INSERT INTO audit VALUES (1)", "INSERT INTO orders (note) VALUES ('x')"},
	}
	results := make(chan error, len(scripts))
	transact := func(script []string) error {
		tx, err := db.Begin()
		if err != nil {
			return err
		}
		defer tx.Rollback() //nolint:errcheck // it fails after a commit
		if err := engine.Exec(t.Context(), tx, script...); err != nil {
			return err
		}
		return tx.Commit()
	}
	ctx := myBefore(t.Context(), "RENAME TABLE", func() error {
		for _, script := range scripts {
			go func() { results <- transact(script) }()
		}
		require.Eventually(t, func() bool {
			return migratetest.Waiting(t, db, "") == len(scripts)
		}, time.Minute, time.Millisecond)
		return nil
	})
	// What follows the swap takes locks of its own, so it waits for the transactions.
	ended := 0
	collect := func() {
		if err := <-results; dialect.Is(err, dialect.Deadlock) {
			deadlocks++
		} else {
			assert.NoError(t, err)
		}
	}
	inner := ctx
	ctx = engine.WithFault(ctx, func(point string) error {
		for ; ended < len(scripts) && db.Engine == dialect.MariaDB && strings.Contains(point, "_old_1` DROP"); ended++ {
			collect()
		}
		return engine.Checkpoint(inner, point)
	})
	require.NoError(t, migratorOf(db).Run(ctx, myOnline))
	for ; ended < len(scripts); ended++ {
		collect()
	}
	assert.EqualValues(t, len(scripts)-deadlocks, db.Int(t, "SELECT COUNT(*) FROM orders WHERE note = 'x'"))
	return deadlocks
}

// The connection that holds the lock is lost, and the server carries on with what it has.
func TestMySQLOnlineLosesItsConnectionDuringTheSwap(t *testing.T) {
	t.Parallel()
	for name, points := range map[string][2]string{
		"before": {"RENAME TABLE", "RENAME TABLE"}, "queued": {"_old_0` DROP", "DROP TABLE `gormflake"}, "after": {"DROP TRIGGER", "UNLOCK TABLES"},
	} {
		t.Run(name, func(t *testing.T) {
			parallel(t, func(t *testing.T, db *testdb.DB) {
				twin := myTwins(t, db, myShop)
				point := points[0]
				if db.Engine == dialect.MariaDB {
					point = points[1]
				}
				ctx := myBefore(t.Context(), point, func() error {
					lock := "CONCAT('gormflake:', LEFT(SHA2(DATABASE(), 256), 32))"
					db.Run(t, fmt.Sprint("KILL ", db.Int(t, "SELECT IS_USED_LOCK("+lock+")")))
					myTrade(t, db, 0)
					return nil
				})
				require.Error(t, migratorOf(db).Run(ctx, myOnline))
				myTrade(t, db, 1)
				require.NoError(t, migratorOf(db).Run(t.Context(), myOnline))

				myTrade(t, twin, 0)
				myTrade(t, twin, 1)
				require.NoError(t, migratorOf(twin).Run(t.Context(), myBlocking))
				myAlike(t, twin, db)
			}, mysqls...)
		})
	}
}
