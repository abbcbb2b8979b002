package gormflake_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
)

func TestANewTableRefusesARowWithoutAKey(t *testing.T) {
	type Part struct {
		ID   ID  `gorm:"primaryKey"`
		Line int `gorm:"primaryKey"`
	}
	each(t, func(t *testing.T, db app) {
		order := Order{Code: "a", Items: []Item{{Name: "a"}}}
		require.NoError(t, db.Create(&order).Error)
		require.Empty(t, db.ddl(t, &Order{}, &Item{}, &Part{}))
		if db.raw.Engine == dialect.SQLite {
			require.NoError(t, db.Migrator().AlterColumn(&Item{}, "ID"), "a rebuild")
			require.NoError(t, db.AutoMigrate(&Item{}), "GORM's rebuild drops the indexes")
		}
		for _, insert := range []string{
			"orders (code) VALUES ('b')", "orders (id) VALUES (NULL)", "items (name) VALUES ('b')", "parts (line) VALUES (1)",
		} {
			require.Regexp(t, `(?i)null|default value`, db.Exec("INSERT INTO "+insert).Error, insert)
		}
		runMigration(t, db.raw, migrate.Request{Tables: []string{"orders"}})
		require.Empty(t, db.ddl(t, &Order{}, &Item{}))
		db.requireStored(t, order)
	}, &Order{}, &Item{}, &Part{})
}

func TestSQLiteTablesOfOtherShapesKeepWorking(t *testing.T) {
	t.Parallel()
	type Note struct {
		ID   ID
		Text string
	}
	db := start(t, testdb.New(t, dialect.SQLite))
	db.raw.Run(t, "CREATE TABLE `notes` (`id` integer,`text` text,PRIMARY KEY (`id`))",
		"CREATE TABLE `wide` (`id` BIGINT PRIMARY KEY,`text` text)")
	require.NoError(t, db.Set("gorm:table_options", " STRICT").Table("strict").AutoMigrate(&Note{}))
	require.ErrorContains(t, db.Exec("INSERT INTO strict (text) VALUES ('a')").Error, "NOT NULL")
	for _, table := range []string{"notes", "wide", "strict"} {
		db, note := db, Note{}
		db.DB = db.Table(table).WithContext(t.Context())
		require.Empty(t, db.ddl(t, &note), table)
		require.NoError(t, db.Create(&note).Error)
		db.requireRow(t, note.ID, table)
	}
}

func TestAKeyThatOptedOutIsNumberedBySQLite(t *testing.T) {
	t.Parallel()
	type Note struct {
		ID   ID `gorm:"snowflake:false"`
		Text string
	}
	db, note := start(t, testdb.New(t, dialect.SQLite)), Note{}
	require.NoError(t, db.AutoMigrate(&note))
	require.NoError(t, db.Create(&note).Error)
	require.EqualValues(t, 1, note.ID)
}

func TestANewTableTakesRowsWhileItIsPrepared(t *testing.T) {
	each(t, func(t *testing.T, db app) {
		require.NoError(t, db.Create(&Order{Code: "before"}).Error)
		tables := []string{"orders", "items"}
		for _, request := range []migrate.Request{
			{Action: migrate.Prepare, Tables: tables}, {Action: migrate.Switch, Tables: tables, Force: true},
		} {
			runMigration(t, db.raw, request)
			order := Order{Code: string(request.Action), Items: []Item{{Name: string(request.Action)}}}
			require.NoError(t, start(t, db.raw).Create(&order).Error)
			db.requireStored(t, order)
		}
	}, &Order{}, &Item{})
}
