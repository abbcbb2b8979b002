package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gormflake/gormflake/internal/dsn"
	"github.com/gormflake/gormflake/internal/redisnode"
	"github.com/gormflake/gormflake/lease/redislease"
	"github.com/gormflake/gormflake/lease/zklease"
)

const (
	redisForm      = "redis://[[user]:password@]host[:port][/number][?key=NAME]"
	zooKeeperForm  = "zk://[user:password@]host[:port][,host[:port]...][/path]"
	connectTimeout = 10 * time.Second
)

var remoteScheme = regexp.MustCompile(`(?is)^(rediss?|zk|zookeeper)://(.*)$`)

// splitHosts returns a URL's hosts sorted and with their ports, so that one store has one name.
func splitHosts(rest, defaultPort string) (u *url.URL, hosts []string, err error) {
	u, err = dsn.SplitURL(rest)
	if err != nil {
		return nil, nil, err
	}
	for host := range strings.SplitSeq(u.Host, ",") {
		one := url.URL{Host: host}
		if one.Hostname() == "" {
			return nil, nil, errors.New("a host is missing")
		}
		hosts = append(hosts, net.JoinHostPort(one.Hostname(), cmp.Or(one.Port(), defaultPort)))
	}
	slices.Sort(hosts)
	return u, hosts, nil
}

func openRedis(ctx context.Context, scheme, rest string) (*store, error) {
	malformed := errors.New("the Redis DSN is not " + redisForm + ", or it has an option that go-redis does not know")
	u, hosts, err := splitHosts(rest, "6379")
	if err != nil {
		return nil, malformed
	}
	query := u.Query()
	key := redislease.DefaultKey
	if query.Has("key") {
		key = query.Get("key")
	}
	password, hasPassword := u.User.Password()
	password = cmp.Or(password, query.Get("password"))
	if u.User != nil && !hasPassword && password == "" {
		u.User, password = nil, u.User.Username() // redis://password@host, as redis-cli reads it
	}
	query.Del("key")
	query.Del("password")
	u.Scheme, u.Host, u.RawQuery = scheme, hosts[0], query.Encode()
	options, err := redis.ParseURL(u.String())
	if err != nil { // its text can quote the password
		return nil, malformed
	}
	options.Password, options.ContextTimeoutEnabled = password, true
	name := fmt.Sprintf("%s://%s/%d", scheme, strings.Join(hosts, ","), options.DB)
	if key != redislease.DefaultKey {
		name += "?key=" + key
	}

	redisnode.DiscardLog() // errors are returned too
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	client := newRedisClient(ctx, hosts, options)
	leases, err := redislease.New(ctx, client, redislease.WithKey(key))
	if err != nil {
		_ = client.Close()
		return nil, fmt.Errorf("cannot use %s: %s; check that the server is running, "+
			"and the DSN's address and password", name, strings.TrimPrefix(err.Error(), "redislease: "))
	}
	return &store{Store: leases, name: name, Closer: client}, nil
}

// newRedisClient takes several hosts for a Cluster, and asks a single one whether it is part of one.
func newRedisClient(ctx context.Context, hosts []string, o *redis.Options) redis.UniversalClient {
	if len(hosts) == 1 {
		client := redis.NewClient(o)
		if !strings.Contains(client.Info(ctx, "cluster").Val(), "cluster_enabled:1") {
			return client
		}
		_ = client.Close()
	}
	if o.TLSConfig != nil {
		o.TLSConfig.ServerName = "" // each node has its own
	}
	return redis.NewClusterClient(&redis.ClusterOptions{
		Addrs: hosts, Username: o.Username, Password: o.Password, TLSConfig: o.TLSConfig, Protocol: o.Protocol,
		DialTimeout: o.DialTimeout, ReadTimeout: o.ReadTimeout, WriteTimeout: o.WriteTimeout,
		ContextTimeoutEnabled: true,
	})
}

func openZooKeeper(ctx context.Context, rest string) (*store, error) {
	u, hosts, err := splitHosts(rest, "2181")
	if err != nil || u.RawQuery != "" {
		return nil, errors.New("the ZooKeeper DSN is not " + zooKeeperForm)
	}
	var options []zklease.Option
	if u.User != nil {
		password, _ := u.User.Password()
		options = append(options, zklease.WithDigest(u.User.Username(), password))
	}
	root := cmp.Or(strings.TrimSuffix(u.Path, "/"), "/gormflake")
	leases, err := zklease.Dial(ctx, hosts, root, options...)
	if err != nil {
		return nil, errors.New(strings.TrimPrefix(err.Error(), "zklease: "))
	}
	return &store{Store: leases, name: "zk://" + strings.Join(hosts, ",") + root, Closer: leases}, nil
}
