//go:build cgo

package dsn

import _ "github.com/mattn/go-sqlite3" // registers the driver

const hasSQLite = true
