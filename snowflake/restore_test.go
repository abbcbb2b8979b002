package snowflake_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/testlease"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/snowflake"
)

func TestHolderRewritesWhatARestoreLost(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store, log := newSwappable(), new(logBook)
		g := start(t, store, snowflake.WithFixedWorker(4), snowflake.WithLayout(snowflake.JSSafe()), log.option())
		time.Sleep(time.Minute)
		lost, _ := store.Worker(t.Context(), 4)
		space, _ := store.Space(t.Context())

		store.replace(lease.NewMemory())
		time.Sleep(3 * time.Second)
		rewritten, _ := store.Worker(t.Context(), 4)
		assert.GreaterOrEqual(t, rewritten.Ceiling, lost.Ceiling)
		assert.Greater(t, rewritten.Version, lost.Version)
		again, _ := store.Space(t.Context())
		assert.Equal(t, space, again)
		assert.Contains(t, log.String(), "lost writes")
		assert.WithinDuration(t, time.Now(), decode(t, g, next(t, g)).Time, 10*time.Millisecond)
	})
}

func TestRestoreDoesNotReopenAPredecessorsTicks(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store := newSwappable()
		predecessor := newSwitched(store)
		start(t, predecessor, snowflake.WithFixedWorker(1))
		predecessor.down.Store(true)
		granted, _ := store.Worker(t.Context(), 1)
		g := start(t, store, snowflake.WithFixedWorker(1))
		store.replace(lease.NewMemory())
		time.Sleep(3 * time.Second)
		assert.GreaterOrEqual(t, decode(t, g, next(t, g)).Time.UnixMilli(), granted.Ceiling)
	})
}

// A replica that lost one renewal gives a newcomer the version that the holder expects.
func TestFailoverThatReusesOurVersion(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store, log := newSwappable(), new(logBook)
		g := start(t, store, snowflake.WithFixedWorker(1), log.option())
		replica := testlease.Clone(t, store)
		time.Sleep(2 * time.Second)
		store.replace(replica)
		newcomer := newSwitched(replica)
		start(t, newcomer, snowflake.WithFixedWorker(1))
		newcomer.down.Store(true)
		granted, _ := replica.Worker(t.Context(), 1)

		time.Sleep(2 * time.Second)
		assert.Contains(t, log.String(), "lost writes")
		assert.GreaterOrEqual(t, decode(t, g, next(t, g)).Time.UnixMilli(), granted.Ceiling)
	})
}

func TestCloseRewritesWhatAFailoverLost(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store, log := newSwappable(), new(logBook)
		g := start(t, store, snowflake.WithFixedWorker(1), log.option())
		replica := testlease.Clone(t, store)
		time.Sleep(time.Minute)
		last := decode(t, g, next(t, g))
		store.replace(replica)
		require.NoError(t, g.Close())
		record, _ := replica.Worker(t.Context(), 1)
		assert.Greater(t, record.Ceiling, last.Time.UnixMilli())
		assert.Contains(t, log.String(), "lost writes")
	})
}

func TestAnotherLayoutAfterARestoreStopsRenewal(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store := newSwappable()
		g := start(t, store)
		store.replace(lease.NewMemory())
		start(t, store, snowflake.WithLayout(snowflake.JSSafe()))
		time.Sleep(3 * time.Second)
		require.ErrorContains(t, g.Stats().Err, "restart the process")
	})
}

func TestJoinKeepsAnEmptiedHomeTheHome(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store := newSwappable()
		g := start(t, store)
		store.replace(lease.NewMemory())
		require.NoError(t, g.Join(t.Context(), store))
		time.Sleep(time.Minute)
		require.NoError(t, g.Stats().Err)
	})
}

func TestJoinRefusesACopyOfTheHome(t *testing.T) {
	home := lease.NewMemory()
	start(t, home)
	clone := testlease.Clone(t, home)
	require.ErrorContains(t, start(t, home).Join(t.Context(), clone), "it is a copy")
}

// swappable is a store whose contents a test replaces.
type swappable struct{ current atomic.Pointer[lease.Store] }

func newSwappable() *swappable {
	s := new(swappable)
	s.replace(lease.NewMemory())
	return s
}

func (s *swappable) replace(store lease.Store)                      { s.current.Store(&store) }
func (s *swappable) store() lease.Store                             { return *s.current.Load() }
func (s *swappable) Now(ctx context.Context) (time.Time, error)     { return s.store().Now(ctx) }
func (s *swappable) Space(ctx context.Context) (lease.Space, error) { return s.store().Space(ctx) }

func (s *swappable) Workers(ctx context.Context) ([]lease.Worker, error) {
	return s.store().Workers(ctx)
}

func (s *swappable) Worker(ctx context.Context, id int) (lease.Worker, error) {
	return s.store().Worker(ctx, id)
}

func (s *swappable) SwapWorker(ctx context.Context, old int64, next lease.Worker) error {
	return s.store().SwapWorker(ctx, old, next)
}

func (s *swappable) SwapSpace(ctx context.Context, old int64, next lease.Space) error {
	return s.store().SwapSpace(ctx, old, next)
}
