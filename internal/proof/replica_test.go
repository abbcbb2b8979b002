//go:build unix

package proof

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
)

// Replicated rows fire no triggers, so the shadows would miss them.
func TestAReplicaIsNotWidenedOnline(t *testing.T) {
	for engine, source := range map[dialect.Engine]string{dialect.MySQL: "REPLICATION SOURCE TO SOURCE_HOST", dialect.MariaDB: "MASTER TO MASTER_HOST"} {
		t.Run(string(engine), func(t *testing.T) {
			db := testdb.On(t, engine, newServer(t, engine).url)
			db.Run(t, "CREATE TABLE orders (id INT AUTO_INCREMENT PRIMARY KEY)", "CHANGE "+source+" = '127.0.0.1'")
			m, request := migrate.New(db.DB), migrate.Request{Tables: []string{"orders"}, Mode: migrate.Online}
			m.Progress = func(p migrate.Progress) {
				if strings.HasPrefix(p.Summary, "Swap") {
					db.Run(t, "START REPLICA SQL_THREAD") // which connects to nothing
				}
			}
			assert.ErrorContains(t, m.Run(t.Context(), request), "nothing was swapped, because the server applies another's writes")
			_, err := m.Plan(t.Context(), request)
			assert.ErrorContains(t, err, "Migrate the source")

			db.Run(t, "STOP REPLICA")
			m.Progress = nil
			require.NoError(t, m.Run(t.Context(), request))
		})
	}
}
