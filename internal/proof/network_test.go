//go:build unix

package proof

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
)

// link is a TCP proxy to a test's database that can be cut.
type link struct {
	source string // the database's, through the link

	mu   sync.Mutex
	up   context.Context // ends with a cut
	down context.CancelFunc
}

func newLink(t *testing.T, db *testdb.DB) *link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	near := listener.Addr().(*net.TCPAddr)

	l := new(link)
	var network, address string
	if db.Engine.MySQLFamily() {
		config, err := mysql.ParseDSN(db.Source)
		require.NoError(t, err)
		network, address, config.Net, config.Addr = config.Net, config.Addr, "tcp", near.String()
		l.source = config.FormatDSN()
	} else {
		config, err := pgconn.ParseConfig(db.Source)
		require.NoError(t, err)
		network, address = pgconn.NetworkAddress(config.Host, config.Port)
		l.source = fmt.Sprintf("%s&host=%s&port=%d", db.Source, near.IP, near.Port)
	}
	l.restore()
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go l.carry(client, network, address)
		}
	}()
	return l
}

func (l *link) carry(client net.Conn, network, address string) {
	defer client.Close()
	l.mu.Lock()
	ctx, done := context.WithCancel(l.up)
	l.mu.Unlock()
	defer done()
	server, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return
	}
	defer server.Close()
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		done()
	}
	go pipe(client, server)
	go pipe(server, client)
	<-ctx.Done()
}

func (l *link) restore() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.up, l.down = context.WithCancel(context.Background())
}

func (l *link) cut(d time.Duration) {
	l.down()
	time.Sleep(d)
	l.restore()
}

// server is a database server of one test's own, which it may crash.
type server struct {
	t      *testing.T
	engine dialect.Engine
	env    []string
	url    string
}

func newServer(t *testing.T, engine dialect.Engine, env ...string) *server {
	testdb.Env(t, "restarts")
	dir, err := os.MkdirTemp("", "gormflake") // t.TempDir is too long for a socket's path
	require.NoError(t, err)
	require.NoError(t, os.Chmod(dir, 0o755))
	s := &server{t: t, engine: engine, env: append(os.Environ(), "GORMFLAKE_SERVERS_DIR="+dir, fmt.Sprint("GORMFLAKE_SERVERS_PORT=", freePorts(t)))}
	s.env = append(s.env, env...)
	t.Cleanup(func() {
		s.run("crash")
		require.NoError(t, os.RemoveAll(dir))
	})
	s.url = strings.Split(s.run("start"), "'")[1]
	return s
}

// takenPorts keeps servers that start side by side from choosing the same port.
var takenPorts sync.Map

// freePorts returns the first of three free ports. They lie below the range
// from which outgoing connections take theirs, so they stay free over a crash.
func freePorts(t *testing.T) int {
	free := 0
	for port := 24000 + os.Getpid()%1000*5; port < 32000; port++ {
		if _, taken := takenPorts.LoadOrStore(port, true); taken {
			free = 0
			continue
		}
		listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
		if free++; err != nil || listener.Close() != nil {
			free = 0
		}
		if free == 3 {
			return port - 2
		}
	}
	require.FailNow(t, "no three free ports")
	return 0
}

func (s *server) run(action string) string {
	var problems strings.Builder
	cmd := exec.Command("../../scripts/servers", action, string(s.engine))
	cmd.Env, cmd.Stderr = s.env, &problems
	output, err := cmd.Output()
	require.NoError(s.t, err, problems.String())
	return string(output)
}
