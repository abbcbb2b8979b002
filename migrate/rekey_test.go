package migrate_test

import (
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

var rekeyOrders = as(migrate.Rekey, orders)

// linkedShop has a reference with a foreign key and one without. Each row's n says which order it belongs to.
const linkedShop = `
CREATE TABLE orders (id {key}, n int, note varchar(40));
CREATE TABLE items (n int, order_id {int}, FOREIGN KEY (order_id) REFERENCES orders (id) ON UPDATE SET NULL);
CREATE TABLE mails (n int, order_id {int});`

// band spells {1} to {9} as the first IDs of the band.
func band(script string) string {
	for n := 1; n <= 9; n++ {
		script = strings.ReplaceAll(script, fmt.Sprintf("{%d}", n), fmt.Sprint(bandStart+n))
	}
	return script
}

// addBandOrders adds the orders with the given numbers to linkedShop.
func addBandOrders(t *testing.T, db *testdb.DB, numbers ...int) {
	for _, n := range numbers {
		for _, into := range []string{"orders (n, id)", "items", "mails"} {
			db.Run(t, fmt.Sprintf("INSERT INTO %s VALUES (%d, %d)", into, n, bandStart+n))
		}
	}
}

// finishedShop returns linkedShop and more tables, with band orders and no way for old writers to add any.
func finishedShop(t *testing.T, db *testdb.DB, more string, numbers ...int) {
	loadWide(t, db, linkedShop+"\n"+more)
	apply(t, orders, db)
	addBandOrders(t, db, numbers...)
	require.NoError(t, migratorOf(db).Run(t.Context(), as(migrate.Finish, orders)))
}

// linked checks that a column leads each of its rows to the order with the same n.
func linked(t *testing.T, db *testdb.DB, columns ...string) {
	t.Helper()
	for _, column := range columns {
		table, _, _ := strings.Cut(column, ".")
		rows := db.Int(t, "SELECT COUNT(*) FROM "+table)
		require.NotZero(t, rows, column)
		query := "SELECT COUNT(*) FROM " + table + " JOIN orders o ON o.id = " + column + " AND o.n = " + table + ".n"
		assert.Equal(t, rows, db.Int(t, query), column)
	}
}

// rekeyed checks that the orders are out of the band, in their old order, and in the mapping.
func rekeyed(t *testing.T, db *testdb.DB, want ...string) {
	t.Helper()
	var got []string
	for _, row := range migratetest.Select(t, db, fmt.Sprintf("SELECT n FROM orders JOIN gormflake_rekeyed "+
		"ON table_name = 'orders' AND new_id = id AND old_id - n = %d ORDER BY id", bandStart)) {
		got = append(got, row[0])
	}
	assert.Equal(t, want, got)
	assert.Zero(t, statusOf(t, db, "orders").BandRows)
	noDrift(t, db)
}

func TestRekeyMovesEveryKindOfReference(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		loadWide(t, db, `
CREATE TABLE orders (id {key}, n int, parent_id {int}, UNIQUE (n, id), FOREIGN KEY (parent_id) REFERENCES orders (id) ON UPDATE RESTRICT);
CREATE TABLE items (n int, order_id {int}, FOREIGN KEY (n, order_id) REFERENCES orders (n, id) ON UPDATE CASCADE);
CREATE TABLE details (id {int} PRIMARY KEY, n int, FOREIGN KEY (id) REFERENCES orders (id) ON UPDATE RESTRICT);
CREATE TABLE remarks (n int, about {int}, FOREIGN KEY (about) REFERENCES details (id) ON UPDATE SET NULL);
CREATE TABLE mails (n int, order_id {int}, twin {int} GENERATED ALWAYS AS (order_id) STORED);
CREATE TABLE jobs (n int, subject {int}, label varchar(30), amount {int}, order_id varchar(30));`)
		apply(t, migrate.Request{Tables: orders.Tables, Refs: []string{"jobs.subject=orders", "jobs.label=orders"}}, db)
		load(t, db, band(`
INSERT INTO orders VALUES (7, 0, NULL), ({1}, 1, NULL), ({2}, 2, {1}), ({3}, 3, {3});
UPDATE orders SET parent_id = {2} WHERE n < 2;
INSERT INTO items SELECT n, id FROM orders;
INSERT INTO details SELECT id, n FROM orders;
INSERT INTO remarks SELECT n, id FROM orders;
INSERT INTO mails (n, order_id) SELECT n, id FROM orders;
INSERT INTO jobs VALUES (2, {2}, '{2}', {2}, '{2}'), (3, {3}, '{3}', {2}, '{2}');`))
		refuses(t, db, rekeyOrders, "stage enabled", "finish")
		require.NoError(t, migratorOf(db).Run(t.Context(), as(migrate.Finish, orders)))
		const family = "SELECT c.n, p.n FROM orders c JOIN orders p ON p.id = c.parent_id ORDER BY 1"
		parents, first := migratetest.Select(t, db, family), nextID(t, db)

		plan := apply(t, rekeyOrders, db)
		rekeyed(t, db, "1", "2", "3")
		linked(t, db, "items.order_id", "details.id", "remarks.about", "mails.order_id", "mails.twin", "jobs.subject")
		assert.Equal(t, parents, migratetest.Select(t, db, family))
		assert.Equal(t, migratetest.Select(t, db, "SELECT subject FROM jobs"),
			migratetest.Select(t, db, "SELECT label FROM jobs"))
		assert.EqualValues(t, 2, db.Int(t, band("SELECT COUNT(*) FROM jobs WHERE amount = {2} AND order_id = '{2}'")))
		assert.EqualValues(t, 7, db.Int(t, "SELECT id FROM orders WHERE n = 0"))
		assert.Greater(t, db.Int(t, "SELECT id FROM orders WHERE n = 1"), first>>22<<22-1)
		assert.Regexp(t, `jobs.order_id \(.*\) looks like a reference`, warningsOf(plan))
		assert.Regexp(t, `No index starts with .*jobs.subject`, warningsOf(plan))
		_, err := plan.SQL()
		assert.ErrorContains(t, err, "cannot be written as a script")
	})
}

func TestRekeyResumesAcrossShardsAfterAKillAnywhere(t *testing.T) {
	parallel(t, func(t *testing.T, a *testdb.DB) {
		b := testdb.New(t, a.Engine)
		loadWide(t, a, linkedShop)
		loadWide(t, b, linkedShop)
		apply(t, orders, a, b)
		m := migratorOf(b, a)
		require.NoError(t, m.Run(t.Context(), as(migrate.Finish, orders)))
		assert.True(t, planOf(t, rekeyOrders, a, b).Empty())
		stride := migratetest.Stride()
		if a.Engine != dialect.SQLite { // the checkpoints are the same, and most only end a transaction
			stride *= 4
		}
		for kill, killed := 0, true; killed; kill += stride {
			for _, db := range []*testdb.DB{a, b} {
				db.Run(t, "DELETE FROM items", "DELETE FROM mails", "DELETE FROM orders")
				db.Run(t, "DROP TABLE IF EXISTS gormflake_rekeyed")
			}
			addBandOrders(t, a, 1, 3)
			addBandOrders(t, b, 2)
			b.Run(t, band("INSERT INTO mails VALUES (-3, {3})"))
			err := m.Run(migratetest.KillAt(t.Context(), kill), rekeyOrders)
			if killed = err != nil; killed {
				require.ErrorIs(t, err, migratetest.ErrKilled)
			}
			linked(t, a, "items.order_id", "mails.order_id")
			linked(t, b, "items.order_id")
			if id := b.Int(t, "SELECT order_id FROM mails WHERE n = -3"); id < bandStart {
				require.Equal(t, a.Int(t, "SELECT id FROM orders WHERE n = 3"), id, "a row moves before its references")
			}

			require.NoError(t, migratorOf(a, b).Run(t.Context(), rekeyOrders))
			id := func(db *testdb.DB, n int) int64 { return db.Int(t, "SELECT id FROM orders WHERE n = ?", n) }
			require.IsIncreasing(t, []int64{id(a, 1), id(b, 2), id(a, 3), bandStart}, kill)
			require.Equal(t, id(a, 3), b.Int(t, "SELECT order_id FROM mails WHERE n = -3"), kill)
			linked(t, a, "items.order_id", "mails.order_id")
			linked(t, b, "items.order_id")
		}
		assert.True(t, planOf(t, rekeyOrders, a, b).Empty())
	})
}

func TestRekeyStaysAboveAnEarlierRunThatWasAhead(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		finishedShop(t, db, "", 1)
		apply(t, rekeyOrders, db)
		addBandOrders(t, db, 2)
		db.Run(t, fmt.Sprintf("UPDATE gormflake_rekeyed SET new_id = new_id + %d", int64(time.Hour/time.Millisecond)<<22))
		m := migratorOf(db)
		m.LockWait = 50 * time.Millisecond
		assert.ErrorContains(t, m.Run(t.Context(), rekeyOrders), "would lose their order")
	}, dialect.SQLite)
}

func TestRekeyLeavesNoOrphanOfAConcurrentWriter(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		finishedShop(t, db, "", 1, 2)
		app := db.DB
		if db.Engine == dialect.SQLite {
			app = db.Connect(t, "_foreign_keys=1")
		}
		// This child is not committed until rekey has had to wait for it.
		early, err := app.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		defer early.Rollback() //nolint:errcheck // it is committed below
		insert := func() {
			_, err = early.ExecContext(t.Context(), band("INSERT INTO items VALUES (1, {1})"))
			require.NoError(t, err)
			time.AfterFunc(200*time.Millisecond, func() { assert.NoError(t, early.Commit()) })
		}
		late := make(chan error, 1)
		var locked bool
		ctx := engine.WithFault(t.Context(), func(point string) error {
			switch {
			case strings.HasPrefix(point, "Give snowflakes") && db.Engine != dialect.SQLite:
				insert()
			case point == "COMMIT" && !locked:
				locked = true
				go func() {
					_, err := app.ExecContext(t.Context(), band("INSERT INTO items VALUES (2, {2})"))
					late <- err
				}()
			case strings.HasPrefix(point, "Replace the old IDs"):
				assert.Regexp(t, "(?i)foreign key", <-late)
				linked(t, db, "items.order_id")
				db.Run(t, band("INSERT INTO mails VALUES (2, {2})"))
			}
			return nil
		})
		if db.Engine == dialect.SQLite { // it has one writer at a time
			require.NoError(t, early.Rollback())
		}
		require.NoError(t, migratorOf(db).Run(ctx, rekeyOrders))
		linked(t, db, "items.order_id", "mails.order_id")

		db.Run(t, band("INSERT INTO mails VALUES (1, {1})"))
		apply(t, rekeyOrders, db)
		linked(t, db, "mails.order_id")
		db.Run(t, band("INSERT INTO mails VALUES (9, {9})"))
		assert.True(t, planOf(t, rekeyOrders, db).Empty(), "no order ever had that ID")
		db.Run(t, band("INSERT INTO orders (n, id) VALUES (1, {1})"))
		assert.ErrorContains(t, migratorOf(db).Run(t.Context(), rekeyOrders), "saved again under its old ID")
	})
}

func TestRekeyAfterASwitchAndTheWayBack(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		loadWide(t, db, linkedShop)
		apply(t, orders, db)
		addBandOrders(t, db, 1, 2)
		request := migrate.Request{Action: migrate.Switch, Tables: orders.Tables, Force: true}
		require.NoError(t, migratorOf(db).Run(t.Context(), request))
		apply(t, rekeyOrders, db)
		rekeyed(t, db, "1", "2")
		linked(t, db, "items.order_id", "mails.order_id")
		if db.Engine == dialect.Postgres { // old writers get snowflakes there, and never a band ID
			return
		}
		_, err := insertLegacy(t, db)
		assert.Error(t, err, "the fence still stands")
		apply(t, orders, db)
		assert.Greater(t, legacyID(t, db), int64(bandStart+2))
	})
}

func TestRekeyTakesABandValueAsEvidence(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		finishedShop(t, db, "CREATE TABLE calls (n int, last_order_id {int});", 1)
		apply(t, rekeyOrders, db)
		db.Run(t, band("INSERT INTO calls VALUES (1, {1})")) // above every key, which a sample holds against it
		apply(t, rekeyOrders, db)
		linked(t, db, "calls.last_order_id")
	}, dialect.SQLite)
}

func TestRekeyedNumbersAreNotHandedOutAgain(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		finishedShop(t, db, "", 1, 2)
		apply(t, rekeyOrders, db)
		db.Run(t, "DELETE FROM items", "DELETE FROM orders")
		apply(t, as(migrate.Rollback, orders), db)
		if db.Engine == dialect.SQLite {
			db.Run(t, "DELETE FROM sqlite_sequence")
		} else {
			db.Run(t, "ALTER TABLE orders AUTO_INCREMENT = 1")
		}
		apply(t, orders, db)
		assert.EqualValues(t, bandStart+3, legacyID(t, db))
	}, draggers...)
}
