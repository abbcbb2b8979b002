// Command bench measures gormflake beside its peers, in the parts "generator" and "create".
// The contenders of each table take turns, so that a busy moment of the machine hits them all.
//
//	go run -C bench .
//
// It measures Create on SQLite, and on each server that a GORMFLAKE_TEST_* variable names; scripts/servers starts them.
package main

import "github.com/gormflake/gormflake/bench/internal/harness"

var parts = []harness.Part{{Name: "generator", Measure: measureGenerators}, {Name: "create", Measure: measureCreate}}

func main() { harness.Main(7, parts...) }
