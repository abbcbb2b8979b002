package dialect

import (
	"context"
	"database/sql"
	"errors"
)

// Closed reports whether db was closed, without taking a connection.
// database/sql does not export that error, but it tests for it before it looks
// at the context.
func Closed(db *sql.DB) bool {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return !errors.Is(db.PingContext(ctx), context.Canceled)
}
