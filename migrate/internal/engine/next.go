package engine

import (
	"context"
	"math/bits"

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

// Shifts returns how many of an ID's bits lie below its tick, its worker and its sequence.
func Shifts(l snowflake.Layout) (tick, worker, sequence int) {
	_, highest := l.Band()
	tick = bits.Len64(uint64(highest)) - l.TimeBits
	if l.WorkerLast {
		return tick, l.ShardBits, tick - l.SequenceBits
	}
	return tick, l.ShardBits + l.SequenceBits, l.ShardBits
}

// NextInstaller is an Engine that can give its database gormflake_next(). With it comes
// gormflake_next_for(key), which calls it and puts the key's shard bits into the ID.
type NextInstaller interface {
	// ReadNext returns the stored settings, or nil if the function was never installed.
	ReadNext(ctx context.Context) (*NextFunction, error)
	// PlanNext plans whatever the function lacks for working with the settings. The step
	// has no SQL if it works so already. No change of settings makes it repeat an ID.
	// The error is Unsupported if the server or the user's privileges forbid the function.
	PlanNext(ctx context.Context, want NextFunction) (Step, error)
}
