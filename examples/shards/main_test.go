package main

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
)

func output(t *testing.T, dsns ...string) string {
	t.Helper()
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out, dsns))
	return out.String()
}

func TestOnSQLite(t *testing.T) {
	require.Equal(t, `Shard 0 has 5 orders.
Shard 1 has 5 orders.
Shard 2 has 5 orders.
Shard 3 has 5 orders.
Found 16 new orders with 32 items by asking a shard 16 times.
Found 4 old orders with 0 items by asking a shard 10 times.
`, output(t))
}

func TestOnMySQL(t *testing.T) {
	require.Equal(t, `Shard 0 has 10 orders.
Shard 1 has 10 orders.
Found 16 new orders with 32 items by asking a shard 16 times.
Found 4 old orders with 0 items by asking a shard 6 times.
`, output(t, testdb.New(t, dialect.MySQL).Source, testdb.New(t, dialect.MySQL).Source))
}

func TestThreeDatabasesAreRefused(t *testing.T) {
	require.ErrorContains(t, run(t.Context(), io.Discard, []string{"a", "b", "c"}), "name 2, 4, 8 or 16")
}
