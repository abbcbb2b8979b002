package redislease_test

import (
	"context"
	"crypto/rand"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/testkv"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/lease/leasetest"
	"github.com/gormflake/gormflake/lease/redislease"
)

func open(t *testing.T, client redis.UniversalClient, key string) lease.Store {
	t.Helper()
	store, err := redislease.New(t.Context(), client, redislease.WithKey(key))
	require.NoError(t, err)
	return store
}

func TestConformance(t *testing.T) {
	leasetest.Run(t, func(t *testing.T) func() lease.Store {
		key := testkv.RedisKey(t)
		return func() lease.Store { return open(t, testkv.Redis(t), key) }
	})
}

func TestConformanceOnACluster(t *testing.T) {
	t.Parallel()
	addresses := testkv.StartCluster(t)
	leasetest.Run(t, func(t *testing.T) func() lease.Store {
		key := rand.Text()
		return func() lease.Store {
			client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: addresses, RouteRandomly: true})
			t.Cleanup(func() { _ = client.Close() })
			return open(t, client, key)
		}
	})
}

func TestFormat1(t *testing.T) {
	client, old, fresh := testkv.Redis(t), testkv.RedisKey(t), testkv.RedisKey(t)
	fields := map[string]string{"space": testkv.Format1Space, "worker:7": testkv.Format1Worker}
	require.NoError(t, client.HSet(t.Context(), old, fields).Err())
	testkv.CheckFormat1(t, open(t, client, old), open(t, client, fresh))
	assert.Equal(t, fields, client.HGetAll(t.Context(), fresh).Val())
	assert.Equal(t, "gormflake:leases", redislease.DefaultKey)
}

func TestForeignValuesAreNeverTakenForAbsentRecords(t *testing.T) {
	client, key := testkv.Redis(t), testkv.RedisKey(t)
	store := open(t, client, key)
	for _, value := range []string{"", "7", `{"version":0}`} {
		require.NoError(t, client.HSet(t.Context(), key, "worker:1", value).Err())
		_, err := store.Worker(t.Context(), 1)
		assert.ErrorContains(t, err, "not a gormflake record")
		assert.ErrorContains(t, store.SwapWorker(t.Context(), 0, lease.Worker{ID: 1, Version: 1}),
			"not a gormflake record")
		assert.Equal(t, value, client.HGet(t.Context(), key, "worker:1").Val())
	}
}

func TestAHolderCannotPassForAVersion(t *testing.T) {
	store := open(t, testkv.Redis(t), testkv.RedisKey(t))
	require.NoError(t, store.SwapWorker(t.Context(), 0, lease.Worker{Holder: `,"version":9`, Version: 1}))
	assert.ErrorIs(t, store.SwapWorker(t.Context(), 9, lease.Worker{Version: 10}), lease.ErrConflict)
	assert.NoError(t, store.SwapWorker(t.Context(), 1, lease.Worker{Version: 2}))
}

// lossy is a connection that drops one reply when it is told to.
type lossy struct {
	net.Conn
	lose *atomic.Bool
}

func (c lossy) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.lose.Swap(false) {
		return 0, io.EOF
	}
	return n, err
}

func TestASwapWhoseReplyIsLostIsNotAConflict(t *testing.T) {
	var lose atomic.Bool
	client := redis.NewClient(&redis.Options{Addr: testkv.StartRedis(t).Addr, Protocol: 2,
		Dialer: func(_ context.Context, network, address string) (net.Conn, error) {
			conn, err := net.Dial(network, address)
			return lossy{conn, &lose}, err
		}})
	defer client.Close()
	store, written := open(t, client, "leases"), lease.Worker{ID: 1, Ceiling: 5, Version: 1}
	lose.Store(true)
	err := store.SwapWorker(t.Context(), 0, written)
	assert.ErrorContains(t, err, "the first may have taken effect")
	assert.NotErrorIs(t, err, lease.ErrConflict)
	read, err := store.Worker(t.Context(), 1)
	require.NoError(t, err)
	assert.Equal(t, written, read)
}

func TestRecordsSurviveACrash(t *testing.T) {
	t.Parallel()
	server := testkv.StartRedis(t)
	store, written := open(t, server.Client, "leases"), lease.Worker{ID: 1, Ceiling: 5, Version: 1}
	require.NoError(t, store.SwapWorker(t.Context(), 0, written))
	server.Kill()
	server.Start()
	read, err := store.Worker(t.Context(), 1)
	require.NoError(t, err)
	assert.Equal(t, written, read)

	require.NoError(t, server.Close())
	_, err = store.Now(t.Context())
	assert.ErrorIs(t, err, lease.ErrClosed)
}

func TestWarnsOfSettingsThatLoseWrites(t *testing.T) {
	t.Parallel()
	for warning, args := range map[string][]string{
		"":                                nil,
		"appendonly is off":               {"--appendonly", "no"},
		"appendfsync is everysec":         {"--appendfsync", "everysec"},
		"no-appendfsync-on-rewrite is on": {"--no-appendfsync-on-rewrite", "yes"},
		"maxmemory-policy is allkeys-lru": {"--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru"},
		"CONFIG GET is refused":           {"--rename-command", "config", ""},
		"INFO is refused":                 {"--rename-command", "info", ""},
	} {
		var log strings.Builder
		_, err := redislease.New(t.Context(), testkv.StartRedis(t, args...).Client,
			redislease.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
		require.NoError(t, err)
		assert.Contains(t, log.String(), warning)
		assert.Equal(t, warning == "", log.Len() == 0, log.String())
	}
}

func TestRefusals(t *testing.T) {
	primary := testkv.StartRedis(t)
	replica := testkv.StartRedis(t, "--replicaof", strings.Replace(primary.Addr, ":", " ", 1))
	ring := redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"one": primary.Addr}})
	defer ring.Close()
	for message, client := range map[string]redis.UniversalClient{
		"is nil": nil, "a Ring": ring, "a replica": replica.Client,
	} {
		_, err := redislease.New(t.Context(), client)
		assert.ErrorContains(t, err, message)
	}
	_, err := redislease.New(t.Context(), primary.Client, redislease.WithKey(""))
	assert.ErrorContains(t, err, "the key is empty")
}
