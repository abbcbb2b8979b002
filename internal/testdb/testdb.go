// Package testdb gives each test a database of its own, on SQLite and on every
// server that a GORMFLAKE_TEST_* variable names.
package testdb

import (
	"database/sql"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/driver/mysql"
	"gorm.io/driver/postgres"
	"gorm.io/driver/sqlite"
	"gorm.io/gorm"

	"github.com/gormflake/gormflake/internal/dialect"
)

// DB is an empty database that is dropped when its test ends.
type DB struct {
	*sql.DB
	Engine dialect.Engine
	// Name is the database's name on its server, or the SQLite file's path.
	Name string
	// URL is the database as the command takes it.
	URL string
	// Driver and Source are the arguments of sql.Open. Source ends in options,
	// so a test can append "&name=value".
	Driver, Source string
}

// Env returns the variable GORMFLAKE_TEST_<name>. If it is unset, the test is
// skipped, or fails where GORMFLAKE_TEST_REQUIRED is set.
func Env(t testing.TB, name string) string {
	t.Helper()
	name = "GORMFLAKE_TEST_" + strings.ToUpper(name)
	value := os.Getenv(name)
	if value == "" {
		require.Empty(t, os.Getenv("GORMFLAKE_TEST_REQUIRED"), "%s is not set, and no test may be skipped", name)
		t.Skipf("%s is not set: see docs/architecture.md", name) //nolint:forbidigo // the one place that skips
	}
	return value
}

// Each runs test as a subtest on each of the engines, by default all four.
func Each(t *testing.T, test func(t *testing.T, db *DB), engines ...dialect.Engine) {
	t.Helper()
	if len(engines) == 0 {
		engines = []dialect.Engine{dialect.SQLite, dialect.MySQL, dialect.MariaDB, dialect.Postgres}
	}
	for _, engine := range engines {
		t.Run(string(engine), func(t *testing.T) { test(t, New(t, engine)) })
	}
}

// New creates a database, or skips the test if the engine has no server.
func New(t testing.TB, engine dialect.Engine) *DB {
	t.Helper()
	if setups[engine].inFile {
		return On(t, engine, t.TempDir())
	}
	return On(t, engine, Env(t, string(engine)))
}

// On creates a database on the server with the given DSN.
func On(t testing.TB, engine dialect.Engine, server string) *DB {
	t.Helper()
	db, drop, err := Create(engine, server)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, drop()) })
	return db
}

// Connect opens another pool, as another process would, with extra driver
// options such as "clientFoundRows=true". It is closed when the test ends.
func (db *DB) Connect(t testing.TB, options string) *sql.DB {
	t.Helper()
	pool, err := sql.Open(db.Driver, strings.TrimSuffix(db.Source+"&"+options, "&"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = pool.Close() })
	return pool
}

// setup is what differs between the engines.
type setup struct {
	dialector func(*sql.DB) gorm.Dialector
	inFile    bool
	// adminDatabase, if set, is where CREATE and DROP DATABASE run, in place of the one in the server's DSN.
	adminDatabase, driverOption, dropOption string
}

var setups = map[dialect.Engine]setup{dialect.MySQL: mysqlSetup, dialect.MariaDB: mysqlSetup, dialect.Postgres: {
	dialector:    func(pool *sql.DB) gorm.Dialector { return postgres.New(postgres.Config{Conn: pool}) },
	driverOption: "application_name=gormflake_test", dropOption: " WITH (FORCE)",
}, dialect.SQLite: {
	dialector: func(pool *sql.DB) gorm.Dialector { return sqlite.New(sqlite.Config{Conn: pool}) }, inFile: true,
}}

var mysqlSetup = setup{
	dialector:     func(pool *sql.DB) gorm.Dialector { return mysql.New(mysql.Config{Conn: pool}) },
	adminDatabase: "information_schema", driverOption: "parseTime=true",
}

// Dialector returns GORM's dialector for the engine, on the given pool.
func Dialector(engine dialect.Engine, pool *sql.DB) gorm.Dialector {
	return setups[engine].dialector(pool)
}

// Run executes statements, and fails the test on an error.
func (db *DB) Run(t testing.TB, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		_, err := db.ExecContext(t.Context(), statement)
		require.NoError(t, err, statement)
	}
}

// Int returns the one integer that a query selects. Its placeholders are ?.
func (db *DB) Int(t testing.TB, query string, args ...any) (n int64) {
	t.Helper()
	require.NoError(t, db.QueryRowContext(t.Context(), db.Engine.Bind(query), args...).Scan(&n), query)
	return n
}
