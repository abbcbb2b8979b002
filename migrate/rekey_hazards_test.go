package migrate_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
)

func TestRekeyFiresTriggersOnlyByForce(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		finishedShop(t, db, "", 1)
		trigger := []string{"CREATE TRIGGER keep BEFORE UPDATE ON items FOR EACH ROW SET NEW.order_id = OLD.order_id"}
		drop := "DROP TRIGGER keep"
		switch db.Engine {
		case dialect.MySQL, dialect.MariaDB:
		case dialect.SQLite:
			trigger = []string{"CREATE TRIGGER keep BEFORE UPDATE ON items BEGIN SELECT RAISE(IGNORE); END"}
		case dialect.Postgres:
			trigger, drop = []string{
				"CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'",
				"CREATE TRIGGER keep BEFORE UPDATE ON items FOR EACH ROW EXECUTE FUNCTION keep()",
			}, drop+" ON items"
		}
		db.Run(t, trigger...)
		refuses(t, db, rekeyOrders, "items would fire keep", "--force")
		forced := rekeyOrders
		forced.Force = true
		assert.ErrorContains(t, migratorOf(db).Run(t.Context(), forced), "items has kept an old ID")
		linked(t, db, "items.order_id", "mails.order_id")
		db.Run(t, drop)
		apply(t, rekeyOrders, db)
		rekeyed(t, db, "1")
	})
}

func TestRekeyRefusesBandIDsThatCouldBeAnotherTables(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		finishedShop(t, db, `
CREATE TABLE users (id {key});
CREATE TABLE likes (order_id {int}, order_type varchar(9));`, 1)
		apply(t, migrate.Request{Tables: []string{"users"}}, db)
		db.Run(t, band("INSERT INTO likes VALUES ({1}, 'user')"), band("INSERT INTO users VALUES ({1})"))
		refuses(t, db, rekeyOrders, "likes.order_id", "of orders or of users", "--skip-ref")
		apply(t, migrate.Request{Action: migrate.Prepare, Tables: orders.Tables, SkipRefs: []string{"likes.order_id"}}, db)
		apply(t, rekeyOrders, db)
		rekeyed(t, db, "1")
		assert.EqualValues(t, bandStart+1, db.Int(t, "SELECT order_id FROM likes"))
	})
}

func TestRekeyNeedsTheFenceToStand(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		finishedShop(t, db, "", 1)
		db.Run(t, "DROP TRIGGER gormflake_guard_orders")
		refuses(t, db, rekeyOrders, "it has drifted", "run apply")
	}, dialect.SQLite)
}

func TestRekeyRefusesDatabasesOfTwoSpaces(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		other := testdb.New(t, db.Engine)
		finishedShop(t, db, "", 1)
		finishedShop(t, other, "", 1)
		assert.ErrorContains(t, migratorOf(db, other).Run(t.Context(), rekeyOrders), "not one ID space")
	}, dialect.SQLite)
}

func TestRekeyRefusesAForeignKeyOnAComputedColumn(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		finishedShop(t, db, `CREATE TABLE logs (raw {int}, subject {int} GENERATED ALWAYS AS (raw + 1) STORED, `+
			`FOREIGN KEY (subject) REFERENCES orders (id));`, 1)
		refuses(t, db, rekeyOrders, "generated column logs.subject")
	}, dialect.SQLite, dialect.MySQL, dialect.Postgres)
}

func TestRekeyOnMySQLKeepsTimestampsAndNeedsTransactions(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		finishedShop(t, db, `
ALTER TABLE orders ADD changed timestamp DEFAULT '2020-01-02' ON UPDATE CURRENT_TIMESTAMP;
ALTER TABLE mails ENGINE=MyISAM;`, 1)
		refuses(t, db, rekeyOrders, "mails is a MyISAM table", "InnoDB")
		db.Run(t, "ALTER TABLE mails ENGINE=InnoDB")
		if db.Engine == dialect.MariaDB {
			db.Run(t, "ALTER TABLE mails ADD SYSTEM VERSIONING")
			assert.Contains(t, warningsOf(planOf(t, rekeyOrders, db)), "The history of mails keeps the old IDs")
		}
		apply(t, rekeyOrders, db)
		linked(t, db, "mails.order_id")
		assert.EqualValues(t, 2020, db.Int(t, "SELECT YEAR(changed) FROM orders"))
	}, mysqls...)
}

func TestRekeyReachesPartitionsAndInheritingTables(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		finishedShop(t, db, `
CREATE TABLE events (n int, order_id {int} REFERENCES orders ON DELETE CASCADE) PARTITION BY RANGE (order_id);
CREATE TABLE events_low PARTITION OF events FOR VALUES FROM (0) TO (9000000000000000000);
CREATE TABLE events_high PARTITION OF events DEFAULT;
CREATE TABLE replies (cause {int} REFERENCES orders) INHERITS (mails);`, 1, 2)
		db.Run(t, "INSERT INTO events SELECT n, id FROM orders", "INSERT INTO replies SELECT n, id, id FROM orders")
		apply(t, rekeyOrders, db)
		linked(t, db, "events_low.order_id", "mails.order_id", "replies.order_id", "replies.cause")
		assert.EqualValues(t, 2, db.Int(t, "SELECT COUNT(*) FROM events"))
	}, postgres...)
}

func TestRekeyGivesSQLitesOnlyConnectionItsForeignKeysBack(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		finishedShop(t, db, "", 1)
		db.DB = db.Connect(t, "_foreign_keys=1")
		db.SetMaxOpenConns(1)
		require.NoError(t, migratorOf(db).Run(t.Context(), rekeyOrders))
		linked(t, db, "items.order_id")
		assert.EqualValues(t, 1, db.Int(t, "PRAGMA foreign_keys"))
	}, dialect.SQLite)
}
