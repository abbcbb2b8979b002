package remote_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/server"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/source/remote"
)

func TestIDsForShardKeys(t *testing.T) {
	layout, err := snowflake.ParseLayout("default,worker=8,sequence=10,shard=4")
	require.NoError(t, err)
	s, ctx := start(t, lease.NewMemory(), server.WithLayout(layout)), t.Context()
	source := open(t, []string{s.URL})
	ids, keys := make([]int64, 513), make([]int64, 513)
	for i := range keys {
		keys[i] = math.MaxInt64 - 7*int64(i)
	}
	require.NoError(t, source.FillFor(ctx, ids, keys))
	assert.EqualValues(t, 3, s.requests.Load())
	assert.True(t, slices.IsSorted(ids))
	for i, id := range ids {
		require.Equal(t, keys[i]%16, id%16)
	}
	id, err := source.NextFor(ctx, 1043)
	require.NoError(t, err)
	assert.EqualValues(t, 3, id%16)

	require.ErrorContains(t, source.FillFor(ctx, ids, keys[1:]), "one key for each ID")
	_, err = source.NextFor(ctx, -1)
	require.ErrorContains(t, err, "is negative")
	_, err = open(t, []string{s.URL}, remote.WithSegment(tag)).NextFor(ctx, 1)
	require.ErrorContains(t, err, "carry no shard")
	_, err = open(t, []string{start(t, lease.NewMemory()).URL}).NextFor(ctx, 1)
	require.ErrorContains(t, err, "no shard bits")
	require.NoError(t, source.Close())
	_, err = source.NextFor(ctx, 1)
	require.ErrorContains(t, err, "closed")
}
