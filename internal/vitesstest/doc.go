// Package vitesstest tests the plugin, sqlid and the command on a real Vitess. Its tests have the build tag
// vitess, need `scripts/servers start vitess`, and empty that cluster's keyspaces.
package vitesstest
