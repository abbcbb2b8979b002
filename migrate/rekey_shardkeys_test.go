package migrate_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/ptr"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/migrate/internal/migratetest"
)

// shardedShop has customers that are sharded by their key, orders by their customer, and items by their order.
func shardedShop(t *testing.T, rows map[*testdb.DB]string, dbs ...*testdb.DB) {
	t.Helper()
	for _, db := range dbs {
		loadWide(t, db, `
CREATE TABLE customers (id {key}, n int);
CREATE TABLE orders (id {key}, n int, customer_id {int}, parent_id {int}, note varchar(40), FOREIGN KEY (parent_id) REFERENCES orders (id));
CREATE TABLE items (id {key}, n int, order_id {int});`)
	}
	apply(t, migrate.Request{All: true, Layout: ptr.To(sixteenShards())}, dbs...)
	for db, script := range rows {
		load(t, db, band(script))
	}
	require.NoError(t, migratorOf(dbs...).Run(t.Context(), migrate.Request{Action: migrate.Finish, All: true}))
}

func rekeyBy(table string, shardKeys ...string) migrate.Request {
	return migrate.Request{Action: migrate.Rekey, Tables: []string{table}, ShardKeys: shardKeys}
}

func TestRekeyGivesRowsTheShardOfTheirKey(t *testing.T) {
	parallel(t, func(t *testing.T, even *testdb.DB) {
		odd := testdb.New(t, even.Engine)
		shardedShop(t, map[*testdb.DB]string{even: `
INSERT INTO customers VALUES ({2}, 2), (22, 6);
INSERT INTO orders (id, n, customer_id) VALUES ({1}, 1, {2}), ({3}, 3, 22);
INSERT INTO items VALUES ({8}, 1, {1}), ({9}, 3, {3});`, odd: `
INSERT INTO customers VALUES ({7}, 7);
INSERT INTO orders (id, n, customer_id) VALUES ({4}, 4, {7});
INSERT INTO items VALUES ({6}, 4, {4});`}, even, odd)

		request := rekeyBy("items", "items.order_id", "Orders.Customer_ID", "customers.id")
		request.Tables = append(request.Tables, "orders") // which has to go first
		plan := apply(t, request, even, odd)
		assert.Contains(t, plan.String(), "with the shard bits of orders.customer_id")
		apply(t, rekeyBy("customers", "customers.id"), even, odd)

		const shards = `SELECT c.id % 16, o.id % 16, i.id % 16 FROM customers c JOIN orders o ON o.customer_id = c.id
			JOIN items i ON i.order_id = o.id AND i.n = o.n WHERE c.id < {1} AND o.id < {1} AND i.id < {1} ORDER BY o.id`
		assert.Equal(t, [][]string{{"2", "2", "2"}, {"6", "6", "6"}}, migratetest.Select(t, even, band(shards)))
		assert.Equal(t, [][]string{{"7", "7", "7"}}, migratetest.Select(t, odd, band(shards)))
		noDrift(t, even, odd)
	})
}

func TestRekeyRefusesToClaimAWrongShard(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		shardedShop(t, map[*testdb.DB]string{db: `
INSERT INTO orders (id, n, customer_id, parent_id) VALUES ({1}, 1, 5, {1});
INSERT INTO items VALUES ({2}, 1, {1});`}, db)
		refuses(t, db, rekeyOrders, "--shard-key orders.COLUMN", "--shard-key orders.id")
		refuses(t, db, rekeyBy("orders", "orders.customer"), `no column "customer"`)
		refuses(t, db, rekeyBy("orders", "orders.note"), "an integer")
		refuses(t, db, rekeyBy("orders", "orders.id", "orders.n"), "orders.id and orders.n")
		refuses(t, db, rekeyBy("items", "items.order_id"), "holds band IDs of orders", "name orders too")

		byCustomer := rekeyBy("orders", "orders.customer_id", "items.order_id")
		for _, key := range []string{"NULL", "-3"} {
			db.Run(t, "UPDATE orders SET customer_id = "+key)
			refuses(t, db, byCustomer, "orders.customer_id is "+key)
		}
		db.Run(t, "UPDATE orders SET customer_id = 5")
		assert.Contains(t, warningsOf(planOf(t, rekeyBy("orders", "orders.customer_id"), db)), "old ones that items holds")

		// This item was given the shard bits of its order's band ID.
		item, err := generatorOn(t, db).NextFor(t.Context(), bandStart+1)
		require.NoError(t, err)
		db.Run(t, fmt.Sprintf("INSERT INTO items VALUES (%d, 1, %d)", item, bandStart+1))
		refuses(t, db, byCustomer, fmt.Sprintf("the row %d of items would point to the wrong shard", item))

		// A reply that is sharded by its thread would follow a row that is itself sent to another shard.
		db.Run(t, band("INSERT INTO orders (id, n, parent_id) VALUES ({2}, 2, {1})"),
			band("INSERT INTO orders (id, n, parent_id) VALUES ({3}, 3, {2})"))
		refuses(t, db, rekeyBy("orders", "orders.parent_id"), "of orders would point to the wrong shard")

		apply(t, rekeyBy("orders", "orders.id", "items.order_id"), db)
		apply(t, rekeyBy("items", "items.order_id"), db)
		assert.EqualValues(t, 3, db.Int(t, band("SELECT COUNT(*) FROM orders WHERE id < {1} AND id % 16 = n")))
		assert.EqualValues(t, 2, db.Int(t, band("SELECT COUNT(*) FROM items WHERE id < {1} AND id % 16 = 1")))
		linked(t, db, "items.order_id")
	})
}

func TestRekeyLeavesNoRowInTheWrongDatabase(t *testing.T) {
	parallel(t, func(t *testing.T, even *testdb.DB) {
		odd := testdb.New(t, even.Engine)
		shardedShop(t, map[*testdb.DB]string{
			even: "INSERT INTO orders (id, customer_id) VALUES ({1}, 2);", odd: "INSERT INTO items VALUES (7, 1, {1});",
		}, even, odd)
		request := rekeyBy("orders", "orders.customer_id", "items.order_id")
		assert.ErrorContains(t, migratorOf(even, odd).Run(t.Context(), request), "left in the wrong database")
		odd.Run(t, band("INSERT INTO orders (id, customer_id) VALUES ({1}, 3)"))
		assert.ErrorContains(t, migratorOf(even, odd).Run(t.Context(), request), "with different shard keys")

		plain := testdb.New(t, even.Engine)
		finishedShop(t, plain, "", 1)
		refuses(t, plain, rekeyBy("orders", "orders.n"), "has no shard bits")
	}, allEngines[:2]...)
}

// An old writer's row gets the next band ID in its database, whatever shard that ID stands for.
func TestRekeyKeepsMisplacedRowsWhereTheyAreFound(t *testing.T) {
	parallel(t, func(t *testing.T, even *testdb.DB) {
		odd := testdb.New(t, even.Engine)
		shardedShop(t, map[*testdb.DB]string{
			even: "INSERT INTO customers VALUES ({1}, 1), ({2}, 2);", odd: "INSERT INTO customers VALUES ({1} + 16, 3);",
		}, even, odd)
		request := rekeyBy("customers", "customers.id")
		assert.ErrorContains(t, migratorOf(even, odd).Run(t.Context(), request), "both get IDs of the shard 1")
		assert.EqualValues(t, 2, even.Int(t, band("SELECT COUNT(*) FROM customers WHERE id >= {1}")))
		request.Force = true
		apply(t, request, even, odd)
	}, allEngines[:2]...)
}

func TestRekeyByShardKeysResumesAfterAKillAnywhere(t *testing.T) {
	parallel(t, func(t *testing.T, even *testdb.DB) {
		odd := testdb.New(t, even.Engine)
		shardedShop(t, nil, even, odd)
		request := rekeyBy("items", "items.order_id", "orders.customer_id")
		request.Tables = append(request.Tables, "orders")
		m, stride := migratorOf(even, odd), 2*migratetest.Stride()
		for kill, killed := 0, true; killed; kill += stride {
			for i, db := range []*testdb.DB{even, odd} {
				db.Run(t, "DELETE FROM items", "DELETE FROM orders", "DROP TABLE IF EXISTS gormflake_rekeyed",
					fmt.Sprintf("INSERT INTO orders (id, n, customer_id) VALUES (%d, 1, %d)", bandStart+1+16*i, 6+i),
					fmt.Sprintf("INSERT INTO items VALUES (%d, 1, %d)", bandStart+3+i, bandStart+1+16*i))
			}
			err := m.Run(migratetest.KillAt(t.Context(), kill), request)
			if killed = err != nil; killed {
				require.ErrorIs(t, err, migratetest.ErrKilled)
				require.NoError(t, m.Run(t.Context(), request))
			}
			for i, db := range []*testdb.DB{even, odd} {
				require.EqualValues(t, 1, db.Int(t, band(fmt.Sprint(`SELECT COUNT(*) FROM orders o JOIN items i
					ON i.order_id = o.id WHERE o.id < {1} AND i.id < {1} AND i.id % 16 = o.id % 16 AND o.id % 16 = `, 6+i))), kill)
			}
		}
	}, dialect.SQLite) // the order of the steps is the same on every engine
}
