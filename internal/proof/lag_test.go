//go:build unix

package proof

import (
	"bufio"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
)

// replication is what differs between the engines. follow has a place for the source's port.
type replication struct {
	follow, stop, start string
	dump                func(db *url.URL) []string // one INSERT for each row
}

func mariadbDump(db *url.URL) []string {
	return []string{
		"mariadb-dump", "--no-defaults", "--single-transaction", "--skip-extended-insert",
		"-h", db.Hostname(), "-P", db.Port(), "-u", db.User.Username(), db.Path[1:],
	}
}

var replicationOn = map[dialect.Engine]replication{
	dialect.MySQL: {
		"CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = %s, SOURCE_USER = 'root'",
		"STOP REPLICA SQL_THREAD", "START REPLICA", mariadbDump,
	},
	dialect.MariaDB: {
		"CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = %s, MASTER_USER = 'root'",
		"STOP REPLICA SQL_THREAD", "START REPLICA", mariadbDump,
	},
	dialect.Postgres: {
		"", "SELECT pg_wal_replay_pause()", "SELECT pg_wal_replay_resume()",
		func(db *url.URL) []string { return []string{"pg_dump", "--inserts", db.String()} },
	},
}

func parseURL(t *testing.T, text string) *url.URL {
	u, err := url.Parse(text)
	require.NoError(t, err)
	return u
}

// newReplicated starts two servers, and returns one database as each has it.
func newReplicated(t *testing.T, engine dialect.Engine) (source, replica *testdb.DB) {
	first := newServer(t, engine, "GORMFLAKE_SERVERS_BINLOG=1")
	from := parseURL(t, first.url)
	second := newServer(t, engine, "GORMFLAKE_SERVERS_STANDBY="+from.Port())
	if on := replicationOn[engine]; on.follow != "" {
		testdb.On(t, engine, second.url).Run(t, "SET GLOBAL server_id = 2", fmt.Sprintf(on.follow, from.Port()), on.start)
	}
	source = testdb.On(t, engine, first.url)
	moved, move := *source, strings.NewReplacer(from.Host, parseURL(t, second.url).Host)
	moved.URL, moved.Source = move.Replace(source.URL), move.Replace(source.Source)
	moved.DB = moved.Connect(t, "")
	if !engine.MySQLFamily() { // a dump's locks would stall the standby for 30 s, before it is cancelled
		require.Eventually(t, func() bool { return moved.Ping() == nil }, patience, 20*time.Millisecond)
		moved.Run(t, "ALTER SYSTEM SET max_standby_streaming_delay = '1s'", "SELECT pg_reload_conf()")
	}
	return source, &moved
}

func awaitReplica(t *testing.T, source, replica *testdb.DB) {
	mark := fmt.Sprint("mark_", time.Now().UnixNano())
	source.Run(t, "CREATE TABLE "+mark+" (n INT)")
	require.Eventually(t, func() bool {
		_, err := replica.Exec("SELECT n FROM " + mark)
		return err == nil
	}, patience, 20*time.Millisecond, "the replica does not catch up")
}

// startDump takes a snapshot, and stalls in the table archive, which is dumped
// first. Its result lets it go on, and checks that it holds every parcel or has failed.
func startDump(t *testing.T, db *testdb.DB, where string) (finish func()) {
	args := replicationOn[db.Engine].dump(parseURL(t, db.URL))
	cmd, problems := exec.CommandContext(t.Context(), args[0], args[1:]...), new(strings.Builder)
	cmd.Stderr = problems
	pipe, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	output := bufio.NewReader(pipe)
	for line := ""; !strings.HasPrefix(line, "INSERT INTO"); {
		if line, err = output.ReadString('\n'); err != nil {
			require.FailNow(t, "the dump did not start", "%v: %s", cmd.Wait(), problems)
		}
	}
	return func() {
		rest, err := io.ReadAll(output)
		require.NoError(t, err)
		if cmd.Wait() != nil {
			t.Logf("the dump of %s failed, as it may: %.200s", where, problems)
			return
		}
		rows := regexp.MustCompile(`(?m)^INSERT INTO (public\.|.)parcels\b`).FindAll(rest, -1)
		assert.Equal(t, parcels, len(rows), "rows in the dump of %s", where)
	}
}

// lagAndDump stops the replica, before the command or just as it may begin to copy. It
// then keeps a dump open on each server, from before the copy until the swap is made or held up.
func (w *widening) lagAndDump(replica *testdb.DB) {
	t, on, pause := w.t, replicationOn[w.db.Engine], w.touch()
	createParcels(t, w.db)
	page := "('" + strings.Repeat("x", 1000) + "')"
	w.db.Run(t, "CREATE TABLE archive (page TEXT)", "INSERT INTO archive VALUES "+strings.Repeat(page+", ", 500)+page)
	awaitReplica(t, w.db, replica)
	itself := w.start("--replica", w.db.URL)
	require.Error(t, itself.wait())
	assert.Contains(t, itself.said(), "is the same server as")

	if !w.early {
		replica.Run(t, on.stop)
	}
	r := w.start("--replica", replica.URL, "--pause", pause, "--max-rate", "5000")
	r.await("paused until")
	if w.early {
		awaitReplica(t, w.db, replica)
		replica.Run(t, on.stop)
	}
	finishOnSource, finishOnReplica := startDump(t, w.db, "the source"), startDump(t, replica, "the replica")
	require.NoError(t, os.Remove(pause))
	r.await("waiting for the replica")
	require.False(t, r.saysWithin("] Compare ", 2*time.Second), "it did not wait:\n%s", r.said())

	// The source's dump may hold up the swap, so these waits only give that its chance.
	replica.Run(t, on.start)
	r.saysWithin("] Swap |waiting for a lock|waiting for the transaction", 20*time.Second)
	r.endsWithin(1500 * time.Millisecond)
	finishOnSource()
	require.NoError(t, r.wait(), r.said())
	awaitReplica(t, w.db, replica)
	finishOnReplica()
	found, err := w.db.Engine.HasTable(t.Context(), w.db, "gormflake_heartbeat")
	require.NoError(t, err)
	assert.False(t, found, "the heartbeat is left behind")
}
