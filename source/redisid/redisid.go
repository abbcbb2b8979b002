// Package redisid draws IDs from Redis, on one server or on a Cluster: from a
// counter ([NewCounter]), or from the server's clock ([NewTimed]).
//
// Each request is one short script on one declared key. It never loops, and is
// sent again if the server has flushed its scripts.
//
// No ID repeats as long as Redis keeps what it acknowledged, which takes the
// same settings as package redislease. The constructors warn of what they find
// otherwise, and a Source that sees Redis forget returns [ErrLost].
package redisid

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gormflake/gormflake/internal/await"
	"github.com/gormflake/gormflake/internal/redisnode"
)

// ErrLost means that the key is missing or has gone back, so that IDs would repeat.
var ErrLost = errors.New("the counter is missing or went back")

const (
	// maxBatch is how many IDs one request draws.
	maxBatch = 1 << 14
	// requestTimeout bounds a client that has no timeouts of its own.
	requestTimeout = 10 * time.Second
)

// Option configures a Source.
type Option func(*config)

type config struct {
	floor  *int64
	logger *slog.Logger
}

// WithFloor creates a counter, or raises it, so that every ID is above highest.
// Pass the highest ID in use, as read from the table: with a constant, a counter
// that was lost starts there again. [NewTimed] refuses this option.
func WithFloor(highest int64) Option { return func(c *config) { c.floor = &highest } }

// WithLogger sets where the warning about durability goes. The default is [slog.Default].
func WithLogger(logger *slog.Logger) Option {
	return func(c *config) { c.logger = cmp.Or(logger, c.logger) }
}

func configure(options []Option) config {
	c := config{logger: slog.Default()}
	for _, option := range options {
		option(&c)
	}
	return c
}

// Source issues IDs that rise across all its users. It is safe for concurrent use.
type Source struct {
	client redis.UniversalClient
	key    string
	// reserve takes n consecutive positions above seen, and returns the last.
	reserve func(ctx context.Context, n, seen int64) (last int64, err error)
	id      func(position int64) int64
	seen    atomic.Int64 // the highest position that Redis has given us
	closed  atomic.Bool
}

func newSource(ctx context.Context, client redis.UniversalClient, key string, c config) (*Source, error) {
	if err := redisnode.Check(ctx, client, key, c.logger); err != nil {
		return nil, fmt.Errorf("redisid: %w", err)
	}
	return &Source{client: client, key: key}, nil
}

// Next returns one ID, for one round trip.
func (s *Source) Next(ctx context.Context) (int64, error) {
	var id [1]int64
	if err := s.Fill(ctx, id[:]); err != nil {
		return 0, err
	}
	return id[0], nil
}

// Fill sets ids to rising IDs, with one round trip for each 16,384.
// After an error, use none of them.
func (s *Source) Fill(ctx context.Context, ids []int64) error {
	for batch := range slices.Chunk(ids, maxBatch) {
		last, err := s.draw(ctx, int64(len(batch)))
		if err != nil {
			return err
		}
		for i := range batch {
			batch[i] = s.id(last - int64(len(batch)-1-i))
		}
	}
	return nil
}

// Close makes further calls fail. It leaves the client open.
func (s *Source) Close() error {
	s.closed.Store(true)
	return nil
}

func (s *Source) draw(ctx context.Context, n int64) (last int64, err error) {
	if s.closed.Load() {
		return 0, errors.New("redisid: the source is closed")
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	seen := s.seen.Load()
	if last, err = s.reserve(ctx, n, seen); err != nil {
		return 0, fmt.Errorf("redisid: key %s: %w", s.key, err)
	}
	for seen < last && !s.seen.CompareAndSwap(seen, last) {
		seen = s.seen.Load()
	}
	return last, nil
}

// run returns a script's number. A client heeds deadlines only if it was told to.
func (s *Source) run(ctx context.Context, script *redis.Script, args ...any) (int64, error) {
	return await.Call(ctx, func() (int64, error) { return script.Run(ctx, s.client, []string{s.key}, args...).Int64() })
}
