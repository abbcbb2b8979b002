package migratetest

import (
	"context"
	"errors"
	"os"
	"testing"

	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate/internal/engine"
)

// ErrKilled is the error of a run that KillAt cut off.
var ErrKilled = errors.New("killed by the test")

// KillAt returns a context in which a migration dies at its n-th checkpoint,
// counted from 0: that and every later one fails, so nothing can tidy up.
// A run that returns nil has fewer checkpoints.
func KillAt(ctx context.Context, n int) context.Context {
	return engine.WithFault(ctx, func(string) error {
		if n--; n < 0 {
			return ErrKilled
		}
		return nil
	})
}

// Stride is the distance between the checkpoints at which a test cuts a run off.
func Stride() int {
	if testing.Short() {
		return 5
	}
	return 1
}

// At returns a context in which a migration calls f at its n-th checkpoint, and goes on.
func At(ctx context.Context, n int, f func()) context.Context {
	return engine.WithFault(ctx, func(string) error {
		if n--; n == -1 {
			f()
		}
		return nil
	})
}

// NewDatabaseStride is Stride for a test that makes a database for each cut. That is slow
// on a server, so there it takes every third checkpoint unless GORMFLAKE_TEST_EVERY_CUT is set.
func NewDatabaseStride(db *testdb.DB) int {
	if db.Engine.Storage().Embedded || os.Getenv("GORMFLAKE_TEST_EVERY_CUT") != "" {
		return Stride()
	}
	return Stride() + 2
}
