//go:build unix

package proof

import (
	"os/exec"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/testdb"
)

// rebuildOnlyOnReplica widens a table that MariaDB's swap never rebuilds on the source, since it has a virtual
// column. Only the OPTIMIZE TABLE in the binary log keeps an old snapshot on the replica from missing its rows.
func (w *widening) rebuildOnlyOnReplica(replica *testdb.DB) {
	t := w.t
	w.db.Run(t, "CREATE TABLE sums (id int AUTO_INCREMENT PRIMARY KEY, n int, twice int AS (2 * n) VIRTUAL)",
		"INSERT INTO sums (n) VALUES (1), (2), (3)", "DELETE FROM sums WHERE n = 3")
	apply := func() (string, error) {
		said, err := exec.CommandContext(t.Context(), w.command, "migrate", "apply", "--yes", "--mode", "online",
			"--dsn", w.db.URL, "--replica", replica.URL, "sums").CombinedOutput()
		return string(said), err
	}
	servers := map[string]*testdb.DB{"innodb_defragment": replica, "innodb_optimize_fulltext_only": w.db}
	for setting, server := range servers {
		server.Run(t, "SET GLOBAL "+setting+" = ON")
		said, err := apply()
		require.Error(t, err)
		assert.Contains(t, said, setting+" is on")
		server.Run(t, "SET GLOBAL "+setting+" = OFF")
	}
	dump, err := replica.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	defer dump.Rollback() //nolint:errcheck // it has only read
	require.NoError(t, dump.QueryRow("SELECT COUNT(*) FROM archive").Scan(new(int)))
	said, err := apply()
	require.NoError(t, err, said)
	awaitReplica(t, w.db, replica)
	var rows int
	if err := dump.QueryRow("SELECT COUNT(n) FROM sums").Scan(&rows); err != nil {
		assert.ErrorContains(t, err, "1412")
	} else { // the server has forgotten the rebuild at a later ALTER
		assert.Equal(t, 2, rows)
	}
}
