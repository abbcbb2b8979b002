package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
)

func TestAControlThatCannotWorkIsRefusedOrSaidFirst(t *testing.T) {
	file := filepath.Join(t.TempDir(), "control")
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		fillShop(t, db, 0)
		db.Run(t, "DROP TABLE items") // which has no primary key
		for _, flag := range []string{"--hold-swap", "--pause"} {
			assert.Contains(t, runMigrate(t, db, 1, "apply", "orders", "--yes", flag, file).stderr, "under locks")
		}
		assert.Contains(t, runMigrate(t, db, 1, "plan", "orders", "--replica", db.URL).stderr, "the same server")
		assert.Regexp(t, `^  ! Before you leave this running:\s+\S+\s+does\s+not\s+exist`,
			runMigrate(t, db, 0, "plan", "orders", "--mode", "online", "--hold-swap", file).stdout)
		runMigrate(t, db, 0, "apply", "orders", "--yes", "--widen-only")
		assert.Regexp(t, `^  ! .*there is no online copy`, runMigrate(t, db, 0, "plan", "orders", "--pause", file).stdout)
	}, dialect.MariaDB, dialect.Postgres)
}

func TestASwapThatHasBegunCanBeHeldAgain(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		fillShop(t, db, 2)
		db.Run(t, "DROP TABLE items")
		m, request := migrate.New(db.DB), migrate.Request{Tables: []string{"orders"}, Mode: migrate.Online}
		m.HoldSwapFile = filepath.Join(t.TempDir(), "hold")
		held := false
		m.Progress = func(p migrate.Progress) {
			switch {
			case p.Phase == "swapping" && !held:
				require.NoError(t, os.WriteFile(m.HoldSwapFile, nil, 0o600))
			case strings.HasPrefix(p.Note, "holding the swap"):
				held = true
				db.Run(t, "INSERT INTO orders (n) VALUES (9)")
				require.NoError(t, os.Remove(m.HoldSwapFile))
			}
		}
		require.NoError(t, m.Run(t.Context(), request))
		assert.True(t, held)
		assert.EqualValues(t, 5, db.Int(t, "SELECT COUNT(*) FROM orders"))
	}, dialect.MySQL, dialect.MariaDB, dialect.Postgres)
}

func TestProgressLeavesAPauseOutOfTheRate(t *testing.T) {
	var out strings.Builder
	r := newReporter(&out, false)
	defer r.stop()
	r.report(migrate.Progress{Step: 1, Phase: "copying", Total: 100})
	r.report(migrate.Progress{Step: 1, Phase: "copying", Total: 100, Done: 50})
	r.report(migrate.Progress{Step: 1, Phase: "paused", Backlog: 7})
	r.printHeartbeat()
	assert.Contains(t, out.String(), "paused: 50 of about 100 rows; backlog 7\n")

	r.counted, r.left = time.Now().Add(-time.Hour-10*time.Second), time.Now().Add(-time.Hour)
	r.report(migrate.Progress{Step: 1, Phase: "copying"})
	assert.Equal(t, "copying: 10s left; backlog 0", r.rows(true))
}
