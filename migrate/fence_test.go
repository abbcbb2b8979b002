package migrate_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/ptr"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/migrate/internal/migratetest"
	"github.com/gormflake/gormflake/snowflake"
)

// shapes has the kinds of key whose counters behave differently once they are exhausted.
const shapes = shop + `
CREATE TABLE unsigneds (id int unsigned AUTO_INCREMENT PRIMARY KEY, note varchar(40));
CREATE TABLE hashed (id {key}, note varchar(40)) PARTITION BY HASH (id) PARTITIONS 2;
CREATE TABLE ranged (id int unsigned AUTO_INCREMENT PRIMARY KEY, note varchar(40))
	PARTITION BY RANGE (id) (PARTITION low VALUES LESS THAN (100), PARTITION high VALUES LESS THAN MAXVALUE);
INSERT INTO unsigneds (note) VALUES ('a');
INSERT INTO hashed (note) VALUES ('a');
INSERT INTO ranged (note) VALUES ('a');`

// loadShapes returns a request for the tables that it has created.
func loadShapes(t *testing.T, db *testdb.DB) migrate.Request {
	t.Helper()
	if db.Engine == dialect.SQLite {
		load(t, db, shop+"\nCREATE TABLE rowids (id INTEGER PRIMARY KEY, note text);")
		return migrate.Request{Tables: []string{"orders", "rowids"}}
	}
	load(t, db, shapes)
	return migrate.Request{Tables: []string{"orders", "unsigneds", "hashed", "ranged"}}
}

func preparing(r migrate.Request) migrate.Request {
	return migrate.Request{Action: migrate.Prepare, Tables: r.Tables, Layout: ptr.To(snowflake.Default())}
}

func switching(r migrate.Request) migrate.Request {
	return migrate.Request{Action: migrate.Switch, Tables: r.Tables, Force: true}
}

func prepareAndSwitch(t *testing.T, db *testdb.DB, r migrate.Request) {
	t.Helper()
	require.NoError(t, migratorOf(db).Run(t.Context(), preparing(r)))
	apply(t, switching(r), db)
}

// requireFenced checks that the tables take a snowflake, and after that no kind of insert without a key.
func requireFenced(t *testing.T, db *testdb.DB, tables ...string) {
	t.Helper()
	inserts := []string{
		"INSERT INTO %s (note) VALUES ('x')", "INSERT INTO %s (note) VALUES ('x'), ('y')",
		"INSERT INTO %s (id, note) VALUES (NULL, 'x')", "INSERT INTO %s (id, note) VALUES (7777777, 'x'), (NULL, 'y')",
		"REPLACE INTO %s (note) VALUES ('x')", "INSERT INTO %s (note) SELECT 'x'",
	}
	modes := []string{""}
	if db.Engine == dialect.SQLite {
		inserts = append(inserts, "INSERT OR IGNORE INTO %s (note) VALUES ('x')", "INSERT INTO %s DEFAULT VALUES",
			"INSERT INTO %s (note) VALUES ('x') ON CONFLICT DO NOTHING")
	} else {
		modes = append(modes, "sql_mode=''", "auto_increment_increment=7&auto_increment_offset=3")
		inserts = append(inserts, "INSERT IGNORE INTO %s (note) VALUES ('x')", "INSERT IGNORE INTO %s (note) SELECT 'x'",
			"INSERT INTO %s (id, note) VALUES (0, 'x')", "INSERT INTO %s (note) VALUES ('x') ON DUPLICATE KEY UPDATE note = 'y'")
	}
	for _, table := range tables {
		id := max(db.Int(t, "SELECT COALESCE(MAX(id), 0) FROM "+table), 1<<58) + 1
		db.Run(t, fmt.Sprintf("INSERT INTO %s (id, note) VALUES (%d, 'new')", table, id))
	}
	before := migratetest.Rows(t, db)
	for _, mode := range modes {
		pool := db.Connect(t, mode)
		for _, table := range tables {
			for _, insert := range inserts {
				_, err := pool.ExecContext(t.Context(), fmt.Sprintf(insert, table))
				assert.True(t, dialect.MetFence(err), "%s %s: %v", fmt.Sprintf(insert, table), mode, err)
			}
		}
		require.NoError(t, pool.Close())
	}
	require.Equal(t, before, migratetest.Rows(t, db))
	noDrift(t, db)
}

// tableIDs change when InnoDB copies or rebuilds a table.
func tableIDs(t *testing.T, db *testdb.DB) [][]string {
	view, found := map[dialect.Engine]string{dialect.MySQL: "innodb_tables", dialect.MariaDB: "innodb_sys_tables"}[db.Engine]
	if !found {
		return nil
	}
	return migratetest.Select(t, db, "SELECT name, space FROM information_schema."+view+
		" WHERE name LIKE '"+db.Name+"/%' AND name NOT LIKE '%/gormflake%' ORDER BY 1")
}

func TestTheFenceGoesUpAndDownWithoutACopy(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		request := loadShapes(t, db)
		apply(t, preparing(request), db)
		files := tableIDs(t, db)
		apply(t, switching(request), db)
		requireFenced(t, db, request.Tables...)
		if db.Engine != dialect.MySQL {
			_, err := insertLegacy(t, db)
			assert.ErrorContains(t, err, "gormflake: no ID was given for orders.id")
		}

		apply(t, request, db)
		for _, table := range request.Tables {
			db.Run(t, "INSERT INTO "+table+" (note) VALUES ('legacy')")
			if table != "rowids" {
				assert.EqualValues(t, bandStart, db.Int(t, "SELECT id FROM "+table+" WHERE note = 'legacy'"), table)
			}
		}
		apply(t, switching(request), db)
		apply(t, as(migrate.Finish, request), db)
		requireFenced(t, db, request.Tables...)
		assert.Equal(t, files, tableIDs(t, db))
	}, draggers...)
}

func TestRollbackRemovesTheFence(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		request := loadShapes(t, db)
		original := migratetest.Schema(t, db)
		for i, last := range []migrate.Request{switching(request), as(migrate.Finish, request)} {
			apply(t, preparing(request), db)
			apply(t, last, db)
			apply(t, as(migrate.Rollback, request), db)
			assert.Equal(t, original, migratetest.Schema(t, db), last.Action)
			assert.EqualValues(t, 4+i, legacyID(t, db), last.Action)
		}
	}, draggers...)
}

// The fence has two parts on MariaDB, and a counter that is closed alone would drop such a row in silence.
func TestACutSwitchLosesNoInsertIgnore(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop)
		m := migratorOf(db)
		require.NoError(t, m.Run(t.Context(), preparing(orders)))
		for n, cut := 0, true; cut; n += migratetest.Stride() {
			cut = false
			for _, request := range []migrate.Request{switching(orders), orders} {
				if err := m.Run(migratetest.KillAt(t.Context(), n), request); err != nil {
					require.ErrorIs(t, err, migratetest.ErrKilled)
					cut = true
				}
				result, err := db.ExecContext(t.Context(), "INSERT IGNORE INTO orders (note) VALUES ('x')")
				if err == nil {
					stored, _ := result.RowsAffected()
					require.EqualValues(t, 1, stored, "%s, cut at point %d", request.Action, n)
				}
				require.NoError(t, m.Run(t.Context(), request))
				_, err = insertLegacy(t, db)
				require.Equal(t, request.Action == migrate.Switch, err != nil, "cut at point %d: %v", n, err)
			}
		}
		noDrift(t, db)
	}, dialect.MariaDB)
}

func TestALostFenceIsDrift(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, "CREATE TABLE orders (id {key}, note varchar(40));")
		prepareAndSwitch(t, db, orders)
		damages := map[dialect.Engine][]string{
			dialect.SQLite: {"DROP TRIGGER gormflake_guard_orders"},
			dialect.MySQL:  {"TRUNCATE orders", "ALTER TABLE orders AUTO_INCREMENT = 1"},
			dialect.MariaDB: {
				"TRUNCATE orders", "ALTER TABLE orders AUTO_INCREMENT = 1", "DROP TRIGGER gormflake_fence_1c168adb00d2",
			},
		}
		for _, damage := range damages[db.Engine] {
			db.Run(t, damage)
			assert.Contains(t, fmt.Sprint(statusOf(t, db, "orders").Drift), "the fence is lost", damage)
			apply(t, switching(orders), db)
			requireFenced(t, db, "orders")
		}
	}, draggers...)
}

func TestAWideningKeepsTheFence(t *testing.T) {
	t.Parallel()
	for _, mode := range []migrate.Mode{migrate.Online, migrate.Blocking} {
		t.Run(string(mode), func(t *testing.T) {
			parallel(t, func(t *testing.T, db *testdb.DB) {
				load(t, db, `CREATE TABLE users (id {key});
					CREATE TABLE orders (id {key}, note varchar(40), user_id {int}, FOREIGN KEY (user_id) REFERENCES users (id));
					CREATE TABLE unsigneds (id int unsigned AUTO_INCREMENT PRIMARY KEY, note varchar(40), user_id {int});
					INSERT INTO orders (note) VALUES ('a'), ('b');
					UPDATE orders SET id = 0 WHERE id = 1;`)
				fenced := migrate.Request{Tables: []string{"orders", "unsigneds"}}
				prepareAndSwitch(t, db, fenced)
				request := preparing(migrate.Request{Tables: []string{"users"}})
				request.Mode = mode
				assert.Contains(t, apply(t, request, db).String(), "orders.user_id")
				requireFenced(t, db, fenced.Tables...)
			}, mysqls...)
		})
	}
}

func TestTheFenceAndAutoMigrate(t *testing.T) {
	type Order struct {
		ID    int64  `gorm:"comment:so that the key is altered"`
		Note  string `gorm:"size:10"`
		Added int    `gorm:"index"`
	}
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, "CREATE TABLE orders (id {key}, note varchar(40));\nINSERT INTO orders (note) VALUES ('a');")
		prepareAndSwitch(t, db, orders)
		g, err := gorm.Open(testdb.Dialector(db.Engine, db.DB))
		require.NoError(t, err)
		require.NoError(t, g.AutoMigrate(new(Order)))
		if db.Engine == dialect.SQLite { // where GORM alters a column by copying the table, without its triggers
			assert.Contains(t, fmt.Sprint(statusOf(t, db, "orders").Drift), "the fence is lost")
			apply(t, switching(orders), db)
		}
		requireFenced(t, db, "orders")
	}, draggers...)
}

// The statements are what the first release ran for finish.
func TestATableThatTheFirstReleaseFinished(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop)
		original := migratetest.Schema(t, db)
		apply(t, orders, db)
		finish := `SET foreign_key_checks = 0;
			ALTER TABLE orders MODIFY id bigint NOT NULL, ADD CONSTRAINT gormflake_key_required_1c168adb00d2 CHECK (id <> 0)`
		if db.Engine == dialect.SQLite {
			finish = `CREATE TRIGGER gormflake_guard_orders BEFORE INSERT ON orders WHEN NEW.id = -1
				BEGIN SELECT RAISE(ABORT, 'orders.id has no auto-increment any more: insert a snowflake ID'); END`
		}
		load(t, db, finish+";\nUPDATE gormflake_migrations SET stage = 'finished'")
		noDrift(t, db)
		assert.True(t, planOf(t, as(migrate.Finish, orders), db).Empty())
		_, err := insertLegacy(t, db)
		assert.True(t, dialect.MetFence(err), err)
		apply(t, as(migrate.Rollback, orders), db)
		assert.Equal(t, original, migratetest.Schema(t, db))
		assert.EqualValues(t, 4, legacyID(t, db))
	}, draggers...)
}

func TestMetFence(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop)
		apply(t, orders, db)
		apply(t, as(migrate.Finish, orders), db)
		_, err := insertLegacy(t, db)
		assert.True(t, dialect.MetFence(fmt.Errorf("wrapped: %w", err)), err)
		for _, other := range []string{"INSERT INTO orders (id) VALUES (1)", "INSERT INTO items VALUES (9, 9)", "SELECT 1"} {
			_, err := db.ExecContext(t.Context(), other)
			assert.False(t, dialect.MetFence(err), err)
		}
	})
}

// userOn returns the database as a new user with the privileges sees it, and that user's name.
func userOn(t *testing.T, db *testdb.DB, suffix, privileges string) (*testdb.DB, string) {
	user, asUser := db.Name[len("gormflake_"):]+suffix, *db
	db.Run(t, "CREATE USER "+user, "GRANT "+privileges+" ON "+db.Name+".* TO "+user)
	t.Cleanup(func() { _, _ = db.Exec("DROP USER IF EXISTS " + user) })
	asUser.Source = user + db.Source[strings.LastIndex(db.Source, "@"):]
	asUser.DB = asUser.Connect(t, "")
	asUser.SetMaxIdleConns(0)
	return &asUser, user
}

func TestTheFencesTriggerAndItsDefiner(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop)
		apply(t, preparing(orders), db)
		const basics = "SELECT, ALTER, CREATE, INSERT, UPDATE, DELETE"
		weak, _ := userOn(t, db, "w", basics)
		refuses(t, weak, switching(orders), "TRIGGER on "+db.Name, "the fence needs a trigger", "grant that")

		definer, name := userOn(t, db, "d", basics+", TRIGGER")
		assert.Contains(t, warningsOf(apply(t, switching(orders), definer)), "Keep that account")
		requireFenced(t, db, "orders")
		reader, _ := userOn(t, db, "r", "SELECT")
		noDrift(t, reader)
		refuses(t, weak, orders, "TRIGGER on "+db.Name)

		db.Run(t, "DROP USER "+name)
		assert.Regexp(t, "every insert fails.*"+name+".*run switch", statusOf(t, db, "orders").Drift)
		apply(t, switching(orders), db)
		requireFenced(t, db, "orders")

		apply(t, as(migrate.Finish, orders), db)
		noDrift(t, reader)
		db.Run(t, "DROP TRIGGER gormflake_fence_1c168adb00d2")
		assert.Regexp(t, "accepted again", statusOf(t, db, "orders").Drift)
		apply(t, orders, db)
		refuses(t, weak, as(migrate.Rollback, orders), "TRIGGER on "+db.Name)
		apply(t, as(migrate.Rollback, orders), db)
		apply(t, orders, db)
		assert.Contains(t, warningsOf(apply(t, as(migrate.Finish, orders), weak)), "will store nothing and report no error")
	}, dialect.MariaDB)
}
