package compat

import (
	"path/filepath"
	"testing"

	"github.com/glebarez/sqlite"
	"github.com/stretchr/testify/require"
)

func TestSQLiteWithoutCgo(t *testing.T) {
	file := filepath.Join(t.TempDir(), "a shop.db")
	for _, dsn := range []string{":memory:", file + "?_pragma=foreign_keys(1)"} {
		db := open(t, sqlite.Open(dsn))
		pool, err := db.DB()
		require.NoError(t, err)
		t.Cleanup(func() { _ = pool.Close() })
		require.NoError(t, db.Use(newPlugin(t)))
		createTables(t, db)
		createTables(t, db)
		requireWrites(t, db, db, "a")
	}
	require.FileExists(t, file+"-gormflake")
}
