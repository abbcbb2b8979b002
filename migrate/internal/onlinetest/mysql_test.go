package onlinetest_test

import (
	"cmp"
	"context"
	"strings"
	"testing"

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
			return engine.Checkpoint(ctx, point)
		}
		done = true
		return f()
	})
}

// myStopBefore kills a run at the first checkpoint that holds the text.
func myStopBefore(t *testing.T, db *testdb.DB, text string) {
	t.Helper()
	myStopIn(t.Context(), t, db, text)
}

// myStopIn is myStopBefore on top of the faults in ctx.
func myStopIn(ctx context.Context, t *testing.T, db *testdb.DB, text string) {
	t.Helper()
	var death error
	require.ErrorIs(t, migratorOf(db).Run(engine.WithFault(ctx, func(point string) error {
		if strings.Contains(point, text) {
			death = migratetest.ErrKilled
		}
		return cmp.Or(death, engine.Checkpoint(ctx, point))
	}), myOnline), migratetest.ErrKilled)
}

// Each case has writes for when orders is copied and the tables after it are not, and for after the checksum.
var myShapes = []struct {
	name, schema, early, late string
	only                      dialect.Engine
}{{
	name: "odd rows and columns",
	schema: `SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO';
CREATE TABLE orders (id {key} COMMENT 'it''s', day date NOT NULL DEFAULT '0000-00-00', kind enum('a','😀') CHARACTER SET utf8mb4, price float, body blob,
  old varchar(9) CHARACTER SET latin1, twice double AS (price * 2) STORED, half double AS (price / 2), secret int /*!80023 INVISIBLE */ /*M! INVISIBLE */,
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
	name: "a cascade through a value that two parents share", only: dialect.MariaDB,
	schema: `CREATE TABLE orders (id {key});
CREATE TABLE items (id int PRIMARY KEY, order_id {int}, batch int, q int, KEY (batch), FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE);
CREATE TABLE notes (id int PRIMARY KEY, batch int, KEY plain (id) USING HASH, FOREIGN KEY (batch) REFERENCES items (batch) ON DELETE CASCADE);
INSERT INTO orders VALUES (1), (2);
INSERT INTO items VALUES (1, 1, 7, 0), (2, 2, 7, 0);
INSERT INTO notes VALUES (1, 7);`,
	late: `UPDATE items SET q = 1;
DELETE FROM orders WHERE id = 1;`,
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

func TestMySQLOnlineWarnsOfWhatItCannotPrevent(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		warnings := func() string { return strings.Join(strings.Fields(planOf(t, myOnline, db).String()), " ") }
		load(t, db, myShop)
		text := warnings()
		for _, words := range []string{"can get error 1412", "can refuse a delete or a key change in customers"} {
			assert.Contains(t, text, words)
		}
		assert.Equal(t, db.Engine == dialect.MySQL, strings.Contains(text, "that trigger twice"))
		db.Run(t, "DROP TRIGGER one", "DROP TRIGGER two")
		assert.NotContains(t, warnings(), "that trigger twice")
	}, mysqls...)
}

func TestMySQLOnlineRefusals(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		const key = "FOREIGN KEY (order_id) REFERENCES orders (id)"
		cases := map[string]string{
			"items has no primary key":       "(order_id int, " + key + ")",
			"its type is timestamp":          "(at timestamp PRIMARY KEY, order_id int, " + key + ")",
			"only the start of a column":     "(name varchar(99), order_id int, PRIMARY KEY (name(9)), " + key + ")",
			"items is not an InnoDB table":   "(id int PRIMARY KEY, order_id int) ENGINE=MyISAM",
			"FTS_DOC_ID":                     "(id int PRIMARY KEY, order_id int, FTS_DOC_ID bigint unsigned NOT NULL)",
			"items is partitioned":           "(id int PRIMARY KEY, order_id int) PARTITION BY HASH (id)",
			"can set a column to NULL that ": "(id int PRIMARY KEY, order_id int UNIQUE, above int, " + key + " ON DELETE SET NULL, FOREIGN KEY (above) REFERENCES items (order_id) ON DELETE CASCADE)",
		}
		if db.Engine == dialect.MySQL {
			cases["CHECK constraint positive"] = "(id int PRIMARY KEY, order_id int, CONSTRAINT positive CHECK (id > 0))"
		} else {
			cases["USING HASH"] = "(id int PRIMARY KEY, order_id int, note text UNIQUE)"
			db.Run(t, "CREATE SEQUENCE s")
			cases["has nextval"] = "(id int PRIMARY KEY, order_id bigint, shop int, n int DEFAULT NEXTVAL(s), FOREIGN KEY (shop) REFERENCES orders (shop))"
			cases["SYSTEM VERSIONING"] = "(id int PRIMARY KEY, order_id int) WITH SYSTEM VERSIONING"
		}
		load(t, db, "CREATE TABLE orders (id {key}, shop int UNIQUE);")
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

		if role := db.Name + "_role"; db.Engine == dialect.MariaDB {
			db.Run(t, "CREATE ROLE "+role, "GRANT TRIGGER ON "+db.Name+".* TO "+role, "GRANT "+role+" TO "+db.Name, "SET DEFAULT ROLE "+role+" FOR "+db.Name)
			defer db.Run(t, "DROP ROLE "+role)
			refuses(t, asUser(), myOnline, "not a role's")
		}

		db.Run(t, "GRANT TRIGGER ON "+db.Name+".* TO "+db.Name)
		if db.Int(t, "SELECT @@log_bin AND NOT @@log_bin_trust_function_creators") == 1 {
			refuses(t, asUser(), myOnline, "log_bin_trust_function_creators")
		} else {
			db.Run(t, "CREATE TRIGGER roots BEFORE INSERT ON items FOR EACH ROW SET @a = 1")
			refuses(t, asUser(), myOnline, "the trigger roots belongs to")
		}

		db.Run(t, "GRANT SUPER ON *.* TO "+db.Name, "DROP TRIGGER IF EXISTS roots")
		warnings := strings.Join(planOf(t, myOnline, asUser()).Warnings, " ")
		assert.Contains(t, warnings, "cannot wait for a dump")
		assert.Equal(t, db.Engine == dialect.MySQL, strings.Contains(warnings, "whether the server is a replica"))

		db.Run(t, "GRANT PROCESS ON *.* TO "+db.Name)
		other.Run(t, "CREATE TABLE hidden (id int PRIMARY KEY, FOREIGN KEY (id) REFERENCES "+db.Name+".items (id))")
		refuses(t, asUser(), myOnline, "hidden, in another database")

		other.Run(t, "DROP TABLE hidden")
		user := asUser()
		user.SetMaxOpenConns(3)
		apply(t, myOnline, user)
	}, mysqls...)
}
