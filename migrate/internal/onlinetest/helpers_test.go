package onlinetest_test

import (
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

// shop is the smallest schema worth migrating. See load for its placeholders.
const shop = `
CREATE TABLE orders (id {key}, note varchar(40));
CREATE TABLE items (id int PRIMARY KEY, order_id {int} NOT NULL,
  CONSTRAINT items_order FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE);
INSERT INTO orders (note) VALUES ('a'), ('b'), ('c');
INSERT INTO items VALUES (1, 1), (2, 3);`

var (
	mysqls   = []dialect.Engine{dialect.MySQL, dialect.MariaDB}
	orders   = migrate.Request{Tables: []string{"orders"}}
	rollback = migrate.Request{Tables: orders.Tables, Action: migrate.Rollback}
)

// parallel runs a test on the engines side by side.
func parallel(t *testing.T, test func(t *testing.T, db *testdb.DB), engines ...dialect.Engine) {
	t.Helper()
	t.Parallel()
	require.NotEmpty(t, engines)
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
	spelling := strings.NewReplacer("{key}", "serial PRIMARY KEY", "{int}", "int", "{serial}", "serial")
	if db.Engine.MySQLFamily() {
		spelling = strings.NewReplacer("{key}", "int NOT NULL AUTO_INCREMENT PRIMARY KEY", "{int}", "int", `"`, "`")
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

func migratorOf(db *testdb.DB) *migrate.Migrator {
	return &migrate.Migrator{Databases: []migrate.Database{{Name: db.Name, DB: db.DB}}}
}

func planOf(t *testing.T, request migrate.Request, db *testdb.DB) *migrate.Plan {
	t.Helper()
	plan, err := migratorOf(db).Plan(t.Context(), request)
	require.NoError(t, err)
	return plan
}

// apply plans and applies a request, and checks that a second time would do nothing.
func apply(t *testing.T, request migrate.Request, db *testdb.DB) *migrate.Plan {
	t.Helper()
	plan := planOf(t, request, db)
	require.NoError(t, migratorOf(db).Apply(t.Context(), plan))
	again := planOf(t, request, db)
	require.True(t, again.Empty(), again)
	return plan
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

// insertSnowflake inserts an order as new code does.
func insertSnowflake(t *testing.T, db *testdb.DB) {
	t.Helper()
	store, err := sqllease.New(t.Context(), db.DB)
	require.NoError(t, err)
	gen, err := snowflake.New(t.Context(), store, snowflake.WithLogger(slog.New(slog.DiscardHandler)))
	require.NoError(t, err)
	defer func() { require.NoError(t, gen.Close()) }()
	id, err := gen.Next(t.Context())
	require.NoError(t, err)
	_, err = db.ExecContext(t.Context(), db.Engine.Bind("INSERT INTO orders (id, note) VALUES (?, 'new')"), id)
	require.NoError(t, err)
}

func warningsOf(plan *migrate.Plan) string { return strings.Join(plan.Warnings, "\n") }
