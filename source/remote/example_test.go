package remote_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"

	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/server"
	"github.com/gormflake/gormflake/source/remote"
)

func Example() {
	ctx := context.Background()
	// This stands for `gormflake serve`.
	service, err := server.New(ctx, lease.NewMemory())
	if err != nil {
		log.Panic(err)
	}
	defer service.Close()
	web := httptest.NewServer(service)
	defer web.Close()

	ids, err := remote.New([]string{web.URL})
	if err != nil {
		log.Panic(err)
	}
	defer ids.Close()
	first, _ := ids.Next(ctx)
	second, err := ids.Next(ctx)
	fmt.Println(second > first, err)
	// Output: true <nil>
}
