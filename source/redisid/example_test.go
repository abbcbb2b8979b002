package redisid_test

import (
	"context"
	"fmt"
	"log"

	"github.com/redis/go-redis/v9"

	"github.com/gormflake/gormflake/source/redisid"
)

func ExampleNewCounter() {
	ctx := context.Background()
	client := redis.NewClient(&redis.Options{Addr: "redis.example.com:6379"})
	var highest int64 // from SELECT COALESCE(MAX(number), 0) FROM invoices
	numbers, err := redisid.NewCounter(ctx, client, "invoices", redisid.WithFloor(highest))
	if err != nil {
		log.Fatal(err)
	}
	defer numbers.Close()
	fmt.Println(numbers.Next(ctx))
}
