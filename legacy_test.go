package gormflake_test

import (
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/snowflake"
)

// Shop and Shelf are stored in legacy tables.
type Shop struct {
	ID      ID
	Shelves []Shelf `gorm:"constraint:OnDelete:CASCADE"`
}

type Shelf struct {
	ID     ID
	ShopID ID
}

// createLegacy makes their tables, with one row each. integer is MySQL's key type.
func createLegacy(t *testing.T, raw *testdb.DB, integer string) {
	t.Helper()
	key, reference := integer+" PRIMARY KEY AUTO_INCREMENT", integer
	switch raw.Engine {
	case dialect.SQLite:
		key, reference = "integer PRIMARY KEY AUTOINCREMENT", "bigint"
	case dialect.Postgres:
		key, reference = strings.Replace(integer, "int", "serial", 1)+" PRIMARY KEY", integer
	case dialect.MySQL, dialect.MariaDB:
	}
	raw.Run(t, "CREATE TABLE shops (id "+key+")", "INSERT INTO shops VALUES (1)",
		"CREATE TABLE shelves (id "+key+", shop_id "+reference+
			", CONSTRAINT fk_shops_shelves FOREIGN KEY (shop_id) REFERENCES shops (id) ON DELETE CASCADE)",
		"INSERT INTO shelves VALUES (1, 1)")
}

func runMigration(t *testing.T, raw *testdb.DB, request migrate.Request) {
	t.Helper()
	if request.Tables == nil {
		request.Tables = []string{"shops", "shelves"}
	}
	require.NoError(t, migrate.New(raw.DB).Run(t.Context(), request))
}

func TestANarrowKeyIsRefusedUntilItIsMigrated(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, raw *testdb.DB) {
		createLegacy(t, raw, "int")
		lenient := ""
		if raw.Engine.MySQLFamily() {
			lenient = "sql_mode=%27%27"
		}
		db := startOn(t, raw, raw.Connect(t, lenient))
		var shop Shop
		for _, session := range []*gorm.DB{db.DB, db.Session(&gorm.Session{SkipDefaultTransaction: true}),
			db.Session(&gorm.Session{PrepareStmt: true})} {
			require.Regexp(t, "Shop.ID: the column shops.id is int.*, too narrow for a 64-bit ID: "+
				"run `gormflake migrate prepare --dsn DSN shops`.*`gormflake migrate apply --dsn DSN shops`",
				session.Create(&shop).Error)
			require.Zero(t, shop.ID)
		}
		require.Equal(t, 1, db.count(t, "shops"))

		runMigration(t, raw, migrate.Request{})
		require.NoError(t, db.Create(&shop).Error)
		db.requireRow(t, shop.ID, "shops WHERE id > 1")
		require.Empty(t, db.log.about("band"))
	}, dialect.MySQL, dialect.MariaDB, dialect.Postgres)
}

func TestEveryFilledColumnIsChecked(t *testing.T) {
	each(t, func(t *testing.T, db app) {
		db.raw.Run(t, "CREATE TABLE invoices (id bigint PRIMARY KEY, number double precision, code text, note text)")
		require.ErrorContains(t, db.Create(&Invoice{}).Error, "Invoice.Number: the column invoices.number is double")
	})
}

func TestTablesInOtherSchemasAreChecked(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, raw *testdb.DB) {
		other := "other"
		if raw.Engine == dialect.Postgres {
			raw.Run(t, "CREATE SCHEMA other", "CREATE TABLE identities (id bigint GENERATED ALWAYS AS IDENTITY)")
			require.ErrorContains(t, start(t, raw).Table("identities AS i").Create(&Shop{}).Error,
				"identities.id is GENERATED ALWAYS")
		} else {
			other = testdb.New(t, raw.Engine).Name
		}
		raw.Run(t, "CREATE TABLE shops (id bigint PRIMARY KEY)", "CREATE TABLE "+other+".shops (id int PRIMARY KEY)")
		db := start(t, raw)
		require.NoError(t, db.Create(&Shop{}).Error)
		require.ErrorContains(t, db.Table(other+".shops").Create(&Shop{}).Error, "DSN "+other+".shops`")
	}, dialect.MySQL, dialect.MariaDB, dialect.Postgres)
}

func TestAMissingTableIsTheDatabasesError(t *testing.T) {
	each(t, func(t *testing.T, db app) {
		require.Regexp(t, `no such table: shops|shops' doesn't exist|"shops" does not exist`, db.Create(&Shop{}).Error)
	})
}

func TestAKeyFromTheFutureIsRefused(t *testing.T) {
	each(t, func(t *testing.T, db app) {
		layout := snowflake.Default()
		band, _ := layout.Band()
		nextYear, _ := layout.Range(time.Now().AddDate(1, 0, 0), layout.End())
		db.raw.Run(t, fmt.Sprintf("INSERT INTO shops VALUES (%d), (%d)", nextYear, band))
		for range 2 {
			require.ErrorContains(t, db.Create(&Shop{}).Error,
				"new IDs would sort below rows of shops, and could collide with them: run `gormflake migrate apply")
		}
		db.raw.Run(t, fmt.Sprint("DELETE FROM shops WHERE id = ", nextYear))

		// A restarted fixed worker starts above its old ceiling, ahead of the clock.
		var ahead *snowflake.Generator
		for range 3 {
			gen, err := snowflake.New(t.Context(), db.plugin.Generator().Store(),
				snowflake.WithFixedWorker((db.plugin.Generator().Stats().Worker+1)%1024), quiet)
			require.NoError(t, err)
			defer gen.Close()
			ahead = gen
		}
		require.NoError(t, start(t, db.raw, gormflake.WithGenerator(ahead)).Create(&Shop{}).Error)
		require.NoError(t, db.Create(&Shop{}).Error)
	}, &Shop{})
}

func TestAMissingOrLostBandIsOneWarning(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, raw *testdb.DB) {
		warnings := func() []string {
			db := start(t, raw)
			var group sync.WaitGroup
			for range 4 {
				group.Go(func() { assert.NoError(t, db.Create(&Shop{}).Error) })
			}
			group.Wait()
			require.NoError(t, db.Table("shops").Create(map[string]any{}).Error)
			return db.log.about("table=shops")
		}
		requireOne := func(text string) {
			t.Helper()
			got := warnings()
			if raw.Engine == dialect.Postgres {
				require.Empty(t, got)
				return
			}
			require.Len(t, got, 1)
			require.Contains(t, got[0], text)
		}
		createLegacy(t, raw, "bigint")
		requireOne("the table has no legacy band")
		runMigration(t, raw, migrate.Request{NoBand: true})
		require.Empty(t, warnings())
		runMigration(t, raw, migrate.Request{})
		require.Empty(t, warnings())

		switch raw.Engine {
		case dialect.SQLite:
			raw.Run(t, "DELETE FROM sqlite_sequence")
		case dialect.MySQL, dialect.MariaDB:
			raw.Run(t, "DROP TABLE shelves", "TRUNCATE shops")
		case dialect.Postgres:
		}
		requireOne("the table has lost its legacy band")
	})
}

func TestAUserWhoMayOnlyInsert(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, raw *testdb.DB) {
		createLegacy(t, raw, "bigint")
		gen, user := start(t, raw).plugin.Generator(), "gormflake_"+strings.ToLower(rand.Text()[:12])
		raw.Run(t, "CREATE USER "+user, "GRANT INSERT ON shops TO "+user,
			"GRANT SELECT ON gormflake_space TO "+user, "GRANT SELECT ON gormflake_workers TO "+user)
		var pool *sql.DB
		if raw.Engine == dialect.Postgres {
			defer raw.Run(t, "DROP OWNED BY "+user, "DROP USER "+user)
			pool = raw.Connect(t, "role="+user)
		} else {
			defer raw.Run(t, "DROP USER "+user)
			limited := *raw
			limited.Source = user + raw.Source[strings.LastIndex(raw.Source, "@"):]
			pool = limited.Connect(t, "")
		}
		db, shop := startOn(t, raw, pool, gormflake.WithGenerator(gen)), Shop{}
		require.NoError(t, db.Create(&shop).Error)
		db.requireRow(t, shop.ID, "shops WHERE id > 1")

		raw.Run(t, journal.Create(raw.Engine))
		db = startOn(t, raw, pool, gormflake.WithGenerator(gen))
		require.NoError(t, db.Table("shops").Create(map[string]any{"id": 2}).Error, "with no right to read the journal")
	}, dialect.MySQL, dialect.MariaDB, dialect.Postgres)
}

// Sign and Brand are new tables beside the legacy ones.
type Sign struct {
	ID     ID
	ShopID ID
	Shop   *Shop
}

// Door and Till are new too, and refer to them with plain integers.
type Door struct {
	ID     uint
	ShopID *uint
	Shop   *Shop
}

type Till struct {
	ID      ID
	ShelfID int64
	Shelf   Shelf
}

type Brand struct {
	ID    ID
	Shops []Shop `gorm:"many2many:brand_shops"`
}

func TestAutoMigrateLeavesAMigratedTableAlone(t *testing.T) {
	t.Parallel()
	test := func(integer string) func(*testing.T, *testdb.DB) {
		return func(t *testing.T, raw *testdb.DB) {
			createLegacy(t, raw, integer)
			runMigration(t, raw, migrate.Request{})
			db := start(t, raw)
			require.Empty(t, db.ddl(t, &Shop{}, &Shelf{}))

			models := []any{&Shop{}, &Shelf{}, &Sign{}, &Brand{}, &Door{}, &Till{}}
			require.NoError(t,
				errors.Join(db.Migrator().CreateTable(&Till{}), db.AutoMigrate(&Door{}), db.AutoMigrate(models...)))
			require.Empty(t, db.ddl(t, models...))
			require.Equal(t, 1, db.count(t, "shelves WHERE shop_id = 1"))

			sign := Sign{Shop: &Shop{Shelves: []Shelf{{}}}}
			require.NoError(t, db.Create(&sign).Error)
			require.NoError(t, db.Create(&Brand{Shops: []Shop{*sign.Shop}}).Error)
			db.requireRow(t, sign.Shop.Shelves[0].ID,
				"shelves WHERE shop_id IN (SELECT shop_id FROM signs) AND shop_id IN (SELECT shop_id FROM brand_shops)")
			require.NoError(t, errors.Join(db.Create(&Door{Shop: sign.Shop}).Error,
				db.Create(&Till{Shelf: sign.Shop.Shelves[0]}).Error))
			db.requireRow(t, sign.Shop.ID, "shops WHERE id IN (SELECT shop_id FROM doors)")
			require.Error(t, db.Create(&Sign{ShopID: 2}).Error, "the new table has its foreign key")
			require.Empty(t, db.log.about(""))
		}
	}
	t.Run("signed", func(t *testing.T) { testdb.Each(t, test("int")) })
	t.Run("unsigned", func(t *testing.T) { testdb.Each(t, test("int unsigned"), mysqlFamily...) })
}

func TestATableThatGORMMadeTakesEveryKindOfModel(t *testing.T) {
	t.Parallel()
	type Typed struct {
		gormflake.Model
		Name string
	}
	type Tagged struct {
		ID   uint64 `gorm:"primaryKey;autoIncrement:false;snowflake"`
		Name string
	}
	testdb.Each(t, func(t *testing.T, raw *testdb.DB) {
		old := openGORM(t, raw.Engine, raw.DB)
		require.NoError(t, errors.Join(old.AutoMigrate(&Untouched{}), old.Create(&Untouched{}).Error))
		db := start(t, raw, gormflake.WithModels(&Untouched{}))
		require.NoError(t, db.Create(&Untouched{}).Error)
		require.Equal(t, raw.Engine != dialect.Postgres, len(db.log.about("no legacy band")) == 1)

		require.NoError(t, migrate.New(raw.DB).Run(t.Context(), migrate.Request{Tables: []string{"untoucheds"}}))
		db = start(t, raw, gormflake.WithModels(&Untouched{}))
		db.DB = db.Table("untoucheds").Session(&gorm.Session{})
		for _, model := range []any{&Untouched{}, &Typed{}, &Tagged{}} {
			require.Empty(t, db.ddl(t, model), "%T", model)
			require.NoError(t, errors.Join(db.Create(model).Error, old.Create(&Untouched{}).Error))
		}
		band, _ := snowflake.Default().Band()
		require.Equal(t, 4, db.count(t, "untoucheds WHERE id > ? AND id < ?", lowestSnowflake, band))
		require.Empty(t, db.log.about(""))
	})
}

func TestAutoMigrateChoosesTheColumnTypes(t *testing.T) {
	type Typed struct {
		ID          ID
		Ref         *ID
		Decimal     ID `gorm:"type:numeric(20)"`
		UntouchedID *ID
		Untouched   *Untouched
	}
	each(t, func(t *testing.T, db app) {
		columns, err := db.Migrator().ColumnTypes(&Typed{})
		require.NoError(t, err)
		var types []string
		for _, column := range columns {
			sqlType, _ := column.ColumnType()
			counts, _ := column.AutoIncrement()
			require.False(t, counts, column.Name())
			types = append(types,
				strings.NewReplacer("bigint(20)", "bigint", "numeric", "decimal", ",0", "").Replace(sqlType))
		}
		require.Equal(t, map[dialect.Engine]string{
			dialect.SQLite:   "bigint, integer, decimal(20), integer",
			dialect.MySQL:    "bigint, bigint, decimal(20), bigint unsigned",
			dialect.MariaDB:  "bigint, bigint, decimal(20), bigint unsigned",
			dialect.Postgres: "bigint, bigint, decimal(20), bigint",
		}[db.raw.Engine], strings.Join(types, ", "))

		row, loaded := Typed{Decimal: oddID}, Typed{}
		require.NoError(t, db.Create(&row).Error)
		require.NoError(t, db.First(&loaded, row.ID).Error)
		require.Equal(t, row, loaded)
	}, &Typed{})
}
