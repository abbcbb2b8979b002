// Package onlinetest has only tests: those of online migration, through the API of package migrate.
// Run them under the race detector after a change to a migration's goroutines, since CI cannot afford that.
package onlinetest
