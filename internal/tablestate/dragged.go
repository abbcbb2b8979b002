package tablestate

import (
	"context"
	"fmt"
	"math"

	"github.com/gormflake/gormflake/internal/dialect/catalog"
	"github.com/gormflake/gormflake/internal/journal"
)

// A snowflake that is moved into a prepared table drags its counter along, which then gives the IDs that a
// generator gave next. Only such a key shows that, so a healthy table is never asked for its counter.

// AmongSnowflakes reports whether a key that a dormant insert got may come from a dragged counter.
// PostgreSQL's sequences are not dragged, and its default gives real snowflakes from the switch on.
func (w *Watch) AmongSnowflakes(id int64) bool {
	return id >= w.present/2 && id < w.band && !w.engine.UsesSequences()
}

// RefuseDragged follows a dormant insert whose key id is AmongSnowflakes, and fails if the counter has been
// dragged. It then deletes the row if isNew, which means that the insert surely stored that row and no other.
func (w *Watch) RefuseDragged(ctx context.Context, t Table, key string, id int64, isNew bool) error {
	refusal := w.CheckCounter(ctx, t, key)
	if refusal == nil || !w.Dragged() {
		return nil // a row is not taken back for a question that got no answer
	}
	if isNew {
		_, err := t.DB.ExecContext(ctx, fmt.Sprintf("DELETE FROM %s WHERE %s = %d", t.SQL, t.Engine.Quote(key), id))
		if err == nil {
			return refusal
		}
	}
	return fmt.Errorf("%w. This insert has got the key %d, which stays unless its transaction is rolled back",
		refusal, id)
}

// Dragged reports whether CheckCounter must come before an insert that leaves a key to the database.
func (w *Watch) Dragged() bool { return w.dragged.Load() }

// CheckCounter fails while the counter is dragged. It may wake the table.
func (w *Watch) CheckCounter(ctx context.Context, t Table, key string) error {
	if err := w.read(ctx, t, key, true); err != nil || !w.Dormant() {
		return err
	}
	record, err := t.record(ctx)
	if err != nil {
		return err
	}
	next, err := t.Counter(ctx, catalog.Column{Name: key, AutoIncrement: true})
	if err == nil && next == 0 { // without AUTOINCREMENT, SQLite goes on from the highest key
		next, err = t.Extreme(ctx, "MAX", key, math.MaxInt64-1)
		next++
	}
	if err != nil {
		return err
	}
	dragged := record.Stage == journal.Prepared && w.AmongSnowflakes(next) && next > record.LastSmall()
	w.dragged.Store(dragged)
	if !dragged {
		return nil
	}
	return fmt.Errorf("%s is prepared and not yet switched, and a snowflake has dragged its counter to %d "+
		"(moving rows between shards does that), so it would give the same IDs as a generator: "+
		"run `gormflake migrate switch --dsn DSN %[1]s`, with a --dsn for every shard", t.Name, next)
}
