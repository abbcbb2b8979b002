package migratetest

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate/internal/mysql/lock"
)

// Waiting counts the statements in a MySQL or MariaDB database that wait for a lock and start as given.
func Waiting(t testing.TB, db *testdb.DB, start string) (n int) {
	t.Helper()
	list, err := lock.ProcessList(t.Context(), db)
	require.NoError(t, err)
	start = start[:min(len(start), 100)] // the list shows no more
	for _, p := range list {
		if p.Database == db.Name && p.WaitsFor(" lock") && strings.HasPrefix(p.Statement, start) {
			n++
		}
	}
	return n
}
