package gormflake_test

import (
	"context"
	"database/sql"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/internal/writers"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/source/segment"
)

// hung only ends a test that has failed.
const hung = 40 * time.Second

// storeLock is a way to lock gormflake's tables. The statement pending, if any, queues behind the others.
type storeLock struct {
	hold    []string
	pending string
}

var (
	rowLocks = storeLock{hold: []string{
		"BEGIN", "SELECT * FROM gormflake_workers FOR UPDATE", "SELECT * FROM gormflake_space FOR UPDATE",
		"SELECT * FROM gormflake_writers FOR UPDATE", "SELECT * FROM ranges FOR UPDATE",
	}}
	pendingDDL = storeLock{
		hold: []string{"BEGIN", "SELECT * FROM gormflake_workers"}, pending: "ALTER TABLE gormflake_workers ADD note INT",
	}
	mysqlLocks = map[string]storeLock{
		"rows": rowLocks, "pending DDL": pendingDDL,
		"reads": {hold: []string{
			"LOCK TABLES gormflake_workers WRITE, gormflake_space WRITE, gormflake_writers WRITE, ranges WRITE",
		}},
		"writes": {hold: []string{"LOCK TABLES gormflake_workers READ, gormflake_writers READ, ranges READ"}},
		"space":  {hold: []string{"LOCK TABLES gormflake_space WRITE"}},
	}
	postgresLocks = map[string]storeLock{
		"rows": rowLocks, "pending DDL": pendingDDL,
		"reads":  {hold: []string{"BEGIN", "LOCK gormflake_workers, gormflake_space, gormflake_writers, ranges"}},
		"writes": {hold: []string{"BEGIN", "LOCK gormflake_workers, gormflake_writers, ranges IN SHARE MODE"}},
		"space":  {hold: []string{"BEGIN", "LOCK gormflake_space"}},
	}
)

// take returns the function that releases the lock, which it does by ending the session.
func (l storeLock) take(t *testing.T, raw *testdb.DB) (release func()) {
	t.Helper()
	owner := *raw
	if raw.Engine == dialect.SQLite {
		owner.Source = dialect.SQLiteSideFile(raw.Name) + "?_busy_timeout=5000"
	}
	session := owner.Connect(t, "")
	conn, err := session.Conn(t.Context())
	require.NoError(t, err)
	var pending sync.WaitGroup
	release = func() {
		_, _ = conn.Close(), session.Close()
		pending.Wait()
	}
	t.Cleanup(release)
	for _, statement := range l.hold {
		_, err := conn.ExecContext(t.Context(), statement)
		require.NoError(t, err)
	}
	if l.pending != "" {
		pending.Go(func() {
			_, err := raw.Exec(l.pending)
			assert.NoError(t, err)
		})
	}
	return release
}

// The cases spend their time waiting for a renewal, so they all run at once.
func TestCreateDoesNotWaitForALockedStore(t *testing.T) {
	t.Parallel()
	const mysqlSession = "SELECT CONCAT_WS(' ', @@lock_wait_timeout, @@innodb_lock_wait_timeout)"
	var cases sync.WaitGroup
	defer cases.Wait()
	for _, c := range []struct {
		name, options, session string
		engine                 dialect.Engine
		locks                  map[string]storeLock
	}{
		{"mysql", "", mysqlSession, dialect.MySQL, mysqlLocks},
		{"mariadb", "", mysqlSession, dialect.MariaDB, mysqlLocks},
		{"mysql", "transaction_isolation=%27SERIALIZABLE%27", mysqlSession, dialect.MySQL,
			map[string]storeLock{"rows when serializable": rowLocks}},
		{"three connections", "", mysqlSession, dialect.MySQL, map[string]storeLock{"reads": mysqlLocks["reads"]}},
		{"postgres", "", "SHOW lock_timeout", dialect.Postgres, postgresLocks},
		{"pgbouncer", "default_query_exec_mode=simple_protocol", "SHOW lock_timeout", dialect.Postgres, postgresLocks},
		{"sqlite", "", "PRAGMA busy_timeout", dialect.SQLite, map[string]storeLock{"file": {hold: []string{"BEGIN IMMEDIATE"}}}},
	} {
		for name, lock := range c.locks {
			cases.Go(func() {
				t.Run(c.name+"/"+name, func(t *testing.T) {
					var raw *testdb.DB
					if c.name == "pgbouncer" {
						raw = testdb.On(t, c.engine, testdb.Env(t, c.name))
					} else {
						raw = testdb.New(t, c.engine)
					}
					pool := raw.Connect(t, c.options)
					pool.SetMaxOpenConns(1)
					if c.name == "three connections" {
						pool.SetMaxOpenConns(3)
					}
					createUnderLock(t, raw, pool, lock, c.session)
				})
			})
		}
	}
}

func createUnderLock(t *testing.T, raw *testdb.DB, pool *sql.DB, lock storeLock, sessionQuery string) {
	ctx, cancel := context.WithTimeout(t.Context(), hung)
	defer cancel()
	session := func() (state string) {
		require.NoError(t, pool.QueryRowContext(ctx, sessionQuery).Scan(&state))
		return state
	}
	_, err := pool.Exec(journal.Create(raw.Engine))
	require.NoError(t, err)
	require.NoError(t, writers.Create(ctx, pool)) // so that the reporter polls
	db := startOn(t, raw, pool)
	require.NoError(t, db.AutoMigrate(&Item{}))
	require.NoError(t, db.Create(&Item{}).Error)
	ranges, err := segment.New(ctx, pool, "tag", segment.WithTable("ranges"), segment.WithCreate(100))
	require.NoError(t, err)
	defer ranges.Close()
	gen, before := db.plugin.Generator(), session()
	release := lock.take(t, raw)

	// A call with no deadline can end only after the release. If it kept the connection, no Create would finish.
	claimed, read := make(chan error, 1), make(chan error, 1)
	worker := gen.Stats().Worker
	go func() {
		claimed <- gen.Store().SwapWorker(t.Context(), 1<<40, lease.Worker{ID: worker, Version: 1<<40 + 1})
	}()
	go func() { _, err := gen.Store().Space(t.Context()); read <- err }()
	require.NoError(t, ranges.Fill(ctx, make([]int64, 90))) // which fetches the next range ahead
	var longest time.Duration
	for n, failed := 0, false; !failed; n++ {
		failed = gen.Stats().Err != nil
		began := time.Now()
		require.NoError(t, db.WithContext(ctx).Create(&Item{Name: strconv.Itoa(n)}).Error)
		longest = max(longest, time.Since(began))
		time.Sleep(50 * time.Millisecond)
	}
	t.Log("the longest Create took", longest)
	cause := "another session seems to hold a lock"
	if raw.Engine == dialect.SQLite {
		cause = "database is locked"
	}
	assert.ErrorContains(t, gen.Stats().Err, cause, "the renewal names its cause")
	assert.Equal(t, before, session(), "the application keeps its settings")

	release()
	require.Eventually(t, func() bool { return gen.Stats().Err == nil }, hung, 10*time.Millisecond)
	require.NoError(t, <-read)
	err = <-claimed
	assert.True(t, dialect.Is(err, dialect.LockTimeout) || assert.ErrorIs(t, err, lease.ErrConflict), "SQLite does not try again")
	require.NoError(t, ranges.Fill(ctx, make([]int64, 100)))
}

// Only waiting for a lock is cut short. A write that is slow for another reason runs to its end.
func TestASlowStoreStillRenews(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, raw *testdb.DB) {
		store := start(t, raw).plugin.Generator().Store()
		const trigger = "CREATE TRIGGER slow BEFORE UPDATE ON gormflake_workers FOR EACH ROW "
		if raw.Engine == dialect.Postgres {
			raw.Run(t, "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.2); RETURN NEW; END'",
				trigger+"EXECUTE FUNCTION slow()")
		} else {
			raw.Run(t, trigger+"SET NEW.version = NEW.version + SLEEP(0.2)")
		}
		want := lease.Worker{ID: 5000, Holder: `it's \ $1 ? "; --`, Version: 1}
		require.NoError(t, store.SwapWorker(t.Context(), 0, want))
		want.Version++
		require.NoError(t, store.SwapWorker(t.Context(), 1, want))
		got, err := store.Worker(t.Context(), want.ID)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}, dialect.MySQL, dialect.MariaDB, dialect.Postgres)
}
