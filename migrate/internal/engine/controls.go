package engine

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"os"
)

// Controls is how the user steers an online widening. The zero value holds nothing back.
type Controls struct {
	// While PauseFile exists nothing is copied, and while HoldSwapFile exists nothing is swapped.
	PauseFile, HoldSwapFile string
	// Replicas, if set, returns the wait for a replica that lags.
	Replicas func(ctx context.Context) (Wait, error)
	// ReplicaDBs are those replicas, by name.
	ReplicaDBs map[string]*sql.DB
}

// Wait is a reason to do nothing for now. The zero value is none.
type Wait struct {
	// Phase is for progress, and Text, if any, tells the user why. Neither changes while the reason lasts.
	Phase, Text string
}

// Wait returns why the next piece of work must wait, if it must.
func (c Controls) Wait(ctx context.Context) (Wait, error) {
	switch {
	case c.Paused():
		return Wait{"paused", "paused until " + c.PauseFile + " is removed; the log grows meanwhile"}, nil
	case c.Replicas != nil:
		return c.Replicas(ctx)
	}
	return Wait{}, nil
}

// Paused reports whether all work must wait.
func (c Controls) Paused() bool { return exists(c.PauseFile) }

// HoldsSwap reports whether the swap must wait.
func (c Controls) HoldsSwap() bool { return exists(c.HoldSwapFile) }

// exists counts a file that cannot be looked at, since to go ahead against the user's will is the worse mistake.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return path != "" && !errors.Is(err, fs.ErrNotExist)
}
