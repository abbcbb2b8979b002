package testkv

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/lease"
)

// Format 1 of the records, as Redis and ZooKeeper hold them. Every later
// release must read these, so never change them: add a format beside them.
const (
	Format1Space = `{"format":1,"id":"SPACE","merged":"A B","layout":"default","floor":"9007199254740993",` +
		`"sealed":true,"role":"home","home":"redis://h:6379/0","slice":2,"slices":3,"version":4}`
	Format1Worker = `{"id":7,"ceiling":1800000000000,"holder":"host pid 1 #X","version":5}`
)

// CheckFormat1 reads a store that holds [Format1Space] and [Format1Worker], and
// writes the same records to an empty one, whose bytes the caller compares.
func CheckFormat1(t *testing.T, filled, empty lease.Store) {
	t.Helper()
	space, err := filled.Space(t.Context())
	require.NoError(t, err)
	assert.Equal(t, lease.Space{
		Format: 1, ID: "SPACE", Merged: "A B", Layout: "default", Floor: 1<<53 + 1, Sealed: true,
		Role: lease.Home, Home: "redis://h:6379/0", Slice: 2, Slices: 3, Version: 4,
	}, space)
	workers, err := filled.Workers(t.Context())
	require.NoError(t, err)
	require.Equal(t, []lease.Worker{{ID: 7, Ceiling: 1_800_000_000_000, Holder: "host pid 1 #X", Version: 5}}, workers)
	require.NoError(t, filled.SwapWorker(t.Context(), 5, lease.Worker{ID: 7, Version: 6}))

	require.NoError(t, empty.SwapSpace(t.Context(), 0, space))
	require.NoError(t, empty.SwapWorker(t.Context(), 0, workers[0]))
}
