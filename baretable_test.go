package gormflake_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/journal"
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

// orderView shares its table with Order, and did not opt in.
type orderView struct {
	ID   int64
	Code string
}

func (orderView) TableName() string { return "orders" }

func TestABareTableDoesNotDependOnWhatRanBefore(t *testing.T) {
	type Counted struct {
		ID   int64  `gorm:"snowflake"`
		Code string `gorm:"size:40"`
	}
	view := func(db app) error { return db.Find(&[]orderView{}).Error }
	histories := map[string]func(db app) error{
		"nothing": func(app) error { return nil },
		"view":    view,
		"model":   func(db app) error { return errors.Join(view(db), db.Table("orders").Find(&[]Order{}).Error) },
	}
	for name, create := range map[string]func(t *testing.T, db app){
		"new": func(t *testing.T, db app) { require.NoError(t, db.AutoMigrate(&Order{})) },
		"migrated": func(t *testing.T, db app) {
			require.NoError(t, db.AutoMigrate(&orderView{}))
			runMigration(t, db.raw, migrate.Request{Tables: []string{"orders"}})
		},
		"with a counter and a snowflake": func(t *testing.T, db app) {
			require.NoError(t, db.Table("orders").AutoMigrate(&Counted{}))
			require.NoError(t, db.Table("orders").Create(map[string]any{"code": "first"}).Error)
		},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, func(t *testing.T, db app) {
				create(t, db)
				for code, history := range histories {
					db, row := start(t, db.raw), map[string]any{"code": code}
					require.NoError(t, errors.Join(history(db), db.Table("orders").Create(row).Error), code)
					db.requireRow(t, row["id"], "orders WHERE code = ?", code)
					db.raw.Run(t, "DELETE FROM orders WHERE code <> 'first'")
				}
			})
		})
	}
}

func TestABareTableIsFilledAfterAMigrationThatFollowedItsFirstInsert(t *testing.T) {
	each(t, func(t *testing.T, db app) {
		require.NoError(t, db.Table("orders").Create(map[string]any{"code": "before"}).Error)
		runMigration(t, db.raw, migrate.Request{Tables: []string{"orders"}})
		time.Sleep(journal.RecheckEvery)
		row := map[string]any{"code": "after"}
		require.NoError(t, db.Table("orders").Create(row).Error)
		db.requireRow(t, row["id"], "orders WHERE code = 'after'")
		band, _ := snowflake.Default().Band()
		require.Less(t, row["id"], band)
	}, &orderView{})
}

func TestABareTableWithKeysOfItsOwnIsLeftAlone(t *testing.T) {
	each(t, func(t *testing.T, db app) {
		db.raw.Run(t, "CREATE TABLE tweets (id bigint NOT NULL PRIMARY KEY)",
			"CREATE TABLE defaulted (id bigint NOT NULL DEFAULT 5 PRIMARY KEY, n int)",
			"CREATE TABLE likes (id bigint NOT NULL PRIMARY KEY, n int, FOREIGN KEY (id) REFERENCES tweets (id))")
		for _, id := range []int64{0, 4e18, 4e18 + 1} {
			require.NoError(t, start(t, db.raw).Table("tweets").Create(map[string]any{"id": id}).Error)
			require.Equal(t, 1, db.count(t, "tweets WHERE id = ?", id))
		}
		require.NoError(t, db.Table("defaulted").Create(map[string]any{"n": 1}).Error)
		require.Equal(t, 1, db.count(t, "defaulted WHERE id = 5"))
		err := db.Table("likes").Create(map[string]any{"n": 1}).Error
		require.Regexp(t, `(?i)not.null|default value`, err)
	})
}

func TestAKeyThatTheDatabaseChoosesBadlyIsNeverSilent(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, raw *testdb.DB) {
		require.NoError(t, start(t, raw).AutoMigrate(&Order{}))
		options := ""
		if raw.Engine.MySQLFamily() {
			options = "sql_mode=%27%27"
		}
		// Only a model could say whether the key comes from this source.
		fresh := startOn(t, raw, raw.Connect(t, options), gormflake.WithSource("bills", &counter{}))
		require.NoError(t, fresh.Table("orders").Create(map[string]any{"id": 5, "code": "given"}).Error)
		require.Empty(t, fresh.log.about(""))

		err := fresh.Table("orders").Create(map[string]any{"code": "chosen"}).Error
		if !raw.Engine.MySQLFamily() {
			require.Regexp(t, `(?i)not.null`, err)
			return
		}
		require.NoError(t, err)
		require.Len(t, fresh.log.about("gormflake.WithModels"), 1)
	})
}

func TestABareTableGetsNoKeyThatIsNamedAfterAnotherTable(t *testing.T) {
	each(t, func(t *testing.T, db app) {
		db.raw.Run(t, "CREATE TABLE user_settings (user_id bigint NOT NULL PRIMARY KEY, n int)",
			"CREATE TABLE t_categories (category_id bigint NOT NULL PRIMARY KEY, n int)")
		category := map[string]any{"n": 1}
		require.NoError(t, db.Table("t_categories").Create(category).Error)
		require.Equal(t, 1, db.count(t, "t_categories WHERE category_id = ?", category["category_id"]))
		for _, user := range []any{category["category_id"], 7} {
			err := start(t, db.raw).Table("user_settings").Create(map[string]any{"n": 1}).Error
			require.Regexp(t, `(?i)not.null|default value`, err)
			require.NoError(t, db.Table("user_settings").Create(map[string]any{"user_id": user}).Error)
		}
	})
}

func TestABareTableLeavesTheSnapshotOfATransactionAlone(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, raw *testdb.DB) {
		raw.Run(t, "CREATE TABLE logs (id bigint AUTO_INCREMENT PRIMARY KEY, n int)", "INSERT INTO logs (n) VALUES (0)")
		db := start(t, raw)
		insert := func(tx *gorm.DB) error { return tx.Table("logs").Create(map[string]any{"n": 1}).Error }
		seesALaterRow := func() bool {
			tx := db.Begin()
			defer tx.Rollback()
			require.NoError(t, insert(tx))
			raw.Run(t, "INSERT INTO logs (n) VALUES (2)")
			var seen int64
			require.NoError(t, tx.Table("logs").Where("n = 2").Count(&seen).Error)
			return int(seen) == db.count(t, "logs WHERE n = 2")
		}
		require.True(t, seesALaterRow() || raw.Engine == dialect.MySQL, "only MySQL's catalog is read in a snapshot")
		time.Sleep(journal.RecheckEvery)
		require.True(t, seesALaterRow())

		runMigration(t, raw, migrate.Request{Tables: []string{"logs"}, Action: migrate.Prepare})
		runMigration(t, raw, migrate.Request{Tables: []string{"logs"}, Action: migrate.Switch, Force: true})
		require.True(t, dialect.MetFence(db.Transaction(insert)))
		require.NoError(t, db.Transaction(insert))
		require.Equal(t, 1, db.count(t, "logs WHERE id > ?", lowestSnowflake))
	}, mysqlFamily...)
}
