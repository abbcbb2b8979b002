package compat

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/logger"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/compat/models"
)

// oddID is above 2^53 and odd, so a float would change it.
const oddID gormflake.SnowflakeID = 847230500160961395

func withID(text string) string { return strings.ReplaceAll(text, "$ID", oddID.String()) }

// copyProgram copies a program to where code can be generated beside it, which must
// be inside this module. The go command's patterns ignore folders that start with _.
func copyProgram(t *testing.T, source string) string {
	t.Helper()
	dir, err := os.MkdirTemp(".", "_gen")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	program := filepath.Join(dir, "main")
	require.NoError(t, os.CopyFS(program, os.DirFS(source)))
	return program
}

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
