package redisid_test

import (
	"log/slog"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/sourcetest"
	"github.com/gormflake/gormflake/internal/testkv"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/source/redisid"
)

const shardKey = "gormflake:shard:7"

func counter(t *testing.T, client redis.UniversalClient, key string, options ...redisid.Option) *redisid.Source {
	t.Helper()
	source, err := redisid.NewCounter(t.Context(), client, key, options...)
	require.NoError(t, err)
	return source
}

func timed(t *testing.T, client redis.UniversalClient, shard int) *redisid.Source {
	t.Helper()
	source, err := redisid.NewTimed(t.Context(), client, shard)
	require.NoError(t, err)
	return source
}

// kinds open a source of each kind. Different numbers give different keys.
var kinds = map[string]func(t *testing.T, client redis.UniversalClient, n int) *redisid.Source{
	"timed": timed,
	"counter": func(t *testing.T, client redis.UniversalClient, n int) *redisid.Source {
		return counter(t, client, strconv.Itoa(n), redisid.WithFloor(int64(n)<<40))
	},
}

func TestConformance(t *testing.T) {
	for name, open := range kinds {
		t.Run(name, func(t *testing.T) {
			sourcetest.Run(t, sourcetest.Subject{
				Create: func(t *testing.T) (string, func() func()) {
					server := testkv.StartRedis(t)
					return server.Addr, func() func() {
						require.NoError(t, server.Do(t.Context(), "client", "pause", 60_000, "write").Err())
						return func() { require.NoError(t, server.ClientUnpause(t.Context()).Err()) }
					}
				},
				Open: func(t *testing.T, address string) sourcetest.Source {
					client := redis.NewClient(&redis.Options{Addr: address})
					t.Cleanup(func() { _ = client.Close() })
					return open(t, client, 7)
				},
			})
		})
	}
}

func TestCluster(t *testing.T) {
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: testkv.StartCluster(t), RouteRandomly: true})
	defer client.Close()
	for _, open := range kinds {
		var ids []int64
		for n := range 8 { // on both nodes
			ids = append(ids, sourcetest.Take(t, open(t, client, n), 10)...)
		}
		sourcetest.RequireUnique(t, ids)
	}
}

func TestSurvivesAScriptFlushAndACrash(t *testing.T) {
	server := testkv.StartRedis(t)
	for _, open := range kinds {
		source := open(t, server.Client, 7)
		ids := sourcetest.Take(t, source, 5)
		require.NoError(t, server.ScriptFlush(t.Context()).Err())
		ids = append(ids, sourcetest.Take(t, source, 5)...)
		server.Kill()
		server.Start()
		assert.IsIncreasing(t, append(ids, sourcetest.Take(t, source, 5)...))
	}
}

func TestWarnsOfSettingsThatLoseWrites(t *testing.T) {
	var log strings.Builder
	counter(t, testkv.StartRedis(t, "--appendonly", "no").Client, "n", redisid.WithFloor(0), redisid.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	assert.Contains(t, log.String(), "appendonly is off")
}

func TestACounterIsSharedWithINCRAndExactIn64Bits(t *testing.T) {
	client, key := testkv.Redis(t), testkv.RedisKey(t)
	source := counter(t, client, key, redisid.WithFloor(1<<53))
	assert.Equal(t, []int64{1<<53 + 1, 1<<53 + 2}, sourcetest.Take(t, source, 2))
	assert.EqualValues(t, 1<<53+3, client.Incr(t.Context(), key).Val())
	assert.EqualValues(t, 1<<53+4, sourcetest.Take(t, counter(t, client, key, redisid.WithFloor(99)), 1)[0], "a floor never lowers")

	assert.EqualValues(t, math.MaxInt64, sourcetest.Take(t, counter(t, client, key, redisid.WithFloor(math.MaxInt64-1)), 1)[0])
	_, err := source.Next(t.Context())
	assert.ErrorContains(t, err, "overflow")
}

func TestALostCounterIsAnError(t *testing.T) {
	ctx, client, key := t.Context(), testkv.Redis(t), testkv.RedisKey(t)
	source := counter(t, client, key, redisid.WithFloor(0))
	assert.EqualValues(t, 100, sourcetest.Take(t, source, 100)[99])

	client.Del(ctx, key)
	_, err := source.Next(ctx)
	assert.ErrorIs(t, err, redisid.ErrLost)
	_, err = redisid.NewCounter(ctx, client, key)
	assert.ErrorIs(t, err, redisid.ErrLost)
	assert.Zero(t, client.Exists(ctx, key).Val())

	client.Set(ctx, key, 99, 0)
	for range 3 {
		assert.ErrorIs(t, source.Fill(ctx, make([]int64, 10)), redisid.ErrLost)
	}
	client.Set(ctx, key, 500, 0)
	assert.EqualValues(t, 501, sourcetest.Take(t, source, 1)[0])
}

func TestRefusals(t *testing.T) {
	ctx, client, key := t.Context(), testkv.Redis(t), testkv.RedisKey(t)
	refused := func(message string) func(*redisid.Source, error) {
		return func(_ *redisid.Source, err error) { assert.ErrorContains(t, err, message) }
	}
	refused("the key is empty")(redisid.NewCounter(ctx, client, ""))
	refused("the floor is -1")(redisid.NewCounter(ctx, client, key, redisid.WithFloor(-1)))
	refused("the shard is 4096")(redisid.NewTimed(ctx, client, 4096))
	refused("WithFloor is for counters")(redisid.NewTimed(ctx, client, 1, redisid.WithFloor(1)))
	client.Set(ctx, key, 5, time.Hour)
	refused("it has an expiry")(redisid.NewCounter(ctx, client, key))
	client.Set(ctx, key, "text", 0)
	refused("other than a counter")(redisid.NewCounter(ctx, client, key, redisid.WithFloor(1_000_000)))
	assert.Equal(t, "text", client.Get(ctx, key).Val())
}

func decode(t *testing.T, id int64) snowflake.Parts {
	parts, err := snowflake.Redis().Decode(id)
	require.NoError(t, err)
	return parts
}

func TestTimedIDsStayNearTheClockAndSurviveALostHash(t *testing.T) {
	server := testkv.StartRedis(t)
	start := time.Now().Truncate(time.Millisecond)
	ids := sourcetest.Take(t, timed(t, server.Client, 7), 500_000)
	last := decode(t, ids[len(ids)-1])
	assert.Equal(t, 7, last.Worker)
	assert.WithinRange(t, last.Time, start, time.Now().Add(101*time.Millisecond))

	require.NoError(t, server.FlushAll(t.Context()).Err())
	assert.Greater(t, sourcetest.Take(t, timed(t, server.Client, 7), 1)[0], ids[len(ids)-1])
}

// The hash is one that a server wrote before its clock stepped back an hour.
// It is also the stored format, which later releases must go on from.
func TestTimedIDsSurviveTheClockSteppingBack(t *testing.T) {
	ctx, server := t.Context(), testkv.StartRedis(t)
	then := time.Now().Add(time.Hour).UnixMilli()
	require.NoError(t, server.HSet(ctx, shardKey, "last", then*1024+1022, "clock", then*1024, "debt", 102_400).Err())
	source := timed(t, server.Client, 7)
	assert.Equal(t, []int64{then<<22 | 7<<10 | 1023, (then+1)<<22 | 7<<10}, sourcetest.Take(t, source, 2))
	assert.IsIncreasing(t, sourcetest.Take(t, source, 50_000))

	require.NoError(t, server.Del(ctx, shardKey).Err())
	_, err := source.Next(ctx)
	assert.ErrorIs(t, err, redisid.ErrLost)

	require.NoError(t, server.HSet(ctx, shardKey, "last", snowflake.Redis().End().UnixMilli()*1024).Err())
	_, err = source.Next(ctx)
	assert.ErrorIs(t, err, snowflake.ErrExhausted)
}
