package gormflake_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/snowflake"
)

func TestATableAloneIsFilledOnceItsModelIsKnown(t *testing.T) {
	t.Parallel()
	type Tagged struct {
		ID   int64 `gorm:"snowflake;autoIncrement:false"`
		Name string
	}
	raw := testdb.New(t, dialect.SQLite)
	migrated, listed, queried := start(t, raw), start(t, raw, gormflake.WithModels(&Tagged{})), start(t, raw)
	require.NoError(t, migrated.AutoMigrate(&Tagged{}))
	require.NoError(t, queried.Find(&[]Tagged{}).Error)
	for name, db := range map[string]app{"migrated": migrated, "listed": listed, "queried": queried} {
		row := map[string]any{"name": name}
		require.NoError(t, db.Table("taggeds").Create(row).Error)
		db.requireRow(t, row["id"], "taggeds WHERE name = ?", name)
	}

	require.NoError(t, migrated.Table("archive").AutoMigrate(&Tagged{}))
	row := map[string]any{"name": "old"}
	require.NoError(t, migrated.Table("archive").Create(row).Error)
	migrated.requireRow(t, row["id"], "archive")

	require.NoError(t, listed.Table("archive").Create(&Tagged{}).Error)
	row = map[string]any{"name": "older"}
	require.NoError(t, listed.Table("archive").Create(row).Error)
	listed.requireRow(t, row["id"], "archive WHERE name = 'older'")

	raw.Run(t, "CREATE TABLE notes (id integer PRIMARY KEY, name text)")
	require.NoError(t, migrated.Table("notes").Create(map[string]any{"name": "plain"}).Error)
	require.EqualValues(t, 1, raw.Int(t, "SELECT id FROM notes"))
}

func TestATableIsKnownUnderAnotherSpelling(t *testing.T) {
	each(t, func(t *testing.T, db app) {
		spellings := map[string]*gorm.DB{
			"clause": db.Table("other").Clauses(clause.Insert{Table: clause.Table{Name: "orders"}}),
		}
		if db.raw.Engine == dialect.Postgres { // the others take no alias, and SQLite no schema
			spellings["alias"] = db.Table("public.orders AS o")
		}
		for code, table := range spellings {
			row := map[string]any{"code": code}
			require.NoError(t, table.Create(row).Error)
			db.requireRow(t, row["id"], "orders WHERE code = ?", code)
		}
	}, &Order{})
}

func TestAMigratedTableIsFilledWithoutAModel(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, raw *testdb.DB) {
		createLegacy(t, raw, "int")
		raw.Run(t, "DELETE FROM shelves", "CREATE UNIQUE INDEX one_each ON shelves (shop_id)")
		db := start(t, raw)
		require.NoError(t, db.Table("shelves").Create(map[string]any{"shop_id": nil}).Error)
		require.Equal(t, 1, db.count(t, "shelves WHERE id < 10"), "a table that was not migrated is left alone")
		runMigration(t, raw, migrate.Request{})

		db = start(t, raw)
		first, again := map[string]any{"shop_id": 1}, map[string]any{"shop_id": 1}
		require.NoError(t, db.Table("shelves").Create(first).Error)
		upsert := clause.OnConflict{Columns: []clause.Column{{Name: "shop_id"}},
			DoUpdates: clause.AssignmentColumns([]string{"shop_id"})}
		require.NoError(t, db.Table("shelves").Clauses(upsert).Create(again).Error)
		db.requireRow(t, first["id"], "shelves WHERE shop_id = 1")
		require.Equal(t, first["id"], again["id"])
		band, _ := snowflake.Default().Band()
		require.Less(t, first["id"], band)
		require.Len(t, db.statements(t,
			func(db *gorm.DB) error { return db.Table("shelves").Create(map[string]any{"shop_id": nil}).Error }), 1)
		require.Empty(t, db.log.about(""))
	})
}

func TestAKeyThatTheDatabaseChoosesBadlyIsNeverSilent(t *testing.T) {
	each(t, func(t *testing.T, db app) {
		require.NoError(t, db.Create(&Order{Code: "first"}).Error)
		options := ""
		if db.raw.Engine.MySQLFamily() {
			options = "sql_mode=%27%27"
		}
		fresh := startOn(t, db.raw, db.raw.Connect(t, options))
		require.NoError(t, fresh.Table("orders").Create(map[string]any{"id": lowestSnowflake, "code": "given"}).Error)
		require.Empty(t, fresh.log.about(""))

		err := fresh.Table("orders").Create(map[string]any{"code": "chosen"}).Error
		if db.raw.Engine == dialect.Postgres {
			require.ErrorContains(t, err, "not-null")
			return
		}
		require.NoError(t, err)
		require.Len(t, fresh.log.about("gormflake.WithModels"), 1)
	}, &Order{})
}
