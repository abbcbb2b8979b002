package migrate_test

import (
	"cmp"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/lease/sqllease"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/migrate/internal/migratetest"
	"github.com/gormflake/gormflake/snowflake"
)

const bandStart = 9_000_000_000_000_000_000

var (
	allEngines = []dialect.Engine{dialect.SQLite, dialect.MySQL, dialect.MariaDB, dialect.Postgres}
	servers    = allEngines[1:]
	mysqls     = allEngines[1:3]
	draggers   = allEngines[:3]
	postgres   = allEngines[3:]
)

// shop is the smallest schema worth migrating. See load for its placeholders.
const shop = `
CREATE TABLE orders (id {key}, note varchar(40));
CREATE TABLE items (id int PRIMARY KEY, order_id {int} NOT NULL, CONSTRAINT items_order FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE);
INSERT INTO orders (note) VALUES ('a'), ('b'), ('c');
INSERT INTO items VALUES (1, 1), (2, 3);`

var orders = migrate.Request{Tables: []string{"orders"}}

// parallel runs a test on the engines, by default all, side by side.
func parallel(t *testing.T, test func(t *testing.T, db *testdb.DB), engines ...dialect.Engine) {
	t.Helper()
	t.Parallel()
	if len(engines) == 0 {
		engines = allEngines
	}
	for _, engine := range engines {
		t.Run(string(engine), func(t *testing.T) {
			t.Parallel()
			test(t, testdb.New(t, engine))
		})
	}
}

// load runs statements, each of which ends a line, on one connection. {key} is an
// auto-increment primary key and {int} an integer, both of 32 bits. "Quotes" are for names.
func load(t *testing.T, db *testdb.DB, script string) {
	t.Helper()
	loadAs(t, db, script, "int", "serial")
}

// loadWide is load with 64 bits, which is how a migration should leave the schema.
func loadWide(t *testing.T, db *testdb.DB, script string) {
	t.Helper()
	loadAs(t, db, script, "bigint", "bigserial")
}

func loadAs(t *testing.T, db *testdb.DB, script, integer, serial string) {
	t.Helper()
	var spelling *strings.Replacer
	switch db.Engine {
	case dialect.SQLite:
		spelling = strings.NewReplacer("{key}", "INTEGER PRIMARY KEY AUTOINCREMENT", "{int}", "INTEGER")
	case dialect.Postgres:
		spelling = strings.NewReplacer("{key}", serial+" PRIMARY KEY", "{int}", integer, "{serial}", serial)
	case dialect.MySQL, dialect.MariaDB:
		spelling = strings.NewReplacer("{key}", integer+" NOT NULL AUTO_INCREMENT PRIMARY KEY", "{int}", integer, `"`, "`")
	}
	pool := db.Connect(t, "")
	defer pool.Close()
	pool.SetMaxOpenConns(1)
	for statement := range strings.SplitSeq(spelling.Replace(script)+"\n", ";\n") {
		if strings.TrimSpace(statement) != "" {
			_, err := pool.ExecContext(t.Context(), statement)
			require.NoError(t, err, statement)
		}
	}
}

func migratorOf(dbs ...*testdb.DB) *migrate.Migrator {
	m := new(migrate.Migrator)
	for _, db := range dbs {
		m.Databases = append(m.Databases, migrate.Database{Name: db.Name, DB: db.DB})
	}
	return m
}

func planOf(t *testing.T, request migrate.Request, dbs ...*testdb.DB) *migrate.Plan {
	t.Helper()
	plan, err := migratorOf(dbs...).Plan(t.Context(), request)
	require.NoError(t, err)
	return plan
}

// apply plans and applies a request, and checks that a second time would do nothing.
func apply(t *testing.T, request migrate.Request, dbs ...*testdb.DB) *migrate.Plan {
	t.Helper()
	plan := planOf(t, request, dbs...)
	require.NoError(t, migratorOf(dbs...).Apply(t.Context(), plan))
	again := planOf(t, request, dbs...)
	require.True(t, again.Empty(), again)
	return plan
}

func as(action migrate.Action, request migrate.Request) migrate.Request {
	return migrate.Request{Action: action, Tables: request.Tables, All: request.All}
}

// refuses checks that a request fails with the given words, having changed and created nothing.
func refuses(t *testing.T, db *testdb.DB, request migrate.Request, words ...string) {
	t.Helper()
	tables, before := migratetest.Tables(t, db), migratetest.Schema(t, db)
	err := migratorOf(db).Run(t.Context(), request)
	for _, w := range words {
		assert.ErrorContains(t, err, w)
	}
	assert.Equal(t, tables, migratetest.Tables(t, db))
	assert.Equal(t, before, migratetest.Schema(t, db))
}

func statusOf(t *testing.T, db *testdb.DB, table string) migrate.TableStatus {
	t.Helper()
	all, err := migratorOf(db).Status(t.Context(), table)
	require.NoError(t, err)
	require.Len(t, all, 1)
	return all[0]
}

func noDrift(t *testing.T, dbs ...*testdb.DB) {
	t.Helper()
	all, err := migratorOf(dbs...).Status(t.Context())
	require.NoError(t, err)
	require.NotEmpty(t, all)
	for _, s := range all {
		assert.Empty(t, s.Drift, s.Table)
	}
}

func generatorOn(t *testing.T, home *testdb.DB) *snowflake.Generator {
	t.Helper()
	store, err := sqllease.New(t.Context(), home.DB)
	require.NoError(t, err)
	gen, err := snowflake.New(t.Context(), store, snowflake.WithLogger(slog.New(slog.DiscardHandler)))
	require.NoError(t, err)
	t.Cleanup(func() { _ = gen.Close() })
	return gen
}

func nextID(t *testing.T, home *testdb.DB) int64 {
	t.Helper()
	gen := generatorOn(t, home)
	id, err := gen.Next(t.Context())
	require.NoError(t, cmp.Or(err, gen.Close()))
	return id
}

// insertLegacy inserts an order as old code does, and returns its ID.
func insertLegacy(t *testing.T, db *testdb.DB) (id int64, err error) {
	const insert = "INSERT INTO orders (note) VALUES ('legacy')"
	if db.Engine == dialect.Postgres {
		err = db.QueryRowContext(t.Context(), insert+" RETURNING id").Scan(&id)
		return id, err
	}
	result, err := db.ExecContext(t.Context(), insert)
	if err != nil {
		return 0, err
	}
	return result.LastInsertId()
}

func legacyID(t *testing.T, db *testdb.DB) int64 {
	t.Helper()
	id, err := insertLegacy(t, db)
	require.NoError(t, err)
	return id
}

func insertOrder(t *testing.T, db *testdb.DB, id int64) {
	t.Helper()
	_, err := db.ExecContext(t.Context(), db.Engine.Bind("INSERT INTO orders (id, note) VALUES (?, 'new')"), id)
	require.NoError(t, err)
}

func warningsOf(plan *migrate.Plan) string { return strings.Join(plan.Warnings, "\n") }
