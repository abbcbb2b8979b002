package snowflake_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/snowflake"
)

func editSpace(t *testing.T, store lease.Store, edit func(*lease.Space)) {
	t.Helper()
	space, err := store.Space(t.Context())
	require.NoError(t, err)
	edit(&space)
	space.Version++
	require.NoError(t, store.SwapSpace(t.Context(), space.Version-1, space))
}

func idAt(t time.Time) int64 {
	id, _ := snowflake.Default().Range(t, t)
	return id
}

func TestRecordedLayoutIsAdoptedAndBinding(t *testing.T) {
	store := lease.NewMemory()
	start(t, store, snowflake.WithLayout(snowflake.JSSafe()))
	assert.Equal(t, snowflake.JSSafe(), start(t, store).Layout())
	_, err := snowflake.New(t.Context(), store, snowflake.WithLayout(snowflake.Default()))
	require.ErrorContains(t, err, "the ID space has the layout "+snowflake.JSSafe().String())

	editSpace(t, store, func(s *lease.Space) { s.Format = lease.Format + 1 })
	_, err = snowflake.New(t.Context(), store)
	require.ErrorContains(t, err, "upgrade gormflake")
}

func TestIDsAreAboveTheFloor(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store := lease.NewMemory()
		running := start(t, store)
		floor := idAt(time.Now().Add(time.Hour)) + 1<<22 - 1
		editSpace(t, store, func(s *lease.Space) { s.Floor = floor })
		assert.Greater(t, next(t, start(t, store)), floor)
		time.Sleep(3 * time.Second)
		assert.Greater(t, next(t, running), floor)
		assert.Equal(t, int64(40_960_000), running.Stats().ReserveLeft)
	})
}

func TestFloorSeenByCheckMaxBindsAtOnce(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store := lease.NewMemory()
		g := start(t, store)
		floor, began := idAt(time.Now().Add(time.Hour)), time.Now()
		editSpace(t, store, func(s *lease.Space) { s.Floor = floor })
		require.NoError(t, g.CheckMax(t.Context(), floor))
		assert.Greater(t, next(t, g), floor)
		assert.Less(t, time.Since(began), 10*time.Millisecond, "on the fake clock")
	})
}

func TestJoin(t *testing.T) {
	home, member := lease.NewMemory(), lease.NewMemory()
	g := start(t, home)
	for _, store := range []lease.Store{home, member, member} {
		require.NoError(t, g.Join(t.Context(), store))
	}
	_, err := snowflake.New(t.Context(), member)
	require.ErrorIs(t, err, snowflake.ErrNotHome)
	require.NoError(t, start(t, home).Join(t.Context(), member))
	require.ErrorContains(t, start(t, lease.NewMemory()).Join(t.Context(), member), "their IDs could collide")
}

func TestCheckMax(t *testing.T) {
	bubble(t, func(t *testing.T) {
		records := lease.NewMemory()
		store := newSwitched(records)
		g := start(t, store)
		require.NoError(t, g.CheckMax(t.Context(), 300_000))
		require.ErrorContains(t, g.CheckMax(t.Context(), idAt(time.Now().Add(time.Minute))), "above every ID")

		var ahead int64
		for range 20 { // a crash loop pushes a fixed worker into the future
			ahead = next(t, start(t, records, snowflake.WithFixedWorker((g.Stats().Worker+1)%1024)))
		}
		require.Greater(t, ahead, idAt(time.Now().Add(3*time.Minute)))
		store.down.Store(true)
		require.NoError(t, g.CheckMax(t.Context(), ahead))
		require.Error(t, g.CheckMax(t.Context(), idAt(time.Now().Add(2*time.Hour))))
		store.down.Store(false)
		require.NoError(t, g.CheckMax(t.Context(), ahead))
		require.Error(t, g.CheckMax(t.Context(), idAt(time.Now().Add(10*time.Minute))))
	})
}
