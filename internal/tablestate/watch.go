package tablestate

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/dialect/catalog"
	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/internal/writers"
)

// A table's mode only ever moves down this list.
const (
	undecided int32 = iota
	dormant         // the database gives the keys
	awake           // the process gives them
)

var processStart = time.Now()

// Watch follows one table from the stage prepared, at which its keys are left to the database,
// to the switch. It is safe for concurrent use, and holds no lock while it queries.
type Watch struct {
	*Database
	routed
	name          string
	engine        dialect.Engine
	present, band int64 // the lowest ID of the moment when the watch began, and of the legacy band

	mode       atomic.Int32
	due        atomic.Int64 // when the stage must be read again, as a time since processStart
	prepared   atomic.Bool
	switched   atomic.Bool
	dragged    atomic.Bool
	step       atomic.Int64
	uniqueKeys atomic.Pointer[[]catalog.Key]
}

// Dormant reports whether keys are left to the database. If Due, call Read first.
func (w *Watch) Dormant() bool { return w.mode.Load() == dormant }

// Due reports whether Read must come before the next insert.
func (w *Watch) Due() bool {
	return w.mode.Load() != awake && int64(time.Since(processStart)) >= w.due.Load()
}

// WasPrepared reports whether this process has seen the table prepared. Its key then needs no Check: the
// migration has made one, and a read before the insert could deadlock with the switch or see an old snapshot.
func (w *Watch) WasPrepared() bool { return w.prepared.Load() }

// Switched reports whether the table may have been written to by dormant code, here or elsewhere.
func (w *Watch) Switched() bool { return w.WasPrepared() || w.switched.Load() }

// Step is the distance between the keys that MySQL gives to the rows of one INSERT.
func (w *Watch) Step() int64 { return max(w.step.Load(), 1) }

// Settle follows a Check that found the table ready: unless it is dormant, it takes snowflakes from now on.
// The stage is read after the columns, because a migration may have widened them just now.
func (w *Watch) Settle(ctx context.Context, t Table, key string) error {
	if w.mode.Load() != undecided {
		return nil
	}
	if err := w.Read(ctx, t, key); err != nil {
		return err
	}
	w.mode.CompareAndSwap(undecided, awake)
	return nil
}

// Read looks at the table's stage. key is its key column.
func (w *Watch) Read(ctx context.Context, t Table, key string) error {
	// Most fences make themselves known by failing the insert. PostgreSQL's does not, and
	// finish must not drop the default under a transaction whose snapshot hides the stage.
	return w.read(ctx, t, key, w.due.Load() == 0 || t.InTransaction && t.Engine.UsesSequences())
}

// read with fence also asks the catalog, since the fence stands before the
// stage is recorded, and shows even in an old snapshot.
func (w *Watch) read(ctx context.Context, t Table, key string, fence bool) error {
	began := time.Since(processStart)
	if t.InTransaction {
		if err := t.LockForWriting(ctx, key); dialect.Is(err, dialect.LockTimeout) { // Check reports any other
			return err
		}
	}
	t = w.Place(ctx, t)
	if decides, err := w.readRoute(ctx, t, key); decides || err != nil {
		return err
	}
	stage, err := t.stage(ctx)
	if err != nil && (!w.Dormant() || t.InTransaction && t.Engine.FailureAbortsTransaction()) {
		return err
	}
	if journal.TakesSnowflakes(stage) {
		w.switched.Store(stage == journal.Switched || stage == journal.Finished)
		w.mode.Store(awake)
		return nil
	}
	if stage == journal.Prepared && w.due.Load() == 0 && w.madeForSnowflakes(ctx, t, key) {
		w.mode.Store(awake)
		return nil
	}
	if stage != journal.Prepared && !w.Dormant() {
		if counts, err := w.stillCounts(ctx, t, key, stage); !counts {
			return err
		}
	}
	fenced := false
	if fence {
		fenced, _ = t.Fenced(ctx, key) // a fence that is missed here still lets no counter's key through
	}
	if step, err := t.CounterStep(ctx); err == nil {
		w.step.Store(step)
	}
	w.prepared.Store(true)
	w.uniqueKeys.Store(nil)
	w.due.Store(int64(began + journal.RecheckEvery))
	if fenced {
		w.mode.Store(awake)
	}
	w.mode.CompareAndSwap(undecided, dormant)
	return nil
}

// madeForSnowflakes reports whether the database gives no keys and nobody has stored a small one, as in a
// table that was made for a SnowflakeID. It may be prepared along with others, but has no switch to wait for.
func (w *Watch) madeForSnowflakes(ctx context.Context, t Table, key string) bool {
	columns, _ := t.Columns(ctx) // on any failure the table stays dormant
	stored, found := columns[strings.ToLower(key)]
	if !found || stored.HasCounter || stored.Unreadable {
		return false
	}
	own, err := t.HasOwnValues(ctx, stored)
	if own || err != nil {
		return false
	}
	highest, err := t.Extreme(ctx, "MAX", key, math.MaxInt64)
	return err == nil && (highest == 0 || w.Large(highest))
}

// stillCounts reports whether a table is on its way to or from the stage prepared, as far as one
// can tell: a migration is under way, the key is wide, and the counter has given every key so far.
func (w *Watch) stillCounts(ctx context.Context, t Table, key string, stage journal.Stage) (bool, error) {
	if stage != journal.Started {
		return false, nil
	}
	columns, err := t.Columns(ctx)
	stored := columns[strings.ToLower(key)]
	if err != nil || !stored.HasCounter || stored.Narrow(t.Engine) || stored.Unreadable {
		return false, err
	}
	highest, err := t.Extreme(ctx, "MAX", key, math.MaxInt64)
	return err == nil && !w.Large(highest), err
}

// MetFence follows a dormant insert that failed with err, or with nil stored no row.
// It reports whether the insert should be given keys and run again.
func (w *Watch) MetFence(ctx context.Context, t Table, key string, err error) bool {
	if t.Engine.FailureAbortsTransaction() || err != nil && !dialect.MetFence(err) {
		return false
	}
	// The fence's own trigger names its table, which is proof where the catalog hides that trigger.
	name := t.Name[strings.LastIndex(t.Name, ".")+1:]
	if err != nil && strings.Contains(err.Error(), dialect.FenceMessage+" for "+name+".") {
		w.mode.Store(awake)
	}
	if w.Dormant() {
		_ = w.read(ctx, t, key, true) // the insert's own outcome is the one to report
	}
	return !w.Dormant()
}

// SwitchesSilently reports whether a dormant insert that comes after the switch succeeds, with
// a snowflake of any shard. A row that must be of one shard then needs HoldStage.
func (w *Watch) SwitchesSilently() bool { return w.engine.UsesSequences() }

// HoldStage wakes the table if it was switched, and otherwise makes the switch wait for t's transaction.
func (w *Watch) HoldStage(ctx context.Context, t Table) error {
	switched, err := t.HoldDefaults(ctx)
	if err != nil {
		return fmt.Errorf("cannot tell whether %s was switched: %w", t.Name, err)
	}
	if switched {
		w.mode.Store(awake)
	}
	return nil
}

// Large reports whether a key is beyond what a counter reaches by itself.
func (w *Watch) Large(key int64) bool { return key > journal.SmallKeyLimit(w.present) }

// CheckLarge refuses to send Large keys to a dormant table, unless it has them already or has just woken.
func (w *Watch) CheckLarge(ctx context.Context, t Table, key string, large []int64) error {
	if err := w.read(ctx, t, key, true); err != nil || !w.Dormant() {
		return err
	}
	missing, err := t.Missing(ctx, key, large)
	if err != nil || len(missing) == 0 {
		return err
	}
	return fmt.Errorf("%s is prepared and not yet switched, so it cannot take the snowflake %d, which would drag "+
		"its counter along or sort above later rows: leave the key empty and read it after the insert, "+
		"or run `gormflake migrate switch --dsn DSN %[1]s` first", t.Name, missing[0])
}

// UniqueKeys returns the table's unique indexes, as of the last Read or later.
func (w *Watch) UniqueKeys(ctx context.Context, t catalog.Table) ([]catalog.Key, error) {
	if keys := w.uniqueKeys.Load(); keys != nil {
		return slices.Clone(*keys), nil
	}
	keys, err := t.UniqueKeys(ctx)
	if err == nil {
		w.uniqueKeys.Store(&keys)
	}
	return slices.Clone(keys), err
}

// Begin must come before a dormant insert, and End after it, even if it fails.
func (w *Watch) Begin() writers.Insert { return w.reporter.Begin() }

// End takes the keys of the rows that were stored, and counts those whose keys are not known.
func (w *Watch) End(insert writers.Insert, keys []int64, unknown int) {
	insert.End(w.name, keys, unknown)
	for _, key := range keys {
		if key < w.present/2 { // the counters of shards may be Large, but stay well below today's snowflakes
			continue
		}
		w.due.Store(0)
		if key < w.band && w.engine.UsesSequences() {
			w.noteMade(key)
		}
	}
}

// MayHaveStored reports whether an insert that failed can have left rows, as when its answer was lost.
func MayHaveStored(err error, inTransaction bool) bool {
	return !inTransaction && dialect.KindOf(err) == "" && !dialect.MetFence(err)
}
