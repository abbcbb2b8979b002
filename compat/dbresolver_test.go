package compat

import (
	"crypto/rand"
	"errors"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/plugin/dbresolver"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/compat/models"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/snowflake"
)

func dialector(db *testdb.DB) gorm.Dialector { return testdb.Dialector(db.Engine, db.DB) }

func TestDBResolverWithAStaleReplica(t *testing.T) {
	testdb.Each(t, func(t *testing.T, primary *testdb.DB) {
		replica := testdb.New(t, primary.Engine) // it never receives a row
		direct := open(t, dialector(primary))
		createTables(t, direct)
		createTables(t, open(t, dialector(replica)))
		for _, order := range []string{"resolver first", "resolver last", "both given to Open"} {
			first := gorm.Plugin(dbresolver.Register(dbresolver.Config{Replicas: []gorm.Dialector{dialector(replica)}}))
			second := gorm.Plugin(newPlugin(t))
			if order == "resolver last" {
				first, second = second, first
			}
			db, err := open(t, dialector(primary)), error(nil)
			if order == "both given to Open" {
				db, err = gorm.Open(dialector(primary), &gorm.Config{
					Logger: db.Logger, Plugins: map[string]gorm.Plugin{first.Name(): first, second.Name(): second},
				})
			} else {
				err = errors.Join(db.Use(first), db.Use(second))
			}
			require.NoError(t, err, order)
			requireWrites(t, db.Session(&gorm.Session{SkipDefaultTransaction: true}), direct, order+" bare")
			requireWrites(t, db, direct, order+" transaction")
			require.ErrorIs(t, db.First(&models.Order{}).Error, gorm.ErrRecordNotFound, "reads go to the replica")
		}
		leases, err := replica.Engine.HasTable(t.Context(), replica, "gormflake_space")
		require.NoError(t, err)
		require.False(t, leases)
	})
}

func TestDBResolverWithSeveralSources(t *testing.T) {
	testdb.Each(t, func(t *testing.T, home *testdb.DB) {
		second, legacy := testdb.New(t, home.Engine), testdb.New(t, home.Engine)
		db := open(t, dialector(home))
		createTables(t, db)
		createTables(t, open(t, dialector(second)))
		narrow := "int"
		if home.Engine == dialect.SQLite {
			narrow = "real"
		}
		legacy.Run(t, "CREATE TABLE orders (id "+narrow+" PRIMARY KEY, code varchar(40))")

		require.NoError(t, db.Use(dbresolver.
			Register(dbresolver.Config{Sources: []gorm.Dialector{dialector(second)}}, "second").
			Register(dbresolver.Config{Sources: []gorm.Dialector{dialector(legacy)}}, "legacy")))
		require.NoError(t, db.Use(newPlugin(t)))
		using := func(source string) *gorm.DB { return db.Clauses(dbresolver.Use(source)).Session(&gorm.Session{}) }

		requireWrites(t, db, open(t, dialector(home)), "a")
		// GORM saves associations on the connection of the transaction.
		requireWrites(t, using("second"), open(t, dialector(second)), "b")
		require.Less(t, home.Int(t, "SELECT MAX(id) FROM orders"), second.Int(t, "SELECT MIN(id) FROM orders"))
		require.ErrorContains(t, using("legacy").Create(&models.Order{}).Error, "too narrow",
			"each source's table is checked")
	})
}

func TestDBResolverSourcesJoinTheSpace(t *testing.T) {
	testdb.Each(t, func(t *testing.T, home *testdb.DB) {
		second, busy, foreign := testdb.New(t, home.Engine), testdb.New(t, home.Engine), testdb.New(t, home.Engine)
		resolver := &dbresolver.DBResolver{}
		for name, source := range map[string]*testdb.DB{
			"home": home, "second": second, "busy": busy, "foreign": foreign,
		} {
			createTables(t, open(t, dialector(source)))
			pool := source.Connect(t, "")
			pool.SetMaxOpenConns(1)
			resolver.Register(dbresolver.Config{Sources: []gorm.Dialector{testdb.Dialector(home.Engine, pool)}}, name)
		}
		require.NoError(t, open(t, dialector(foreign)).Use(newPlugin(t)))
		db := open(t, dialector(home))
		require.NoError(t, errors.Join(db.Use(newPlugin(t)), db.Use(resolver)))
		create := func(db *gorm.DB, source string) error {
			return db.Clauses(dbresolver.Use(source)).Create(&models.Order{Code: rand.Text()}).Error
		}

		var writers sync.WaitGroup
		for _, source := range []string{"home", "second", "second", "second"} {
			writers.Go(func() { assert.NoError(t, create(db, source)) })
		}
		writers.Wait()
		require.NoError(t, open(t, dialector(home)).Use(newPlugin(t)))
		require.ErrorIs(t, open(t, dialector(second)).Use(newPlugin(t)), snowflake.ErrNotHome)

		// The transaction holds the only connection, so the join has to follow it.
		require.NoError(t, db.Clauses(dbresolver.Use("busy")).Transaction(func(tx *gorm.DB) error {
			return create(tx, "busy")
		}))
		require.NoError(t, create(db, "busy"))
		require.EqualValues(t, 2, busy.Int(t, "SELECT COUNT(*) FROM orders"))
		require.ErrorIs(t, open(t, dialector(busy)).Use(newPlugin(t)), snowflake.ErrNotHome)

		for range 2 {
			require.ErrorContains(t, create(db, "foreign"), "belongs to the ID space")
		}
		require.Zero(t, foreign.Int(t, "SELECT COUNT(*) FROM orders"))
	})
}

// GORM starts the plugins given to Open in any order.
func TestDBResolverMayOpenAReplicaBeforeThePluginStarts(t *testing.T) {
	testdb.Each(t, func(t *testing.T, primary *testdb.DB) {
		replica, plugin := testdb.New(t, primary.Engine), newPlugin(t)
		resolver := dbresolver.Register(dbresolver.Config{Replicas: []gorm.Dialector{dialector(replica)}})
		db := open(t, dialector(primary))
		createTables(t, db)
		db.Plugins[resolver.Name()], db.Plugins[plugin.Name()] = resolver, plugin
		require.NoError(t, errors.Join(resolver.Initialize(db), plugin.Initialize(db)))
		requireWrites(t, db, open(t, dialector(primary)), "a")
		leases, err := replica.Engine.HasTable(t.Context(), replica, "gormflake_space")
		require.NoError(t, err)
		require.False(t, leases)
	})
}

func TestDBResolverKeepsEachSourcesStage(t *testing.T) {
	testdb.Each(t, func(t *testing.T, home *testdb.DB) {
		second := testdb.New(t, home.Engine)
		type Order struct {
			ID   int64 `gorm:"snowflake"`
			Code string
		}
		for _, db := range []*testdb.DB{home, second} {
			require.NoError(t, open(t, dialector(db)).AutoMigrate(&Order{}))
		}
		request := migrate.Request{Action: migrate.Prepare, All: true, Layout: new(snowflake.Default())}
		both := &migrate.Migrator{Databases: []migrate.Database{{DB: home.DB}, {DB: second.DB}}}
		require.NoError(t, both.Run(t.Context(), request))
		db := open(t, dialector(home))
		sources := dbresolver.Config{Sources: []gorm.Dialector{dialector(second)}}
		require.NoError(t, db.Use(dbresolver.Register(sources, "b")))
		require.NoError(t, db.Use(newPlugin(t)))
		getsSnowflake := func(clauses ...clause.Expression) bool {
			var order Order
			require.NoError(t, db.Clauses(clauses...).Create(&order).Error)
			require.NotZero(t, order.ID)
			return order.ID > 1<<53
		}
		require.False(t, getsSnowflake())
		require.False(t, getsSnowflake(dbresolver.Use("b")))

		request = migrate.Request{Action: migrate.Switch, All: true, Force: true}
		require.NoError(t, migrate.New(home.DB).Run(t.Context(), request))
		require.True(t, getsSnowflake())
		require.False(t, getsSnowflake(dbresolver.Use("b")))
		require.NoError(t, both.Run(t.Context(), request))
		require.True(t, getsSnowflake(dbresolver.Use("b")))
	})
}

type Sale struct {
	ID      gormflake.SnowflakeID `gorm:"snowflakeShard:BuyerID"`
	BuyerID int64
	Code    *string `gorm:"size:20;unique"`
}

func TestDBResolverKeepsRowsOnTheirShards(t *testing.T) {
	layout, err := snowflake.ParseLayout("epoch=2024-01-01,time=41,worker=8,sequence=10,shard=4")
	require.NoError(t, err)
	testdb.Each(t, func(t *testing.T, primary *testdb.DB) {
		key := map[dialect.Engine]string{
			dialect.SQLite: "integer PRIMARY KEY AUTOINCREMENT", dialect.Postgres: "bigserial PRIMARY KEY",
			dialect.MySQL: "bigint AUTO_INCREMENT PRIMARY KEY", dialect.MariaDB: "bigint AUTO_INCREMENT PRIMARY KEY",
		}[primary.Engine]
		primary.Run(t, "CREATE TABLE sales (id "+key+", buyer_id bigint, code varchar(20) UNIQUE)")
		request := migrate.Request{Action: migrate.Prepare, Tables: []string{"sales"}, Layout: &layout}
		require.NoError(t, migrate.New(primary.DB).Run(t.Context(), request))

		replica := testdb.New(t, primary.Engine) // it has no table, so any query that reaches it fails
		db := open(t, dialector(primary))
		require.NoError(t, db.Use(newPlugin(t)))
		require.NoError(t, db.Use(dbresolver.Register(dbresolver.Config{
			Sources: []gorm.Dialector{dialector(primary)}, Replicas: []gorm.Dialector{dialector(replica)},
		})))
		bare := db.Session(&gorm.Session{SkipDefaultTransaction: true})
		require.NoError(t, bare.Create(&Sale{BuyerID: 3}).Error)
		request = migrate.Request{Action: migrate.Switch, Tables: []string{"sales"}, Force: true}
		require.NoError(t, migrate.New(primary.DB).Run(t.Context(), request))

		byCode := clause.OnConflict{Columns: []clause.Column{{Name: "code"}}, UpdateAll: true}
		for code, session := range map[string]*gorm.DB{"bare": bare, "transaction": db} {
			sale := Sale{BuyerID: 3, Code: &code}
			require.NoError(t, session.Create(&sale).Error)
			require.ErrorContains(t, session.Model(&sale).Update("buyer_id", 4).Error, "another shard")
			moved := session.Clauses(byCode).Create(&Sale{BuyerID: 4, Code: &code})
			require.ErrorContains(t, moved.Error, "another shard")
			require.NoError(t, session.Clauses(byCode).Create(&Sale{BuyerID: 19, Code: &code}).Error)
		}
		require.EqualValues(t, 2, primary.Int(t, "SELECT COUNT(*) FROM sales WHERE id % 16 = 3 AND buyer_id = 19"))
	})
}
