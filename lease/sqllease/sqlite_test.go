package sqllease_test

import (
	"context"
	"database/sql"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/lease/leasetest"
	"github.com/gormflake/gormflake/lease/sqllease"
)

func openSQLite(t *testing.T, source string) *sql.DB {
	db, err := sql.Open("sqlite3", source)
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func TestInMemoryDatabase(t *testing.T) {
	for _, source := range []string{":memory:", "file::memory:?cache=shared", "file:named?mode=memory&cache=shared", "file:/named?vfs=memdb", ""} {
		leasetest.Run(t, func(t *testing.T) func() lease.Store {
			db := openSQLite(t, source)
			t.Cleanup(func() {
				var tables int
				require.NoError(t, db.QueryRow("SELECT COUNT(*) FROM sqlite_master").Scan(&tables))
				assert.Zero(t, tables)
			})
			return func() lease.Store {
				store, err := sqllease.New(t.Context(), db)
				require.NoError(t, err)
				return store
			}
		})
	}
}

func TestRenewalLeavesTheMainFileAlone(t *testing.T) {
	db := testdb.New(t, dialect.SQLite)
	db.SetMaxOpenConns(1)
	store, err := sqllease.New(t.Context(), db.DB)
	require.NoError(t, err)
	require.NoError(t, store.SwapSpace(t.Context(), 0, lease.Space{Version: 1}))
	_, err = store.Space(t.Context())
	require.NoError(t, err)

	tx, err := db.Begin() // holds the only connection
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	require.NoError(t, store.SwapWorker(ctx, 0, lease.Worker{Version: 1}))
	_, err = store.Space(ctx)
	require.NoError(t, err)
	require.NoError(t, tx.Commit())

	require.NoError(t, open(t, db, "").SwapSpace(ctx, 1, lease.Space{Floor: 9, Version: 2}))
	space, err := store.Space(ctx)
	require.NoError(t, err)
	assert.Equal(t, int64(9), space.Floor, "another process's write is seen")

	// A writer that dies between the two files leaves the side file saying so.
	db.Run(t, "CREATE TRIGGER dies BEFORE UPDATE ON gormflake_space BEGIN SELECT RAISE(ABORT, 'killed'); END")
	require.Error(t, open(t, db, "").SwapSpace(ctx, 2, lease.Space{Floor: 10, Version: 3}))
	_, err = store.Space(ctx)
	require.NoError(t, err)
	db.Run(t, "DROP TRIGGER dies", "UPDATE gormflake_space SET floor_id = 10")
	space, err = store.Space(ctx)
	require.NoError(t, err)
	assert.Equal(t, int64(10), space.Floor)
}

func TestSideFile(t *testing.T) {
	dir := t.TempDir()
	path, link := filepath.Join(dir, "订单 #1 100%.db"), filepath.Join(dir, "link.db")
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	require.NoError(t, os.Chmod(path, 0o660))
	require.NoError(t, os.Symlink(path, link))
	store, err := sqllease.New(t.Context(), openSQLite(t, link))
	require.NoError(t, err)
	for range 2 {
		require.NoError(t, store.SwapWorker(t.Context(), 0, lease.Worker{Version: 1}))
		info, err := os.Stat(path + "-gormflake")
		require.NoError(t, err)
		assert.Equal(t, os.FileMode(0o660), info.Mode())
		require.NoError(t, os.Remove(path+"-gormflake"))
	}
}
