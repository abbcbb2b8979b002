//go:build vitess

package vitesstest

import (
	"bytes"
	"log/slog"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/sqlid"
)

const oldInsert = "INSERT INTO orders (customer_id, receipt) VALUES (1, UUID())"

func TestTheRouteFromOneMySQL(t *testing.T) {
	c := newCluster(t)
	primary := c.open(mainPrimary, "vt_main")
	c.main.Run(t, "CREATE TABLE orders (id INT AUTO_INCREMENT PRIMARY KEY, "+ordersColumns+")", oldInsert)
	for _, verb := range []string{"plan", "prepare", "switch", "apply", "status", "finish", "rollback", "rekey"} {
		c.refuses("give the DSN of the primary's own MySQL", "migrate", verb, "--dsn", c.main.URL, "orders")
	}
	c.succeeds("migrate", "prepare", "--dsn", primary.URL, "orders", "--layout", layoutText, "--yes")
	l := c.newLoad()
	l.write(start(t, c.main))
	l.write(start(t, c.main))
	l.progress()
	switched := c.succeeds("migrate", "switch", "--dsn", primary.URL, "orders", "--yes")
	require.Contains(t, strings.Join(strings.Fields(switched), " "), "all through gormflake")
	l.progress()
	require.Empty(t, l.failed())

	c.vschema("", byCustomer)
	c.moveTables("shop", []string{"--tables", "orders"}, "switchtraffic")
	l.write(start(t, c.main)) // vtgate routes it to the shards
	l.write(start(t, c.shop))
	l.progress()
	small, snowflakes := l.check()
	require.Positive(t, small)
	require.Positive(t, snowflakes)

	c.moveTables("shop", nil, "complete")
	require.NoError(t, start(t, c.shop).Create(newOrders(4)).Error)
	require.Contains(t, c.succeeds("migrate", "status", "--dsn", c.shop.URL), "finished")
	_, err := c.shop.ExecContext(t.Context(), oldInsert)
	require.Error(t, err)
	c.refuses("shard's own MySQL", "migrate", "verify", "--dsn", c.shop.URL, "orders")
	c.succeeds("migrate", "verify", "orders", "--store", c.main.URL,
		"--dsn", c.open(lowerShard, "vt_shop").URL, "--dsn", c.open(upperShard, "vt_shop").URL)
}

// oldWriter inserts without gormflake until the function that it returns is called.
func oldWriter(t *testing.T, c *cluster) (stop func()) {
	t.Helper()
	var stopped atomic.Bool
	var writer sync.WaitGroup
	var err error
	writer.Go(func() {
		for ; !stopped.Load() && err == nil; time.Sleep(50 * time.Millisecond) {
			_, err = c.shop.ExecContext(t.Context(), oldInsert)
		}
	})
	return func() {
		stopped.Store(true)
		writer.Wait()
		require.NoError(t, err)
	}
}

func TestTheRouteFromASequence(t *testing.T) {
	c := newCluster(t)
	c.sequence(1)
	c.vschema("", fromSequence+`, "items": {"column_vindexes": [{"column": "sku", "name": "bits"}]}`)
	c.shop.Run(t, "CREATE TABLE orders (id INT PRIMARY KEY, "+ordersColumns+")", oldInsert,
		"CREATE TABLE items (sku BIGINT, order_id INT NOT NULL COMMENT 'kept', PRIMARY KEY (sku, order_id))",
		"INSERT INTO items (sku, order_id) VALUES (1, 1)", "CREATE TABLE unrouted (id INT PRIMARY KEY, order_id INT)")
	// vtgate learns of a table outside the VSchema after a while, and the words differ until then.
	c.refuses("unrouted.order_id", "migrate", "plan", "--dsn", c.shop.URL, "orders")
	c.shop.Run(t, "DROP TABLE unrouted")
	migrate := func(verb string, more ...string) []string {
		return append([]string{"migrate", verb, "--dsn", c.shop.URL, "orders"}, more...)
	}
	prepare := migrate("prepare", "--store", c.main.URL, "--layout", layoutText, "--yes")
	require.Contains(t, c.succeeds(migrate("status")...), "legacy")
	c.refuses("ALTER TABLE", migrate("plan")...)

	stop := oldWriter(t, c)
	printed := c.refuses("`order_id` bigint NOT NULL COMMENT 'kept'", prepare...)
	session := c.open(0, "shop")
	session.SetMaxOpenConns(1)
	session.Run(t, regexp.MustCompile(`(?m)^ *(SET|ALTER) [^;]*`).FindAllString(printed, -1)...)
	c.await("the online DDL is complete", func() bool {
		return len(table(t, c.shop, "SHOW VITESS_MIGRATIONS WHERE migration_status <> 'complete'")) == 0
	})
	c.refuses("WithLeaseKeyspace", migrate("prepare", "--layout", layoutText, "--yes")...)
	c.refuses("run `gormflake migrate prepare`", migrate("switch", "--yes")...)
	c.refuses("give the DSN of the keyspace on vtgate",
		"migrate", "prepare", "--dsn", c.open(lowerShard, "vt_shop").URL, "orders", "--layout", layoutText, "--yes")
	c.succeeds(prepare...)
	require.Contains(t, c.succeeds(prepare...), "Nothing to do")

	l := c.newLoad()
	app := start(t, c.shop)
	l.write(app)
	l.write(start(t, c.shop))
	l.progress()
	keys, err := sqlid.New(t.Context(), c.shop.DB, app.Plugins["gormflake"].(*gormflake.Plugin).Generator())
	require.NoError(t, err)
	defer keys.Close()
	insert := func(receipt string) int64 {
		id, err := keys.InsertFor(t.Context(), c.shop.DB, "orders", 1, sqlid.Row{"customer_id": 1, "receipt": receipt})
		require.NoError(t, err)
		return id
	}
	require.Less(t, insert("before"), int64(firstSnowflake))
	require.Contains(t, c.succeeds(migrate("status")...), "WITHOUT gormflake")
	c.refuses("that no process with gormflake claims", migrate("switch", "--yes")...)
	stop()
	require.Zero(t, c.shop.Int(t, "SELECT COUNT(*) FROM orders WHERE id >= ?", firstSnowflake))

	c.succeeds(migrate("switch", "--yes")...)
	require.Greater(t, insert("after"), int64(firstSnowflake))
	l.progress()
	checkOldWriter := func(stage string, works bool) {
		t.Helper()
		require.Contains(t, c.succeeds(migrate("status")...), stage)
		for _, statement := range []string{oldInsert, strings.Replace(oldInsert, "INSERT", "INSERT IGNORE", 1)} {
			_, err := c.shop.ExecContext(t.Context(), statement)
			require.Equal(t, works, err == nil, "%s: %v", stage, err)
		}
	}
	checkOldWriter("switched", false)
	c.refuses("rekey does not work through vtgate", migrate("rekey", "--yes")...)
	c.succeeds(migrate("apply", "--yes")...)
	checkOldWriter("enabled", true)
	c.succeeds(migrate("finish", "--yes")...)
	checkOldWriter("finished", false)
	c.succeeds(migrate("rollback", "--yes")...)
	checkOldWriter("legacy", true)

	small, snowflakes := l.check()
	require.Positive(t, small)
	require.Positive(t, snowflakes)
	require.Empty(t, l.failures)
}

func TestApplyReachesARunningProcess(t *testing.T) {
	c := newCluster(t)
	c.sequence(1)
	c.vschema("", fromSequence)
	c.shop.Run(t, "CREATE TABLE orders (id BIGINT PRIMARY KEY, "+ordersColumns+")")
	app := start(t, c.shop, withLayout(t))
	getsSnowflake := func() bool {
		orders := newOrders(1)
		require.NoError(t, app.Create(&orders).Error)
		return orders[0].ID >= firstSnowflake
	}
	require.False(t, getsSnowflake())
	c.succeeds("migrate", "apply", "--dsn", c.shop.URL, "--all", "--yes")
	c.await("the process gives snowflakes", getsSnowflake)
}

func TestASequenceAboveTodayIsRefused(t *testing.T) {
	c := newCluster(t)
	c.sequence(8e18)
	c.vschema("", fromSequence)
	c.shop.Run(t, "CREATE TABLE orders (id BIGINT PRIMARY KEY, "+ordersColumns+")")
	c.refuses("7999999999999999999",
		"migrate", "prepare", "--dsn", c.shop.URL, "--store", c.main.URL, "orders", "--layout", layoutText, "--yes")
	require.Empty(t, table(t, c.main, "SHOW TABLES LIKE 'gormflake%'"))
}

// MoveTables can set up a sequence just above the highest key, which is then a snowflake.
func TestASequenceAmongTheSnowflakesIsNotUsed(t *testing.T) {
	c := newCluster(t)
	c.vschema("", byCustomer)
	c.shop.Run(t, "CREATE TABLE orders (id BIGINT PRIMARY KEY, "+ordersColumns+")")
	require.NoError(t, start(t, c.shop, withLayout(t)).Create(newOrders(2)).Error)
	next := c.shop.Int(t, "SELECT MAX(id) FROM orders") + 1
	c.sequence(next)
	c.vschema("", fromSequence)

	var log bytes.Buffer
	app := start(t, c.shop, gormflake.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	require.NoError(t, app.Create(newOrders(2)).Error)
	require.Equal(t, next, c.main.Int(t, "SELECT next_id FROM orders_seq"))
	require.Contains(t, log.String(), "counts among the snowflakes")
	c.refuses("counts among the snowflakes", "migrate", "status", "--dsn", c.shop.URL)
	c.succeeds("migrate", "switch", "--dsn", c.shop.URL, "orders", "--yes")
	c.succeeds("migrate", "status", "--dsn", c.shop.URL)
	for _, verb := range []string{"apply", "rollback"} {
		c.refuses("would repeat them", "migrate", verb, "--dsn", c.shop.URL, "orders", "--yes")
	}
}
