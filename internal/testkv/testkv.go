// Package testkv gives each test a place of its own on the Redis and ZooKeeper
// servers that the GORMFLAKE_TEST_* variables name.
package testkv

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"log"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/redisnode"
	"github.com/gormflake/gormflake/internal/testdb"
)

func init() { redisnode.DiscardLog() } // tests stop servers on purpose

func newName() string { return "gormflake_test_" + rand.Text()[:12] }

// Redis connects to the shared server until the test ends.
func Redis(t testing.TB) *redis.Client {
	t.Helper()
	options, err := redis.ParseURL(testdb.Env(t, "redis"))
	require.NoError(t, err)
	client := redis.NewClient(options)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// RedisKey returns a new name. The keys that contain it are deleted from the
// shared server when the test ends.
func RedisKey(t testing.TB) string {
	t.Helper()
	client, name := Redis(t), newName()
	t.Cleanup(func() {
		ctx := context.Background()
		for _, key := range client.Keys(ctx, "*"+name+"*").Val() {
			require.NoError(t, client.Del(ctx, key).Err())
		}
	})
	return name
}

// ZooKeeper is a root path that does not exist yet, and is deleted when its test ends.
type ZooKeeper struct {
	// Conn is authenticated as User, with Password.
	*zk.Conn
	Servers []string
	Root    string
}

// The digest credentials of [ZooKeeper.Conn].
const (
	User     = "app"
	Password = "s3cret"
)

// NewZooKeeper connects to the shared server.
func NewZooKeeper(t testing.TB) *ZooKeeper {
	t.Helper()
	servers := strings.TrimPrefix(testdb.Env(t, "zookeeper"), "zk://")
	z := &ZooKeeper{Servers: strings.Split(servers, ","), Root: "/" + newName()}
	var err error
	z.Conn, _, err = zk.Connect(z.Servers, time.Minute, zk.WithLogger(log.New(io.Discard, "", 0)))
	require.NoError(t, err)
	require.NoError(t, z.AddAuth("digest", []byte(User+":"+Password)))
	t.Cleanup(func() {
		defer z.Close()
		require.NoError(t, z.Remove(z.Root))
	})
	return z
}

// URL is the root as the command takes it.
func (z *ZooKeeper) URL() string { return "zk://" + strings.Join(z.Servers, ",") + z.Root }

// Remove deletes a node and all below it.
func (z *ZooKeeper) Remove(node string) error {
	children, _, err := z.Children(node)
	if errors.Is(err, zk.ErrNoNode) {
		return nil
	}
	for _, child := range children {
		err = errors.Join(err, z.Remove(node+"/"+child))
	}
	return errors.Join(err, z.Delete(node, -1))
}
