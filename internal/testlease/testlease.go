// Package testlease holds what tests of several packages do to lease stores.
package testlease

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/lease"
)

// Clone copies a store's records into memory, as a backup or a replica would.
func Clone(t testing.TB, from lease.Store) lease.Store {
	t.Helper()
	to := lease.NewMemory()
	space, err := from.Space(t.Context())
	require.NoError(t, err)
	require.NoError(t, to.SwapSpace(t.Context(), 0, space))
	workers, err := from.Workers(t.Context())
	require.NoError(t, err)
	for _, w := range workers {
		require.NoError(t, to.SwapWorker(t.Context(), 0, w))
	}
	return to
}
