package gormflake_test

import (
	"context"
	"database/sql"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/snowflake"
)

type ID = gormflake.SnowflakeID

// lowestSnowflake is above any auto-increment key that a test makes.
const lowestSnowflake = 1 << 50

var mysqlFamily = []dialect.Engine{dialect.MySQL, dialect.MariaDB}

var quiet = snowflake.WithLogger(slog.New(slog.DiscardHandler))

// Order and Item are the models of most tests.
type Order struct {
	ID    ID
	Code  string `gorm:"size:40;uniqueIndex"`
	Note  string
	Items []Item
}

type Item struct {
	ID      ID
	OrderID ID
	Name    string `gorm:"size:40;uniqueIndex"`
}

// app is an application: GORM on a pool of its own, with the plugin.
type app struct {
	*gorm.DB
	raw    *testdb.DB
	plugin *gormflake.Plugin
	log    *recording
}

// openGORM opens GORM without the plugin.
func openGORM(t testing.TB, engine dialect.Engine, pool *sql.DB) *gorm.DB {
	t.Helper()
	db, err := gorm.Open(testdb.Dialector(engine, pool), &gorm.Config{Logger: logger.Discard})
	require.NoError(t, err)
	return db
}

func start(t testing.TB, raw *testdb.DB, options ...gormflake.Option) app {
	t.Helper()
	return startOn(t, raw, raw.Connect(t, ""), options...)
}

func startOn(t testing.TB, raw *testdb.DB, pool *sql.DB, options ...gormflake.Option) app {
	t.Helper()
	a := app{DB: openGORM(t, raw.Engine, pool), raw: raw, log: &recording{}}
	a.plugin = gormflake.New(append(options,
		gormflake.WithLogger(slog.New(slog.NewTextHandler(a.log, &slog.HandlerOptions{Level: slog.LevelWarn}))))...)
	require.NoError(t, a.Use(a.plugin))
	t.Cleanup(func() { _ = a.plugin.Close() })
	return a
}

// each runs test on every engine, with tables for the models.
func each(t *testing.T, test func(t *testing.T, db app), models ...any) {
	t.Helper()
	t.Parallel()
	testdb.Each(t, func(t *testing.T, raw *testdb.DB) {
		db := start(t, raw)
		require.NoError(t, db.AutoMigrate(models...))
		test(t, db)
	})
}

func memoryGenerator(t testing.TB) *snowflake.Generator {
	t.Helper()
	gen, err := snowflake.New(t.Context(), lease.NewMemory())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, gen.Close()) })
	return gen
}

// requireStored checks that each order and item holds the snowflake of its row.
func (a app) requireStored(t *testing.T, orders ...Order) {
	t.Helper()
	for _, order := range orders {
		a.requireRow(t, order.ID, "orders WHERE code = ?", order.Code)
		for _, item := range order.Items {
			require.Equal(t, order.ID, item.OrderID)
			a.requireRow(t, item.ID, "items WHERE name = ? AND order_id = ?", item.Name, order.ID)
		}
	}
}

// requireRow checks that id is a snowflake, and the key of the row described.
func (a app) requireRow(t *testing.T, id any, from string, args ...any) {
	t.Helper()
	stored := a.raw.Int(t, "SELECT id FROM "+from, args...)
	require.EqualValues(t, stored, id, "%s %v", from, args)
	require.Greater(t, stored, int64(lowestSnowflake))
}

func (a app) count(t *testing.T, from string, args ...any) int {
	t.Helper()
	return int(a.raw.Int(t, "SELECT COUNT(*) FROM "+from, args...))
}

// statements returns the SQL that run sends on its session.
func (a app) statements(t *testing.T, run func(db *gorm.DB) error) []string {
	t.Helper()
	db := a.Session(&gorm.Session{SkipDefaultTransaction: true, Context: t.Context()})
	spy := &spy{ConnPool: db.ConnPool}
	db.Statement.ConnPool = spy
	require.NoError(t, run(db))
	return spy.lines
}

// ddl returns the schema changes that AutoMigrate makes.
func (a app) ddl(t *testing.T, models ...any) (changes []string) {
	t.Helper()
	for _, statement := range a.statements(t, func(db *gorm.DB) error { return db.AutoMigrate(models...) }) {
		verb := strings.Fields(statement)[0]
		if !slices.Contains([]string{"SELECT", "SHOW", "PRAGMA"}, strings.ToUpper(verb)) {
			changes = append(changes, statement)
		}
	}
	return changes
}

// recording keeps lines from several goroutines.
type recording struct {
	mu    sync.Mutex
	lines []string
}

func (r *recording) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lines = append(r.lines, string(line))
	return len(line), nil
}

// about returns the lines that contain text.
func (r *recording) about(text string) (lines []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, line := range r.lines {
		if strings.Contains(line, text) {
			lines = append(lines, line)
		}
	}
	return lines
}

type spy struct {
	gorm.ConnPool
	lines []string
}

func (s *spy) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	s.lines = append(s.lines, query)
	return s.ConnPool.ExecContext(ctx, query, args...)
}

func (s *spy) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	s.lines = append(s.lines, query)
	return s.ConnPool.QueryContext(ctx, query, args...)
}

func (s *spy) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	s.lines = append(s.lines, query)
	return s.ConnPool.QueryRowContext(ctx, query, args...)
}

// counter is a Source that counts from 1.
type counter struct{ last, calls atomic.Int64 }

func (c *counter) Fill(_ context.Context, ids []int64) error {
	c.calls.Add(1)
	for i := range ids {
		ids[i] = c.last.Add(1)
	}
	return nil
}

type sourceFunc func(ctx context.Context, ids []int64) error

func (f sourceFunc) Fill(ctx context.Context, ids []int64) error { return f(ctx, ids) }
