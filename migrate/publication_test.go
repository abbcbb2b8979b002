package migrate_test

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/lease/sqllease"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/migrate/internal/migratetest"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/source/segment"
)

// logicalServer starts a PostgreSQL that can publish, and returns its port.
func logicalServer(t *testing.T) int {
	testdb.Env(t, "restarts")
	dir, err := os.MkdirTemp("", "gormflake")
	require.NoError(t, err)
	require.NoError(t, os.Chmod(dir, 0o755)) // the server may run as another user
	port := freePort(t)
	run := func(action string) {
		cmd := exec.Command("../scripts/servers", action, "postgres")
		cmd.Env = append(os.Environ(), "GORMFLAKE_SERVERS_DIR="+dir, fmt.Sprint("GORMFLAKE_SERVERS_PORT=", port-2),
			"GORMFLAKE_SERVERS_LOGICAL=1")
		output(t, cmd)
	}
	t.Cleanup(func() {
		run("crash")
		require.NoError(t, os.RemoveAll(dir))
	})
	run("start")
	return port
}

// printed returns the statements that a refusal has indented.
func printed(t *testing.T, refusal error) (statements []string) {
	t.Helper()
	require.Error(t, refusal)
	for _, m := range regexp.MustCompile(`(?m)^  (.*);$`).FindAllStringSubmatch(refusal.Error(), -1) {
		statements = append(statements, m[1])
	}
	require.NotEmpty(t, statements, refusal)
	return statements
}

func TestNoTableOfOursStopsASubscriber(t *testing.T) {
	t.Parallel()
	port := logicalServer(t)
	server := fmt.Sprintf("postgres://postgres@127.0.0.1:%d/postgres?sslmode=disable", port)
	for name, scope := range map[string]string{"everything": "ALL TABLES", "one_schema": "TABLES IN SCHEMA public"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db, subscriber := testdb.On(t, dialect.Postgres, server), testdb.On(t, dialect.Postgres, server)
			if db.Int(t, "SELECT current_setting('server_version_num')::int") < 150000 {
				scope = "ALL TABLES" // there is no other
			}
			load(t, db, shop+"\nCREATE TABLE notes (order_id int REFERENCES orders); INSERT INTO notes VALUES (1);")
			subscriber.Run(t, "CREATE TABLE orders (id bigint PRIMARY KEY, note text)",
				"CREATE TABLE items (id int PRIMARY KEY, order_id bigint)", "CREATE TABLE notes (order_id bigint)")
			db.Run(t, "CREATE PUBLICATION shop FOR "+scope,
				"SELECT pg_create_logical_replication_slot('"+name+"', 'pgoutput')")
			subscriber.Run(t, fmt.Sprintf("CREATE SUBSCRIPTION %s CONNECTION 'host=127.0.0.1 port=%d user=postgres "+
				"dbname=%s' PUBLICATION shop WITH (create_slot = false)", name, port, db.Name))
			defer subscriber.Run(t, "DROP SUBSCRIPTION "+name)

			// follow does what a refusal says, and tries again.
			follow := func(try func() error) {
				t.Helper()
				before := migratetest.Tables(t, db)
				refusal := try()
				require.ErrorContains(t, refusal, "the publication shop")
				require.Equal(t, before, migratetest.Tables(t, db))
				subscriber.Run(t, printed(t, refusal)...)
				if _, rest, found := strings.Cut(refusal.Error(), "also run: "); found {
					subscriber.Run(t, strings.Split(rest, "\n")[0])
				}
				db.Run(t, printed(t, refusal)...)
				subscriber.Run(t, "ALTER SUBSCRIPTION "+name+" REFRESH PUBLICATION")
				require.NoError(t, try())
			}
			run := func(request migrate.Request) func() error {
				return func() error { return migratorOf(db).Run(t.Context(), request) }
			}
			require.ErrorContains(t, run(orders)(), "gormflake_workers")
			follow(func() error {
				store, err := sqllease.New(t.Context(), db.DB)
				require.NoError(t, err)
				gen, err := snowflake.New(t.Context(), store)
				if err != nil {
					return err
				}
				return gen.Close()
			})
			follow(func() error {
				source, err := segment.New(t.Context(), db.DB, "orders", segment.WithCreate(10))
				if err != nil {
					return err
				}
				return source.Close()
			})
			follow(run(preparing(orders)))
			require.NoError(t, run(orders)())
			db.Run(t, fmt.Sprintf("INSERT INTO orders VALUES (%d, 'band')", bandStart+5))
			follow(run(switching(orders)))
			require.ErrorContains(t, run(as(migrate.Rekey, orders))(), "ALTER TABLE notes REPLICA IDENTITY FULL")
			db.Run(t, "ALTER TABLE notes REPLICA IDENTITY FULL")
			follow(run(as(migrate.Rekey, orders)))
			require.NoError(t, run(as(migrate.Rollback, orders))())

			db.Run(t, "INSERT INTO orders VALUES (77, 'last')")
			const arrived = `SELECT (SELECT count(*) FROM orders WHERE id = 77)
				- (SELECT count(*) FROM pg_subscription_rel WHERE srsubstate NOT IN ('r', 's'))`
			require.Eventually(t, func() bool { return subscriber.Int(t, arrived) == 1 },
				time.Minute, 20*time.Millisecond)
			const leases = "SELECT count(*) FROM gormflake_workers"
			require.Equal(t, db.Int(t, leases), subscriber.Int(t, leases))
		})
	}
}
