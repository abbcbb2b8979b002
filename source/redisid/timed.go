package redisid

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gormflake/gormflake/internal/await"
	"github.com/gormflake/gormflake/snowflake"
)

const (
	shardBits, sequenceBits = 12, 10
	timedKey                = "gormflake:shard:"
)

// timedScript counts in positions, 1,024 to the millisecond, which fit Lua's 53
// bits. It takes the count and the highest position that the caller has seen, and
// returns the last position or, negated, how many milliseconds to wait.
//
// Positions never go back, whatever the clock does. debt is how far demand has
// pushed them ahead of it, and is paid off as time passes. So after the hash is
// lost, it is safe to go on from the most that can be owed.
var timedScript = redis.NewScript(`
local count, seen, most = tonumber(ARGV[1]), tonumber(ARGV[2]), 100 * 1024
local time = redis.call('TIME')
local now = (time[1] * 1000 + math.floor(time[2] / 1000)) * 1024
local state = redis.call('HMGET', KEYS[1], 'last', 'clock', 'debt')
local last = math.max(tonumber(state[1] or now + most), now - 1)
if last < seen then return false end
local debt = math.max((state[3] or most) - math.max(now - (state[2] or now), 0), 0)
local wait = math.ceil((debt + count - most) / 1024)
if wait <= 0 then last, debt = last + count, debt + count end
redis.call('HSET', KEYS[1], 'last', last, 'clock', now, 'debt', debt)
if wait > 0 then return -wait end
return last`)

// NewTimed issues IDs in the layout [snowflake.Redis]: 41 bits of the server's
// Unix milliseconds, 12 of the shard and 10 of sequence. A shard, from 0 to 4095,
// gives 1,024 IDs a millisecond, and callers who want more wait outside Redis.
//
// The shard's state is the hash gormflake:shard:N. Never use one shard on two
// independent servers, or here and in the original script at the same time.
// The Source borrows the client.
func NewTimed(ctx context.Context, client redis.UniversalClient, shard int, options ...Option) (*Source, error) {
	c := configure(options)
	switch {
	case shard < 0 || shard >= 1<<shardBits:
		return nil, fmt.Errorf("redisid: the shard is %d, and must be from 0 to %d", shard, 1<<shardBits-1)
	case c.floor != nil:
		return nil, errors.New("redisid: WithFloor is for counters: leave it out")
	}
	s, err := newSource(ctx, client, timedKey+strconv.Itoa(shard), c)
	if err != nil {
		return nil, err
	}
	s.id = func(position int64) int64 {
		return (position>>sequenceBits<<shardBits|int64(shard))<<sequenceBits | position&(1<<sequenceBits-1)
	}
	s.reserve = s.reserveTime
	return s, nil
}

func (s *Source) reserveTime(ctx context.Context, n, seen int64) (int64, error) {
	for {
		last, err := s.run(ctx, timedScript, n, seen)
		switch {
		case errors.Is(err, redis.Nil):
			return 0, fmt.Errorf("%w, and the server's clock is behind IDs already issued: "+
				"correct the clock, or use another shard", ErrLost)
		case err != nil:
			return 0, err
		case last < 0:
			if err := await.Sleep(ctx, time.Duration(-last)*time.Millisecond); err != nil {
				return 0, err
			}
		case last>>sequenceBits >= snowflake.Redis().End().UnixMilli():
			return 0, fmt.Errorf("%w in %d: check the server's clock",
				snowflake.ErrExhausted, snowflake.Redis().End().Year())
		default:
			return last, nil
		}
	}
}
