package compat

import (
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/logger"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/compat/models"
)

func open(t *testing.T, dialector gorm.Dialector) *gorm.DB {
	t.Helper()
	db, err := gorm.Open(dialector, &gorm.Config{Logger: logger.Discard})
	require.NoError(t, err)
	return db
}

func newPlugin(t *testing.T, options ...gormflake.Option) *gormflake.Plugin {
	plugin := gormflake.New(options...)
	t.Cleanup(func() { _ = plugin.Close() })
	return plugin
}

func createTables(t *testing.T, db *gorm.DB) {
	t.Helper()
	require.NoError(t, db.AutoMigrate(&models.Order{}, &models.Item{}))
}

// requireWrites inserts and upserts through db, and reads the result from primary.
func requireWrites(t *testing.T, db, primary *gorm.DB, code string) {
	t.Helper()
	first := models.Order{Code: code}
	require.NoError(t, db.Create(&first).Error)
	orders := []models.Order{
		{Code: code, Items: make([]models.Item, 1)}, {Code: code + "2", Items: make([]models.Item, 1)},
	}
	require.NoError(t, db.Clauses(clause.OnConflict{DoNothing: true}).Create(orders).Error)
	require.Equal(t, first.ID, orders[0].ID)

	var stored []models.Order
	require.NoError(t, primary.Preload("Items").Order("id").Find(&stored, "code LIKE ?", code+"%").Error)
	require.Equal(t, orders, stored)
	require.Greater(t, min(int64(first.ID), orders[0].Items[0].ID), int64(1<<53))
}
