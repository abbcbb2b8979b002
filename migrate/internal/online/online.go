// Package online is the algorithm that widens tables while they take writes. It runs no SQL of
// its own on them: each engine supplies that as [Shadows].
//
// The engine creates a wider shadow of each table, and triggers that log every write. [Run.Copy]
// fills the shadows in chunks. [Run.Compare] replays the log and checks every row. [Run.Swap] keeps
// the shadows current until the user lets the swap go ahead, and the engine then exchanges the
// tables under a brief lock. Between any two pieces of work, [Run.Yield] asks the user's controls.
package online

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gormflake/gormflake/internal/await"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// Shadows is one engine's SQL for the widening of one group. A table is given by its place in Names.
// A call that fails has changed nothing, and is repeated if it failed on a lock.
type Shadows interface {
	// Names returns the tables that have shadows, in the order in which they are copied.
	Names() []schema.Name
	// StartCopy returns how many rows an earlier run has copied, and what copies the rest, if any are left.
	StartCopy(ctx context.Context, table int) (done int64, next engine.Chunk, err error)
	// FinishCopy completes the full shadows, and records that the copy need not be repeated.
	FinishCopy(ctx context.Context) error
	// Replay takes one batch of entries off the log, and copies their rows again.
	Replay(ctx context.Context) (Replayed, error)
	// Backlog returns about how many entries the log holds.
	Backlog(ctx context.Context) (int64, error)
	// StartComparison returns what compares the next rows with their copies, apart from those
	// that are in the log. If they differ it returns a Mismatch, and does not move on.
	StartComparison(ctx context.Context, table int) engine.Chunk
	// Swap proves that the log has seen every change, and puts the shadows in the tables' places.
	// It calls Run.CatchUp whenever it has waited, and just before it takes its locks.
	// If it passes on an error of CatchUp or Yield, it may be called again.
	Swap(ctx context.Context) error
}

// Replayed is what one batch of the log came to.
type Replayed int

// The outcomes of a batch.
const (
	Few  Replayed = iota // the log held only the writes of the last moment
	Some                 // it held more, or the batch has logged further entries itself
	Full                 // the batch was full, so more may be waiting
)

// Mismatch describes, as a condition in SQL, rows that differ from their copies.
type Mismatch string

func (m Mismatch) Error() string { return "the rows differ where " + string(m) }

// ErrStartOver is wrapped by whatever shows that the shadows cannot be trusted.
var ErrStartOver = errors.New("nothing was swapped, and the next run starts the copy over")

// Run is one group's widening on one session.
type Run struct {
	Session *engine.Session
	Shadows Shadows
	// Catalog has the estimates of the tables' rows.
	Catalog *schema.Catalog

	backlog backlog
	// told is when the user was last told of each wait.
	told     map[engine.Wait]time.Time
	swapping bool
}

// chunkTime is long beside a commit on a slow disk. A chunk locks none of the application's
// rows, but other commits wait while it is written to the server's log.
const chunkTime = 100 * time.Millisecond

// Copy fills the shadows. The log is not replayed meanwhile, so that each shadow's
// highest key says where a killed run stopped.
func (r *Run) Copy(ctx context.Context) error {
	advance := r.begin(copying)
	for table, name := range r.Shadows.Names() {
		var done int64
		var next engine.Chunk
		err := r.Session.Retry(ctx, []schema.Name{name}, func() (err error) {
			done, next, err = r.Shadows.StartCopy(ctx, table)
			return err
		})
		advance(done)
		if err == nil && next != nil {
			err = r.Pace(ctx, name, func(size int) (int64, bool, error) {
				rows, last, err := next(size)
				if err == nil {
					advance(rows)
				}
				return rows, last, err
			})
		}
		if err != nil {
			return err
		}
	}
	return r.Shadows.FinishCopy(ctx)
}

// Pace calls chunk until its last, in sizes and at times that spare the application and the replicas.
func (r *Run) Pace(ctx context.Context, table schema.Name, chunk engine.Chunk) error {
	return r.Session.Pace(ctx, table, chunkTime, r.Yield, chunk)
}

// followUps is how many short batches CatchUp spends on the entries that batches log themselves.
const followUps = 4

// CatchUp replays the log until only the writes of the last moment are left.
func (r *Run) CatchUp(ctx context.Context) error {
	defer r.backlog.caughtUp()
	for rounds := 0; rounds < followUps; rounds++ {
		if err := r.Yield(ctx); err != nil {
			return err
		}
		var batch Replayed
		err := r.Session.Retry(ctx, r.Shadows.Names(), func() (err error) {
			batch, err = r.Shadows.Replay(ctx)
			return err
		})
		switch {
		case err != nil || batch == Few:
			return err
		case batch == Full:
			rounds, r.backlog.replaying = 0, true
		}
	}
	return nil
}

const (
	maxCompared = 1 << 15 // the most rows in one checksum, which only reads and locks nothing
	// maxMismatches is how often one row must differ before the shadow counts as wrong. That gives
	// the replay time for the deepest cascade: two rounds for each of InnoDB's 15 levels.
	maxMismatches = 20
)

// Compare compares every table with its shadow, and replays the log as it goes.
func (r *Run) Compare(ctx context.Context) error {
	advance := r.begin(comparing)
	for table := range r.Shadows.Names() {
		if err := r.compareTable(ctx, table, advance); err != nil {
			return err
		}
	}
	return nil
}

// compareTable halves a chunk that differs and tries again, since a cascade may have just passed through it.
func (r *Run) compareTable(ctx context.Context, table int, advance func(int64)) error {
	name, next := r.Shadows.Names()[table], r.Shadows.StartComparison(ctx, table)
	var where Mismatch
	for size, mismatches := maxCompared/8, 0; mismatches < maxMismatches; {
		var rows int64
		var last bool
		err := r.CatchUp(ctx)
		if err == nil {
			err = r.Session.Retry(ctx, []schema.Name{name}, func() (err error) {
				rows, last, err = next(size)
				return err
			})
		}
		switch {
		case err == nil:
			advance(rows)
			if last {
				return nil
			}
			size, mismatches = min(2*size, maxCompared), 0
		case !errors.As(err, &where):
			return err
		case size > 1:
			size /= 2
		default:
			mismatches++
		}
	}
	return fmt.Errorf("the checksums of %s and its shadow differ where %s. "+
		"Was it truncated, or written to without triggers? %w", name, string(where), ErrStartOver)
}

// errHeldBack is how Yield leaves the engine's swap when the user holds it or pauses after all. To
// wait in there would use up --lock-wait, and make each try for a lock longer.
var errHeldBack = errors.New("the swap is held back")

// HeldBack is the part of Yield that runs no SQL and never waits, for each try of a lock before the swap.
func (r *Run) HeldBack() error {
	if c := r.Session.Controls; r.swapping && (c.Paused() || c.HoldsSwap()) {
		return errHeldBack
	}
	return nil
}

// Swap keeps the shadows current for as long as the user holds the swap, and then has the engine make it.
func (r *Run) Swap(ctx context.Context) error {
	for {
		if err := r.hold(ctx); err != nil {
			return err
		}
		r.begin(swapping)
		r.swapping = true
		err := r.Shadows.Swap(ctx)
		r.swapping = false
		if !errors.Is(err, errHeldBack) {
			return err
		}
	}
}

func (r *Run) hold(ctx context.Context) error {
	for told := false; ; told = true {
		if err := r.CatchUp(ctx); err != nil || !r.Session.Controls.HoldsSwap() {
			return err
		}
		if !told {
			r.begin(holding)
			r.Session.Note("holding the swap, and keeping the shadows current, until " +
				r.Session.Controls.HoldSwapFile + " is removed")
		}
		if err := await.Sleep(ctx, 200*time.Millisecond); err != nil {
			return err
		}
	}
}
