package promflake_test

import (
	"context"
	"fmt"
	"log"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/promflake"
	"github.com/gormflake/gormflake/snowflake"
)

func ExampleNewCollector() {
	gen, err := snowflake.New(context.Background(), lease.NewMemory()) // or the plugin's Generator()
	if err != nil {
		log.Fatal(err)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(promflake.NewCollector(gen))

	families, err := registry.Gather()
	for _, family := range families {
		fmt.Println(family.GetName())
	}
	fmt.Println(err, gen.Close())
	// Output:
	// gormflake_lease_age_seconds
	// gormflake_lease_ok
	// gormflake_renewal_failures_total
	// gormflake_reserve_left
	// gormflake_ticks_borrowed_total
	// gormflake_wait_seconds_total
	// gormflake_waits_total
	// gormflake_worker
	// <nil> <nil>
}
