package sourcetest

import (
	"database/sql"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
)

// Invoice takes its number from a source.
type Invoice struct {
	ID     gormflake.SnowflakeID
	Number int64 `gorm:"snowflake:invoices;uniqueIndex"`
}

// Invoices opens GORM on a pool, with a table of invoices that source numbers.
func Invoices(t *testing.T, engine dialect.Engine, pool *sql.DB, source gormflake.Source) *gorm.DB {
	t.Helper()
	db, err := gorm.Open(testdb.Dialector(engine, pool), &gorm.Config{Logger: logger.Discard})
	require.NoError(t, err)
	plugin := gormflake.New(gormflake.WithSource("invoices", source))
	require.NoError(t, db.Use(plugin))
	t.Cleanup(func() { _ = plugin.Close() })
	require.NoError(t, db.AutoMigrate(&Invoice{}))
	return db
}

func testGORM(t *testing.T, source Source) (numbers []int64) {
	db := Invoices(t, dialect.SQLite, testdb.New(t, dialect.SQLite).DB, source)
	require.NoError(t, db.Create(&Invoice{}).Error)
	require.NoError(t, db.Transaction(func(tx *gorm.DB) error { return tx.Create(make([]Invoice, 99)).Error }))
	require.NoError(t, db.Model(&Invoice{}).Pluck("number", &numbers).Error)
	require.Len(t, numbers, 100)
	return numbers
}
