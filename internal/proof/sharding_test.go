//go:build unix

package proof

import (
	"bytes"
	"context"
	"os/exec"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
)

// TestAShopGrowsFromOneDatabaseToFour follows docs/sharding.md with the real command, while the shop takes orders.
func TestAShopGrowsFromOneDatabaseToFour(t *testing.T) {
	command := build(t, module+"/cmd/gormflake")
	all := []dialect.Engine{dialect.SQLite, dialect.MySQL, dialect.MariaDB, dialect.Postgres}
	together(t, all, func(t *testing.T, engine dialect.Engine) {
		databases := []*testdb.DB{testdb.New(t, engine)}
		migrate := func(status int, args ...string) string {
			t.Helper()
			cmd := exec.CommandContext(t.Context(), command, append([]string{"migrate"}, args...)...)
			for _, db := range databases {
				cmd.Args = append(cmd.Args, "--dsn", db.URL)
			}
			output, err := cmd.CombinedOutput()
			require.Equal(t, status, cmd.ProcessState.ExitCode(), "%v: %v\n%s", args, err, output)
			return string(output)
		}
		verify := []string{
			"verify", "--all",
			"--shard-key", "customers.id", "--shard-key", "orders.customer_id", "--shard-key", "items.customer_id",
		}

		shop := openChain(t, databases[0])
		migrate(0, "prepare", "--all", "--layout", "default,worker=8,sequence=10,shard=4", "--yes")
		shop.deploy()
		for len(databases) < 4 {
			shop.awaitOrders()
			for _, db := range slices.Clone(databases) {
				databases = append(databases, cloneDatabase(t, db))
			}
			assert.Contains(t, migrate(1, verify...), "clone")
			migrate(0, "apply", "--yes")
			migrate(0, "switch", "--all", "--yes")
			shop.awaitOrders()
			shop.split(databases)
			shop.awaitOrders()
			migrate(0, verify...)
			migrate(0, "status")
		}
		shop.audit()
	})
}

// cloneDatabase copies a database that takes writes, with its engine's own tools.
func cloneDatabase(t *testing.T, db *testdb.DB) *testdb.DB {
	twin := testdb.New(t, db.Engine)
	if db.Engine == dialect.SQLite {
		require.NoError(t, twin.Close())
		db.Run(t, "VACUUM INTO '"+twin.Name+"'")
		twin.DB = twin.Connect(t, "")
		return twin
	}
	dump := replicationOn[db.Engine].dump(parseURL(t, db.URL))
	dump = slices.DeleteFunc(dump, func(arg string) bool { return arg == "--inserts" || arg == "--skip-extended-insert" })
	load := []string{"psql", "-X", "-v", "ON_ERROR_STOP=1", twin.URL}
	if to := parseURL(t, twin.URL); db.Engine.MySQLFamily() {
		load = []string{"mariadb", "--no-defaults", "-h", to.Hostname(), "-P", to.Port(), "-u", to.User.Username(), twin.Name}
	}
	pipe(t, pipe(t, nil, dump), load)
	return twin
}

func pipe(t *testing.T, input []byte, args []string) []byte {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	cmd, problems := exec.CommandContext(ctx, args[0], args[1:]...), new(bytes.Buffer)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), problems
	output, err := cmd.Output()
	require.NoError(t, err, "%s: %s", args[0], problems)
	return output
}
