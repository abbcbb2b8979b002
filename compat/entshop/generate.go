// Package entshop is a client that ent generated from the package schema. It is
// checked in, so that the tests need not compile ent's generator.
package entshop

// The generator's own requirements are added to go.mod, and then removed.
//go:generate go run -mod=mod entc.go
//go:generate go mod tidy
