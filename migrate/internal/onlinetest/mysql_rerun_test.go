package onlinetest_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/migrate/internal/migratetest"
	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
)

// myNothingLeft checks that no part of a widening remains.
func myNothingLeft(t *testing.T, db *testdb.DB) {
	t.Helper()
	for _, row := range append(migratetest.Select(t, db, "SHOW TABLES"), migratetest.Select(t, db, "SHOW TRIGGERS")...) {
		assert.NotRegexp(t, "^gormflake_[0-9a-f]{8}_", row[0])
	}
	assert.Zero(t, db.Int(t, "SELECT COUNT(*) FROM information_schema.routines WHERE routine_schema = DATABASE()"))
}

// The application writes after each change, while the triggers of the killed run are still there.
func TestMySQLOnlineGoesOnOrRollsBackAfterAnyDDL(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"a new child":          "CREATE TABLE notes (id int PRIMARY KEY, order_id int, CONSTRAINT about FOREIGN KEY (order_id) REFERENCES orders (id));",
		"a rotated child":      "CREATE TABLE fresh LIKE items;\nRENAME TABLE items TO past, fresh TO items;",
		"a rotated parent":     "CREATE TABLE fresh LIKE orders;\nRENAME TABLE orders TO past, fresh TO orders;",
		"a renamed key":        "ALTER TABLE orders RENAME COLUMN id TO number;",
		"a renamed reference":  "ALTER TABLE items RENAME COLUMN order_id TO purchase;",
		"a child that is gone": "DROP TABLE items;",
	} {
		script += "\nINSERT INTO orders (note) VALUES ('d');"
		t.Run(name, func(t *testing.T) {
			parallel(t, func(t *testing.T, db *testdb.DB) {
				undone := myTwins(t, db, shop)
				twin := testdb.New(t, db.Engine)
				load(t, twin, shop+"\n"+script)
				for _, db := range []*testdb.DB{db, undone} {
					myStopBefore(t, db, "Compare")
					load(t, db, script)
				}
				require.NoError(t, migratorOf(undone).Run(t.Context(), rollback))
				myAlike(t, twin, undone)
				myNothingLeft(t, undone)

				apply(t, myOnline, db)
				apply(t, myBlocking, twin)
				myAlike(t, twin, db)
				myNothingLeft(t, db)
			}, mysqls...)
		})
	}
}

func TestMySQLOnlineRollsBackWhenATableIsGone(t *testing.T) {
	t.Parallel()
	for _, c := range [][2]string{
		{"Compare", "DROP TABLE items, orders"}, {"Compare", "RENAME TABLE orders TO past"}, {"_old_1` DROP", "DROP TABLE items"},
	} {
		t.Run(c[1], func(t *testing.T) {
			parallel(t, func(t *testing.T, db *testdb.DB) {
				load(t, db, shop)
				myStopBefore(t, db, c[0])
				db.Run(t, c[1])
				require.NoError(t, migratorOf(db).Run(t.Context(), rollback))
				myNothingLeft(t, db)
				assert.Zero(t, db.Int(t, "SELECT COUNT(*) FROM gormflake_migrations"))
			}, mysqls...)
		})
	}
}

func TestMySQLOnlineFreesAFullDisk(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		twin := myTwins(t, db, myShop)
		full := myBefore(t.Context(), "_new_1` (`", func() error { return errors.New("Error 1114 (HY000): The table is full") })
		require.ErrorContains(t, migratorOf(db).Run(full, myOnline), "the copy was removed")
		myNothingLeft(t, db)
		apply(t, myOnline, db)
		apply(t, myBlocking, twin)
		myAlike(t, twin, db)
	}, mysqls...)
}

func TestMySQLOnlineLetsTheApplicationLockTables(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		twin := myTwins(t, db, myShop)
		myStopBefore(t, db, "Compare")
		writes := map[string]string{
			"customers": "INSERT INTO customers VALUES (7), (8);\nUPDATE customers SET id = 9 WHERE id = 8;\nDELETE FROM customers WHERE id > 6;\n",
			"orders":    "INSERT INTO orders VALUES (7, 1, ''), (8, 1, '');\nUPDATE orders SET id = 9 WHERE id = 8;\nDELETE FROM orders WHERE id > 6;\n",
			"items":     "INSERT INTO items VALUES (7, 1), (8, 1);\nUPDATE items SET id = 9 WHERE id = 8;\nDELETE FROM items WHERE id > 6;\n",
		}
		for _, locks := range []string{
			"orders WRITE", "items WRITE", "customers WRITE", "orders WRITE, items WRITE", "items WRITE, orders WRITE",
			"items WRITE, orders READ", "orders WRITE, items READ", "orders READ, items WRITE", "customers WRITE, orders WRITE, items WRITE",
		} {
			script := "SET autocommit = 0;\nLOCK TABLES " + locks + ";\n"
			for table, statements := range writes {
				if strings.Contains(locks, table+" WRITE") {
					script += statements
				}
			}
			if strings.Contains(locks, "items WRITE") && strings.Contains(locks, "orders") {
				script += "INSERT INTO items SELECT id + 9, id FROM orders;\nDELETE FROM items WHERE id > 9 AND order_id IN (SELECT id FROM orders);\n"
			}
			t.Run(locks, func(t *testing.T) {
				load(t, twin, script+"COMMIT;\nUNLOCK TABLES;")
				load(t, db, script+"COMMIT;\nUNLOCK TABLES;")
			})
		}
		lasting := func(id int) func() error {
			return func() error {
				script := fmt.Sprintf("LOCK TABLES orders WRITE;\nINSERT INTO orders VALUES (%d, 1, '');\n"+
					"UPDATE orders SET note = '%[1]d';\nUNLOCK TABLES;", id)
				load(t, twin, script)
				load(t, db, script)
				return nil
			}
		}
		ctx := myBefore(myBefore(t.Context(), "compare", lasting(20)), "LOCK TABLES", lasting(21))
		require.NoError(t, migratorOf(db).Run(ctx, myOnline))
		assert.EqualValues(t, 2, db.Int(t, "SELECT COUNT(*) FROM orders WHERE id >= 20"))
		assert.Equal(t, migratetest.Rows(t, twin), migratetest.Rows(t, db))
	}, mysqls...)
}

// myAwaitWaiting returns once a statement that starts as given waits for a lock.
func myAwaitWaiting(t *testing.T, db *testdb.DB, start string) {
	for !t.Failed() && migratetest.Waiting(t, db, start) == 0 {
		time.Sleep(time.Millisecond)
	}
}

// The write holds orders and waits for items, which a RENAME holds that then wants orders. So the write starts again.
func TestMySQLOnlineLogsAWriteThatGivesWayToDDL(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		twin := myTwins(t, db, shop+"\nCREATE TABLE labels (id int);")
		const write = "UPDATE orders SET note = 'late'"
		const rename = "RENAME TABLE items TO i, i TO items, labels TO l, l TO labels, orders TO x, x TO orders"
		giveWay := func() error {
			reader, err := db.Begin()
			require.NoError(t, err)
			var both sync.WaitGroup
			defer both.Wait()
			_, err = reader.Exec("SELECT 1 FROM labels")
			require.NoError(t, err)
			for _, statement := range []string{rename, write} {
				both.Go(func() {
					_, err := db.Exec(statement)
					assert.NoError(t, err)
				})
				myAwaitWaiting(t, db, statement)
			}
			return reader.Rollback()
		}
		require.NoError(t, migratorOf(db).Run(myBefore(t.Context(), "Swap", giveWay), myOnline))
		twin.Run(t, write)
		assert.Equal(t, migratetest.Rows(t, twin), migratetest.Rows(t, db))
	}, mysqls...)
}

// The last CREATE TRIGGER has begun, and waits for its name, which a statement on another table holds.
func TestMariaDBOnlineLogsAStatementThatIsPreparedMeanwhile(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop+"\nCREATE TABLE labels (id int);")
		app, err := db.Conn(t.Context())
		require.NoError(t, err)
		defer app.Close()
		var others sync.WaitGroup
		prepare := func() error {
			first := migratetest.Select(t, db, "SELECT trigger_name FROM information_schema.triggers "+
				"WHERE trigger_schema = DATABASE() AND event_manipulation = 'INSERT' ORDER BY 1 DESC")[0][0]
			doomed := "CREATE TRIGGER " + strings.Replace(first, "insert", "delete", 1) +
				" AFTER DELETE ON labels FOR EACH ROW SET @a = OLD.missing"
			writer, err := db.Begin()
			require.NoError(t, err)
			_, err = writer.Exec("DELETE FROM labels")
			others.Go(func() { _, _ = db.Exec(doomed) })
			myAwaitWaiting(t, db, doomed)
			others.Go(func() {
				myAwaitWaiting(t, db, "CREATE TRIGGER `")
				_, err := app.ExecContext(t.Context(), "PREPARE s FROM 'DELETE FROM items WHERE id = 2'")
				assert.NoError(t, errors.Join(err, writer.Rollback()))
			})
			return err
		}
		execute := func() error {
			others.Wait()
			_, err := app.ExecContext(t.Context(), "EXECUTE s")
			return err
		}
		ctx := myBefore(t.Context(), "AFTER DELETE ON `items`", prepare)
		require.NoError(t, migratorOf(db).Run(myBefore(ctx, "Swap", execute), myOnline))
		assert.EqualValues(t, 1, db.Int(t, "SELECT COUNT(*) FROM items"))
	}, dialect.MariaDB)
}

func TestMySQLOnlineChecksDefinersBeforeItCopies(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop+"\nCREATE DEFINER = gormflake_nobody TRIGGER noted BEFORE INSERT ON items FOR EACH ROW SET @a = 1;")
		refuses(t, db, myOnline, "noted belongs to gormflake_nobody@%, an account that no longer exists")

		// This user cannot look at accounts.
		user := myUser(t, db, map[dialect.Engine]string{dialect.MySQL: "SUPER /*!80200 , SET_ANY_DEFINER */", dialect.MariaDB: "SUPER"}[db.Engine])
		copies := myBefore(t.Context(), "Copy", func() error { return migratetest.ErrKilled })
		require.ErrorContains(t, migratorOf(user).Run(copies, myOnline), "the trigger noted")
		require.NoError(t, migratorOf(user).Run(t.Context(), rollback))

		if db.Engine == dialect.MySQL {
			db.Run(t, "DROP TRIGGER noted", "CREATE TRIGGER roots BEFORE INSERT ON items FOR EACH ROW SET @a = 1")
			refuses(t, user, myOnline, "needs SYSTEM_USER")
		}
	}, mysqls...)
}

func TestMySQLOnlineKeepsTheGuardOfAChild(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, strings.Replace(shop, "id int PRIMARY KEY", "id {key}", 1))
		items := migrate.Request{Tables: []string{"items"}}
		apply(t, items, db)
		db.Run(t, "ALTER TABLE items MODIFY id bigint NOT NULL, ADD CONSTRAINT "+ddl.GuardName("items")+" CHECK (id <> 0)")
		apply(t, myOnline, db)
		_, err := db.Exec("INSERT INTO items VALUES (0, 1)")
		require.Error(t, err)

		items.Action = migrate.Rollback
		require.NoError(t, migratorOf(db).Run(t.Context(), items))
		assert.NotContains(t, migratetest.Select(t, db, "SHOW CREATE TABLE items")[0][1], "CHECK")
	}, mysqls...)
}
