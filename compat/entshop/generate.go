// Package entshop is a client that ent generated from the package schema and gormflake.tmpl.
// It is checked in, because ent's generator brings Atlas and HCL, which are slow to compile.
// Run go generate after a change to either.
package entshop

// The generator's own requirements are added to go.mod, and then removed.
//go:generate go run -mod=mod entc.go
//go:generate go mod tidy
