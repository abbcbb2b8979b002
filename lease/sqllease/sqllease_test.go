package sqllease_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/lease/leasetest"
	"github.com/gormflake/gormflake/lease/sqllease"
)

func open(t *testing.T, db *testdb.DB, options string) lease.Store {
	t.Helper()
	store, err := sqllease.New(t.Context(), db.Connect(t, options))
	require.NoError(t, err)
	return store
}

func TestConformance(t *testing.T) {
	const awkwardMySQL = "clientFoundRows=true&autocommit=0&time_zone=%27%2B08%3A00%27&loc=America%2FNew_York&interpolateParams=true"
	for _, c := range []struct {
		name    string
		engine  dialect.Engine
		options string
	}{
		{"sqlite", dialect.SQLite, ""},
		{"mysql", dialect.MySQL, ""},
		{"mariadb", dialect.MariaDB, ""},
		{"postgres", dialect.Postgres, ""},
		{"sqlite with WAL", dialect.SQLite, "_journal_mode=WAL&_txlock=immediate"},
		{"mysql with awkward options", dialect.MySQL, awkwardMySQL},
		{"mariadb with awkward options", dialect.MariaDB, awkwardMySQL},
		{"postgres in another zone", dialect.Postgres, "timezone=Asia%2FShanghai"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			leasetest.Run(t, func(t *testing.T) func() lease.Store {
				db := testdb.New(t, c.engine)
				return func() lease.Store { return open(t, db, c.options) }
			})
		})
	}
}
