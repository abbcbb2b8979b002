package onlinetest_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/migratetest"
	"github.com/gormflake/gormflake/migrate/internal/mysql/lock"
	"github.com/gormflake/gormflake/migrate/internal/mysql/online"
)

// myUser returns db as a user who may do all in it, and has the given privileges on the server, but not PROCESS.
func myUser(t *testing.T, db *testdb.DB, global string) *testdb.DB {
	t.Helper()
	db.Run(t, "CREATE USER "+db.Name, "GRANT ALL ON "+db.Name+".* TO "+db.Name, "GRANT "+global+" ON *.* TO "+db.Name)
	t.Cleanup(func() {
		_, err := db.ExecContext(context.Background(), "DROP USER "+db.Name)
		assert.NoError(t, err)
	})
	user := *db
	user.Source = db.Name + db.Source[strings.LastIndex(db.Source, "@tcp("):]
	user.DB = user.Connect(t, "")
	return &user
}

// myNumbers selects 1 to 4096 as n.
var myNumbers = func() string {
	const digit = "(SELECT 0 d UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5 UNION SELECT 6 UNION SELECT 7)"
	return fmt.Sprintf("(SELECT 1 + a.d + 8 * b.d + 64 * c.d + 512 * e.d n FROM %s a, %[1]s b, %[1]s c, %[1]s e) numbers", digit)
}()

// myOwn returns the name of the table or trigger of the running widening that ends as given.
func myOwn(t *testing.T, db *testdb.DB, end string) string {
	t.Helper()
	return strings.TrimSuffix(migratetest.Select(t, db, "SHOW TABLES LIKE 'gormflake%log'")[0][0], "log") + end
}

// myExchange changes one row in the middle of orders, and fires no trigger.
const myExchange = `CREATE TABLE parts LIKE orders;
ALTER TABLE parts PARTITION BY HASH (id) PARTITIONS 1;
INSERT INTO parts SELECT id, IF(id = 2000, 'b', note) FROM orders;
ALTER TABLE parts EXCHANGE PARTITION p0 WITH TABLE orders;
DROP TABLE parts;`

// myOrders has 4096 rows.
var myOrders = "CREATE TABLE orders (id {key}, note varchar(9));\nINSERT INTO orders SELECT n, 'a' FROM " + myNumbers + ";\n"

// Each change leaves both ends of the table as they were. The run must stop, or end with the rows right.
func TestMySQLOnlineSwapsNothingThatTheLogMissed(t *testing.T) {
	t.Parallel()
	refill := func(where string) string {
		return "TRUNCATE orders;\nINSERT INTO orders SELECT n, 'a' FROM " + myNumbers + " WHERE " + where + ";"
	}
	for _, c := range []struct {
		name, before, script string
		process              bool
	}{
		{"a large refill", "Swap", refill("n <> 2000"), true},
		{"a large refill, without PROCESS", "Swap", refill("n <> 2000"), false},
		{"a small refill at the last moment, without PROCESS", "LOCK TABLES", refill("n < 20 OR n > 4070"), false},
		{"an exchanged partition", "LOCK TABLES", myExchange, true},
		{"an exchanged partition, without PROCESS", "LOCK TABLES", myExchange, false},
		{"a trigger that was away", "LOCK TABLES", `DROP TRIGGER {prefix}update_0;
UPDATE orders SET note = 'b' WHERE id = 2000;
{trigger};`, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			parallel(t, func(t *testing.T, db *testdb.DB) {
				load(t, db, "CREATE TABLE orders (id {key}, note varchar(9));\nINSERT INTO orders SELECT n, 'a' FROM "+myNumbers+";")
				user := db
				if !c.process {
					user = myUser(t, db, "SUPER")
				}
				const sum = "SELECT COUNT(*), SUM(CRC32(CONCAT(id, note))) FROM orders"
				var want [][]string
				err := migratorOf(user).Run(myBefore(t.Context(), c.before, func() error {
					trigger := migratetest.Select(t, db, "SHOW CREATE TRIGGER "+myOwn(t, db, "update_0"))[0][2]
					load(t, db, strings.NewReplacer("{prefix}", myOwn(t, db, ""), "{trigger}", trigger).Replace(c.script))
					want = migratetest.Select(t, db, sum)
					return nil
				}), myOnline)
				require.ErrorContains(t, err, "starts the copy over")
				apply(t, myOnline, user)
				assert.Equal(t, want, migratetest.Select(t, db, sum))
			}, mysqls...)
		})
	}
}

func TestMySQLOnlineNoticesAnExchangeInALargeTableWithoutPROCESS(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, myOrders)
		large := online.WithLargeTables(t.Context())
		assert.ErrorContains(t, migratorOf(myUser(t, db, "SUPER")).Run(myBefore(large, "LOCK TABLES", func() error {
			load(t, db, myExchange)
			return nil
		}), myOnline), "starts the copy over")
	}, dialect.MySQL)
}

func TestMySQLOnlineRefusesALargeTableWhoseSnapshotsItCannotSee(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		ctx, script := t.Context(), "CREATE TABLE orders (id {key}) SELECT seq id FROM seq_1_to_100000;"
		if db.Engine == dialect.MySQL { // one engine is enough to show what counts as large
			ctx, script = online.WithLargeTables(ctx), "CREATE TABLE orders (id {key}) ROW_FORMAT=COMPRESSED;"
		}
		load(t, db, script)
		_, err := migratorOf(myUser(t, db, "SUPER")).Plan(ctx, myOnline)
		assert.ErrorContains(t, err, "lacks PROCESS")
		assert.ErrorContains(t, err, "--mode blocking")
	}, mysqls...)
}

func TestMySQLOnlineSwapsNoLargeTableUnderASnapshotFromTheLastMoment(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, myOrders+"CREATE TABLE first (n int);")
		dump, err := db.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		defer dump.Rollback() //nolint:errcheck // it has only read
		backedOff := errors.New("the swap has given its lock up")
		var begun, replayed bool
		err = migratorOf(db).Run(engine.WithFault(online.WithLargeTables(t.Context()), func(point string) error {
			switch locks := strings.HasPrefix(point, "LOCK TABLES"); {
			case locks && !begun:
				begun = true
				db.Run(t, "INSERT INTO orders (note) VALUES ('last')")
				return engine.Exec(t.Context(), dump, "SELECT * FROM first")
			case begun && strings.HasPrefix(point, "DELETE"):
				replayed = true
			case begun && strings.HasPrefix(point, "CREATE TABLE IF NOT EXISTS"): // the start of the next try
				if replayed {
					return backedOff
				}
				begun = false // the lock was not to be had
				return engine.Exec(context.Background(), dump, "DELETE FROM orders WHERE note = 'last'", "COMMIT", "BEGIN")
			}
			return nil
		}), myOnline)
		require.ErrorIs(t, err, backedOff)
		var rows int
		require.NoError(t, dump.QueryRow("SELECT COUNT(*) FROM orders WHERE note = 'last'").Scan(&rows))
		assert.Equal(t, 1, rows)
	}, dialect.MariaDB)
}

func TestMySQLOnlineReplaysNoTableThatStandsIn(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, "CREATE TABLE orders (id {key}, note varchar(9));\nINSERT INTO orders SELECT n, 'a' FROM "+myNumbers+" WHERE n < 99;")
		myStopBefore(t, db, "Compare")
		tries := 0
		err := migratorOf(db).Run(engine.WithFault(t.Context(), func(point string) error {
			if !strings.HasPrefix(point, "LOCK TABLES") {
				return nil
			}
			switch tries++; tries {
			case 1:
				db.Run(t, "UPDATE orders SET note = 'b' WHERE id = 50", "CREATE TABLE other LIKE orders",
					"INSERT INTO other VALUES (50, 'other')", "RENAME TABLE orders TO away, other TO orders")
				return lock.ErrBackedOff
			case 2:
				db.Run(t, "RENAME TABLE orders TO other, away TO orders")
			}
			return nil
		}), myOnline)
		require.ErrorContains(t, err, "starts the copy over")
		if tries == 1 { // the run has seen the other table's definition
			db.Run(t, "RENAME TABLE orders TO other, away TO orders")
		}
		apply(t, myOnline, db)
		assert.Equal(t, [][]string{{"b"}}, migratetest.Select(t, db, "SELECT note FROM orders WHERE id = 50"))
	}, mysqls...)
}

func TestMySQLOnlineKeepsItsCopyThroughAnOptimize(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop)
		require.NoError(t, migratorOf(db).Run(myBefore(t.Context(), "LOCK TABLES", func() error {
			db.Run(t, "ALTER TABLE orders FORCE")
			return nil
		}), myOnline))
	}, mysqls...)
}

func TestMySQLOnlineTakesInAChildCreatedAtTheLastMoment(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		const child = "CREATE TABLE notes (id int PRIMARY KEY, order_id int, CONSTRAINT about FOREIGN KEY (order_id) REFERENCES orders (id))"
		twin := myTwins(t, db, shop)
		require.ErrorContains(t, migratorOf(db).Run(myBefore(t.Context(), "LOCK TABLES", func() error {
			db.Run(t, child)
			return nil
		}), myOnline), "schema has changed")
		twin.Run(t, child)
		apply(t, myOnline, db)
		apply(t, myBlocking, twin)
		myAlike(t, twin, db)
	}, mysqls...)
}

func TestMySQLOnlineNamesAChildLeftWithTheOldTable(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop)
		require.ErrorContains(t, migratorOf(db).Run(myBefore(t.Context(), "Drop the old", func() error {
			db.Run(t, "CREATE TABLE notes (item int, CONSTRAINT about FOREIGN KEY (item) REFERENCES "+myOwn(t, db, "old_1")+" (id))")
			return nil
		}), myOnline), "the foreign key about of notes")
		db.Run(t, "ALTER TABLE notes DROP FOREIGN KEY about")
		apply(t, myOnline, db)
	}, mysqls...)
}

// The user cannot see the snapshot, which is also how it is with one on a replica.
func TestMySQLOnlineFailsAnOldSnapshot(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, before, more string
		engines            []dialect.Engine
	}{
		{"from the copy", "Copy", "", mysqls},
		{"of a table that has no instant ALTER", "Copy", "ALTER TABLE orders ADD FULLTEXT (note);", mysqls},
		{"from the last moment", "LOCK TABLES", "", mysqls},
		{"from the last moment, with no instant ALTER", "LOCK TABLES", "ALTER TABLE orders ADD FULLTEXT (note);", mysqls},
	} {
		t.Run(c.name, func(t *testing.T) {
			parallel(t, func(t *testing.T, db *testdb.DB) {
				load(t, db, shop+"\nCREATE TABLE first (n int);\n"+c.more)
				dump, err := db.BeginTx(t.Context(), nil)
				require.NoError(t, err)
				defer dump.Rollback() //nolint:errcheck // it has only read
				require.NoError(t, migratorOf(myUser(t, db, "SUPER")).Run(myBefore(t.Context(), c.before, func() error {
					db.Run(t, "INSERT INTO orders (note) VALUES ('d')")
					return engine.Exec(t.Context(), dump, "SELECT * FROM first")
				}), myOnline))
				assert.ErrorContains(t, dump.QueryRow("SELECT COUNT(note) FROM orders").Scan(new(int)), "1412")
			}, c.engines...)
		})
	}
}

// What the swap sees of the source's snapshots says nothing of a replica's.
func TestMySQLOnlineLogsARebuildAfterTheLastReplay(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop+"\nALTER TABLE orders ADD FULLTEXT (note);")
		var shadow string
		var before [][]string
		require.NoError(t, migratorOf(db).Run(myBefore(t.Context(), "LOCK TABLES", func() error {
			db.Run(t, "INSERT INTO orders (note) VALUES ('last')")
			shadow, before = myOwn(t, db, "new_0"), migratetest.Select(t, db, "SHOW BINARY LOGS")
			return nil
		}), myOnline))
		var events string
		start := before[len(before)-1]
		for _, file := range migratetest.Select(t, db, "SHOW BINARY LOGS") {
			query := "SHOW BINLOG EVENTS IN '" + file[0] + "'"
			if file[0] == start[0] {
				query += " FROM " + start[1]
			} else if file[0] < start[0] {
				continue
			}
			for _, event := range migratetest.Select(t, db, query) {
				if info := event[5]; strings.Contains(info, db.Name) && strings.Contains(info, shadow) {
					events += info + "\n"
				}
			}
		}
		_, afterReplay, replayed := strings.Cut(events[max(0, strings.LastIndex(events, "table_id")):], "table_id")
		require.True(t, replayed)
		assert.Regexp(t, "(?s)(OPTIMIZE TABLE|FORCE).*RENAME TABLE", afterReplay)
	}, dialect.MySQL)
}

func TestMySQLOnlineWaitsForADumpThatBeginsWhileTheTablesAreBusy(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop+"\nCREATE TABLE first (n int);")
		myStopBefore(t, db, "Swap")
		dump, err := db.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		defer dump.Rollback() //nolint:errcheck // it has only read
		m := migratorOf(db)
		m.LockWait = 3 * time.Second
		began := myBefore(t.Context(), "LOCK TABLES", func() error {
			require.NoError(t, engine.Exec(t.Context(), dump, "SELECT * FROM first"))
			time.Sleep(1100 * time.Millisecond)
			return lock.ErrBackedOff
		})
		assert.ErrorContains(t, m.Run(began, myOnline), "an older transaction")
	}, dialect.MariaDB)
}

func TestMySQLOnlineTriggersAreHarmlessInADumpOfOneTable(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop)
		restored := testdb.New(t, db.Engine)
		require.NoError(t, migratorOf(db).Run(myBefore(t.Context(), "Swap", func() error {
			restored.Run(t, migratetest.Select(t, db, "SHOW CREATE TABLE orders")[0][1])
			for _, trigger := range migratetest.Select(t, db, "SHOW TRIGGERS LIKE 'orders'") {
				restored.Run(t, migratetest.Select(t, db, "SHOW CREATE TRIGGER "+trigger[0])[0][2])
			}
			restored.Run(t, "INSERT INTO orders (note) VALUES ('a'), ('b')", "UPDATE orders SET note = 'c'", "DELETE FROM orders LIMIT 1")

			// Where the run is alive, no write gets past the log.
			log := myOwn(t, db, "log")
			db.Run(t, "RENAME TABLE "+log+" TO away")
			_, err := db.Exec("UPDATE orders SET note = 'unlogged'")
			assert.ErrorContains(t, err, "1146")
			db.Run(t, "RENAME TABLE away TO "+log)
			return nil
		}), myOnline))
		assert.EqualValues(t, 1, restored.Int(t, "SELECT COUNT(*) FROM orders WHERE note = 'c'"))

		status, err := migratorOf(restored).Status(t.Context())
		require.NoError(t, err)
		require.Len(t, status[0].Drift, 1)
		_, repair, _ := strings.Cut(status[0].Drift[0], ": run ")
		restored.Run(t, strings.Split(repair, "; ")...)
		assert.Empty(t, migratetest.Select(t, restored, "SHOW TRIGGERS"))
	}, mysqls...)
}

func TestMySQLOnlineSwapsBesideAStatementWithAnEmoji(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop)
		ended := make(chan error, 1)
		require.NoError(t, migratorOf(db).Run(myBefore(t.Context(), "Swap", func() error {
			go func() {
				_, err := db.Exec("DO SLEEP(1), '😀'")
				ended <- err
			}()
			return nil
		}), myOnline))
		require.NoError(t, <-ended)
	}, dialect.MySQL)
}
