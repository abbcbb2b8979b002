package redisid

import (
	"context"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"
)

// counterScript takes the count, the highest value that the caller has seen,
// and a floor or "". Values stay text, because Lua's numbers hold only 53 bits.
var counterScript = redis.NewScript(`
local function below(a, b) return #a < #b or #a == #b and a < b end
local value, count, seen, floor = redis.call('GET', KEYS[1]), ARGV[1], ARGV[2], ARGV[3]
if value and not string.match(value, '^%d+$') then
  return redis.error_reply('ERR it holds something other than a counter: choose another key')
end
if redis.call('PTTL', KEYS[1]) >= 0 then
  return redis.error_reply('ERR it has an expiry, after which IDs would repeat: remove that with PERSIST')
end
if floor ~= '' and (not value or below(value, floor)) then
  redis.call('SET', KEYS[1], floor)
elseif not value or below(value, seen) then
  return false
end
redis.call('INCRBY', KEYS[1], count)
return redis.call('GET', KEYS[1])`)

// NewCounter issues the values of the counter at key, which other clients may go
// on using with INCR and INCRBY. The key must exist, unless [WithFloor] is given.
// The Source borrows the client.
func NewCounter(ctx context.Context, client redis.UniversalClient, key string, options ...Option) (*Source, error) {
	c := configure(options)
	switch {
	case key == "":
		return nil, errors.New("redisid: the key is empty: name one")
	case c.floor != nil && *c.floor < 0:
		return nil, fmt.Errorf("redisid: the floor is %d, and must be 0 or more", *c.floor)
	}
	s, err := newSource(ctx, client, key, c)
	if err != nil {
		return nil, err
	}
	s.id = func(position int64) int64 { return position }
	s.reserve = func(ctx context.Context, n, seen int64) (int64, error) {
		floor := ""
		if n == 0 && c.floor != nil { // only at the start
			floor = fmt.Sprint(*c.floor)
		}
		last, err := s.run(ctx, counterScript, n, seen, floor)
		if errors.Is(err, redis.Nil) {
			err = fmt.Errorf("%w: set it to the highest ID in use (0 if there is none), with SET or redisid.WithFloor",
				ErrLost)
		}
		return last, err
	}
	if _, err := s.draw(ctx, 0); err != nil {
		return nil, err
	}
	return s, nil
}
