package testkv

import (
	"net"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/testdb"
)

const patience = 30 * time.Second

// Server is a Redis process that a test may reconfigure or kill.
type Server struct {
	*redis.Client
	Addr string

	t       testing.TB
	args    []string
	process *exec.Cmd
}

// StartRedis runs a durable server on a free loopback port, with extra
// arguments. Where there is a shared server, redis-server must be on the PATH.
func StartRedis(t testing.TB, args ...string) *Server {
	t.Helper()
	testdb.Env(t, "redis")
	port := freePort(t)
	s := &Server{Addr: "127.0.0.1:" + port, t: t, args: append([]string{
		"--bind", "127.0.0.1", "--port", port, "--dir", t.TempDir(),
		"--save", "", "--appendonly", "yes", "--appendfsync", "always",
	}, args...)}
	s.Client = redis.NewClient(&redis.Options{Addr: s.Addr})
	t.Cleanup(func() { _ = s.Close(); s.Kill() })
	s.Start()
	return s
}

// Start runs the server on the files that it left, and waits until it answers.
func (s *Server) Start() {
	s.t.Helper()
	s.process = exec.Command("redis-server", s.args...)
	require.NoError(s.t, s.process.Start())
	require.Eventually(s.t, func() bool {
		probe := redis.NewClient(&redis.Options{Addr: s.Addr, MaxRetries: -1})
		defer probe.Close()
		err := probe.Ping(s.t.Context()).Err()
		return err == nil || redis.HasErrorPrefix(err, "NOAUTH")
	}, patience, 10*time.Millisecond, "redis-server did not start")
}

// Kill ends the server as a crash would.
func (s *Server) Kill() {
	_ = s.process.Process.Kill()
	_ = s.process.Wait()
}

// StartCluster runs a Cluster of two primaries, and returns their addresses.
func StartCluster(t testing.TB) []string {
	t.Helper()
	var servers [2]*Server
	var bus string
	for i := range servers {
		previousBus := bus
		bus = freePort(t)
		servers[i] = StartRedis(t, "--cluster-enabled", "yes", "--cluster-port", bus)
		require.NoError(t, servers[i].ClusterAddSlotsRange(t.Context(), i*8192, i*8192+8191).Err())
		if i > 0 {
			host, port, _ := strings.Cut(servers[i-1].Addr, ":")
			require.NoError(t, servers[i].Do(t.Context(), "cluster", "meet", host, port, previousBus).Err())
		}
	}
	for _, s := range servers {
		require.Eventually(t, func() bool {
			return strings.Contains(s.ClusterInfo(t.Context()).Val(), "cluster_state:ok")
		}, patience, 20*time.Millisecond, "the Cluster did not form")
	}
	return []string{servers[0].Addr, servers[1].Addr}
}

func freePort(t testing.TB) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}
