package gormflake_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
)

var draggingEngines = []dialect.Engine{dialect.SQLite, dialect.MySQL, dialect.MariaDB}

// moveSnowflake stores a label as a tool does that moves rows from a shard that is switched.
func moveSnowflake(t *testing.T, raw *testdb.DB, db app) int64 {
	id, err := db.plugin.Next(t.Context())
	require.NoError(t, err)
	raw.Run(t, fmt.Sprintf("INSERT INTO labels VALUES (%d, 'moved')", id))
	return int64(id)
}

func TestADraggedCountersKeysAreRefused(t *testing.T) {
	blog(t, func(t *testing.T, raw *testdb.DB) {
		db := startBlog(t, raw)
		require.NoError(t, db.Create(&Label{Name: "small"}).Error)
		moved := moveSnowflake(t, raw, db)
		bare, stored := &gorm.Session{SkipDefaultTransaction: true}, Label{Name: "moved"}
		upsert := clause.OnConflict{Columns: []clause.Column{{Name: "name"}}, UpdateAll: true}
		for name, create := range map[string]func(*gorm.DB) *gorm.DB{
			"batch":          func(tx *gorm.DB) *gorm.DB { return tx.Create(&[]Label{{Name: "a"}, {Name: "b"}}) },
			"map":            func(tx *gorm.DB) *gorm.DB { return tx.Model(&Label{}).Create(map[string]any{"name": "a"}) },
			"association":    func(tx *gorm.DB) *gorm.DB { return tx.Create(&Post{Labels: []Label{{Name: "a"}}}) },
			"no transaction": func(tx *gorm.DB) *gorm.DB { return tx.Session(bare).Create(&Label{Name: "a"}) },
			"stored row":     func(tx *gorm.DB) *gorm.DB { return tx.Session(bare).Clauses(upsert).Create(&stored) },
		} {
			require.ErrorContains(t, create(startBlog(t, raw).DB).Error, "has dragged its counter", name)
			require.EqualValues(t, 2, db.count(t, "labels"), name)
		}

		label := Label{Name: "a"}
		require.ErrorContains(t, db.Create(&label).Error, "gormflake migrate switch --dsn DSN labels")
		require.Zero(t, label.ID)
		require.Error(t, db.Session(bare).Create(&[]Label{{Name: "a"}, {Name: "b"}}).Error)
		require.EqualValues(t, 2, db.count(t, "labels"), "what follows a refusal is not sent")
		require.NoError(t, db.Create(&Label{ID: 500, Name: "keyed"}).Error)

		switchTables(t, raw, "labels")
		require.NoError(t, db.Create(&label).Error)
		require.Greater(t, int64(label.ID), moved+100)
	}, draggingEngines...)
}

func TestACounterThatIsSetBackGivesKeysAgain(t *testing.T) {
	blog(t, func(t *testing.T, raw *testdb.DB) {
		db, label := startBlog(t, raw), Label{Name: "a"}
		moveSnowflake(t, raw, db)
		require.Error(t, db.Create(&label).Error)
		raw.Run(t, "DELETE FROM labels")
		require.Error(t, db.Create(&label).Error)
		migrateBlog(t, raw, migrate.Request{Action: migrate.Prepare, Tables: []string{"labels"}})
		require.NoError(t, db.Create(&label).Error)
		require.EqualValues(t, 1, label.ID)
	}, draggingEngines...)
}

func TestACounterThatWasLargeBeforePrepareGoesOn(t *testing.T) {
	blog(t, func(t *testing.T, raw *testdb.DB) {
		db, label := startBlog(t, raw), Label{Name: "a"}
		migrateBlog(t, raw, migrate.Request{Action: migrate.Rollback, Tables: []string{"labels"}})
		moved := moveSnowflake(t, raw, db)
		migrateBlog(t, raw, migrate.Request{Action: migrate.Prepare, Tables: []string{"labels"}})
		require.NoError(t, db.Create(&label).Error)
		require.EqualValues(t, moved+1, label.ID)
	}, draggingEngines...)
}
