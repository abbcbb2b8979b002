// Package redislease keeps leases in Redis, on one server or on a Cluster.
//
// All records are JSON values in one hash, in the fields "space" and
// "worker:N". The first write creates it; reading creates nothing. Every access
// is a short script, which a client never sends to a replica or answers from a
// cache.
//
// No ID repeats as long as Redis keeps what it acknowledged. That takes
// "appendonly yes", "appendfsync always", an eviction policy that spares keys
// without an expiry, and no failover to a replica that lags. [New] warns of
// what it finds otherwise.
package redislease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gormflake/gormflake/internal/await"
	"github.com/gormflake/gormflake/internal/leasejson"
	"github.com/gormflake/gormflake/internal/redisnode"
	"github.com/gormflake/gormflake/lease"
)

// DefaultKey names the hash, unless [WithKey] does.
const DefaultKey = "gormflake:leases"

const (
	spaceField  = "space"
	workerField = "worker:"

	clockScript = `return redis.call('TIME')`
	getScript   = `return redis.call('HGET', KEYS[1], ARGV[1])`
	listScript  = `return redis.call('HGETALL', KEYS[1])`
	// Versions are compared as text, because Lua's numbers hold only 53 bits.
	swapScript = `
local record = redis.call('HGET', KEYS[1], ARGV[1])
local version = '0'
if record then version = string.match(record, '[{,]%s*"version"%s*:%s*([1-9]%d*)') end
if not version then return redis.error_reply('ERR the value is not a gormflake record') end
if version ~= ARGV[2] then return 0 end
redis.call('HSET', KEYS[1], ARGV[1], ARGV[3])
return 1`
)

// Option configures a store.
type Option func(*store)

// WithKey names the hash. Each key is an ID space of its own.
func WithKey(key string) Option { return func(s *store) { s.key = key } }

// WithLogger sets where the warning about durability goes. The default is [slog.Default].
func WithLogger(logger *slog.Logger) Option {
	return func(s *store) { s.logger = cmp.Or(logger, s.logger) }
}

type store struct {
	client redis.UniversalClient
	key    string
	logger *slog.Logger
}

// New returns the store in the client's Redis. It borrows the client and needs no closing.
func New(ctx context.Context, client redis.UniversalClient, options ...Option) (lease.Store, error) {
	s := &store{client: client, key: DefaultKey, logger: slog.Default()}
	for _, option := range options {
		option(s)
	}
	if s.key == "" {
		return nil, errors.New("redislease: the key is empty: name one, or leave WithKey out")
	}
	if err := redisnode.Check(ctx, client, s.key, s.logger); err != nil {
		return nil, fmt.Errorf("redislease: %w", err)
	}
	return s, nil
}

func eval[T any](ctx context.Context, s *store, result func(*redis.Cmd) (T, error),
	script string, args ...any) (T, error) {
	value, err := await.Call(ctx, func() (T, error) {
		cmd := redis.NewCmd(ctx, append([]any{"eval", script, 1, s.key}, args...)...)
		cmd.SetFirstKeyPos(3)
		cmd.SetErr(s.client.Process(ctx, cmd))
		return result(cmd)
	})
	switch {
	case errors.Is(err, redis.ErrClosed):
		err = lease.ErrClosed
	case err != nil:
		err = fmt.Errorf("redislease: key %s: %w", s.key, err)
	}
	return value, err
}

func (s *store) Now(ctx context.Context) (time.Time, error) {
	parts, err := eval(ctx, s, (*redis.Cmd).Int64Slice, clockScript)
	if err != nil {
		return time.Time{}, err
	}
	return time.Unix(parts[0], parts[1]*1000), nil
}

func (s *store) Workers(ctx context.Context) ([]lease.Worker, error) {
	return eval(ctx, s, func(cmd *redis.Cmd) ([]lease.Worker, error) {
		pairs, err := cmd.StringSlice()
		if err != nil {
			return nil, err
		}
		var values [][]byte
		for i := 0; i+1 < len(pairs); i += 2 {
			if strings.HasPrefix(pairs[i], workerField) {
				values = append(values, []byte(pairs[i+1]))
			}
		}
		return leasejson.Workers(values)
	}, listScript)
}

func get[T lease.Worker | lease.Space](ctx context.Context, s *store, field string, absent T) (T, error) {
	return eval(ctx, s, func(cmd *redis.Cmd) (T, error) {
		switch text, err := cmd.Text(); {
		case errors.Is(err, redis.Nil):
			return absent, nil
		case err != nil:
			return absent, err
		default:
			return leasejson.Decode([]byte(text), absent)
		}
	}, getScript, field)
}

// countedArg is an argument that counts how often the client sends its command.
// Only recent versions of go-redis can be told not to retry one.
type countedArg struct {
	data  []byte
	sends atomic.Int32
}

func (a *countedArg) MarshalBinary() ([]byte, error) {
	a.sends.Add(1)
	return a.data, nil
}

// String is what the client's tracing hooks show.
func (a *countedArg) String() string { return string(a.data) }

func (s *store) swap(ctx context.Context, field string, old int64, data []byte) error {
	record := &countedArg{data: data}
	swapped, err := eval(ctx, s, (*redis.Cmd).Bool, swapScript, field, old, record)
	switch {
	case err != nil || swapped:
		return err
	case record.sends.Load() > 1:
		// The swap may have conflicted with itself, so it must not claim to have changed nothing.
		return fmt.Errorf("redislease: key %s: a write of %s was sent again, and the first may have taken effect: "+
			"check the connection to Redis", s.key, field)
	default:
		return lease.ErrConflict
	}
}

func (s *store) Worker(ctx context.Context, id int) (lease.Worker, error) {
	return get(ctx, s, workerField+strconv.Itoa(id), lease.Worker{ID: id})
}

func (s *store) SwapWorker(ctx context.Context, old int64, next lease.Worker) error {
	return s.swap(ctx, workerField+strconv.Itoa(next.ID), old, leasejson.Encode(next))
}

func (s *store) Space(ctx context.Context) (lease.Space, error) {
	return get(ctx, s, spaceField, lease.Space{})
}

func (s *store) SwapSpace(ctx context.Context, old int64, next lease.Space) error {
	return s.swap(ctx, spaceField, old, leasejson.Encode(next))
}
