//go:build unix

package proof

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/logger"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
)

type chainCustomer struct {
	ID   gormflake.SnowflakeID
	Name string
}

type chainOrder struct {
	ID         gormflake.SnowflakeID `gorm:"snowflakeShard:CustomerID"`
	CustomerID gormflake.SnowflakeID
	Items      []chainItem `gorm:"foreignKey:OrderID"`
}

type chainItem struct {
	ID                  gormflake.SnowflakeID `gorm:"snowflakeShard:CustomerID"`
	OrderID, CustomerID gormflake.SnowflakeID
}

func (chainCustomer) TableName() string { return "customers" }
func (chainOrder) TableName() string    { return "orders" }
func (chainItem) TableName() string     { return "items" }

// chainTables come parents first, each with the column that holds its customer.
var chainTables = []struct{ name, customer string }{{"customers", "id"}, {"orders", "customer_id"}, {"items", "customer_id"}}

// chain is a shop that is sharded by customer. The routing and the moving of rows are an application's own.
type chain struct {
	t      *testing.T
	plugin *gormflake.Plugin
	stop   func()
	orders atomic.Int64

	// routing is held for reading through each sale, and for writing while the shards change.
	routing sync.RWMutex
	shards  []*gorm.DB
	first   *testdb.DB

	mu        sync.Mutex
	sold      map[key]int64 // every confirmed row, with its customer
	customers []gormflake.SnowflakeID
}

// openChain creates the shop with 32-bit keys and some old rows.
func openChain(t *testing.T, db *testdb.DB) *chain {
	serial := map[dialect.Engine]string{
		dialect.SQLite: "INTEGER PRIMARY KEY AUTOINCREMENT", dialect.Postgres: "SERIAL PRIMARY KEY",
	}[db.Engine]
	serial = cmp.Or(serial, "INT AUTO_INCREMENT PRIMARY KEY")
	db.Run(t, "CREATE TABLE customers (id "+serial+", name VARCHAR(20))",
		"CREATE TABLE orders (id "+serial+", customer_id INT NOT NULL, FOREIGN KEY (customer_id) REFERENCES customers (id))",
		"CREATE TABLE items (id "+serial+", order_id INT NOT NULL, customer_id INT NOT NULL, "+
			"FOREIGN KEY (order_id) REFERENCES orders (id))",
		"INSERT INTO customers (name) VALUES ('old')"+strings.Repeat(", ('old')", 8),
		"INSERT INTO orders (customer_id) SELECT a.id FROM customers a, customers b WHERE b.id <= 3",
		"INSERT INTO items (order_id, customer_id) SELECT id, customer_id FROM orders")
	c := &chain{t: t, first: db}
	c.sold = c.read(c.open(db))
	for k := range c.sold {
		if k.table == "customers" {
			c.customers = append(c.customers, gormflake.SnowflakeID(k.id))
		}
	}
	return c
}

func (c *chain) open(db *testdb.DB) *gorm.DB {
	shard, err := gorm.Open(testdb.Dialector(db.Engine, db.Connect(c.t, "")), &gorm.Config{Logger: logger.Discard})
	require.NoError(c.t, err)
	return shard
}

func (c *chain) addShard(db *testdb.DB, plugin *gormflake.Plugin) *gorm.DB {
	shard := c.open(db)
	require.NoError(c.t, shard.Use(plugin))
	c.t.Cleanup(func() {
		c.stop()
		assert.NoError(c.t, plugin.Close())
	})
	return shard
}

// deploy starts the writers. They run until audit, and the first insert that fails fails the test.
func (c *chain) deploy() {
	ctx, cancel := context.WithCancel(c.t.Context())
	var writers sync.WaitGroup
	c.stop = func() { cancel(); writers.Wait() }
	c.plugin = gormflake.New(gormflake.WithLogger(slog.New(slog.DiscardHandler)))
	c.shards = []*gorm.DB{c.addShard(c.first, c.plugin)}
	for seed := range uint64(2) {
		writers.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			for ctx.Err() == nil && assert.NoError(c.t, c.sell(random)) {
				time.Sleep(50 * time.Millisecond)
			}
		})
	}
}

func (c *chain) shardOf(id gormflake.SnowflakeID) *gorm.DB {
	return c.shards[int64(id)%int64(len(c.shards))]
}

func (c *chain) sell(random *rand.Rand) error {
	c.routing.RLock()
	defer c.routing.RUnlock()
	if random.IntN(5) == 0 {
		return c.addCustomer()
	}
	c.mu.Lock()
	customer := c.customers[random.IntN(len(c.customers))]
	c.mu.Unlock()
	order := chainOrder{CustomerID: customer, Items: []chainItem{{CustomerID: customer}, {CustomerID: customer}}}
	shard, sharded := c.shardOf(customer), len(c.shards) > 1
	if sharded && c.first.Engine != dialect.SQLite && random.IntN(3) == 0 { // as a script would
		if err := shard.Raw("SELECT gormflake_next_for(?)", customer).Scan(&order.ID).Error; err != nil {
			return err
		}
	}
	if err := shard.Create(&order).Error; err != nil {
		return err
	}
	c.confirm("orders", order.ID, customer)
	for _, item := range order.Items {
		c.confirm("items", item.ID, customer)
	}
	c.orders.Add(1)
	if sharded && !c.plugin.Generator().CarriesShard(int64(order.ID)) {
		return fmt.Errorf("the new order %d does not carry its shard", order.ID)
	}
	return c.shardOf(order.ID).Take(new(chainOrder), order.ID).Error
}

// addCustomer draws the ID first once that has to choose a database.
func (c *chain) addCustomer() (err error) {
	customer := chainCustomer{Name: "new"}
	if len(c.shards) > 1 {
		customer.ID, err = c.plugin.Next(context.Background())
	}
	if err == nil {
		err = c.shardOf(customer.ID).Create(&customer).Error
	}
	if err == nil {
		c.confirm("customers", customer.ID, customer.ID)
	}
	return err
}

func (c *chain) confirm(table string, id, customer gormflake.SnowflakeID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, twice := c.sold[key{table, int64(id)}]
	assert.False(c.t, twice, "%s got the ID %d twice", table, id)
	c.sold[key{table, int64(id)}] = int64(customer)
	if table == "customers" {
		c.customers = append(c.customers, id)
	}
}

func (c *chain) awaitOrders() {
	enough := c.orders.Load() + 15
	require.Eventually(c.t, func() bool { return c.orders.Load() >= enough || c.t.Failed() }, patience, 5*time.Millisecond)
	require.False(c.t, c.t.Failed())
}

// split doubles the shards. The second half of databases are clones of the first, and lack what was sold since.
func (c *chain) split(databases []*testdb.DB) {
	shards := c.shards
	for _, db := range databases[len(shards):] {
		shards = append(shards, c.addShard(db, gormflake.New(gormflake.WithGenerator(c.plugin.Generator()))))
	}
	c.reroute(shards)
	for i, shard := range shards {
		for _, table := range slices.Backward(chainTables) {
			var ids []int64
			strangers := shard.Table(table.name).Where(table.customer+" % ? <> ?", len(shards), i)
			require.NoError(c.t, strangers.Pluck("id", &ids).Error)
			// A DELETE that scans would wait for the writers' rows, and could deadlock with them.
			require.NoError(c.t, shard.Transaction(func(tx *gorm.DB) (err error) {
				for _, id := range ids {
					err = cmp.Or(err, tx.Exec("DELETE FROM "+table.name+" WHERE id = ?", id).Error)
				}
				return err
			}))
		}
	}
}

// reroute holds the sales up while it copies the rows that the clones lack.
func (c *chain) reroute(shards []*gorm.DB) {
	c.routing.Lock()
	defer c.routing.Unlock()
	for i, from := range c.shards {
		to := i + len(c.shards)
		copyRows[chainCustomer](c.t, from.Where("id % ? = ?", len(shards), to), shards[to])
		copyRows[chainOrder](c.t, from.Where("customer_id % ? = ?", len(shards), to), shards[to])
		copyRows[chainItem](c.t, from.Where("customer_id % ? = ?", len(shards), to), shards[to])
	}
	c.shards = shards
}

func copyRows[Row any](t *testing.T, from, to *gorm.DB) {
	var rows []Row
	require.NoError(t, from.Find(&rows).Error)
	require.NoError(t, to.Clauses(clause.OnConflict{DoNothing: true}).Create(&rows).Error)
}

// read returns a shard's rows, each with its customer.
func (c *chain) read(shard *gorm.DB) map[key]int64 {
	found := map[key]int64{}
	for _, table := range chainTables {
		var rows []struct{ ID, Customer int64 }
		require.NoError(c.t, shard.Raw("SELECT id, "+table.customer+" AS customer FROM "+table.name).Scan(&rows).Error)
		for _, row := range rows {
			found[key{table.name, row.ID}] = row.Customer
		}
	}
	return found
}

// audit stops the writers, and checks that each confirmed row is stored once, where its customer and its ID say.
func (c *chain) audit() {
	c.stop()
	stored, n := map[key]int64{}, int64(len(c.shards))
	for i, shard := range c.shards {
		var old, carrying int
		for k, customer := range c.read(shard) {
			assert.NotContains(c.t, stored, k, "on two shards")
			assert.EqualValues(c.t, i, customer%n, "the shard of %v", k)
			stored[k] = customer
			if c.plugin.Generator().CarriesShard(k.id) {
				assert.EqualValues(c.t, i, k.id%n, "the shard that %v carries", k)
				carrying++
			} else {
				old++
			}
		}
		assert.True(c.t, old > 0 && carrying > 0, "shard %d has %d old rows and %d new", i, old, carrying)
	}
	assert.Equal(c.t, c.sold, stored)
}
