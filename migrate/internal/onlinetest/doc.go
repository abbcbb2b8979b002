// Package onlinetest has only tests: those of online migration, through the API of
// package migrate. They reach a migration's goroutines, so CI also runs this package
// under the race detector, which it cannot afford for the tests in package migrate.
package onlinetest
