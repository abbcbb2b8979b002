// Command schemes measures the ID schemes and the service, in the parts "sources", "serve" and "failover".
//
//	go run -C bench ./schemes
//
// It uses SQLite, and each server that a GORMFLAKE_TEST_* variable names; scripts/servers starts them.
package main

import "github.com/gormflake/gormflake/bench/internal/harness"

var parts = []harness.Part{
	{Name: "sources", Measure: measureSources},
	{Name: "serve", Measure: measureServe},
	{Name: "failover", Measure: measureFailover},
}

func main() {
	serveEmptyIfAsked()
	harness.Main(7, parts...)
}
