// Command bench measures gormflake beside its peers, in the parts "generator", "shards", "create", "function",
// "tables" and "verify". The contenders of each table take turns, so that a busy moment of the machine hits them all.
//
//	go run -C bench .
//
// It measures Create, `apply --all` and `verify` on SQLite. It measures those and gormflake_next() on each server
// that a GORMFLAKE_TEST_* variable names; scripts/servers starts them.
package main

import "github.com/gormflake/gormflake/bench/internal/harness"

var parts = []harness.Part{
	{Name: "generator", Measure: measureGenerators},
	{Name: "shards", Measure: measureShardBits},
	{Name: "create", Measure: measureCreate},
	{Name: "function", Measure: measureFunction},
	{Name: "tables", Measure: measureTables},
	{Name: "verify", Measure: measureVerify},
}

func main() { harness.Main(7, parts...) }
