//go:build unix

package migrate_test

import (
	"bytes"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate/internal/migratetest"
)

func output(t *testing.T, cmd *exec.Cmd) []byte {
	t.Helper()
	var problems strings.Builder
	cmd.Stderr = &problems
	out, err := cmd.Output()
	require.NoError(t, err, problems.String())
	return out
}

// client returns a command of the client package, such as mysqldump, for a database.
func client(t *testing.T, program string, db *testdb.DB) *exec.Cmd {
	u, err := url.Parse(db.URL)
	require.NoError(t, err)
	cmd := exec.Command(program, "--no-defaults", "-h", u.Hostname(), "-P", u.Port(), "-u", u.User.Username(), db.Name)
	password, _ := u.User.Password()
	cmd.Env = append(os.Environ(), "MYSQL_PWD="+password)
	return cmd
}

func TestTheFenceSurvivesADump(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		request := loadShapes(t, db)
		prepareAndSwitch(t, db, request)
		requireFenced(t, db, request.Tables...)
		loaded := testdb.New(t, db.Engine)
		dump, reload := client(t, "mysqldump", db), client(t, "mysql", loaded)
		dump.Args = append(dump.Args, "--routines") // or status reports that gormflake_next() is gone
		reload.Stdin = bytes.NewReader(output(t, dump))
		output(t, reload)
		requireFenced(t, loaded, request.Tables...)
	}, mysqls...)
}

// takenPorts keeps servers that start side by side from choosing the same port.
var takenPorts sync.Map

// freePort returns one below the range from which outgoing connections take theirs, so it stays free over a crash.
func freePort(t *testing.T) int {
	for port := 16000 + os.Getpid()%1000*5; port < 23000; port++ {
		if _, taken := takenPorts.LoadOrStore(port, true); taken {
			continue
		}
		if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil && listener.Close() == nil {
			return port
		}
	}
	require.FailNow(t, "no free port")
	return 0
}

// ownServer starts a server, and returns a function that runs an action of scripts/servers on it.
func ownServer(t *testing.T, engine dialect.Engine) (run func(action string), port int) {
	dir, err := os.MkdirTemp("", "gormflake") // t.TempDir is too long for a socket's path
	require.NoError(t, err)
	port = freePort(t)
	first := port - map[dialect.Engine]int{dialect.MariaDB: 1}[engine] // the script gives MariaDB its second port
	run = func(action string) {
		cmd := exec.Command("../scripts/servers", action, string(engine))
		cmd.Env = append(os.Environ(),
			"GORMFLAKE_SERVERS_DIR="+dir, fmt.Sprint("GORMFLAKE_SERVERS_PORT=", first), "GORMFLAKE_SERVERS_BINLOG=1")
		output(t, cmd)
	}
	t.Cleanup(func() {
		run("crash")
		require.NoError(t, os.RemoveAll(dir))
	})
	run("start")
	return run, port
}

func TestTheFenceSurvivesPromotionACrashAndARestart(t *testing.T) {
	testdb.Env(t, "restarts")
	t.Parallel()
	for engine, follow := range map[dialect.Engine]string{
		dialect.MySQL:   "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = %d, SOURCE_USER = 'root'",
		dialect.MariaDB: "CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = %d, MASTER_USER = 'root'",
	} {
		t.Run(string(engine), func(t *testing.T) {
			t.Parallel()
			_, sourcePort := ownServer(t, engine)
			onReplica, replicaPort := ownServer(t, engine)
			source := testdb.On(t, engine, fmt.Sprintf("mysql://root@127.0.0.1:%d/", sourcePort))
			admin := testdb.On(t, engine, fmt.Sprintf("mysql://root@127.0.0.1:%d/", replicaPort))
			admin.Run(t, "SET GLOBAL server_id = 2", fmt.Sprintf(follow, sourcePort), "START REPLICA")

			request := loadShapes(t, source)
			prepareAndSwitch(t, source, request)
			requireFenced(t, source, request.Tables...)
			source.Run(t, "CREATE VIEW the_end AS SELECT 1")
			require.Eventually(t, func() bool {
				_, err := admin.Exec("SELECT * FROM " + source.Name + ".the_end")
				return err == nil
			}, time.Minute, 20*time.Millisecond)
			admin.Run(t, "STOP REPLICA", "RESET REPLICA ALL")
			promoted := *admin
			promoted.Name, promoted.Source = source.Name, strings.Replace(admin.Source, admin.Name, source.Name, 1)
			promoted.DB = promoted.Connect(t, "")
			require.Equal(t, migratetest.Rows(t, source), migratetest.Rows(t, &promoted))
			requireFenced(t, &promoted, request.Tables...)

			for _, end := range []string{"crash", "stop"} {
				onReplica(end)
				onReplica("start")
				t.Log("after a", end)
				promoted.DB = promoted.Connect(t, "")
				requireFenced(t, &promoted, request.Tables...)
			}
		})
	}
}
