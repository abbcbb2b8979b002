package compat

import (
	"context"
	"crypto/rand"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testdb"
)

// go-redis asks for MarshalBinary, which would keep encoding/gob from reading stored IDs.
// So an ID is refused with an error, and is passed as an int64.
func TestRedisTakesIDsAsIntegers(t *testing.T) {
	options, err := redis.ParseURL(testdb.Env(t, "redis"))
	require.NoError(t, err)
	rdb, ctx := redis.NewClient(options), t.Context()
	key, hash := "compat:"+rand.Text(), "compat:"+rand.Text()
	t.Cleanup(func() {
		require.NoError(t, rdb.Del(context.Background(), key, hash).Err())
		require.NoError(t, rdb.Close())
	})

	require.ErrorContains(t, rdb.Set(ctx, key, oddID, 0).Err(), "can't marshal gormflake.SnowflakeID")
	require.NoError(t, rdb.Set(ctx, key, int64(oddID), 0).Err())
	require.Equal(t, oddID.String(), rdb.Get(ctx, key).Val())
	var id gormflake.SnowflakeID
	require.ErrorContains(t, rdb.Get(ctx, key).Scan(&id), "can't unmarshal *gormflake.SnowflakeID")
	require.NoError(t, rdb.Get(ctx, key).Scan((*int64)(&id)))
	require.Equal(t, oddID, id)

	type cached struct {
		ID gormflake.SnowflakeID `redis:"id"`
	}
	require.ErrorContains(t, rdb.HSet(ctx, hash, cached{oddID}).Err(), "can't marshal gormflake.SnowflakeID")
	require.Zero(t, rdb.Exists(ctx, hash).Val())
	require.NoError(t, rdb.HSet(ctx, hash, "id", int64(oddID)).Err())
	var got cached
	require.NoError(t, rdb.HGetAll(ctx, hash).Scan(&got))
	require.Equal(t, oddID, got.ID)
}
