package main

import (
	"bufio"
	"encoding/json"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/snowflake"
)

func TestMigrateFromPrepareToFinish(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		t.Parallel()
		fillShop(t, db, 0)
		assert.Regexp(t, `--layout jssafe .*browsers.*\n.*--layout default .*strings`,
			runMigrate(t, db, 1, "prepare", "orders", "--yes").stderr)
		assert.Contains(t, runMigrate(t, db, 0, "prepare", "orders", "--layout", "jssafe", "--sql").stdout,
			"run `gormflake migrate prepare`")
		assert.Regexp(t, `(?s)Done in .*\n  gormflake migrate switch --dsn \S+ orders\n`,
			runMigrate(t, db, 0, "prepare", "orders", "--layout", "jssafe", "--yes").stdout)
		assert.Regexp(t, `(?s)prepared .*WRITERS orders: No process runs gormflake`, runMigrate(t, db, 0, "status").stdout)

		var plan migrate.Plan
		require.NoError(t, json.Unmarshal([]byte(runMigrate(t, db, 0, "switch", "--all", "--yes", "--json").stdout), &plan))
		assert.Equal(t, migrate.StageSwitched, plan.Databases[0].Tables[0].To)
		assert.NotNil(t, plan.Databases[0].Tables[0].Writers)
		assert.Contains(t, runMigrate(t, db, 0, "switch", "orders").stdout, "Nothing to do.")
		assert.Contains(t, execute(t, "", "workers", "--dsn", db.URL).stdout, snowflake.JSSafe().String())
		runMigrate(t, db, 0, "finish", "orders", "--yes")
		assert.Regexp(t, `orders +id \S+ +finished`, runMigrate(t, db, 0, "status").stdout)
	})
}

func TestTheLayoutIsAskedUntilItIsOne(t *testing.T) {
	ask := func(typed string) (*snowflake.Layout, string, error) {
		var shown strings.Builder
		a := applier{cmd: new(cobra.Command), input: bufio.NewReader(strings.NewReader(typed))}
		a.cmd.SetErr(&shown)
		layout, err := a.askLayout(t.Context())
		return layout, shown.String(), err
	}
	layout, shown, err := ask("yes\n JSSafe \r\n")
	require.NoError(t, err)
	assert.Equal(t, snowflake.JSSafe(), *layout)
	assert.Equal(t, 2, strings.Count(shown, "Layout? "))
	_, _, err = ask("\n")
	assert.ErrorContains(t, err, "no layout was chosen")
}
