package migrate_test

import (
	"log/slog"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate/internal/migratetest"
)

func TestOldAndNewWritersSideBySide(t *testing.T) {
	type Order struct {
		ID   gormflake.SnowflakeID
		Note string
	}
	const each = 5000
	parallel(t, func(t *testing.T, db *testdb.DB) {
		if db.Engine == dialect.SQLite {
			db.Run(t, "PRAGMA journal_mode = WAL")
		}
		load(t, db, shop)
		rows := migratetest.Rows(t, db)
		apply(t, orders, db)
		require.Equal(t, rows, migratetest.Rows(t, db))

		g, err := gorm.Open(testdb.Dialector(db.Engine, db.Connect(t, "")), &gorm.Config{Logger: logger.Discard, SkipDefaultTransaction: true})
		require.NoError(t, err)
		p := gormflake.New(gormflake.WithLogger(slog.New(slog.DiscardHandler)))
		require.NoError(t, g.Use(p))
		defer p.Close()
		var writers sync.WaitGroup
		writers.Go(func() {
			for range each {
				if _, err := insertLegacy(t, db); !assert.NoError(t, err) {
					return
				}
			}
		})
		writers.Go(func() {
			for range each {
				if !assert.NoError(t, g.Create(&Order{Note: "new"}).Error) {
					return
				}
			}
		})
		writers.Wait()
		assert.EqualValues(t, 3+2*each, db.Int(t, "SELECT COUNT(DISTINCT id) FROM orders"))
		lowest, highest := db.Int(t, "SELECT MIN(id) FROM orders WHERE note = 'new'"), db.Int(t, "SELECT MAX(id) FROM orders WHERE note = 'new'")
		assert.Greater(t, lowest, int64(3))
		assert.Zero(t, db.Int(t, "SELECT COUNT(*) FROM orders WHERE note = 'legacy' AND id BETWEEN ? AND ?", lowest, highest), "the two never meet")
	})
}
