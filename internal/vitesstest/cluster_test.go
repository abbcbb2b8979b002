//go:build vitess

package vitesstest

import (
	"context"
	"database/sql"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/snowflake"
)

const (
	layoutText = "epoch=2024-01-01,time=41,worker=8,sequence=10,shard=4"
	// firstSnowflake is below every snowflake of the tests' layouts, and above every key of a counter.
	firstSnowflake = 1 << 50
)

// The MySQL behind each shard listens this many ports after vtgate.
const mainPrimary, lowerShard, upperShard = 1, 2, 3

// cluster is the Vitess of scripts/vitess. The tests use it one after the other.
type cluster struct {
	testing.TB
	port   int
	script string
	// These are connections through vtgate.
	main, shop, spare *testdb.DB
}

func newCluster(t testing.TB) *cluster {
	t.Helper()
	address, err := url.Parse(testdb.Env(t, "vitess"))
	require.NoError(t, err)
	c := &cluster{TB: t, script: testdb.Env(t, "vitess_run")}
	c.port, err = strconv.Atoi(address.Port())
	require.NoError(t, err)
	c.main, c.shop, c.spare = c.open(0, "main"), c.open(0, "shop"), c.open(0, "spare")
	c.ctl("ApplyRoutingRules", "--rules", "{}")
	c.allowTables()
	for keyspace, db := range map[string]*testdb.DB{"main": c.main, "shop": c.shop, "spare": c.spare} {
		for _, row := range table(t, db, "SHOW TABLES") {
			if !strings.HasPrefix(row[0], "_vt") {
				db.Run(t, "DROP TABLE "+row[0])
			}
		}
		c.ctl("ApplyVSchema", "--vschema", fmt.Sprintf(`{"sharded": %t}`, keyspace == "shop"), keyspace)
	}
	c.vschema("", "")
	return c
}

// open connects to vtgate, or with an offset to a shard's own MySQL.
func (c *cluster) open(offset int, database string, options ...string) *testdb.DB {
	address := fmt.Sprint("127.0.0.1:", c.port+offset)
	db := &testdb.DB{
		Engine: "mysql", Driver: "mysql", URL: "mysql://root@" + address + "/" + database,
		Source: "root@tcp(" + address + ")/" + database + "?" + strings.Join(append(options, "parseTime=true"), "&"),
	}
	db.DB = db.Connect(c, "")
	return db
}

func (c *cluster) run(arguments ...string) string {
	c.Helper()
	output, err := exec.CommandContext(c.Context(), c.script, arguments...).CombinedOutput()
	require.NoError(c, err, "%s", output)
	return string(output)
}

func (c *cluster) ctl(arguments ...string) string {
	c.Helper()
	return c.run(append([]string{"vtctldclient"}, arguments...)...)
}

func (c *cluster) await(what string, done func() bool) {
	c.Helper()
	for deadline := time.Now().Add(90 * time.Second); !done(); time.Sleep(50 * time.Millisecond) {
		require.True(c, time.Now().Before(deadline), "waited in vain until "+what)
	}
}

// vschema sets the VSchema of shop, and waits until vtgate has it.
func (c *cluster) vschema(vindexes, tables string) {
	c.Helper()
	mark := fmt.Sprint("v", time.Now().UnixNano())
	c.ctl("ApplyVSchema", "--vschema", fmt.Sprintf(`{"sharded": true,
		"vindexes": {"%s": {"type": "null"}, "bits": {"type": "reverse_bits"} %s}, "tables": {%s}}`,
		mark, vindexes, tables), "shop")
	c.await("vtgate has the VSchema", func() bool {
		return strings.Contains(fmt.Sprint(table(c, c.shop, "SHOW VSCHEMA VINDEXES")), mark)
	})
}

// sequence creates main.orders_seq.
func (c *cluster) sequence(next int64) {
	c.main.Run(c,
		"CREATE TABLE orders_seq (id INT PRIMARY KEY, next_id BIGINT, cache BIGINT) COMMENT 'vitess_sequence'",
		fmt.Sprintf("INSERT INTO orders_seq VALUES (0, %d, 1000)", next))
	c.ctl("ApplyVSchema", "--vschema", `{"tables": {"orders_seq": {"type": "sequence"}}}`, "main")
}

// moveTables copies tables out of main, and then takes the workflow through the given steps.
func (c *cluster) moveTables(target string, choice []string, steps ...string) {
	c.Helper()
	workflow := []string{"MoveTables", "--workflow", "move", "--target-keyspace", target}
	if choice != nil {
		create := []string{"create", "--source-keyspace", "main", "--tablet-types", "PRIMARY"}
		c.ctl(slices.Concat(workflow, create, choice)...)
		c.await("the copy is done", func() bool {
			status := c.ctl(append(workflow, "status")...)
			return strings.Contains(status, "Status: Running") && !strings.Contains(status, "Copying")
		})
	}
	for _, step := range steps {
		c.ctl(append(workflow, strings.Fields(step)...)...)
	}
}

// allowTables lets main and spare use the tables again that a MoveTables has taken from them.
func (c *cluster) allowTables() {
	for _, keyspace := range []string{"main", "spare"} {
		if strings.Contains(c.ctl("GetShard", keyspace+"/0"), "denied_tables") {
			c.ctl("SetShardTabletControl", "--remove", keyspace+"/0", "primary")
		}
		c.ctl("RefreshStateByShard", keyspace+"/0")
	}
}

// buildCommand puts the command into the cluster's folder.
var buildCommand = sync.OnceValues(func() (string, error) {
	path := filepath.Join(filepath.Dir(os.Getenv("GORMFLAKE_TEST_VITESS_RUN")), "gormflake")
	return path, exec.CommandContext(context.Background(), "go", "build", "-o", path, "../../cmd/gormflake").Run()
})

// gormflake runs the command, and returns all that it has printed.
func (c *cluster) gormflake(arguments ...string) (string, error) {
	c.Helper()
	command, err := buildCommand()
	require.NoError(c, err)
	output, err := exec.CommandContext(c.Context(), command, arguments...).CombinedOutput()
	c.Logf("gormflake %s\n%s", strings.Join(arguments, " "), output)
	require.NotRegexp(c, `Error \d{4}|rpc error|VT\d{5}`, string(output), "a raw error of the driver")
	return string(output), err
}

func (c *cluster) succeeds(arguments ...string) string {
	c.Helper()
	output, err := c.gormflake(arguments...)
	require.NoError(c, err, output)
	return output
}

// refuses returns the output, which must have the words whatever its line breaks.
func (c *cluster) refuses(words string, arguments ...string) string {
	c.Helper()
	output, err := c.gormflake(arguments...)
	require.Error(c, err, output)
	require.Contains(c, strings.Join(strings.Fields(output), " "), words)
	return output
}

// shardsOf returns the shards to which vtgate sends a query about orders.
func (c *cluster) shardsOf(query string, args ...any) (shards []string) {
	c.Helper()
	for _, row := range table(c, c.shop, "VEXPLAIN QUERIES "+fmt.Sprintf(query, args...)) {
		if !strings.Contains(row[3], "orders_by_id") {
			shards = append(shards, row[2])
		}
	}
	return shards
}

func openGORM(t testing.TB, db *testdb.DB) *gorm.DB {
	t.Helper()
	pool := db.Connect(t, "")
	pool.SetMaxIdleConns(16)
	app, err := gorm.Open(mysql.New(mysql.Config{Conn: pool}), &gorm.Config{
		Logger: logger.Discard, DisableForeignKeyConstraintWhenMigrating: true,
	})
	require.NoError(t, err)
	return app
}

// use starts a process of the application.
func use(t testing.TB, db *testdb.DB, options ...gormflake.Option) (*gorm.DB, error) {
	t.Helper()
	app, plugin := openGORM(t, db), gormflake.New(options...)
	t.Cleanup(func() { _ = plugin.Close() }) // a test may have taken its store away
	return app, app.Use(plugin)
}

// start is use with the one option that a sharded keyspace needs.
func start(t testing.TB, db *testdb.DB, options ...gormflake.Option) *gorm.DB {
	t.Helper()
	app, err := use(t, db, append(options, gormflake.WithLeaseKeyspace("main"))...)
	require.NoError(t, err)
	return app
}

func withLayout(t testing.TB) gormflake.Option {
	t.Helper()
	layout, err := snowflake.ParseLayout(layoutText)
	require.NoError(t, err)
	return gormflake.WithLayout(layout)
}

func table(t testing.TB, db *testdb.DB, query string) (all [][]string) {
	t.Helper()
	rows, err := db.QueryContext(t.Context(), query)
	require.NoError(t, err, query)
	defer rows.Close()
	names, err := rows.Columns()
	require.NoError(t, err)
	for rows.Next() {
		values, targets := make([]sql.NullString, len(names)), make([]any, len(names))
		for i := range values {
			targets[i] = &values[i]
		}
		require.NoError(t, rows.Scan(targets...))
		var row []string
		for _, value := range values {
			row = append(row, value.String)
		}
		all = append(all, row)
	}
	require.NoError(t, rows.Err())
	return all
}
