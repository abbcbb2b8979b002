package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
)

func requireGrows(t *testing.T, dsns ...string) {
	t.Helper()
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out, dsns))
	require.Regexp(t, `(?s)shard 0: 60 orders.*shard 1: [1-9].*360 rows with 360 distinct IDs\n$`, out.String())
}

func TestOnSQLite(t *testing.T) { requireGrows(t) }

func TestOnMySQL(t *testing.T) {
	requireGrows(t, testdb.New(t, dialect.MySQL).Source, testdb.New(t, dialect.MySQL).Source)
}
