package space_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/space"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/snowflake"
)

func reserve(t *testing.T, store lease.Store, holder string) int {
	t.Helper()
	worker, err := space.Reserve(t.Context(), store, snowflake.Default(), holder)
	require.NoError(t, err)
	return worker
}

func TestReserveTakesTheHighestFreeWorkerOnce(t *testing.T) {
	home := fresh("home")
	mustUnite(t, 0, nil, home)
	assert.Equal(t, 1023, reserve(t, home.Store, "a"))
	assert.True(t, record(t, home).Sealed)

	generator(t, home, snowflake.WithFixedWorker(1022))
	released := lease.Worker{ID: 1021, Ceiling: time.Now().Add(time.Minute).UnixMilli(), Version: 1}
	lapsed := lease.Worker{ID: 1020, Ceiling: time.Now().Add(-time.Minute).UnixMilli(), Holder: "dead", Version: 1}
	require.NoError(t, home.Store.SwapWorker(t.Context(), 0, released))
	require.NoError(t, home.Store.SwapWorker(t.Context(), 0, lapsed))
	assert.Equal(t, 1020, reserve(t, home.Store, "b"))
	assert.Equal(t, 1023, reserve(t, home.Store, "a"))
}

func TestReserveLeavesWorker0(t *testing.T) {
	layout, store := snowflake.Default(), lease.NewMemory()
	layout.DatacenterBits, layout.MachineBits = 0, 1
	_, err := space.Reserve(t.Context(), store, layout, "a")
	require.NoError(t, err)
	_, err = space.Reserve(t.Context(), store, layout, "b")
	assert.ErrorIs(t, err, space.ErrNoSpareWorker)
}

// contested is a store in which a generator takes worker 1023 just before each write.
type contested struct{ lease.Store }

func (s contested) SwapWorker(ctx context.Context, old int64, next lease.Worker) error {
	rival := lease.Worker{ID: 1023, Ceiling: time.Now().Add(time.Minute).UnixMilli(), Holder: "rival", Version: 1}
	_ = s.Store.SwapWorker(ctx, 0, rival) // it conflicts from the second time on
	return s.Store.SwapWorker(ctx, old, next)
}

func TestReserveYieldsToAGeneratorThatCameFirst(t *testing.T) {
	assert.Equal(t, 1022, reserve(t, contested{lease.NewMemory()}, "a"))
}

func TestAReservationMovesWithTheLeases(t *testing.T) {
	database, store := fresh("database"), fresh("store")
	mustUnite(t, 0, nil, database)
	worker := reserve(t, database.Store, "a")
	stands := func(n space.Node, holder string) bool {
		reserved, err := space.StillReserved(t.Context(), n.Store, worker, holder)
		require.NoError(t, err)
		return reserved
	}
	assert.True(t, stands(database, "a"))
	assert.False(t, stands(database, "b"))
	assert.False(t, stands(store, "a"))

	mustUnite(t, 0, &store, database)
	assert.True(t, stands(store, "a"))
	assert.NotEqual(t, worker, reserve(t, store.Store, "b"))
	survey, err := space.Inspect(t.Context(), []space.Node{database}, &store)
	require.NoError(t, err)
	assert.Zero(t, survey.Ceiling, "a reservation is no grant of time")
}
