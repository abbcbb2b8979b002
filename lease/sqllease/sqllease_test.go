package sqllease_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/lease/leasetest"
	"github.com/gormflake/gormflake/lease/sqllease"
	"github.com/gormflake/gormflake/snowflake"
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

func TestConformanceBehindPgBouncer(t *testing.T) {
	t.Parallel()
	leasetest.Run(t, func(t *testing.T) func() lease.Store {
		db := testdb.On(t, dialect.Postgres, testdb.Env(t, "pgbouncer"))
		return func() lease.Store { return open(t, db, "default_query_exec_mode=simple_protocol") }
	})
}

func TestReadingCreatesNothing(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		store := open(t, db, "")
		_, err := store.Space(t.Context())
		require.NoError(t, err)
		_, err = store.Workers(t.Context())
		require.NoError(t, err)
		for _, table := range []string{"gormflake_space", "gormflake_workers"} {
			found, err := db.Engine.HasTable(t.Context(), db, table)
			require.NoError(t, err)
			assert.False(t, found)
		}
		assert.NoFileExists(t, db.Name+"-gormflake")
	})
}

func TestSwitchingTenantsDoesNotMoveTheStore(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		pool := db.Connect(t, "")
		pool.SetMaxOpenConns(1)
		store, err := sqllease.New(t.Context(), pool)
		require.NoError(t, err)
		use := "CREATE SCHEMA tenant; SET search_path = tenant"
		if db.Engine.MySQLFamily() {
			use = "USE " + testdb.New(t, db.Engine).Name
		}
		_, err = pool.Exec(use)
		require.NoError(t, err)
		require.NoError(t, store.SwapWorker(t.Context(), 0, lease.Worker{Version: 1}))
		require.NoError(t, store.SwapWorker(t.Context(), 1, lease.Worker{Version: 2}))
		assert.Equal(t, int64(2), db.Int(t, "SELECT version FROM gormflake_workers"))
	}, dialect.MySQL, dialect.MariaDB, dialect.Postgres)
}

func TestSearchPaths(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, dialect.Postgres)
	db.Run(t, "CREATE SCHEMA app", `CREATE SCHEMA "a?b"`)
	create := func(path string) error {
		return open(t, db, "search_path="+path).SwapSpace(t.Context(), 0, lease.Space{Version: 1})
	}
	require.NoError(t, create("app,public"))
	require.ErrorIs(t, create("public"), lease.ErrConflict, "paths that include public share one store")
	require.NoError(t, create("%22a%3Fb%22"))
	_, err := sqllease.New(t.Context(), db.Connect(t, "search_path=missing"))
	require.ErrorContains(t, err, "no schema of the search_path exists")
}

// This is the remedy that docs/operating.md gives for a lost home.
func TestMemberCanBeMadeTheHomeByHand(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		lost, err := snowflake.New(t.Context(), lease.NewMemory(), snowflake.WithLayout(snowflake.JSSafe()))
		require.NoError(t, err)
		require.NoError(t, lost.Join(t.Context(), open(t, db, "")))
		require.NoError(t, lost.Close())
		db.Run(t, "UPDATE gormflake_space SET store_role = 'home', sealed = 1, version = version + 1")
		gen, err := snowflake.New(t.Context(), open(t, db, ""))
		require.NoError(t, err)
		assert.Equal(t, snowflake.JSSafe(), gen.Layout())
		require.NoError(t, gen.Close())
	})
}

func TestClosedPool(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		store, err := sqllease.New(t.Context(), db.DB)
		require.NoError(t, err)
		gen, err := snowflake.New(t.Context(), store)
		require.NoError(t, err)
		require.NoError(t, db.Close())
		_, err = store.Now(t.Context())
		require.ErrorIs(t, err, lease.ErrClosed)
		require.ErrorIs(t, store.SwapWorker(t.Context(), 0, lease.Worker{Version: 1}), lease.ErrClosed)
		require.NoError(t, gen.Close())
	})
}

// openFixture loads a file of testdata into the database, and opens it.
func openFixture(t *testing.T, db *testdb.DB, name string) lease.Store {
	t.Helper()
	fixture, err := os.ReadFile("testdata/" + name)
	require.NoError(t, err)
	for _, statement := range strings.Split(strings.TrimSpace(string(fixture)), "\n")[1:] {
		pool := db.DB
		if db.Engine == dialect.SQLite && strings.Contains(statement, "gormflake_workers") {
			pool = openSQLite(t, db.Name+"-gormflake")
		}
		_, err := pool.Exec(statement)
		require.NoError(t, err)
	}
	return open(t, db, "")
}

func TestFormat2Opens(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		gen, err := snowflake.New(t.Context(), openFixture(t, db, "format2.sql"), snowflake.WithFixedWorker(7))
		require.NoError(t, err)
		id, err := gen.NextFor(t.Context(), 1043)
		require.NoError(t, err)
		require.NoError(t, gen.Close())
		const sequence = 1023 << 4
		assert.Equal(t, int64((3000000000000-1596211200000)<<22|7<<14|3), id&^sequence)

		db.Run(t, "UPDATE gormflake_space SET format_version = 3")
		_, err = snowflake.New(t.Context(), open(t, db, ""))
		require.ErrorContains(t, err, "stored in format 3")
	})
}

func TestFormat1Opens(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		store := openFixture(t, db, "format1.sql")
		space, err := store.Space(t.Context())
		require.NoError(t, err)
		assert.Equal(t, lease.Space{
			Format: 1, ID: "YHDHOXGMUCVXTS7DVKC7C2NTN7", Merged: "N2ZQ6VJ4TQXK5LW3RB7HFDC2PA", Layout: snowflake.Bwmarrin().String(),
			Floor: 300000, Sealed: true, Role: lease.Home, Slice: 1, Slices: 3, Version: 5,
		}, space)

		gen, err := snowflake.New(t.Context(), store, snowflake.WithFixedWorker(7))
		require.NoError(t, err)
		id, err := gen.Next(t.Context())
		require.NoError(t, err)
		require.NoError(t, gen.Close())
		parts, err := snowflake.Bwmarrin().Decode(id)
		require.NoError(t, err)
		assert.Equal(t, int64(3000000000000), parts.Time.UnixMilli(), "the stored ceiling binds")

		db.Run(t, "UPDATE gormflake_space SET format_version = 2")
		_, err = snowflake.New(t.Context(), open(t, db, ""))
		require.ErrorContains(t, err, "stored in format 2")
	})
}

func TestPrivileges(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		user := db.Name
		db.Run(t, "CREATE TABLE orders (id INT)", "CREATE USER "+user, "GRANT SELECT ON orders TO "+user)
		if db.Engine == dialect.Postgres {
			db.Run(t, "REVOKE CREATE ON SCHEMA public FROM PUBLIC")
		}
		limited := *db
		if db.Engine == dialect.Postgres {
			limited.Source += "&role=" + user
		} else {
			limited.Source = user + db.Source[strings.LastIndex(db.Source, "@tcp"):]
		}
		t.Cleanup(func() {
			_, _ = db.Exec("DROP OWNED BY " + user) // PostgreSQL only
			_, err := db.Exec("DROP USER " + user)
			assert.NoError(t, err)
		})
		_, err := snowflake.New(t.Context(), open(t, &limited, ""))
		require.ErrorContains(t, err, "as a user who may create tables")

		gen, err := snowflake.New(t.Context(), open(t, db, ""))
		require.NoError(t, err)
		require.NoError(t, gen.Close())
		db.Run(t, "GRANT SELECT, INSERT, UPDATE ON gormflake_space TO "+user, "GRANT SELECT, INSERT, UPDATE ON gormflake_workers TO "+user)
		gen, err = snowflake.New(t.Context(), open(t, &limited, ""))
		require.NoError(t, err)
		require.NoError(t, gen.Close())
	}, dialect.MySQL, dialect.MariaDB, dialect.Postgres)
}
