// Package lease defines the store that generators coordinate through.
//
// A store is deliberately dumb: a clock, and list, get and compare-and-swap on
// two kinds of record. All leasing logic lives in package snowflake, so a store
// is correct when its swaps are atomic, its reads see every acknowledged swap,
// and it never loses one. Package leasetest checks the first two.
package lease

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gormflake/gormflake/internal/spaceformat"
)

var (
	// ErrConflict means that a swap changed nothing, because the stored version
	// was not the expected one. Any other error leaves the outcome unknown.
	ErrConflict = errors.New("lease: the record was changed by someone else")

	// ErrClosed means that the store's client was closed and will never answer again.
	ErrClosed = errors.New("lease: the store's connection is closed")
)

// Store keeps the records of one ID space. It is safe for concurrent use.
// Records are never deleted, and one that was never written has version 0.
type Store interface {
	// Now reads the store's clock.
	Now(ctx context.Context) (time.Time, error)

	// Workers lists the worker records that were ever written, ordered by ID.
	Workers(ctx context.Context) ([]Worker, error)

	// Worker reads one record. An absent one is Worker{ID: id}.
	Worker(ctx context.Context, id int) (Worker, error)

	// SwapWorker stores next if the record's version is old, and otherwise
	// returns ErrConflict. Callers pass a next.Version above old.
	SwapWorker(ctx context.Context, old int64, next Worker) error

	// Space reads the space record. An absent one is Space{}.
	Space(ctx context.Context) (Space, error)

	// SwapSpace is SwapWorker for the space record.
	SwapSpace(ctx context.Context, old int64, next Space) error
}

// Worker records how far in time a worker number has been granted.
type Worker struct {
	// ID is the worker number, from 0 to math.MaxInt32.
	ID int `json:"id"`
	// Ceiling is a Unix time in milliseconds. Ticks that start before it have
	// been granted; whoever raises it owns the ticks in between.
	Ceiling int64 `json:"ceiling"`
	// Holder names the last writer in at most 200 bytes, or is empty after a release.
	Holder string `json:"holder"`
	// Version rises with every write.
	Version int64 `json:"version"`
}

// ReservedCeiling is the end of the year 9999. It marks a worker that belongs to a
// database's gormflake_next() for good. No generator takes such a worker.
const ReservedCeiling = 253402300799999

// Reserved reports whether the worker belongs to a database's gormflake_next().
func (w Worker) Reserved() bool { return w.Ceiling >= ReservedCeiling }

// Format is the version of the records that this release writes, unless the
// layout has shard bits.
const Format = spaceformat.Plain

// Role is a store's part in its ID space.
type Role string

// Only a Home grants leases. Arriving and Leaving mark the two ends of a move
// that has not finished.
const (
	Home     Role = "home"
	Member   Role = "member"
	Arriving Role = "arriving"
	Leaving  Role = "leaving"
)

// Space describes a set of databases whose IDs must not collide, as one of
// them, or the store that holds their leases, has recorded it.
type Space struct {
	// Format is the version of the record format.
	Format int `json:"format"`
	// ID is random, and the same throughout the space.
	ID string `json:"id"`
	// Merged lists, at the home, the spaces merged into this one, separated by spaces.
	Merged string `json:"merged"`
	// Layout is the text form of the space's snowflake.Layout.
	Layout string `json:"layout"`
	// Floor is the highest ID that must never be issued. The home's is binding.
	Floor int64 `json:"floor,string"`
	// Sealed is set before the first grant. From then on Layout cannot change.
	Sealed bool `json:"sealed"`
	// Role says whether this store holds the leases.
	Role Role `json:"role"`
	// Home tells people where the leases are, if known. It holds no password.
	Home string `json:"home"`
	// Slice is this database's part of the legacy band, from 1; 0 is none.
	Slice int `json:"slice"`
	// Slices is, at the home, the highest slice handed out.
	Slices int `json:"slices"`
	// Version rises with every write.
	Version int64 `json:"version"`
}

// CheckFormat refuses a record that a later release wrote, whose rules this one
// could break without knowing.
func (s Space) CheckFormat() error {
	if known := spaceformat.For(s.Layout); s.Format > known {
		return fmt.Errorf("the ID space is stored in format %d "+
			"and this release of gormflake knows only format %d: upgrade gormflake",
			s.Format, known)
	}
	return nil
}
