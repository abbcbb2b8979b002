//go:build vitess

package vitesstest

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/lease/sqllease"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/sqlid"
)

// The two ways of docs/vitess.md to shard orders.
var vindexChoices = []struct {
	name, vindexes, tables string
	// shardsForCustomer is how many shards a search by customer_id asks.
	shardsForCustomer int
}{
	{name: "reverse_bits", shardsForCustomer: 2, tables: `
		"customers": {"column_vindexes": [{"column": "id", "name": "bits"}]},
		"orders": {"column_vindexes": [{"column": "id", "name": "bits"}]}`},
	{name: "lookup", shardsForCustomer: 1, vindexes: `,
		"by_id": {"type": "consistent_lookup_unique", "owner": "orders",
			"params": {"table": "shop.orders_by_id", "from": "id", "to": "keyspace_id"}}`, tables: `
		"customers": {"column_vindexes": [{"column": "id", "name": "bits"}]},
		"orders": {"column_vindexes": [{"column": "customer_id", "name": "bits"}, {"column": "id", "name": "by_id"}]},
		"orders_by_id": {"column_vindexes": [{"column": "id", "name": "bits"}]}`},
}

func TestAnApplicationOnAShardedKeyspace(t *testing.T) {
	for _, choice := range vindexChoices {
		t.Run(choice.name, func(t *testing.T) {
			c := newCluster(t)
			c.vschema(choice.vindexes, choice.tables)
			c.shop.Run(t, "CREATE TABLE orders_by_id (id BIGINT PRIMARY KEY, keyspace_id VARBINARY(16))")
			app := start(t, c.shop, withLayout(t))
			for range 2 {
				require.NoError(t, app.AutoMigrate(&Customer{}, &Order{}))
			}

			customers := make([]Customer, 8)
			for i := range customers {
				customers[i].Orders = []Order{{Receipt: "first"}, {Receipt: "second"}}
			}
			require.NoError(t, app.Create(&customers).Error)
			require.NoError(t, app.Create(&Order{CustomerID: customers[0].ID, Receipt: "single"}).Error)
			asMap := map[string]any{"customer_id": customers[1].ID, "receipt": "map"}
			require.NoError(t, app.Model(&Order{}).Create(asMap).Error)
			checkUpserts(t, app, customers)
			checkSQLID(t, c, app, customers[0])

			shards := map[string]bool{}
			for _, customer := range customers {
				home := c.shardsOf("SELECT * FROM customers WHERE id = %d", customer.ID)
				require.Len(t, home, 1)
				shards[home[0]] = true
				var stored Customer
				require.NoError(t, app.Preload("Orders").First(&stored, customer.ID).Error)
				require.GreaterOrEqual(t, len(stored.Orders), 2)
				for _, order := range stored.Orders {
					require.Equal(t, home, c.shardsOf("SELECT * FROM orders WHERE id = %d", order.ID))
					require.NoError(t, app.First(&Order{}, order.ID).Error)
				}
				asked := c.shardsOf("SELECT * FROM orders WHERE customer_id = %d", customer.ID)
				require.Len(t, asked, choice.shardsForCustomer)
			}
			require.Len(t, shards, 2)
		})
	}
}

func checkUpserts(t *testing.T, app *gorm.DB, customers []Customer) {
	t.Helper()
	for i, upsert := range []clause.Expression{
		addTotal, clause.OnConflict{UpdateAll: true}, clause.OnConflict{DoNothing: true},
		clause.OnConflict{DoUpdates: clause.AssignmentColumns([]string{"id", "total"})},
		clause.Insert{Modifier: "IGNORE"},
	} {
		var orders []Order
		for _, customer := range customers {
			orders = append(orders, Order{CustomerID: customer.ID, Receipt: "first"},
				Order{CustomerID: customer.ID, Receipt: fmt.Sprint(i)})
		}
		require.NoError(t, app.Clauses(upsert).Create(&orders).Error, "%+v", upsert)
		for j, order := range orders {
			var stored Order
			err := app.Take(&stored, "customer_id = ? AND receipt = ?", order.CustomerID, order.Receipt).Error
			require.NoError(t, err)
			require.Equal(t, stored.ID, order.ID, "%+v", upsert)
			require.Equal(t, j%2 == 0, order.ID == customers[j/2].Orders[0].ID)
		}
	}
}

func checkSQLID(t *testing.T, c *cluster, app *gorm.DB, customer Customer) {
	t.Helper()
	keys, err := sqlid.New(t.Context(), c.shop.DB, app.Plugins["gormflake"].(*gormflake.Plugin).Generator())
	require.NoError(t, err)
	defer keys.Close()
	row := sqlid.Row{"customer_id": customer.ID, "receipt": "sqlid"}
	id, err := keys.InsertFor(t.Context(), c.shop.DB, "orders", int64(customer.ID), row)
	require.NoError(t, err)
	require.EqualValues(t, customer.ID, c.shop.Int(t, "SELECT customer_id FROM orders WHERE id = ?", id))
}

func TestTransactionsThatAreHeldToOneShard(t *testing.T) {
	c := newCluster(t)
	c.sequence(1)
	c.vschema("", fromSequence)
	c.shop.Run(t, "CREATE TABLE orders (id BIGINT PRIMARY KEY, "+ordersColumns+")")
	app := start(t, c.open(0, "shop", "transaction_mode='single'"), withLayout(t))
	order := newOrders(1)
	require.NoError(t, app.Create(&order).Error)
	require.EqualValues(t, 1, order[0].ID)
}

func TestTheWrongKeyspaceIsRefused(t *testing.T) {
	c := newCluster(t)
	_, err := use(t, c.shop)
	require.ErrorContains(t, err, `gormflake.WithLeaseKeyspace("main")`)
	c.refuses("WithLeaseKeyspace", "next", "--dsn", c.shop.URL)
	for _, name := range []string{"shop", "mian", ""} {
		_, err = use(t, c.shop, gormflake.WithLeaseKeyspace(name))
		require.ErrorContains(t, err, "This Vitess has: main, spare")
	}
	_, err = use(t, c.open(0, "shop:-80"), gormflake.WithLeaseKeyspace("main"))
	require.ErrorContains(t, err, "name the keyspace as shop")
	_, err = sqllease.New(t.Context(), c.open(0, "main:0").DB)
	require.ErrorContains(t, err, "name the keyspace as main")
	_, err = sqllease.New(t.Context(), c.open(0, "main@replica").DB)
	require.ErrorContains(t, err, "replica")

	start(t, c.open(0, "shop@primary"))
	_, err = use(t, c.shop, gormflake.WithLeaseKeyspace("spare"))
	require.ErrorContains(t, err, "the leases of the keyspace shop are in main")
	_, err = use(t, c.shop, gormflake.WithGenerator(generatorOn(t, c, "spare")))
	require.ErrorContains(t, err, "their IDs could collide")
	for _, db := range []string{c.main.URL, c.shop.URL, c.open(0, "shop@primary").Source} {
		require.Regexp(t, `^\d{15,}\n$`, c.succeeds("next", "--dsn", db))
		require.Contains(t, c.succeeds("workers", "--dsn", db), "WORKER")
	}
}

func generatorOn(t *testing.T, c *cluster, keyspace string) *snowflake.Generator {
	t.Helper()
	store, err := sqllease.New(t.Context(), c.open(0, keyspace).DB)
	require.NoError(t, err)
	gen, err := snowflake.New(t.Context(), store)
	require.NoError(t, err)
	t.Cleanup(func() { _ = gen.Close() })
	return gen
}

func TestAGeneratorOnAnUnshardedKeyspaceNeedsNoOtherOption(t *testing.T) {
	c := newCluster(t)
	_, err := use(t, c.shop, gormflake.WithGenerator(generatorOn(t, c, "spare")))
	require.NoError(t, err)
	_, err = use(t, c.shop, gormflake.WithLeaseKeyspace("main"))
	require.ErrorContains(t, err, "the leases of the keyspace shop are in spare")
}

func TestCountersOnTheShardsAreRefused(t *testing.T) {
	c := newCluster(t)
	c.vschema("", byCustomer)
	c.shop.Run(t, "CREATE TABLE orders (id BIGINT AUTO_INCREMENT PRIMARY KEY, "+ordersColumns+")")
	app := start(t, c.shop, withLayout(t))
	require.ErrorContains(t, app.Create(newOrders(2)).Error, "MODIFY `id` bigint NOT NULL")
	c.refuses("each shard counts its keys by itself", "migrate", "prepare", "--dsn", c.shop.URL, "orders", "--yes")
	c.shop.Run(t, "ALTER TABLE `orders` MODIFY `id` bigint NOT NULL")
	require.NoError(t, app.Create(newOrders(2)).Error)
}

func TestLeasesThatMoveTablesCopiesNeverGrantTwice(t *testing.T) {
	c := newCluster(t)
	start(t, c.shop)
	running, err := sqllease.New(t.Context(), c.main.DB)
	require.NoError(t, err)
	record, err := running.Space(t.Context())
	require.NoError(t, err)

	c.moveTables("spare", []string{"--all-tables"})
	start(t, c.shop) // vtgate sends both names to one table
	c.moveTables("spare", nil, "switchtraffic")
	start(t, c.shop)
	c.moveTables("spare", nil, "complete --keep-data")
	c.allowTables()
	c.await("the copy is refused", func() bool {
		_, err = sqllease.New(t.Context(), c.main.DB)
		return strings.Contains(fmt.Sprint(err), "the keyspace spare holds the leases of the same ID space as main")
	})
	_, err = use(t, c.shop, gormflake.WithLeaseKeyspace("spare"))
	require.ErrorContains(t, err, "main and spare all claim")

	c.main.Run(t, "DROP TABLE gormflake_space, gormflake_workers, gormflake_keyspaces")
	require.Error(t, running.SwapSpace(t.Context(), 0, record))
	require.ErrorContains(t, running.SwapSpace(t.Context(), 0, record), "the keyspace spare holds the leases")
	_, err = use(t, c.shop, gormflake.WithLeaseKeyspace("main"))
	require.ErrorContains(t, err, "are in spare")
	_, err = use(t, c.shop, gormflake.WithLeaseKeyspace("spare"))
	require.NoError(t, err)
}

func TestWritersRunThroughRestartsOfVtgate(t *testing.T) {
	c := newCluster(t)
	c.vschema("", byCustomer)
	require.NoError(t, start(t, c.shop, withLayout(t)).AutoMigrate(&Order{}))
	l := c.newLoad()
	for range 3 {
		l.write(start(t, c.shop))
		l.progress()
		c.run("restart-vtgate")
		l.progress()
	}
	small, _ := l.check()
	require.Zero(t, small)
	require.NotEmpty(t, l.failures, "no writer has noticed a restart")
}

func TestALockedLeaseIsWaitedFor(t *testing.T) {
	c := newCluster(t)
	start(t, c.shop)
	store, err := sqllease.New(t.Context(), c.shop.DB)
	require.NoError(t, err)
	record, err := store.Space(t.Context())
	require.NoError(t, err)
	tx, err := c.main.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	_, err = tx.ExecContext(t.Context(), "SELECT * FROM gormflake_space FOR UPDATE")
	require.NoError(t, err)
	time.AfterFunc(time.Second, func() { _ = tx.Rollback() })
	record.Version++
	require.NoError(t, store.SwapSpace(t.Context(), record.Version-1, record))
}
