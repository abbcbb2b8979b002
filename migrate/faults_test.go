package migrate_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/dsn"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/migratetest"
	"github.com/gormflake/gormflake/migrate/internal/mysql/lock"
)

// fragile has what a cut can lose: a foreign key, a view and a counter.
const fragile = shop + "\nCREATE VIEW sold AS SELECT order_id FROM items;"

// state is what must be the same however a stage was reached.
func state(t *testing.T, db *testdb.DB) string {
	s := statusOf(t, db, "orders")
	return fmt.Sprintln(migratetest.Schema(t, db), migratetest.Rows(t, db), s.Stage, s.Drift)
}

func TestEveryStepCanBeCutOff(t *testing.T) {
	life := []migrate.Request{orders, as(migrate.Finish, orders), as(migrate.Rollback, orders)}
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, fragile)
		m := migratorOf(db)
		var want []string
		for _, request := range life {
			require.NoError(t, m.Run(t.Context(), request))
			want = append(want, state(t, db))
		}
		cut := []bool{true, true, true} // whether each has further points
		for n := 0; slices.Contains(cut, true); n += migratetest.Stride() {
			db.Run(t, "DROP TABLE gormflake_migrations", "DROP TABLE gormflake_space")
			for i, request := range life {
				if request.Action == migrate.Finish && !cut[i] {
					continue
				}
				err := m.Run(migratetest.KillAt(t.Context(), n), request)
				if cut[i] = err != nil; cut[i] {
					require.ErrorIs(t, err, migratetest.ErrKilled)
					require.NoError(t, m.Run(t.Context(), request), "%s after %v", request.Action, err)
					require.Equal(t, want[i], state(t, db), "%s, cut at point %d", request.Action, n)
				}
			}
		}
		assert.EqualValues(t, 4, legacyID(t, db))
	})
}

func TestACutRunCanBeRolledBack(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, fragile)
		want, m := state(t, db), migratorOf(db)
		for n := 0; m.Run(migratetest.KillAt(t.Context(), n), orders) != nil; n += migratetest.Stride() {
			require.NoError(t, m.Run(t.Context(), as(migrate.Rollback, orders)))
			require.Equal(t, want, state(t, db), "cut at point %d", n)
		}
	}, servers...)
}

// disconnect ends every other connection to the test's own database.
func disconnect(t *testing.T, db *testdb.DB) {
	pool := db.Connect(t, "")
	defer pool.Close()
	pool.SetMaxOpenConns(1)
	defer db.SetMaxIdleConns(2)
	db.SetMaxIdleConns(0) // the test goes on with the pool, so it must keep no dead connection
	if db.Engine == dialect.Postgres {
		_, err := pool.ExecContext(t.Context(), "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "+
			"WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()")
		require.NoError(t, err)
		return
	}
	var own int64
	require.NoError(t, pool.QueryRowContext(t.Context(), "SELECT CONNECTION_ID()").Scan(&own))
	list, err := lock.ProcessList(t.Context(), pool)
	require.NoError(t, err)
	for _, p := range list {
		if p.Database == db.Name && p.ID != own {
			_, _ = pool.ExecContext(t.Context(), fmt.Sprint("KILL ", p.ID)) // it may have ended by itself
		}
	}
}

func TestLostConnectionsAndInterrupts(t *testing.T) {
	t.Parallel()
	for fault, engines := range map[string][]dialect.Engine{"disconnect": {dialect.MariaDB, dialect.Postgres}, "interrupt": {dialect.SQLite, dialect.MariaDB}} {
		t.Run(fault, func(t *testing.T) {
			parallel(t, func(t *testing.T, db *testdb.DB) {
				load(t, db, fragile)
				m := migratorOf(db)
				require.NoError(t, m.Run(t.Context(), orders))
				want := state(t, db)
				for n, reached := 0, true; reached; n += migratetest.Stride() {
					require.NoError(t, m.Run(t.Context(), as(migrate.Rollback, orders)))
					ctx, cancel := context.WithCancel(t.Context())
					reached = false
					err := m.Run(migratetest.At(ctx, n, func() {
						if reached = true; fault == "interrupt" {
							cancel()
						} else {
							disconnect(t, db)
						}
					}), orders)
					cancel()
					if err != nil {
						require.ErrorContains(t, err, "Run the same command again")
						if db.Engine.MySQLFamily() && db.Int(t, "SELECT COUNT(*) FROM information_schema.referential_constraints WHERE constraint_schema = DATABASE()") == 0 {
							require.ErrorContains(t, err, "MISSING", "a key is put back, or the operator is told")
						}
					}
					require.NoError(t, m.Run(t.Context(), orders))
					require.Equal(t, want, state(t, db), "at point %d", n)
				}
			}, engines...)
		})
	}
}

func TestAFailedCopyPutsForeignKeysBack(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop)
		want := migratetest.Schema(t, db)
		ctx := engine.WithFault(t.Context(), func(point string) error {
			if strings.Contains(point, "MODIFY") {
				disconnect(t, db)
			}
			return nil
		})
		err := migratorOf(db).Run(ctx, orders)
		require.Error(t, err)
		assert.NotContains(t, err.Error(), "MISSING")
		assert.Equal(t, want, migratetest.Schema(t, db))
		assert.Contains(t, statusOf(t, db, "orders").Drift[0], "cut off")
	}, mysqls...)
}

func TestALongTransactionDoesNotQueueTheApplication(t *testing.T) {
	t.Parallel()
	t.Run("on the table", func(t *testing.T) { testLongTransaction(t, "orders", servers...) })
	t.Run("on a grandchild", func(t *testing.T) { testLongTransaction(t, "picks", dialect.MySQL) })
}

func testLongTransaction(t *testing.T, table string, engines ...dialect.Engine) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop+"\nCREATE TABLE picks (i int, FOREIGN KEY (i) REFERENCES items (id));\nINSERT INTO picks VALUES (1);")
		blocker, err := db.Connect(t, "").BeginTx(t.Context(), nil)
		require.NoError(t, err)
		var id int64
		whoami := map[bool]string{true: "SELECT CONNECTION_ID()", false: "SELECT pg_backend_pid()"}[db.Engine.MySQLFamily()]
		require.NoError(t, blocker.QueryRowContext(t.Context(), whoami+" FROM "+table+" LIMIT 1").Scan(&id))

		m := migratorOf(db)
		m.LockWait = time.Millisecond
		assert.ErrorContains(t, m.Run(t.Context(), orders), fmt.Sprintf(" %d of ", id))

		waiting, done := make(chan struct{}), make(chan error)
		signal := sync.OnceFunc(func() { close(waiting) })
		m.LockWait, m.Progress = time.Minute, func(p migrate.Progress) {
			if strings.HasPrefix(p.Note, "waiting for a lock") {
				signal()
			}
		}
		go func() { done <- m.Run(t.Context(), orders) }()
		<-waiting
		for range 3 {
			legacyID(t, db) // would wait for the blocker, which waits for this
		}
		require.NoError(t, blocker.Commit())
		require.NoError(t, <-done)
		noDrift(t, db)
	}, engines...)
}

func TestALongReaderOfSQLite(t *testing.T) {
	db := testdb.New(t, dialect.SQLite)
	load(t, db, shop)
	reader, err := db.Connect(t, "").BeginTx(t.Context(), nil)
	require.NoError(t, err)
	require.NoError(t, reader.QueryRowContext(t.Context(), "SELECT MAX(id) FROM orders").Scan(new(int)))
	m := migratorOf(db)
	m.LockWait = time.Millisecond
	assert.ErrorContains(t, m.Run(t.Context(), orders), "a connection with an open transaction")
	require.NoError(t, reader.Commit())
	apply(t, orders, db)
}

func TestAChangeMadeMeanwhileIsKept(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, fragile)
		change := "ALTER TABLE items MODIFY order_id int NOT NULL COMMENT 'meanwhile'"
		if db.Engine == dialect.Postgres {
			change = "COMMENT ON VIEW sold IS 'meanwhile'"
		}
		if err := migratorOf(db).Run(migratetest.At(t.Context(), 0, func() { db.Run(t, change) }), orders); err != nil {
			require.ErrorContains(t, err, "items was altered after the plan was made")
		}
		apply(t, orders, db)
		assert.Contains(t, migratetest.Schema(t, db), "meanwhile")
	}, servers...)
}

func TestOneMigrationAtATime(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop)
		second := migrate.New(db.Connect(t, ""))
		second.LockWait = time.Millisecond
		var err error
		require.NoError(t, migratorOf(db).Run(migratetest.At(t.Context(), 0, func() { err = second.Run(t.Context(), orders) }), orders))
		assert.ErrorIs(t, err, migrate.ErrBusy)
		second.LockWait = 0
		assert.NoError(t, second.Run(t.Context(), orders))
	})
}

func TestThroughATransactionPooler(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, dialect.Postgres)
	load(t, db, fragile)
	target, err := dsn.Parse(strings.Replace(testdb.Env(t, "pgbouncer"), "/postgres?", "/"+db.Name+"?", 1))
	require.NoError(t, err)
	pool, err := target.Open(t.Context())
	require.NoError(t, err)
	defer pool.Close()
	require.NoError(t, migrate.New(pool).Run(t.Context(), orders))
	assert.True(t, planOf(t, orders, db).Empty())
	assert.Zero(t, db.Int(t, "SELECT COUNT(*) FROM pg_locks l JOIN pg_database d ON d.oid = l.database WHERE locktype = 'advisory' AND datname = current_database()"))
}
