package snowflake_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/snowflake"
)

var (
	today   = time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC)
	errDown = errors.New("the store is down")
	quiet   = snowflake.WithLogger(slog.New(slog.DiscardHandler))
)

// bubble runs a test on a fake clock, which starts before every epoch.
func bubble(t *testing.T, test func(t *testing.T)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(today))
		test(t)
	})
}

// request is a call to a store. apply performs it and keeps its result.
type request struct {
	name  string
	apply func() error
}

// network stands between a generator and its store.
type network struct {
	lease.Store
	carry  func(context.Context, request) error
	offset *atomic.Int64 // of the store's clock
}

func carried[T any](ctx context.Context, n *network, name string, call func(context.Context) (T, error)) (T, error) {
	result := make(chan T, 1) // the request may be applied after its caller has left
	err := n.carry(ctx, request{name, func() error {
		value, err := call(context.Background())
		result <- value
		return err
	}})
	if err != nil {
		return *new(T), err
	}
	return <-result, nil
}

func (n *network) Now(ctx context.Context) (time.Time, error) {
	return carried(ctx, n, "Now", func(context.Context) (time.Time, error) {
		return time.Now().Add(time.Duration(n.offset.Load())), nil
	})
}

func (n *network) Workers(ctx context.Context) ([]lease.Worker, error) {
	return carried(ctx, n, "Workers", n.Store.Workers)
}

func (n *network) Worker(ctx context.Context, id int) (lease.Worker, error) {
	return carried(ctx, n, "Worker", func(ctx context.Context) (lease.Worker, error) { return n.Store.Worker(ctx, id) })
}

func (n *network) Space(ctx context.Context) (lease.Space, error) {
	return carried(ctx, n, "Space", n.Store.Space)
}

func (n *network) SwapWorker(ctx context.Context, old int64, next lease.Worker) error {
	return n.carry(ctx, request{"SwapWorker", func() error {
		return n.Store.SwapWorker(context.Background(), old, next)
	}})
}

func (n *network) SwapSpace(ctx context.Context, old int64, next lease.Space) error {
	return n.carry(ctx, request{"SwapSpace", func() error {
		return n.Store.SwapSpace(context.Background(), old, next)
	}})
}

// switched is a store that can be cut off, and whose clock can be set.
type switched struct {
	network
	down atomic.Bool
}

func newSwitched(store lease.Store) *switched {
	s := new(switched)
	s.network = network{Store: store, offset: new(atomic.Int64), carry: func(_ context.Context, r request) error {
		if s.down.Load() {
			return errDown
		}
		return r.apply()
	}}
	return s
}

func start(t *testing.T, store lease.Store, options ...snowflake.Option) *snowflake.Generator {
	t.Helper()
	g, err := snowflake.New(t.Context(), store, append([]snowflake.Option{quiet}, options...)...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = g.Close() })
	return g
}

func next(t *testing.T, g *snowflake.Generator) int64 {
	t.Helper()
	id, err := g.Next(t.Context())
	require.NoError(t, err)
	return id
}

func fill(t *testing.T, g *snowflake.Generator, n int) []int64 {
	t.Helper()
	ids := make([]int64, n)
	require.NoError(t, g.Fill(t.Context(), ids))
	return ids
}

func decode(t *testing.T, g *snowflake.Generator, id int64) snowflake.Parts {
	t.Helper()
	parts, err := g.Layout().Decode(id)
	require.NoError(t, err)
	return parts
}

func requireRising(t *testing.T, ids ...int64) {
	t.Helper()
	for i := 1; i < len(ids); i++ {
		if ids[i] <= ids[i-1] {
			t.Fatalf("ID %d at position %d follows %d", ids[i], i, ids[i-1])
		}
	}
}

// logBook collects a generator's log.
type logBook struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBook) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBook) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func (b *logBook) option() snowflake.Option {
	return snowflake.WithLogger(slog.New(slog.NewTextHandler(b, nil)))
}
