// Package zklease keeps leases in ZooKeeper.
//
// The records are JSON in the persistent nodes ROOT/space and ROOT/workers/N.
// The first write creates them; reading creates nothing. Nothing is ephemeral
// or watched, so an expired session costs only a reconnection. Every read
// follows a sync, because a follower may be behind.
//
// ZooKeeper tells the time only by stamping a write, so the store's clock is a
// write to the empty node ROOT/clock. Before the first record exists, and for a
// client that may only read, it is the local clock.
//
// No ID repeats as long as the ensemble keeps what it acknowledged, which it
// does unless forceSync is turned off.
package zklease

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/gormflake/gormflake/internal/await"
)

const (
	// A dead server is noticed after two thirds of the session timeout.
	sessionTimeout = 6 * time.Second
	connectTimeout = 10 * time.Second
)

// Option configures a store.
type Option func(*config)

type config struct {
	digest []byte
	dialer zk.Dialer
}

// WithDigest authenticates with the digest scheme. The nodes that the store
// creates are then open to that user alone; by default they are open to all.
func WithDigest(user, password string) Option {
	return func(c *config) { c.digest = []byte(user + ":" + password) }
}

// WithDialer replaces [net.DialTimeout], for example to connect with TLS.
func WithDialer(dial func(network, address string, timeout time.Duration) (net.Conn, error)) Option {
	return func(c *config) { c.dialer = dial }
}

// Store is a lease.Store. It owns its connection, because the client gives the
// same error for a connection that was closed and for one that dropped.
type Store struct {
	conn   *zk.Conn
	events <-chan zk.Event
	root   string
	acl    []zk.ACL
	closed atomic.Bool
}

// Dial connects to one of the servers, each a host or host:port, within ten
// seconds. root is a path such as "/gormflake"; each is an ID space of its own.
func Dial(ctx context.Context, servers []string, root string, options ...Option) (*Store, error) {
	c := config{dialer: net.DialTimeout}
	for _, option := range options {
		option(&c)
	}
	if len(servers) == 0 || slices.Contains(servers, "") {
		return nil, errors.New("zklease: a server's address is missing: give each as host:port")
	}
	if !path.IsAbs(root) || root != path.Clean(root) || root == "/" {
		return nil, fmt.Errorf("zklease: the root %q is not a path like /gormflake", root)
	}
	conn, events, err := zk.Connect(servers, sessionTimeout,
		zk.WithDialer(c.dialer), zk.WithLogger(silent{}), zk.WithHostProvider(new(hosts)))
	if err != nil {
		return nil, fmt.Errorf("zklease: %w", err)
	}
	s := &Store{conn: conn, events: events, root: root, acl: zk.WorldACL(zk.PermAll)}
	if c.digest != nil {
		s.acl = zk.AuthACL(zk.PermAll)
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if _, err = await.Call(ctx, func() (string, error) {
		if c.digest != nil {
			if err := conn.AddAuth("digest", c.digest); err != nil {
				return "", err
			}
		}
		return conn.Sync(root)
	}); err != nil {
		_ = s.Close()
		return nil, fmt.Errorf("zklease: cannot open %s on %s: %w; "+
			"check the addresses, and that the ensemble has a quorum",
			root, strings.Join(servers, ","), err)
	}
	return s, nil
}

// Close ends the connection. Close the generators first, so that they can hand
// their leases back. It is safe to repeat.
func (s *Store) Close() error {
	s.closed.Store(true)
	s.conn.Close()
	// The client closes its events when its goroutines have ended. One that is
	// shaking hands with a silent server takes longer than is worth waiting.
	for limit := time.After(2 * time.Second); ; {
		select {
		case _, open := <-s.events:
			if !open {
				return nil
			}
		case <-limit:
			return nil
		}
	}
}

// silent drops the client's log. Whatever matters comes back as an error.
type silent struct{}

func (silent) Printf(string, ...any) {}

// hosts goes round the servers by name. The client's own provider resolves
// them once, and so loses servers that come back at a new address.
type hosts struct {
	names      []string
	next, sunk int // sunk counts the attempts since the last success
}

func (h *hosts) Init(names []string) error { h.names = names; return nil }
func (h *hosts) Len() int                  { return len(h.names) }
func (h *hosts) Connected()                { h.sunk = 0 }

func (h *hosts) Next() (server string, retryStart bool) {
	retryStart = h.sunk > 0 && h.sunk%len(h.names) == 0
	h.next, h.sunk = (h.next+1)%len(h.names), h.sunk+1
	return h.names[h.next], retryStart
}
