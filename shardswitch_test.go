package gormflake_test

import (
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"
	"strings"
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
)

var saleTables = []string{"buyers", "sales", "sale_lines", "vouchers", "coupons"}

// preparedSales runs test on each engine, with the tables of Sale at the stage prepared.
func preparedSales(t *testing.T, test func(t *testing.T, raw *testdb.DB), engines ...dialect.Engine) {
	t.Helper()
	t.Parallel()
	testdb.Each(t, func(t *testing.T, raw *testdb.DB) {
		t.Parallel()
		key := map[dialect.Engine]string{
			dialect.SQLite:   "integer PRIMARY KEY AUTOINCREMENT",
			dialect.Postgres: "bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
			dialect.MySQL:    "bigint AUTO_INCREMENT PRIMARY KEY", dialect.MariaDB: "bigint AUTO_INCREMENT PRIMARY KEY",
		}[raw.Engine]
		if raw.Engine == dialect.SQLite {
			raw.Run(t, "PRAGMA journal_mode = WAL")
		}
		raw.Run(t, "CREATE TABLE buyers (id "+key+", name varchar(40))",
			"CREATE TABLE sales (id "+key+", buyer_id bigint, code varchar(40) UNIQUE, name varchar(40))",
			"CREATE TABLE sale_lines (id "+key+", sale_id bigint, name varchar(40))",
			"CREATE TABLE vouchers (id "+key+", sale_id bigint)",
			"CREATE TABLE coupons (id "+key+", buyer_id bigint)",
			"CREATE TABLE sale_coupons (sale_id bigint, coupon_id bigint, PRIMARY KEY (sale_id, coupon_id))")
		layout := shardedLayout(t)
		migrateBlog(t, raw, migrate.Request{Action: migrate.Prepare, Tables: saleTables, Layout: &layout})
		test(t, raw)
	}, engines...)
}

func TestTheFirstRowAfterTheSwitchIsOnItsShard(t *testing.T) {
	preparedSales(t, func(t *testing.T, raw *testdb.DB) {
		// Each path has a process of its own, which learns of the switch from its next insert.
		first := startSales(t, raw)
		processes := map[string]*gorm.DB{}
		for i, name := range slices.Sorted(maps.Keys(salePaths)) {
			db := startOn(t, raw, raw.DB, gormflake.WithGenerator(first.plugin.Generator()), gormflake.WithModels(&Sale{}))
			processes[name] = db.Session(&gorm.Session{SkipDefaultTransaction: i%2 == 0, PrepareStmt: i%3 == 0})
			requireSalePath(t, first, processes[name], name, false)
		}
		require.ErrorContains(t, first.Create(&Sale{}).Error, "BuyerID is empty")
		switchTables(t, raw, saleTables[1:]...) // the buyers keep their counter
		for name, db := range processes {
			requireSalePath(t, first, db, name, true)
		}
		first.requireOnShards(t)
		require.Equal(t, 10, first.count(t, "sale_lines WHERE id > ?", int64(lowestSnowflake)))
	})
}

func TestASwitchUnderLoadKeepsEveryRowOnItsShard(t *testing.T) {
	preparedSales(t, func(t *testing.T, raw *testdb.DB) {
		var writers load
		for i, paths := range [][]string{{"one", "maps"}, {"parents and children", "hooks"}, {"batches", "upsert"}} {
			db := startSales(t, raw).Session(&gorm.Session{
				Logger: errorLog{logger.Discard, t}, SkipDefaultTransaction: i == 0,
			})
			writers.add(t, func(round int64) error {
				_, err := salePaths[paths[round%2]](db)
				return err
			})
		}
		writers.await(t)
		switchTables(t, raw, saleTables...)
		writers.await(t)
		writers.stop()
		db := app{raw: raw}
		db.requireOnShards(t)
		require.Positive(t, db.count(t, "sales WHERE id > ?", int64(lowestSnowflake)))
		require.Zero(t, db.count(t, "sale_lines WHERE sale_id NOT IN (SELECT id FROM sales)"))
	})
}

// pausing calls pause before each INSERT of a transaction.
type pausing struct {
	*sql.Tx
	pause func()
}

func (p pausing) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	if strings.HasPrefix(query, "INSERT") {
		p.pause()
	}
	return p.Tx.QueryContext(ctx, query, args...)
}

func TestPostgresCannotSwitchBetweenTheLookAndTheInsert(t *testing.T) {
	preparedSales(t, func(t *testing.T, raw *testdb.DB) {
		db := startSales(t, raw)
		requireSalePath(t, db, db.DB, "one", false)
		old := db.Begin(&sql.TxOptions{Isolation: sql.LevelRepeatableRead})
		defer old.Rollback()
		require.NoError(t, old.Exec("SELECT 1 FROM buyers").Error) // its snapshot hides the switch
		require.NoError(t, old.Create(&Coupon{BuyerID: 1}).Error)

		tx, switched := db.Begin(), make(chan struct{})
		defer tx.Rollback()
		paused := tx.WithContext(t.Context())
		paused.Statement.ConnPool = pausing{tx.Statement.ConnPool.(*sql.Tx), func() {
			go func() {
				defer close(switched)
				request := migrate.Request{Action: migrate.Switch, Tables: []string{"sales"}, Force: true}
				assert.NoError(t, migrate.New(raw.DB).Run(t.Context(), request))
			}()
			const waiting = "pg_locks WHERE relation = 'sales'::regclass AND NOT granted"
			require.Eventually(t, func() bool { return db.count(t, waiting) > 0 }, time.Minute, time.Millisecond)
		}}
		last := Sale{BuyerID: 5}
		require.NoError(t, paused.Create(&last).Error)
		require.EqualValues(t, 2, last.ID)
		require.NoError(t, tx.Commit().Error)
		<-switched

		sales := salesOf(1, 2, 3, 4, 5, 6)
		require.NoError(t, old.Create(&sales).Error)
		require.NoError(t, old.Commit().Error)
		require.Equal(t, len(sales), db.count(t, "sales WHERE id > ?", int64(lowestSnowflake)))
		db.requireOnShards(t)

		// A transaction that the application began by hand is left for it to end.
		require.NoError(t, db.Session(&gorm.Session{SkipDefaultTransaction: true}).Connection(func(conn *gorm.DB) error {
			conn = conn.Session(&gorm.Session{NewDB: true})
			return errors.Join(conn.Create(&Coupon{BuyerID: 2}).Error,
				conn.Exec("BEGIN").Error, conn.Create(&Coupon{BuyerID: 3}).Error, conn.Exec("ROLLBACK").Error)
		}))
		require.EqualValues(t, 1+2, raw.Int(t, "SELECT SUM(buyer_id) FROM coupons"))
	}, dialect.Postgres)
}
