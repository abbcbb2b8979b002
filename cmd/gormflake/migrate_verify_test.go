package main

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
)

func TestMigrateVerify(t *testing.T) {
	a, b := testdb.New(t, dialect.SQLite), testdb.New(t, dialect.SQLite)
	fillShop(t, a, 0)
	fillShop(t, b, 0)
	assert.Equal(t, result{0, "Checked 1 table in 1 database: clean.\n", ""}, runMigrate(t, a, 0, "verify", "orders"))
	assert.Contains(t, runMigrate(t, a, 0, "verify", "--all", "--json").stdout, `"findings": []`)

	both := func(status int, args ...string) result {
		return runMigrate(t, a, status, "verify", append(args, "--dsn", b.URL)...)
	}
	assert.Regexp(t, `(?s)^old-key-overlap: 1 key of orders.id\n.*id = 1 in .*Remedy: .*: 1 finding`, both(1, "orders").stdout)
	var report migrate.Report
	require.NoError(t, json.Unmarshal([]byte(both(1, "--json").stdout), &report))
	assert.Equal(t, migrate.FindingOverlap, report.Findings[0].Kind)
	both(0, "--allow", "old-key-overlap")
	assert.Contains(t, both(1, "--shard-key", "orders.id").stdout, "wrong-shard: 1 row of orders.id")

	assert.Contains(t, both(1, "nope").stderr, `there is no table "nope"`)
	assert.Contains(t, runMigrate(t, a, 1, "verify", "--dsn", a.URL).stderr, "given twice")
	both(1, "--store", a.Name+".missing")
	for _, wrong := range [][]string{
		{"orders", "--all"}, {"--shard-key", "id"}, {"--allow", "all"}, {"--ref", "items"}, {"--lock-wait", "0"},
	} {
		both(2, wrong...)
	}
}
