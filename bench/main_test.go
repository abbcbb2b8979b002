package main

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/bench/internal/harness"
)

// The benchmark must keep working. What it measures is no concern of a test.
func TestEveryTableIsPrinted(t *testing.T) {
	var out strings.Builder
	b := harness.Bench{Ctx: t.Context(), Out: &out, Rounds: 1, Span: time.Millisecond}
	require.NoError(t, b.Run(parts...))
	for _, want := range []string{
		"Sustained", "sonyflake", "burst", "16 goroutines", "Fill", "Create on sqlite", "dormant", "did not opt in",
		"| sqlite | one hub | 4 |", "| sqlite | keys that overlap |",
	} {
		assert.Contains(t, out.String(), want)
	}
	assert.NotRegexp(t, "NaN|Inf", out.String())
}
