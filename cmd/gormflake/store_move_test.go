package main

import (
	"context"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/sourcetest"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/snowflake"
)

func connect(t *testing.T, address string) lease.Store {
	s, err := openStore(t.Context(), address)
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s.Store
}

func TestASpaceInUseMovesOutOfSQL(t *testing.T) {
	for _, engine := range []dialect.Engine{dialect.SQLite, dialect.MySQL, dialect.MariaDB, dialect.Postgres} {
		t.Run(string(engine), func(t *testing.T) {
			eachRemoteStore(t, func(t *testing.T, target string) { testMove(t, testdb.New(t, engine), target) })
		})
	}
}

// The generators on both sides use the same two workers and every ID of each
// tick, so a ceiling that did not move shows as a duplicate.
func testMove(t *testing.T, db *testdb.DB, target string) {
	layout := snowflake.Default()
	layout.SequenceBits = 2
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var running errgroup.Group
	var issued [4][]int64
	start := func(i int, store string) {
		gen, err := snowflake.New(ctx, connect(t, store), snowflake.WithLayout(layout),
			snowflake.WithFixedWorker(i%2), snowflake.WithLogger(slog.New(slog.DiscardHandler)))
		require.NoError(t, err)
		t.Cleanup(func() { _ = gen.Close() })
		running.Go(func() error {
			for ids := make([]int64, 100); ctx.Err() == nil && gen.Fill(ctx, ids) == nil; {
				issued[i] = append(issued[i], ids...)
			}
			return nil
		})
	}
	start(0, db.URL)
	start(1, db.URL)

	r := execute(t, "", "migrate", "apply", "--yes", "--dsn", db.URL, "--store", target)
	require.Zero(t, r.status, r.stderr)

	start(2, target)
	start(3, target)
	time.Sleep(200 * time.Millisecond)
	stop()
	require.NoError(t, running.Wait())
	sourcetest.RequireUnique(t, slices.Concat(issued[:]...))
	for worker := range 2 {
		require.NotEmpty(t, issued[worker])
		require.NotEmpty(t, issued[worker+2])
		assert.Greater(t, issued[worker+2][0], slices.Max(issued[worker]))
	}
	assert.Contains(t, execute(t, "", "next", "--dsn", db.URL).stderr, "it is a member")
}
