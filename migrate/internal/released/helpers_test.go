package released_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/migrate/internal/migratetest"
)

// folder holds what one release wrote on one engine.
type folder struct {
	path   string
	engine dialect.Engine
}

// eachFolder runs a test for every release on each of the engines, side by side.
func eachFolder(t *testing.T, test func(*testing.T, folder), engines ...dialect.Engine) {
	t.Parallel()
	for _, engine := range engines {
		for _, path := range glob(t, "testdata", "*", string(engine)) {
			t.Run(strings.TrimPrefix(filepath.ToSlash(path), "testdata/"), func(t *testing.T) {
				t.Parallel()
				test(t, folder{path, engine})
			})
		}
	}
}

// glob fails if nothing matches, so that a lost fixture cannot pass for a success.
func glob(t *testing.T, pattern ...string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(pattern...))
	require.NoError(t, err)
	require.NotEmpty(t, paths, pattern)
	return paths
}

func (f folder) read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(f.path, name))
	require.NoError(t, err)
	return string(text)
}

// open returns a new database that holds a dump.
func (f folder) open(t *testing.T, dump string) *testdb.DB {
	t.Helper()
	db := testdb.New(t, f.engine)
	load(t, db, f.read(t, dump))
	return db
}

// load runs a script on a connection of its own, so that its settings end with it.
func load(t *testing.T, db *testdb.DB, script string) {
	t.Helper()
	statements := []string{script}
	if db.Engine.MySQLFamily() { // given several at once, MySQL keeps the semicolon in a trigger's body
		statements = strings.Split(strings.TrimRight(script, ";\n"), ";\n")
	}
	session := *db
	session.DB = db.Connect(t, "")
	defer session.Close()
	session.SetMaxOpenConns(1)
	session.Run(t, statements...)
}

// openShards returns databases for a saved plan, each of which holds a dump.
func (f folder) openShards(t *testing.T, dump string, count int) (shards []*testdb.DB) {
	t.Helper()
	for i := range count {
		db := testdb.New(t, f.engine)
		if f.engine.MySQLFamily() {
			db = namedDatabase(t, db, fmt.Sprint("gormflake_test_released_", i))
		}
		load(t, db, f.read(t, dump))
		shards = append(shards, db)
	}
	return shards
}

// namedDatabase creates a database beside another. A plan's fingerprint covers the name
// of a MySQL database, so tests cannot draw one at random, and take turns under a lock.
func namedDatabase(t *testing.T, beside *testdb.DB, name string) *testdb.DB {
	t.Helper()
	owner, err := beside.Connect(t, "").Conn(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { _ = owner.Close() })
	var locked bool
	require.NoError(t, owner.QueryRowContext(t.Context(), "SELECT GET_LOCK(?, 600)", name).Scan(&locked))
	require.True(t, locked, "another test keeps %s", name)
	beside.Run(t, "DROP DATABASE IF EXISTS "+name, "CREATE DATABASE "+name)
	t.Cleanup(func() {
		_, err := owner.ExecContext(context.Background(), "DROP DATABASE "+name)
		require.NoError(t, err)
	})

	rename := strings.NewReplacer(beside.Name, name).Replace
	db := *beside
	db.Name, db.URL, db.Source = name, rename(db.URL), rename(db.Source)
	db.DB = db.Connect(t, "")
	return &db
}

func migratorOf(dbs ...*testdb.DB) *migrate.Migrator {
	m := new(migrate.Migrator)
	for _, db := range dbs {
		m.Databases = append(m.Databases, migrate.Database{Name: db.Name, DB: db.DB})
	}
	return m
}

// snapshot is a database's definitions and a checksum of each table's rows.
type snapshot struct {
	schema []string
	rows   map[string]string
}

func snapshotOf(t *testing.T, db *testdb.DB) snapshot {
	t.Helper()
	return snapshot{strings.Split(migratetest.Schema(t, db), "\n"), migratetest.Rows(t, db)}
}

// requireStage also checks that the table has not drifted.
func requireStage(t *testing.T, db *testdb.DB, table string, want migrate.Stage) {
	t.Helper()
	status, err := migratorOf(db).Status(t.Context(), table)
	require.NoError(t, err)
	require.Len(t, status, 1)
	require.Equal(t, want, status[0].Stage)
	require.Empty(t, status[0].Drift)
}

// verbsOf returns the first word of each step, which tells a copy from a comparison or a swap.
func verbsOf(plan *migrate.Plan) string {
	var verbs []string
	for _, step := range plan.Steps {
		verbs = append(verbs, strings.Fields(step.Summary)[0])
	}
	return strings.Join(verbs, " ")
}

var (
	servers = []dialect.Engine{dialect.MySQL, dialect.MariaDB, dialect.Postgres}
	engines = append([]dialect.Engine{dialect.SQLite}, servers...)

	enable   = migrate.Request{Tables: []string{"orders"}, Mode: migrate.Online}
	rollback = migrate.Request{Tables: []string{"orders"}, Action: migrate.Rollback}
)
