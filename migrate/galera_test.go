//go:build galera

package migrate_test

import (
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/migrate/internal/migratetest"
)

// galeraNodes returns a new database as each node serves it. Their reads wait for the others' commits.
func galeraNodes(t *testing.T) (nodes []*testdb.DB) {
	first := testdb.On(t, dialect.MariaDB, testdb.Env(t, "galera"))
	addresses := strings.Split(migratetest.Select(t, first, "SHOW STATUS LIKE 'wsrep_incoming_addresses'")[0][1], ",")
	require.Greater(t, len(addresses), 1)
	for _, address := range addresses {
		node := *first
		node.Source = regexp.MustCompile(`\(.*?\)`).ReplaceAllString(first.Source, "("+address+")") +
			"&wsrep_sync_wait=15"
		node.DB = node.Connect(t, "")
		require.Eventually(t, func() bool { return node.Ping() == nil }, time.Minute, 10*time.Millisecond)
		nodes = append(nodes, &node)
	}
	return nodes
}

// runByHand runs the statements of a request's refusal, and then the request.
func runByHand(t *testing.T, db *testdb.DB, request migrate.Request) {
	t.Helper()
	refuses(t, db, request, "Galera", "nothing was changed")
	load(t, db, strings.Join(printed(t, migratorOf(db).Run(t.Context(), request)), ";\n")+";")
	require.NoError(t, migratorOf(db).Run(t.Context(), request))
}

func TestGaleraFencesEveryNode(t *testing.T) {
	nodes := galeraNodes(t)
	request := loadShapes(t, nodes[0])
	rows := migratetest.Rows(t, nodes[0])
	runByHand(t, nodes[0], preparing(request))
	plan := apply(t, switching(request), nodes[1])
	require.Contains(t, warningsOf(plan), "gormflake_next() is not installed")
	require.Contains(t, warningsOf(plan), "start no other migration")
	for _, node := range nodes {
		require.Equal(t, rows, migratetest.Rows(t, node))
		require.Equal(t, migratetest.Schema(t, nodes[0]), migratetest.Schema(t, node))
	}
	for _, action := range []migrate.Action{migrate.Switch, migrate.Finish} {
		apply(t, as(action, request), nodes[0])
		for _, node := range nodes {
			requireFenced(t, node, request.Tables...)
			noDrift(t, node)
		}
	}
	apply(t, as(migrate.Rollback, request), nodes[0])
	for _, node := range nodes {
		legacyID(t, node)
	}
}

func TestGaleraNodesAllAlterAwkwardTablesAlike(t *testing.T) {
	nodes := galeraNodes(t)
	load(t, nodes[0], `CREATE TABLE orders (id {key}, note varchar(40) CHECK (note <> 'bad')) WITH SYSTEM VERSIONING;
		SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO', check_constraint_checks = 0;
		INSERT INTO orders VALUES (0, 'zero'), (1, 'bad');`)
	rows := migratetest.Rows(t, nodes[0])
	runByHand(t, nodes[0], preparing(orders))
	for _, request := range []migrate.Request{switching(orders), as(migrate.Finish, orders)} {
		apply(t, request, nodes[0])
		require.Equal(t, migratetest.Schema(t, nodes[0]), migratetest.Schema(t, nodes[1]), request.Action)
		require.Equal(t, rows, migratetest.Rows(t, nodes[1]))
	}
}

func TestGaleraKeepsTheBandAndRefusesARekey(t *testing.T) {
	nodes := galeraNodes(t)
	load(t, nodes[0], shop)
	runByHand(t, nodes[0], orders)
	for _, node := range nodes {
		require.Greater(t, legacyID(t, node), int64(bandStart-1))
	}
	apply(t, switching(orders), nodes[0])
	refuses(t, nodes[0], as(migrate.Rekey, orders), "Galera")
}

// A table that was widened before its server joined a cluster has its narrow types in the journal.
func TestGaleraRollsBackToNarrowColumnsByHand(t *testing.T) {
	alone := testdb.New(t, dialect.MariaDB)
	load(t, alone, shop)
	before := migratetest.Schema(t, alone)
	prepareAndSwitch(t, alone, orders)
	nodes := galeraNodes(t)
	restore := client(t, "mysql", nodes[0])
	dump := client(t, "mysqldump", alone)
	dump.Args = append(dump.Args, "--skip-add-locks")
	restore.Stdin = strings.NewReader(string(output(t, dump)))
	output(t, restore)
	runByHand(t, nodes[0], as(migrate.Rollback, orders))
	require.Equal(t, before, migratetest.Schema(t, nodes[1]))
	for _, node := range nodes {
		require.Less(t, legacyID(t, node), int64(100))
	}
}

func TestGaleraSwitchesUnderWritersOnEveryNode(t *testing.T) {
	type Order struct {
		ID   gormflake.SnowflakeID
		Note string
	}
	nodes := galeraNodes(t)
	load(t, nodes[0], shop)
	runByHand(t, nodes[0], preparing(orders))
	var stop atomic.Bool
	var writers sync.WaitGroup
	defer func() { stop.Store(true); writers.Wait() }()
	all := slices.Concat(nodes, nodes, nodes)
	var small, large atomic.Int64
	for _, node := range all {
		pool := node.Connect(t, "wsrep_sync_wait=0")
		writers.Go(func() { // side by side, so that they compete for workers
			db, err := gorm.Open(testdb.Dialector(node.Engine, pool), &gorm.Config{Logger: logger.Discard})
			plugin := gormflake.New(gormflake.WithLogger(slog.New(slog.DiscardHandler)))
			if !assert.NoError(t, err) || !assert.NoError(t, db.Use(plugin)) {
				return
			}
			defer plugin.Close()
			for awake := 0; awake < 20 && !stop.Load(); time.Sleep(2 * time.Millisecond) {
				var order Order
				switch err := db.Create(&order).Error; {
				case dialect.Is(err, dialect.Deadlock): // which any ALTER on a cluster causes
				case !assert.NoError(t, err):
					return
				case order.ID > 1<<32:
					large.Add(1)
					awake++
				default:
					small.Add(1)
					assert.Zero(t, awake, "a small ID after a snowflake")
				}
			}
		})
	}
	require.Eventually(t, func() bool { return small.Load() > 200 }, time.Minute, 10*time.Millisecond)
	apply(t, switching(orders), nodes[1])
	writers.Wait()
	require.EqualValues(t, 20*len(all), large.Load())
	for _, node := range nodes {
		require.Equal(t, 3+small.Load()+large.Load(), node.Int(t, "SELECT COUNT(*) FROM orders"))
	}
}
