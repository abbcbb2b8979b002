package zklease_test

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/gormflake/gormflake/internal/testkv"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/lease/leasetest"
	"github.com/gormflake/gormflake/lease/zklease"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func dial(t *testing.T, z *testkv.ZooKeeper, below string, options ...zklease.Option) *zklease.Store {
	t.Helper()
	store, err := zklease.Dial(t.Context(), z.Servers, z.Root+below, options...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func TestConformance(t *testing.T) {
	leasetest.Run(t, func(t *testing.T) func() lease.Store {
		z := testkv.NewZooKeeper(t)
		return func() lease.Store { return dial(t, z, "/deep/root") }
	})
}

func TestFormat1(t *testing.T) {
	z := testkv.NewZooKeeper(t)
	nodes := [][2]string{
		{"", ""}, {"/clock", ""}, {"/workers", ""},
		{"/workers/7", testkv.Format1Worker}, {"/space", testkv.Format1Space},
	}
	for _, node := range nodes {
		_, err := z.Create(z.Root+node[0], []byte(node[1]), 0, zk.WorldACL(zk.PermAll))
		require.NoError(t, err)
	}
	testkv.CheckFormat1(t, dial(t, z, ""), dial(t, z, "/new"))
	for _, node := range nodes {
		data, stat, err := z.Get(z.Root + "/new" + node[0])
		require.NoError(t, err)
		assert.Equal(t, node[1], string(data))
		assert.Zero(t, stat.EphemeralOwner)
	}
}

func TestTheClockIsTheServers(t *testing.T) {
	z := testkv.NewZooKeeper(t)
	store := dial(t, z, "")
	_, err := store.Now(t.Context())
	require.NoError(t, err)
	found, _, err := z.Exists(z.Root)
	require.NoError(t, err)
	assert.False(t, found, "reading creates nothing")

	require.NoError(t, store.SwapSpace(t.Context(), 0, lease.Space{Version: 1}))
	now, err := store.Now(t.Context())
	require.NoError(t, err)
	_, stat, err := z.Get(z.Root + "/clock")
	require.NoError(t, err)
	assert.Equal(t, time.UnixMilli(stat.Mtime), now)
}

func TestAnEmptiedNodeIsNeverTakenForAnAbsentRecord(t *testing.T) {
	z := testkv.NewZooKeeper(t)
	store := dial(t, z, "")
	require.NoError(t, store.SwapWorker(t.Context(), 0, lease.Worker{ID: 1, Version: 1}))
	_, err := z.Set(z.Root+"/workers/1", nil, -1)
	require.NoError(t, err)
	_, err = store.Worker(t.Context(), 1)
	assert.ErrorContains(t, err, "not a gormflake record")
	_, err = store.Workers(t.Context())
	assert.ErrorContains(t, err, "not a gormflake record")
}

func TestDigestHoldsAcrossAReconnection(t *testing.T) {
	z := testkv.NewZooKeeper(t)
	var latest atomic.Value
	store := dial(t, z, "", zklease.WithDigest(testkv.User, testkv.Password),
		zklease.WithDialer(func(network, address string, timeout time.Duration) (net.Conn, error) {
			conn, err := net.DialTimeout(network, address, timeout)
			if err == nil {
				latest.Store(conn)
			}
			return conn, err
		}))
	require.NoError(t, store.SwapSpace(t.Context(), 0, lease.Space{Version: 1}))
	_, err := dial(t, z, "").Space(t.Context())
	assert.ErrorContains(t, err, "give the user and password")

	require.NoError(t, latest.Load().(net.Conn).Close())
	require.Eventually(t, func() bool {
		space, err := store.Space(t.Context())
		return assert.NotErrorIs(t, err, lease.ErrClosed) && err == nil && space.Version == 1
	}, 30*time.Second, 10*time.Millisecond)

	require.NoError(t, store.Close())
	_, err = store.Now(t.Context())
	assert.ErrorIs(t, err, lease.ErrClosed)
}

func TestRefusals(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close()
		}
	}()
	hangsUp := []string{listener.Addr().String()}
	for _, root := range []string{"", "/", "leases", "/a/../b", "/a/"} {
		_, err := zklease.Dial(t.Context(), hangsUp, root)
		assert.ErrorContains(t, err, "is not a path")
	}
	_, err = zklease.Dial(t.Context(), nil, "/leases")
	assert.ErrorContains(t, err, "address is missing")
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err = zklease.Dial(ctx, hangsUp, "/leases")
	assert.ErrorContains(t, err, "check the addresses")
}
