package main

import (
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/internal/testkv"
)

// eachRemoteStore runs test with the DSN of an empty store in Redis, and in ZooKeeper.
func eachRemoteStore(t *testing.T, test func(t *testing.T, store string)) {
	t.Run("redis", func(t *testing.T) { test(t, testdb.Env(t, "redis")+"?key="+testkv.RedisKey(t)) })
	t.Run("zookeeper", func(t *testing.T) { test(t, testkv.NewZooKeeper(t).URL()) })
}

func checkNextAndWorkers(t *testing.T, store string) {
	t.Helper()
	assert.Contains(t, execute(t, "", "workers", "--dsn", store).stdout, "has no ID space yet")
	r := execute(t, "", "next", "--dsn", store, "-n", "100")
	require.Equal(t, result{0, r.stdout, ""}, r)
	assert.Len(t, slices.Compact(strings.Fields(r.stdout)), 100)
	assert.Regexp(t, `\n\d+ +free `, execute(t, "", "workers", "--dsn", store).stdout)
}

func TestRemoteStores(t *testing.T) {
	eachRemoteStore(t, checkNextAndWorkers)
	t.Run("cluster", func(t *testing.T) {
		addresses := testkv.StartCluster(t)
		checkNextAndWorkers(t, "redis://"+strings.Join(addresses, ","))
		checkNextAndWorkers(t, "REDIS://"+addresses[0]+"?key=other")
	})
	t.Run("redis password", func(t *testing.T) {
		address := testkv.StartRedis(t, "--requirepass", "p@ss#1").Addr
		checkNextAndWorkers(t, "redis://:p@ss#1@"+address+"/1")
		checkNextAndWorkers(t, "redis://p%40ss%231@"+address+"/2")
		r := execute(t, "", "next", "--dsn", "redis://:hunter2@"+address)
		assert.Contains(t, r.stderr, "WRONGPASS")
		assert.NotContains(t, r.stderr, "hunter2")
	})
	t.Run("zookeeper password", func(t *testing.T) {
		store := testkv.NewZooKeeper(t).URL()
		checkNextAndWorkers(t, strings.Replace(store, "//", "//"+testkv.User+":"+testkv.Password+"@", 1))
		assert.Contains(t, execute(t, "", "next", "--dsn", store).stderr, "give the user and password")
	})
}

func TestBadRemoteStoresGetOneLineWithoutThePassword(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close()
		}
	}()
	for pattern, message := range map[string]string{
		"redis://:hunter2@ADDR":             "check that the server is running",
		"redis://hunter2@ADDR/zero":         "the Redis DSN is not",
		"redis://ADDR?password=hunter2&x=1": "the Redis DSN is not",
		"redis://:hunter2@ADDR?key=":        "the key is empty",
		"redis://:hunter2@":                 "the Redis DSN is not",
		"zk://app:hunter2@ADDR,":            "the ZooKeeper DSN is not",
		"zk://app:hunter2@ADDR/a/../b":      "is not a path",
	} {
		r := execute(t, "", "next", "--dsn", strings.Replace(pattern, "ADDR", listener.Addr().String(), 1))
		assert.Equal(t, 1, r.status, pattern)
		assert.Contains(t, r.stderr, message)
		assert.NotContains(t, r.stderr, "hunter2")
		assert.Equal(t, 1, strings.Count(r.stderr, "\n"), r.stderr)
	}
}

func FuzzSplitHosts(f *testing.F) {
	for _, seed := range []string{"h", "b:2,a:1/path", "u:p,@ss@a, b/0?key=x,y", "[::1]:7,[::2]", ","} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, rest string) {
		if _, hosts, err := splitHosts(rest, "1"); err == nil {
			require.NotEmpty(t, hosts)
			require.True(t, slices.IsSorted(hosts))
			require.NotContains(t, strings.Join(hosts, ","), "@", "credentials never reach a store's name")
		}
	})
}
