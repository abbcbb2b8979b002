package released_test

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/migrate/internal/migratetest"
)

// dumpFor names the dump that a plan was made for.
func dumpFor(action migrate.Action) string {
	if action == migrate.Enable {
		return "legacy.sql"
	}
	return "enabled.sql"
}

func TestASavedPlanApplies(t *testing.T) {
	eachFolder(t, func(t *testing.T, f folder) {
		for _, path := range glob(t, f.path, "plan-*.json") {
			name := filepath.Base(path)
			t.Run(strings.TrimSuffix(name, ".json"), func(t *testing.T) { testSavedPlan(t, f, f.read(t, name)) })
		}
	}, engines...)
}

func testSavedPlan(t *testing.T, f folder, saved string) {
	var plan migrate.Plan
	require.NoError(t, json.Unmarshal([]byte(saved), &plan))
	require.False(t, plan.Empty())
	again, err := json.Marshal(plan)
	require.NoError(t, err)
	assert.JSONEq(t, saved, string(again), "the plan opens whole")

	shards := f.openShards(t, dumpFor(plan.Request.Action), len(plan.Databases))
	m, last := migratorOf(shards...), shards[len(shards)-1]
	last.Run(t, "CREATE TABLE added (n int)")
	changed := snapshotOf(t, last)
	require.ErrorIs(t, m.Apply(t.Context(), &plan), migrate.ErrStale)
	require.Equal(t, changed, snapshotOf(t, last))
	last.Run(t, "DROP TABLE added")

	for _, db := range shards {
		db.Run(t, "UPDATE orders SET note = 'rows are no part of a plan' WHERE id = 3")
	}
	rows := migratetest.Rows(t, last)
	require.NoError(t, m.Apply(t.Context(), &plan))
	for i, db := range shards {
		assert.Equal(t, rows, migratetest.Rows(t, db))
		require.NotEmpty(t, plan.Databases[i].Tables)
		for _, table := range plan.Databases[i].Tables {
			requireStage(t, db, table.Table, table.To)
		}
	}
	left, err := m.Plan(t.Context(), plan.Request)
	require.NoError(t, err)
	assert.True(t, left.Empty(), left)
}
