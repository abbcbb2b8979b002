package cache

import (
	"context"

	"github.com/gormflake/gormflake"
	"github.com/redis/go-redis/v9"
)

type userKey struct{}

type hash struct {
	ID gormflake.SnowflakeID `redis:"id"`
}

func put(ctx context.Context, r *redis.Client, value any) { r.Set(ctx, "key", value, 0) }

func Remember(ctx context.Context, r *redis.Client, id gormflake.SnowflakeID) {
	put(ctx, r, id) // want `go-redis can neither write nor scan it: pass int64\(id\)`
	put(ctx, r, int64(id))
	r.Set(ctx, id.String(), id.String(), 0)
	r.HSet(ctx, "key", map[string]any{"id": id}) // want `go-redis`
	r.HSet(ctx, "key", hash{id})                 // want `ID holds a gormflake.SnowflakeID`
	r.ZAdd(ctx, "key", redis.Z{
		Score:  float64(id), // want `turns a snowflake into float64`
		Member: id,          // want `go-redis`
	})
	r.Get(ctx, "key").Scan(&id)                 // want `use int64 in its place`
	ctx = context.WithValue(ctx, userKey{}, id) // want `panics on it`
	_ = ctx.Value(userKey{}).(int64)

	_ = int32(id) //gormflake:ignore only the low bits are wanted
	_ = int32(id) // want `into int32`
	//gormflake:ignore only the low bits are wanted
	_ = int32(id)
}
