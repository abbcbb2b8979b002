package main

import (
	"strings"
	"testing"
	"time"

	bwmarrin "github.com/bwmarrin/snowflake"
	"github.com/sony/sonyflake"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/bench/internal/harness"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/snowflake"
)

func TestMain(m *testing.M) {
	serveEmptyIfAsked()
	m.Run()
}

// The benchmark must keep working. What it measures is no concern of a test.
func TestEveryTableIsPrinted(t *testing.T) {
	for _, engine := range []string{"MYSQL", "MARIADB", "POSTGRES"} { // each would add a failover's wait
		t.Setenv("GORMFLAKE_TEST_"+engine, "")
	}
	var out strings.Builder
	b := harness.Bench{Ctx: t.Context(), Out: &out, Rounds: 1, Span: 100 * time.Millisecond}
	require.NoError(t, b.Run(parts...))
	for _, want := range []string{"segment on sqlite", "remote, ordered", "serve --ordered", "killed", "terminated"} {
		assert.Contains(t, out.String(), want)
	}
}

// The way in that docs/schemes.md describes rests on the presets reading the
// peers' workers and times as the peers write them.
func TestPresetsAgreeWithTheRealPeers(t *testing.T) {
	node, err := bwmarrin.NewNode(511)
	require.NoError(t, err)
	sony, err := sonyflake.New(sonyflake.Settings{MachineID: func() (uint16, error) { return 65279, nil }})
	require.NoError(t, err)
	sonyID, err := sony.NextID()
	require.NoError(t, err)
	for _, c := range []struct {
		layout snowflake.Layout
		theirs int64
		lo, hi int
	}{
		{snowflake.Bwmarrin(), node.Generate().Int64(), 512, 1023},
		{snowflake.Sonyflake(), int64(sonyID), 65280, 65535},
	} {
		parts, err := c.layout.Decode(c.theirs)
		require.NoError(t, err)
		assert.Equal(t, c.lo-1, parts.Worker)
		assert.WithinDuration(t, time.Now(), parts.Time, time.Minute)

		gen, err := snowflake.New(t.Context(), lease.NewMemory(),
			snowflake.WithLayout(c.layout), snowflake.WithWorkers(c.lo, c.hi))
		require.NoError(t, err)
		assert.GreaterOrEqual(t, gen.Stats().Worker, c.lo)
		require.NoError(t, gen.Close())
	}
}
