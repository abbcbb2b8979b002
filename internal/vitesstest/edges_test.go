//go:build vitess

package vitesstest

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	driver "github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/migrate"
)

const countedOrders = "CREATE TABLE orders (id BIGINT AUTO_INCREMENT PRIMARY KEY, " + ordersColumns + ")"

// mainSequence gives the unsharded orders a sequence, and waits until vtgate knows.
func (c *cluster) mainSequence(next int64) {
	c.sequence(next)
	c.ctl("ApplyVSchema", "--vschema", `{"tables": {"orders_seq": {"type": "sequence"},
		"orders": {"auto_increment": {"column": "id", "sequence": "orders_seq"}}}}`, "main")
	c.await("vtgate has the sequence", func() bool {
		return strings.Contains(table(c, c.main, "VEXPLAIN PLAN INSERT INTO orders () VALUES ()")[0][0], "orders_seq")
	})
}

// A sequence spends a key on a row that meets a stored one, and MySQL's counter does not.
func TestAnInsertThatMeetsANewRouteReportsNoWrongID(t *testing.T) {
	c := newCluster(t)
	c.main.Run(t, countedOrders, "INSERT INTO orders (customer_id, receipt) VALUES (1, 'stored')")
	primary := c.open(mainPrimary, "vt_main").URL
	c.succeeds("migrate", "prepare", "--dsn", primary, "orders", "--layout", layoutText, "--yes")
	type order struct {
		ID                gormflake.SnowflakeID
		CustomerID, Total int
		Receipt           *string
	}
	app, stored := start(t, c.main), "stored"
	orders := []order{{CustomerID: 1, Receipt: &stored}, {CustomerID: 2}}
	meanwhile := func() { c.mainSequence(1000) }
	err := app.Callback().Create().Before("gorm:create").Register("meanwhile", func(db *gorm.DB) {
		db.Statement.ConnPool = &delayed{db.Statement.ConnPool.(*sql.Tx), &meanwhile}
	})
	require.NoError(t, err)

	err = app.Clauses(addTotal).Create(&orders).Error
	require.ErrorContains(t, err, "try again", "%+v", orders)
	require.Zero(t, orders[1].ID)
	require.NoError(t, app.Clauses(addTotal).Create(&orders).Error)
	require.EqualValues(t, 1, orders[0].ID)
	require.Equal(t, [][]string{{fmt.Sprint(orders[1].ID)}}, table(t, c.main, "SELECT id FROM orders WHERE id > 1"))
}

// delayed lets something happen once before a statement, as while vtgate buffers it during a MoveTables.
type delayed struct {
	*sql.Tx
	meanwhile *func()
}

func (d delayed) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	(*d.meanwhile)()
	*d.meanwhile = func() {}
	return d.Tx.ExecContext(ctx, query, args...)
}

func TestASwitchOnTheMySQLBehindASequenceIsFollowed(t *testing.T) {
	c := newCluster(t)
	c.main.Run(t, countedOrders)
	c.mainSequence(1)
	primary := c.open(mainPrimary, "vt_main").URL
	c.succeeds("migrate", "prepare", "--dsn", primary, "orders", "--layout", layoutText, "--yes")
	getsSnowflake := func(app *gorm.DB) bool {
		orders := newOrders(1)
		require.NoError(t, app.Create(&orders).Error)
		return orders[0].ID >= firstSnowflake
	}
	var log bytes.Buffer
	running, idle := start(t, c.main), start(t, c.main, gormflake.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	require.False(t, getsSnowflake(running))
	switched := c.succeeds("migrate", "switch", "--dsn", primary, "orders", "--yes")
	require.Contains(t, strings.Join(strings.Fields(switched), " "), "stays open")
	require.True(t, getsSnowflake(idle))
	c.await("the process gives snowflakes", func() bool { return getsSnowflake(running) })

	for _, verb := range []string{"prepare", "switch"} {
		c.succeeds("migrate", verb, "--dsn", c.main.URL, "orders", "--yes")
	}
	_, err := c.main.ExecContext(t.Context(), oldInsert)
	require.Error(t, err)
}

// garbled makes vtgate answer the statements that came with versions 16 and 19 as it did before: with a syntax error.
type garbled struct{ net.Conn }

func (g garbled) Write(packet []byte) (int, error) {
	older := strings.NewReplacer("VSCHEMA KEYSPACES", "VSCHEMA KEYSPACEZ", "VEXPLAIN", "VEXPLAIM")
	return g.Conn.Write([]byte(older.Replace(string(packet))))
}

func TestAnOlderVitessServesAnUnshardedKeyspace(t *testing.T) {
	c := newCluster(t)
	driver.RegisterDialContext("garbled", func(ctx context.Context, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		return garbled{conn}, err
	})
	old := c.open(0, "main")
	old.Source = strings.Replace(old.Source, "@tcp(", "@garbled(", 1)
	app, err := use(t, old, withLayout(t))
	require.NoError(t, err)
	require.NoError(t, app.AutoMigrate(&Order{}))
	orders := newOrders(2)
	require.NoError(t, app.Create(&orders).Error)
	require.Greater(t, int64(orders[0].ID), int64(firstSnowflake))

	_, err = use(t, old, gormflake.WithLeaseKeyspace("spare"))
	require.ErrorContains(t, err, "Vitess 19")
	_, err = migrate.New(old.Connect(t, "")).Status(t.Context())
	require.ErrorContains(t, err, "Vitess 19")
}

func TestAFullPoolIsNotWaitedForInATransaction(t *testing.T) {
	c := newCluster(t)
	c.main.Run(t, "CREATE TABLE orders (id BIGINT PRIMARY KEY, "+ordersColumns+")")
	app := start(t, c.open(0, "main", "transaction_mode='single'"), withLayout(t))
	pool, err := app.DB()
	require.NoError(t, err)
	pool.SetMaxOpenConns(1)
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	require.NoError(t, app.WithContext(ctx).Create(newOrders(2)).Error)
}

func TestLeasesThatAreRoutedToTheShardsAreRefused(t *testing.T) {
	c := newCluster(t)
	start(t, c.shop)
	c.vschema("", `"gormflake_workers": {"column_vindexes": [{"column": "worker_id", "name": "bits"}]}`)
	c.ctl("ApplyRoutingRules", "--rules",
		`{"rules": [{"from_table": "main.gormflake_workers", "to_tables": ["shop.gormflake_workers"]}]}`)
	const refusal = "vtgate routes gormflake_workers to the sharded keyspace shop"
	c.await("the route is refused", func() bool {
		_, err := use(t, c.shop, gormflake.WithLeaseKeyspace("main"))
		return strings.Contains(fmt.Sprint(err), refusal)
	})
	for _, db := range []string{c.main.URL, c.shop.URL} {
		c.refuses(refusal, "next", "--dsn", db)
	}
}

func TestShardsThatMakeSnowflakesThemselvesAreRefused(t *testing.T) {
	c := newCluster(t)
	c.vschema("", byCustomer)
	c.shop.Run(t, countedOrders)
	shards := []string{"--dsn", c.open(lowerShard, "vt_shop").URL, "--dsn", c.open(upperShard, "vt_shop").URL}
	c.succeeds(append([]string{"migrate", "prepare", "orders", "--layout", layoutText, "--yes"}, shards...)...)
	c.succeeds(append([]string{"migrate", "switch", "orders", "--yes"}, shards...)...)
	_, err := use(t, c.shop, gormflake.WithLeaseKeyspace("main"))
	require.ErrorContains(t, err, "their gormflake_next() could repeat")
	c.refuses("their gormflake_next() could repeat", "next", "--dsn", c.shop.URL)
}
