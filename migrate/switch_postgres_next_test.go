package migrate_test

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/migratetest"
	pgengine "github.com/gormflake/gormflake/migrate/internal/postgres"
	"github.com/gormflake/gormflake/snowflake"
)

// pgInstall gives a database gormflake_next() without the planner, which would refuse some of the settings.
func pgInstall(t *testing.T, db *testdb.DB, want engine.NextFunction) {
	t.Helper()
	s := &engine.Session{Pool: db.DB, Dialect: db.Engine}
	e := pgengine.New(s)
	s.Engine = e
	_, err := e.Connect(t.Context())
	require.NoError(t, err)
	defer e.Close()
	step, err := e.PlanNext(t.Context(), want)
	require.NoError(t, err)
	require.NoError(t, s.Run(t.Context(), step))
	have, err := e.ReadNext(t.Context())
	require.NoError(t, err)
	require.Equal(t, &want, have)
}

func pgNext(t *testing.T, db *testdb.DB) int64 {
	t.Helper()
	return db.Int(t, "SELECT gormflake_next()")
}

func TestPostgresNextInEveryLayout(t *testing.T) {
	t.Parallel()
	slow := snowflake.Default()
	slow.SequenceBits = 2
	for _, layout := range []snowflake.Layout{snowflake.JSSafe(), snowflake.Sonyflake(), snowflake.Baidu(), slow} {
		t.Run(layout.String(), func(t *testing.T) {
			t.Parallel()
			db := testdb.New(t, dialect.Postgres)
			pgInstall(t, db, engine.NextFunction{Layout: layout, Worker: 37, Holder: "it's {lock} $$\n"})
			db.Run(t, "CREATE TABLE ids (id bigint PRIMARY KEY, session int, n int)")
			start := time.Now()
			var sessions sync.WaitGroup
			for session := range 4 {
				sessions.Go(func() {
					_, err := db.Exec("INSERT INTO ids SELECT gormflake_next(), $1, generate_series(1, 800)", session)
					assert.NoError(t, err)
				})
			}
			sessions.Wait()
			assert.Zero(t, db.Int(t, `SELECT count(*) FROM
				(SELECT id < lag(id) OVER (PARTITION BY session ORDER BY n) AS fell FROM ids) x WHERE fell`))
			for _, end := range []string{"min", "max"} {
				parts, err := layout.Decode(db.Int(t, "SELECT "+end+"(id) FROM ids"))
				require.NoError(t, err)
				assert.Equal(t, 37, parts.Worker)
				assert.WithinRange(t, parts.Time, start.Add(-layout.Tick), time.Now(), "a burst borrows no time")
			}
		})
	}
}

func TestPostgresNextNeverRepeats(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, dialect.Postgres)
	settings := engine.NextFunction{Layout: snowflake.Default(), Worker: 9}
	pgInstall(t, db, settings)
	var last int64
	rises := func(id int64) {
		t.Helper()
		require.Greater(t, id, last)
		last = id
	}

	// The sequence an hour ahead is what a clock that was set back leaves.
	rises(pgNext(t, db))
	db.Run(t, "SELECT setval('gormflake_ticks', last_value + (3600000::bigint << 12)) FROM gormflake_ticks")
	tx, err := db.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	var id int64
	require.NoError(t, tx.QueryRow("SELECT gormflake_next()").Scan(&id))
	rises(id)
	impatient := *db
	impatient.DB = db.Connect(t, "lock_timeout=5000")
	rises(pgNext(t, &impatient))
	require.NoError(t, tx.Rollback())
	rises(db.Int(t, "SELECT max(gormflake_next()) FROM generate_series(1, 9000)"))

	settings.Worker = 3
	pgInstall(t, db, settings)
	rises(pgNext(t, db))
	settings.Layout.WorkerLast, settings.Layout.SequenceBits = true, 11
	pgInstall(t, db, settings)
	rises(pgNext(t, db))
	settings.Floor = last + 1<<50
	pgInstall(t, db, settings)
	assert.Greater(t, pgNext(t, db), settings.Floor)

	settings.Floor, _ = settings.Layout.Band()
	pgInstall(t, db, settings)
	_, err = db.Exec("SELECT gormflake_next()")
	assert.ErrorContains(t, err, "run out of IDs")
}

// pgStillFenced checks the fence of the table a.
func pgStillFenced(t *testing.T, db *testdb.DB, above int64) {
	t.Helper()
	noDrift(t, db)
	_, err := db.Exec("SELECT nextval('a_id_seq')")
	assert.ErrorContains(t, err, "reached maximum value")
	assert.Greater(t, pgInsert(t, db, "a"), max(above, pgSnowflake))
}

func TestPostgresFenceSurvivesADump(t *testing.T) {
	t.Parallel()
	db, reloaded := testdb.New(t, dialect.Postgres), testdb.New(t, dialect.Postgres)
	load(t, db, pgShapes["identity"].script)
	original := migratetest.Schema(t, db)
	pgPrepare(t, db, snowflake.Default())
	pgSwitch(t, db)
	db.Run(t, "SELECT setval('gormflake_ticks', last_value + (3600000::bigint << 12)) FROM gormflake_ticks")
	last := pgNext(t, db)
	dump, err := exec.Command("pg_dump", "--no-comments", db.URL).Output()
	require.NoError(t, err)
	psql := exec.Command("psql", "-v", "ON_ERROR_STOP=1", reloaded.URL)
	psql.Stdin = strings.NewReader(string(dump) + "COMMENT ON SEQUENCE public.a_id_seq IS 'it''s mine'")
	output, err := psql.CombinedOutput()
	require.NoError(t, err, string(output))

	pgStillFenced(t, reloaded, last)
	reloaded.Run(t, "DELETE FROM a")
	apply(t, as(migrate.Rollback, pgAll), reloaded)
	assert.Equal(t, original, migratetest.Schema(t, reloaded))
}

func TestPostgresFenceSurvivesRestartAndCrash(t *testing.T) {
	t.Parallel()
	testdb.Env(t, "restarts")
	dir, err := os.MkdirTemp("", "gormflake") // t.TempDir is too long for a socket's path
	require.NoError(t, cmp.Or(err, os.Chmod(dir, 0o755)))
	port := 19000 + os.Getpid()%1000 // below those of outgoing connections, so it stays free over a crash
	for ; ; port++ {
		if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil && listener.Close() == nil {
			break
		}
	}
	server := func(action string) string {
		cmd := exec.Command("../scripts/servers", action, "postgres")
		cmd.Env = append(os.Environ(), "GORMFLAKE_SERVERS_DIR="+dir, fmt.Sprint("GORMFLAKE_SERVERS_PORT=", port-2))
		output, err := cmd.Output()
		require.NoError(t, err)
		return string(output)
	}
	t.Cleanup(func() {
		server("crash")
		require.NoError(t, os.RemoveAll(dir))
	})
	db := testdb.On(t, dialect.Postgres, strings.Split(server("start"), "'")[1])
	db.SetMaxIdleConns(0)
	load(t, db, pgShapes["identity"].script)
	pgPrepare(t, db, snowflake.Default())
	pgSwitch(t, db)
	// With the sequence ahead, the clock cannot hide a position that was lost.
	db.Run(t, "SELECT setval('gormflake_ticks', last_value + (3600000::bigint << 12)) FROM gormflake_ticks")
	for _, end := range []string{"crash", "stop"} {
		last := db.Int(t, "SELECT max(gormflake_next()) FROM generate_series(1, 100)")
		server(end)
		server("start")
		pgStillFenced(t, db, last)
	}
}
