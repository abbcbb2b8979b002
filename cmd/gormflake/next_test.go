package main

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
)

func TestNextForAShardKey(t *testing.T) {
	const layout = "default,worker=8,sequence=10,shard=4"
	t.Setenv("GORMFLAKE_DSN", testdb.New(t, dialect.SQLite).URL)
	for _, args := range [][]string{{"next", "--shard-key", "7"}, {"next", "--shard-key", "7", "--layout", "jssafe"}} {
		r := execute(t, "", args...)
		assert.Equal(t, result{1, "", r.stderr}, r)
		assert.Contains(t, r.stderr, "no shard bits")
	}
	assert.Contains(t, execute(t, "", "workers").stdout, "has no ID space yet", "a refusal must not fix the layout")

	require.Zero(t, execute(t, "", "next", "--layout", layout).status)
	ids := strings.Fields(execute(t, "", "next", "-n", "5000", "--shard-key", " 1040\r").stdout)
	require.Len(t, ids, 5000)
	for _, text := range ids {
		id, err := strconv.ParseInt(text, 10, 64)
		require.NoError(t, err)
		require.Zero(t, id%16)
	}
	assert.Regexp(t, `  sequence \d+  shard 0\n$`, execute(t, "", "decode", "--layout", layout, ids[0]).stdout)
	assert.Contains(t, execute(t, "", "decode", "--layout", layout, "--json", ids[0]).stdout, `"shard":0}`)

	for key, message := range map[string]string{"": "is empty", "-3": "is negative", "8.47E+17": "floating-point"} {
		r := execute(t, "", "next", "--shard-key", key)
		assert.Equal(t, result{2, "", r.stderr}, r)
		assert.Contains(t, r.stderr, message)
	}
}
