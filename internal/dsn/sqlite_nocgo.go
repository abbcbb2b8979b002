//go:build !cgo

package dsn

const hasSQLite = false
