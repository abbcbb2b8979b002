package compat

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/lease/sqllease"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/sqlid"
)

// shop is a prepared table, orders (id, item), and a process that writes to it.
type shop struct {
	*testdb.DB
	keys *sqlid.Keys
}

func eachShop(t *testing.T, test func(t *testing.T, s shop)) {
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		t.Parallel()
		key := map[dialect.Engine]string{
			dialect.SQLite: "integer PRIMARY KEY AUTOINCREMENT", dialect.Postgres: "serial PRIMARY KEY",
			dialect.MySQL: "int AUTO_INCREMENT PRIMARY KEY", dialect.MariaDB: "int AUTO_INCREMENT PRIMARY KEY",
		}[db.Engine]
		db.Run(t, "CREATE TABLE orders (id "+key+", item varchar(40) NOT NULL)")
		s := shop{DB: db}
		layout := snowflake.Default()
		s.migrate(t, migrate.Request{Action: migrate.Prepare, Layout: &layout})
		store, err := sqllease.New(t.Context(), db.DB)
		require.NoError(t, err)
		gen, err := snowflake.New(t.Context(), store)
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, gen.Close()) })
		s.keys, err = sqlid.New(t.Context(), db.DB, gen)
		require.NoError(t, err)
		t.Cleanup(s.keys.Close)
		test(t, s)
	})
}

func (s shop) migrate(t *testing.T, request migrate.Request) {
	request.Tables = []string{"orders"}
	require.NoError(t, migrate.New(s.DB.DB).Run(t.Context(), request))
}

func (s shop) switchOver(t *testing.T) {
	s.migrate(t, migrate.Request{Action: migrate.Switch, Force: true})
}

// writer inserts an order of green tea, and returns its key.
type writer struct {
	alone         func() (int64, error)
	inTransaction func(commit bool) (int64, error)
}

// requireSwitch writes before and after the switch. The process has just read the table's stage when
// the switch comes, so it is the insert after it, inside a transaction, that meets the fence.
func (s shop) requireSwitch(t *testing.T, w writer) {
	var last int64
	stored := func(id int64, err error) int64 {
		t.Helper()
		require.NoError(t, err)
		require.Greater(t, id, last)
		require.Equal(t, id, s.Int(t, "SELECT MAX(id) FROM orders WHERE item = 'green tea'"))
		last = id
		return id
	}
	rollBack := func() {
		_, err := w.inTransaction(false)
		require.NoError(t, err)
	}
	require.EqualValues(t, 1, stored(w.inTransaction(true)))
	require.EqualValues(t, 2, stored(w.alone()))
	rollBack()
	s.switchOver(t)
	require.Greater(t, stored(w.inTransaction(true)), int64(1<<53))
	stored(w.alone())
	rollBack()
	s.migrate(t, migrate.Request{Action: migrate.Finish})
	stored(w.inTransaction(true))
	require.EqualValues(t, 5, s.Int(t, "SELECT COUNT(*) FROM orders"))
}

// end commits or rolls back.
func end(tx interface {
	Commit() error
	Rollback() error
}, commit bool) error {
	if commit {
		return tx.Commit()
	}
	return tx.Rollback()
}
