package engine

import (
	"context"

	"github.com/gormflake/gormflake/snowflake"
)

// NextFunction is the settings of the SQL function gormflake_next() in one database.
type NextFunction struct {
	Layout snowflake.Layout
	// Worker is reserved for this database's function alone, in the lease store, under the name Holder.
	Worker int
	Holder string
	// Floor is below every ID that the function issues from now on.
	Floor int64
}

// NextInstaller is an Engine that can give its database gormflake_next().
type NextInstaller interface {
	// ReadNext returns the stored settings, or nil if the function was never installed.
	ReadNext(ctx context.Context) (*NextFunction, error)
	// PlanNext plans whatever the function lacks for working with the settings. The step
	// has no SQL if it works so already. No change of settings makes it repeat an ID.
	// The error is Unsupported if the server or the user's privileges forbid the function.
	PlanNext(ctx context.Context, want NextFunction) (Step, error)
}
