package redisnode

import (
	"context"

	"github.com/redis/go-redis/v9"
)

// DiscardLog silences go-redis in the whole process, so only a program may call it, never a library.
func DiscardLog() { redis.SetLogger(discard{}) }

type discard struct{}

func (discard) Printf(context.Context, string, ...any) {}
