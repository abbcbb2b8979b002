package snowflake_test

import (
	"context"
	"fmt"
	"log"

	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/snowflake"
)

func Example() {
	ctx := context.Background()
	// A service passes the store from sqllease.New, which other processes share.
	gen, err := snowflake.New(ctx, lease.NewMemory(), snowflake.WithWorker(2, 3))
	if err != nil {
		log.Fatal(err)
	}
	defer gen.Close()

	first, _ := gen.Next(ctx)
	second, _ := gen.Next(ctx)
	parts, _ := gen.Layout().Decode(second)
	fmt.Println(second > first, parts.Worker)
	// Output: true 67
}

func ExampleLayout_Decode() {
	parts, err := snowflake.Twitter().Decode(1050118621198921728)
	fmt.Println(parts.Time, parts.Worker, parts.Sequence, err)
	// Output: 2018-10-10 20:19:24.211 +0000 UTC 347 0 <nil>
}

func ExampleParseLayout() {
	layout, err := snowflake.ParseLayout("default,epoch=2026-01-01,datacenter=2,machine=8")
	fmt.Println(layout, layout.End().Year(), err)
	// Output: epoch=1767225600000,tick=1ms,time=41,datacenter=2,machine=8,sequence=12 2093 <nil>
}

func ExampleGenerator_NextFor() {
	ctx := context.Background()
	layout, _ := snowflake.ParseLayout("default,worker=8,sequence=10,shard=4")
	gen, err := snowflake.New(ctx, lease.NewMemory(), snowflake.WithLayout(layout))
	if err != nil {
		log.Fatal(err)
	}
	defer gen.Close()

	const customer, oldOrder = 1043, 77
	order, _ := gen.NextFor(ctx, customer)
	fmt.Println(order%4, customer%4)
	fmt.Println(gen.CarriesShard(order), gen.CarriesShard(oldOrder))
	// Output:
	// 3 3
	// true false
}
