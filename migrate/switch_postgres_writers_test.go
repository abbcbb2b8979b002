package migrate_test

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate/internal/migratetest"
	"github.com/gormflake/gormflake/snowflake"
)

func TestPostgresSwitchUnderLoad(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"serial", "always", "shared and cached"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			shape, db := pgShapes[name], testdb.New(t, dialect.Postgres)
			load(t, db, shape.script)
			for _, table := range shape.tables {
				db.Run(t, "ALTER TABLE "+table+" ADD arrival timestamptz DEFAULT clock_timestamp()")
			}
			pgPrepare(t, db, snowflake.Default())
			var writers, started sync.WaitGroup
			var done atomic.Bool
			stop := func() { done.Store(true); writers.Wait() }
			defer stop()
			levels := []sql.IsolationLevel{sql.LevelReadCommitted, sql.LevelRepeatableRead}
			for i, level := range slices.Repeat(levels, 2) {
				table, pool := shape.tables[i/2%len(shape.tables)], db.Connect(t, "")
				started.Add(1)
				writers.Go(func() {
					begun := sync.OnceFunc(started.Done)
					defer begun()
					for snowflakes := 0; !done.Load() || snowflakes > 0 && snowflakes < 30; begun() {
						id, err := pgReadThenInsert(t.Context(), pool, level, table, shape.sequence)
						if !assert.NoError(t, err) {
							return
						}
						if id > pgSnowflake {
							snowflakes++
						}
					}
				})
			}
			// This snapshot is older than the fence, and than the function.
			early, err := db.BeginTx(t.Context(), &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
			require.NoError(t, err)
			_, err = early.Exec("SELECT count(*) FROM pg_class")
			require.NoError(t, err)
			started.Wait()
			pgSwitch(t, db)
			_, err = early.Exec("INSERT INTO a DEFAULT VALUES")
			require.NoError(t, cmp.Or(err, early.Commit()))
			stop()
			rows := "(TABLE " + strings.Join(shape.tables, " UNION ALL TABLE ") + ") x"
			assert.EqualValues(t, 1, db.Int(t, "SELECT (max(arrival) FILTER (WHERE id < ?) < "+
				"min(arrival) FILTER (WHERE id > ?))::int FROM "+rows, pgSnowflake, pgSnowflake))
		})
	}
}

// pgReadThenInsert is a transaction of old code, with statements that the driver prepares.
func pgReadThenInsert(ctx context.Context, pool *sql.DB, level sql.IsolationLevel, table, sequence string) (
	int64, error,
) {
	tx, err := pool.BeginTx(ctx, &sql.TxOptions{Isolation: level})
	if err != nil {
		return 0, err
	}
	defer tx.Rollback() //nolint:errcheck // Commit reports what matters
	var id, current, last int64
	err = tx.QueryRow("SELECT count(*) FROM "+table+", pg_sleep(0.003) WHERE id = $1", 1).Scan(&id)
	if err == nil {
		err = tx.QueryRow("INSERT INTO "+table+" DEFAULT VALUES RETURNING id + $1", 0).Scan(&id)
	}
	if err == nil {
		err = tx.QueryRow("SELECT currval($1::text), lastval()", sequence).Scan(&current, &last)
	}
	if err == nil && (current != id || last != id) {
		err = fmt.Errorf("the row has %d, currval gives %d and lastval %d", id, current, last)
	}
	return id, cmp.Or(err, tx.Commit())
}

func TestPostgresFenceNeedsNoPrivileges(t *testing.T) {
	t.Parallel()
	owner, user := pgRole(t), pgRole(t)
	db := testdb.New(t, dialect.Postgres)
	db.Run(t, "GRANT CREATE ON SCHEMA public TO "+owner, "CREATE SEQUENCE foreign_sequence",
		"ALTER DEFAULT PRIVILEGES FOR ROLE "+owner+" REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC")
	acting := func(role string) *testdb.DB {
		session := *db
		session.DB = db.Connect(t, "role="+role)
		return &session
	}
	admin, app := acting(owner), acting(user)
	app.SetMaxOpenConns(1)
	admin.Run(t, "CREATE TABLE a (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY)", "CREATE SEQUENCE private",
		"GRANT SELECT, INSERT ON a TO "+user)
	pgPrepare(t, admin, snowflake.Default())
	pgSwitch(t, admin)
	app.Run(t, "SET search_path = ''")
	id := pgInsert(t, app, "public.a")
	assert.Greater(t, app.Int(t, "SELECT public.gormflake_next()"), id)
	assert.Equal(t, id, app.Int(t, "SELECT lastval()"), "gormflake_next() leaves lastval alone")
	assert.Equal(t, id, db.Int(t, "SELECT last_value FROM "+migratetest.Select(t, db,
		"SELECT pg_get_serial_sequence('a', 'id')")[0][0]))
	for _, sequence := range []string{"private", "foreign_sequence", "gormflake_ticks"} {
		_, err := app.Exec("SELECT public.gormflake_key('public." + sequence + "')")
		assert.Error(t, err, sequence)
	}
	assert.EqualValues(t, 1, db.Int(t, "SELECT nextval('private')"))

	db.Run(t, "ALTER TABLE a OWNER TO CURRENT_USER")
	assert.NotEmpty(t, statusOf(t, db, "a").Drift, "the function's owner has lost the sequence")
	pgSwitch(t, db)
	assert.Greater(t, pgInsert(t, app, "public.a"), id)
}

func TestPostgresSwitchThroughPgBouncer(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, dialect.Postgres)
	load(t, db, pgShapes["always"].script)
	bouncer, err := url.Parse(testdb.Env(t, "pgbouncer"))
	require.NoError(t, err)
	bouncer.Path = db.Name
	pooled := *db
	pooled.Source = bouncer.String()
	pooled.DB = pooled.Connect(t, "default_query_exec_mode=simple_protocol")
	pgPrepare(t, &pooled, snowflake.Default())
	pgSwitch(t, &pooled)
	var last int64
	for range 10 {
		id := pgInsert(t, &pooled, "a")
		assert.Greater(t, id, max(last, pgSnowflake))
		last = pooled.Int(t, "SELECT gormflake_next()")
		assert.Greater(t, last, id)
	}
}
