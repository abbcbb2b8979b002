package migrate_test

import (
	"context"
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

var (
	myOnline   = migrate.Request{Tables: []string{"orders"}, Mode: migrate.Online, WidenOnly: true}
	myBlocking = migrate.Request{Tables: []string{"orders"}, Mode: migrate.Blocking, WidenOnly: true}
)

// myTwins loads a script into db and into a twin, which tells what db should come to.
func myTwins(t *testing.T, db *testdb.DB, script string) (twin *testdb.DB) {
	t.Helper()
	twin = testdb.New(t, db.Engine)
	load(t, db, script)
	load(t, twin, script)
	return twin
}

// myAlike compares schema, rows and counters.
func myAlike(t *testing.T, twin, db *testdb.DB) {
	t.Helper()
	assert.Equal(t, migratetest.Schema(t, twin), migratetest.Schema(t, db))
	assert.Equal(t, migratetest.Rows(t, twin), migratetest.Rows(t, db))
	const counters = "SELECT table_name, auto_increment FROM information_schema.tables WHERE table_schema = DATABASE() AND auto_increment > 1 ORDER BY 1"
	assert.Equal(t, migratetest.Select(t, twin, counters), migratetest.Select(t, db, counters))
}

// myBefore returns a context in which f runs once, before the first checkpoint that holds the text.
func myBefore(ctx context.Context, text string, f func() error) context.Context {
	done := false
	return engine.WithFault(ctx, func(point string) error {
		if done || !strings.Contains(point, text) {
			return nil
		}
		done = true
		return f()
	})
}

func myStopBefore(t *testing.T, db *testdb.DB, text string) {
	t.Helper()
	require.ErrorIs(t, migratorOf(db).Run(myBefore(t.Context(), text, func() error { return migratetest.ErrKilled }), myOnline), migratetest.ErrKilled)
}

// Each case has writes for when orders is copied and the tables after it are not, and for after the checksum.
var myShapes = []struct {
	name, schema, early, late string
	only                      dialect.Engine
}{{
	name: "odd rows and columns",
	schema: `SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO';
CREATE TABLE orders (id {key} COMMENT 'it''s', day date NOT NULL DEFAULT '0000-00-00', kind enum('a','😀') CHARACTER SET utf8mb4, price float, body blob,
  old varchar(9) CHARACTER SET latin1, twice double AS (price * 2) STORED, half double AS (price / 2), secret int INVISIBLE,
  seen timestamp NOT NULL DEFAULT '2020-01-01' , CHECK (price > 0), FULLTEXT KEY words (old)) COMMENT 'AUTO_INCREMENT=5' ROW_FORMAT=COMPACT;
CREATE TABLE "订 单.行" ("or""der" {int}, "select" varchar(9) CHARACTER SET latin1, day date, raw varbinary(4), n decimal(5,2), q int,
  PRIMARY KEY ("or""der", "select", day, raw, n), FOREIGN KEY ("or""der") REFERENCES orders (id) ON DELETE CASCADE ON UPDATE CASCADE);
CREATE VIEW dear AS SELECT id FROM orders WHERE price > 1;
INSERT INTO orders (id, kind, price, body, old, secret) VALUES (0, 'none', 1.2345678, X'00ff', 'é', 1), (-1, '😀', 2, '', '', 2), (3, NULL, NULL, NULL, NULL, 3), (90, 'a', 1, 1, 1, 1);
DELETE FROM orders WHERE id = 90;
INSERT INTO "订 单.行" VALUES (0, 'é''\\', '0000-00-00', X'00ff', -1.5, 1), (3, '', '2020-02-02', '', 0, 2), (-1, 'a', '2020-02-02', ',', 0, 3);`,
	early: `SET sql_mode = '';
UPDATE orders SET price = 1.2345679 WHERE id = 0;
UPDATE orders SET id = -7 WHERE id = 3;`,
	late: `SET sql_mode = '';
UPDATE "订 单.行" SET q = q + 1, "select" = UPPER("select");
UPDATE orders SET id = 50 WHERE id = -1;
BEGIN;
INSERT INTO orders (price) VALUES (1);
ROLLBACK;`,
}, {
	name: "cascades through several levels, from outside, and within a table",
	schema: `CREATE TABLE regions (id int PRIMARY KEY);
CREATE TABLE customers (id int PRIMARY KEY, region int, CONSTRAINT lives FOREIGN KEY (region) REFERENCES regions (id) ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE coupons (code varchar(9) PRIMARY KEY);
CREATE TABLE orders (id {key}, customer int, coupon varchar(9), above {int},
  CONSTRAINT placed FOREIGN KEY (customer) REFERENCES customers (id) ON DELETE CASCADE,
  CONSTRAINT saves FOREIGN KEY (coupon) REFERENCES coupons (code) ON DELETE SET NULL ON UPDATE CASCADE,
  CONSTRAINT follows FOREIGN KEY (above) REFERENCES orders (id) ON DELETE CASCADE);
CREATE TABLE items (id int PRIMARY KEY, order_id {int}, FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE);
CREATE TABLE notes (id int PRIMARY KEY, item int, CONSTRAINT about FOREIGN KEY (item) REFERENCES items (id) ON DELETE SET NULL);
INSERT INTO regions VALUES (1), (2), (3), (4);
INSERT INTO customers VALUES (1, 1), (2, 2), (3, 3), (4, 4);
INSERT INTO coupons VALUES ('a'), ('b');
INSERT INTO orders VALUES (1, 1, NULL, NULL), (2, 2, NULL, NULL), (3, 3, 'a', 2), (4, 3, 'a', 3), (5, 3, 'a', NULL), (6, 3, 'b', 6), (7, 4, NULL, NULL);
INSERT INTO items VALUES (1, 1), (4, 4), (5, 5), (7, 7);
INSERT INTO notes VALUES (1, 1), (4, 4), (5, 5), (7, 7);`,
	early: `DELETE FROM regions WHERE id = 1;
UPDATE coupons SET code = 'c' WHERE code = 'a';`,
	late: `DELETE FROM regions WHERE id = 2;
DELETE FROM coupons WHERE code = 'b';
UPDATE regions SET id = 9 WHERE id = 3;
DELETE FROM customers WHERE id = 4;
INSERT INTO orders VALUES (7, 3, NULL, NULL);`,
}, {
	name: "a key update through several levels",
	schema: `CREATE TABLE orders (id {key});
CREATE TABLE items (order_id {int}, line int, PRIMARY KEY (order_id, line), CONSTRAINT a FOREIGN KEY (order_id) REFERENCES orders (id) ON UPDATE CASCADE ON DELETE CASCADE);
CREATE TABLE picks (id int PRIMARY KEY, order_id {int}, line int, CONSTRAINT b FOREIGN KEY (order_id, line) REFERENCES items (order_id, line) ON UPDATE CASCADE);
INSERT INTO orders VALUES (1), (2);
INSERT INTO items VALUES (1, 1), (1, 2), (2, 1);
INSERT INTO picks VALUES (1, 1, 2), (2, 2, 1), (3, NULL, 1);`,
	early: `UPDATE orders SET id = 5 WHERE id = 1;`,
	late: `UPDATE orders SET id = 1 WHERE id = 2;
UPDATE orders SET id = 2 WHERE id = 5;
UPDATE items SET line = 7 WHERE line = 1;`,
}, {
	name: "orphans, unchecked sessions and a cycle",
	schema: `SET foreign_key_checks = 0;
CREATE TABLE orders (id {key}, best int, CONSTRAINT a FOREIGN KEY (best) REFERENCES items (id) ON DELETE CASCADE);
CREATE TABLE items (id int PRIMARY KEY, order_id {int}, q int, CONSTRAINT b FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE);
INSERT INTO orders VALUES (1, 1), (2, 99), (3, NULL), (4, 4), (5, 4);
INSERT INTO items VALUES (1, 1, 0), (2, 99, 0), (3, 3, 0), (4, 4, 0), (5, 5, 0);`,
	early: `UPDATE items SET q = 1;
SET foreign_key_checks = 0;
DELETE FROM orders WHERE id = 1;`,
	late: `DELETE FROM orders WHERE id = 4;
SET foreign_key_checks = 0;
DELETE FROM orders WHERE id = 3;
INSERT INTO items VALUES (9, 98, 0);`,
}, {
	name: "unique values that move",
	schema: `CREATE TABLE orders (id {key}, number int UNIQUE);
CREATE TABLE labels (id int PRIMARY KEY, order_id {int}, code char(1), UNIQUE KEY one (code), FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE);
INSERT INTO orders VALUES (1, 1), (2, 2), (3, 3);
INSERT INTO labels VALUES (1, 1, 'a'), (2, 2, 'b');`,
	early: `REPLACE INTO orders VALUES (4, 3);`,
	late: `DELETE FROM orders WHERE id = 1;
INSERT INTO labels VALUES (3, 2, 'a');
UPDATE orders SET number = 9 WHERE id = 2;
INSERT INTO orders VALUES (4, 0) ON DUPLICATE KEY UPDATE number = 2;`,
}, {
	name: "triggers",
	schema: shop + `
CREATE TABLE audit (what varchar(20));
SET sql_mode = 'ANSI_QUOTES,PIPES_AS_CONCAT';
CREATE TRIGGER "for each row" BEFORE INSERT ON orders FOR EACH ROW SET NEW.note = NEW.note || '\\é';
SET sql_mode = 'NO_BACKSLASH_ESCAPES', NAMES latin1;
CREATE TRIGGER z BEFORE INSERT ON orders FOR EACH ROW PRECEDES "for each row" here: BEGIN DECLARE s char(1) DEFAULT '\'; SET NEW.note = CONCAT(NEW.note, s, 'z'); END here;
CREATE TRIGGER gone AFTER DELETE ON items FOR EACH ROW BEGIN INSERT INTO audit VALUES (OLD.id); UPDATE orders SET note = 'less' WHERE id = OLD.order_id; END;`,
	early: `INSERT INTO orders (note) VALUES ('d');`,
	late: `INSERT INTO orders (note) VALUES ('e');
DELETE FROM items WHERE id = 1;`,
}, {
	name: "checks and an index on an expression", only: dialect.MySQL,
	schema: `CREATE TABLE orders (id {key}, a int CHECK (a > 0), b int CHECK (b > 0), c int, CHECK (c > 0) NOT ENFORCED);
ALTER TABLE orders DROP CHECK orders_chk_1;
CREATE TABLE items (id int PRIMARY KEY, order_id {int}, KEY later ((order_id + 1)), KEY down (id DESC) INVISIBLE, FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE RESTRICT);
INSERT INTO orders VALUES (1, -1, 1, -1);`,
}}

func TestMySQLOnlineEqualsBlocking(t *testing.T) {
	t.Parallel()
	for _, c := range myShapes {
		engines := mysqls
		if c.only != "" {
			engines = []dialect.Engine{c.only}
		}
		t.Run(c.name, func(t *testing.T) {
			parallel(t, func(t *testing.T, db *testdb.DB) {
				twin := myTwins(t, db, c.schema)
				load(t, twin, c.early)
				load(t, twin, c.late)
				require.NoError(t, migratorOf(twin).Run(t.Context(), myBlocking))

				writes := []string{c.early, c.late}
				ctx := engine.WithFault(t.Context(), func(point string) error {
					if len(writes) == 2 && (strings.Contains(point, "_new_1` (") || strings.HasPrefix(point, "ANALYZE")) ||
						len(writes) == 1 && strings.HasPrefix(point, "LOCK TABLES") {
						load(t, db, writes[0])
						writes = writes[1:]
					}
					return nil
				})
				require.NoError(t, migratorOf(db).Run(ctx, myOnline))
				require.Empty(t, writes)
				myAlike(t, twin, db)
			}, engines...)
		})
	}
}

// A child can reach its shadow while its parent, further on in the table, has yet to.
func TestMySQLOnlineCascadeThroughARowNotYetCopied(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		twin := myTwins(t, db, `
CREATE TABLE orders (id {key}, above {int}, FOREIGN KEY (above) REFERENCES orders (id) ON DELETE CASCADE);
INSERT INTO orders VALUES (5, NULL), (4, NULL), (3, 4), (2, NULL), (1, 3);`)
		twin.Run(t, "DELETE FROM orders WHERE id = 4")
		require.NoError(t, migratorOf(twin).Run(t.Context(), myBlocking))
		m := migratorOf(db)
		m.RowsPerSecond = 19 // a row at a time
		require.NoError(t, m.Run(myBefore(t.Context(), "(`id` <= 2)", func() error {
			db.Run(t, "DELETE FROM orders WHERE id = 4")
			return nil
		}), myOnline))
		myAlike(t, twin, db)
	}, mysqls...)
}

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
		fmt.Sprintf("INSERT INTO items VALUES (%d, %[1]d), (%d, %[2]d)", 2*n+3, 2*n+4),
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

func TestMySQLOnlineRollback(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		twin := myTwins(t, db, myShop)
		for n, point := range []string{"AFTER UPDATE", "_new_1` (", "RENAME TABLE"} {
			myStopBefore(t, db, point)
			myTrade(t, db, n)
			myTrade(t, twin, n)
			cut := myBefore(t.Context(), "DROP TABLE", func() error { return migratetest.ErrKilled })
			require.ErrorIs(t, migratorOf(db).Run(cut, as(migrate.Rollback, myOnline)), migratetest.ErrKilled)
			require.NoError(t, migratorOf(db).Run(t.Context(), as(migrate.Rollback, myOnline)))
			assert.Equal(t, migratetest.Schema(t, twin), migratetest.Schema(t, db))
			assert.Equal(t, migratetest.Rows(t, twin), migratetest.Rows(t, db))
		}
		myStopBefore(t, db, "Drop the old")
		refuses(t, db, as(migrate.Rollback, myOnline), "run apply to finish")
	}, mysqls...)
}

func TestMySQLOnlineStartsOverIfTheShadowsCannotBeTrusted(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ name, before, statement, want string }{
		{"a mismatch", "Compare", "UPDATE {shadow} SET note = NULL WHERE id = 2", "checksums of orders and its shadow differ where (`id` > 1) AND (`id` <= 2)"},
		{"an early TRUNCATE", "Compare", "TRUNCATE items", "checksums of items"},
		{"a late TRUNCATE", "LOCK TABLES", "TRUNCATE items", "items was truncated"},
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

func TestMySQLOnlineRefusals(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		const key = "FOREIGN KEY (order_id) REFERENCES orders (id)"
		cases := map[string]string{
			"items has no primary key":       "(order_id int, " + key + ")",
			"its type is timestamp":          "(at timestamp PRIMARY KEY, order_id int, " + key + ")",
			"only the start of a column":     "(name varchar(99), order_id int, PRIMARY KEY (name(9)), " + key + ")",
			"items is not an InnoDB table":   "(id int PRIMARY KEY, order_id int) ENGINE=MyISAM",
			"items is partitioned":           "(id int PRIMARY KEY, order_id int) PARTITION BY HASH (id)",
			"can set a column to NULL that ": "(id int PRIMARY KEY, order_id int UNIQUE, above int, " + key + " ON DELETE SET NULL, FOREIGN KEY (above) REFERENCES items (order_id) ON DELETE CASCADE)",
		}
		if db.Engine == dialect.MySQL {
			cases["CHECK constraint positive"] = "(id int PRIMARY KEY, order_id int, CONSTRAINT positive CHECK (id > 0))"
		} else {
			cases["SYSTEM VERSIONING"] = "(id int PRIMARY KEY, order_id int) WITH SYSTEM VERSIONING"
		}
		load(t, db, "CREATE TABLE orders (id {key});")
		for why, definition := range cases {
			db.Run(t, "DROP TABLE IF EXISTS items", "CREATE TABLE items "+definition)
			refuses(t, db, myOnline, why, "--mode blocking")
		}
	}, mysqls...)
}

func TestMySQLOnlinePrivileges(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop)
		other := testdb.New(t, db.Engine)
		db.Run(t, "CREATE USER "+db.Name, "GRANT ALL ON "+db.Name+".* TO "+db.Name, "REVOKE TRIGGER ON "+db.Name+".* FROM "+db.Name)
		defer db.Run(t, "DROP USER "+db.Name)
		asUser := func() *testdb.DB {
			user := *db
			user.Source = db.Name + db.Source[strings.LastIndex(db.Source, "@tcp("):]
			user.DB = user.Connect(t, "")
			return &user
		}
		refuses(t, asUser(), myOnline, "lacks TRIGGER")

		db.Run(t, "GRANT TRIGGER ON "+db.Name+".* TO "+db.Name)
		if db.Int(t, "SELECT @@log_bin AND NOT @@log_bin_trust_function_creators") == 1 {
			refuses(t, asUser(), myOnline, "log_bin_trust_function_creators")
		} else {
			db.Run(t, "CREATE TRIGGER roots BEFORE INSERT ON items FOR EACH ROW SET @a = 1")
			refuses(t, asUser(), myOnline, "the trigger roots belongs to")
		}

		db.Run(t, "GRANT SUPER, PROCESS ON *.* TO "+db.Name, "DROP TRIGGER IF EXISTS roots")
		other.Run(t, "CREATE TABLE hidden (id int PRIMARY KEY, FOREIGN KEY (id) REFERENCES "+db.Name+".items (id))")
		refuses(t, asUser(), myOnline, "hidden, in another database")

		other.Run(t, "DROP TABLE hidden")
		user := asUser()
		user.SetMaxOpenConns(3)
		apply(t, myOnline, user)
	}, mysqls...)
}

func TestMySQLOnlineGivesWayToALongTransaction(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop)
		myStopBefore(t, db, "Swap")
		long, err := db.Begin()
		require.NoError(t, err)
		_, err = long.Exec("SELECT * FROM items")
		require.NoError(t, err)

		m := migratorOf(db)
		m.LockWait = 700 * time.Millisecond
		require.ErrorContains(t, m.Run(t.Context(), myOnline), "gave up waiting for a lock")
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
				return db.Int(t, "SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE() AND state LIKE 'Waiting for table%'") == int64(len(scripts))
			}, time.Minute, time.Millisecond)
			return nil
		})
		// What follows the swap takes locks of its own, so it waits for the transactions.
		ended := 0
		inner := ctx
		ctx = engine.WithFault(ctx, func(point string) error {
			for ; ended < len(scripts) && db.Engine == dialect.MariaDB && strings.Contains(point, "_old_1` DROP"); ended++ {
				assert.NoError(t, <-results)
			}
			return engine.Checkpoint(inner, point)
		})
		require.NoError(t, migratorOf(db).Run(ctx, myOnline))
		for ; ended < len(scripts); ended++ {
			assert.NoError(t, <-results)
		}
		assert.EqualValues(t, len(scripts), db.Int(t, "SELECT COUNT(*) FROM orders WHERE note = 'x'"))
	}, mysqls...)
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
