package tablestate

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/journal"
)

// Behind Vitess a table may have a sequence in place of auto-increment. Such a table is never dormant in the
// usual way: until the switch the process draws the sequence's keys itself, and sends them as it would snowflakes.
// So the keys of an upsert need no guessing, and no INSERT meets the fence.

// proxy is what stands between a process and its MySQL.
type proxy struct {
	vitess bool
	// singleShard means that a transaction may touch only one shard, so a look at a whole table must avoid it.
	singleShard bool
}

// Place completes a table with what is known of its database. Unless Start has run, the first call asks
// on the table's connection. A failure is left for the caller's next query to report.
func (d *Database) Place(ctx context.Context, t Table) Table {
	p := d.proxy.Load()
	if p == nil && t.Engine == dialect.MySQL {
		vitess, singleShard, err := dialect.Vtgate{DB: t.DB}.Detect(ctx)
		if err == nil {
			p = &proxy{vitess, singleShard}
			d.proxy.Store(p)
		}
	}
	t.vitess = p != nil && p.vitess
	// Transactions that hold every connection would wait forever for another.
	if t.vitess && p.singleShard && !isFull(d.pool.Stats()) {
		t.DB = d.pool
	}
	return t
}

func isFull(s sql.DBStats) bool { return s.MaxOpenConnections > 0 && s.InUse >= s.MaxOpenConnections }

// OnVitess reports whether Place has found the table behind vtgate.
func (t Table) OnVitess() bool { return t.vitess }

// OnVitess reports whether Place has found the database to be Vitess.
func (d *Database) OnVitess() bool {
	p := d.proxy.Load()
	return p != nil && p.vitess
}

// route returns the zero Route on any database but Vitess.
func (t Table) route(ctx context.Context) (dialect.Route, error) {
	if !t.vitess {
		return dialect.Route{}, nil
	}
	return dialect.Vtgate{DB: t.DB}.Route(ctx, t.SQL)
}

// routed is a Watch's part that only Vitess needs.
type routed struct {
	sequence atomic.Pointer[dialect.VitessSequence] // nil unless it gives the keys
	vindexes atomic.Pointer[[]string]
	recheck  atomic.Int64 // when the sequence's stage must be read again, as a time since processStart
}

// readRoute reports whether Vitess, and not the journal, decides who gives the keys. If so it finds that out.
func (w *Watch) readRoute(ctx context.Context, t Table, key string) (decides bool, err error) {
	route, err := t.route(ctx)
	if err != nil || !route.Sharded && route.Sequence == "" {
		return false, err
	}
	v := dialect.Vtgate{DB: t.DB}
	if route.Sharded {
		columns, err := v.VindexColumns(ctx, t.Engine.Quote(route.Keyspace, t.Name[strings.LastIndex(t.Name, ".")+1:]))
		if err != nil {
			return true, err
		}
		w.vindexes.Store(&columns)
	}
	if route.Sequence == "" {
		err = t.refuseShardCounters(ctx, key)
	} else {
		err = w.readSequence(ctx, t, key, route.Sequence)
	}
	if err == nil { // a dormant table may have been moved here
		w.mode.CompareAndSwap(dormant, awake)
	}
	return true, err
}

// RefuseRerouted follows a dormant INSERT that has succeeded. It fails if a MoveTables or a new VSchema has come
// since the last Read: a sequence and the counters of shards do not count as one MySQL does, so the keys that were
// worked out may be wrong. A look beforehand would not do, since vtgate holds an INSERT back while traffic moves.
func (w *Watch) RefuseRerouted(ctx context.Context, t Table, key string) error {
	t.vitess = w.OnVitess() // on the insert's own connection, which leads to the same vtgate
	rerouted, err := w.readRoute(ctx, t, key)
	switch {
	case err != nil:
		return fmt.Errorf("%w. The rows of this insert stay unless its transaction is rolled back", err)
	case rerouted:
		return fmt.Errorf("vtgate has just put %s on shards or on a sequence, so the keys of this insert are not "+
			"known, and its rows stay unless its transaction is rolled back: roll back and try again", t.Name)
	}
	return nil
}

// refuseShardCounters is stricter than the warning on one server, whose primary key at least stops a duplicate.
func (t Table) refuseShardCounters(ctx context.Context, key string) error {
	columns, err := t.Columns(ctx)
	if stored := columns[strings.ToLower(key)]; stored.AutoIncrement {
		return fmt.Errorf("%s is sharded and its key is AUTO_INCREMENT, so an insert without a key would take, "+
			"unnoticed, an ID that another shard has: run ALTER TABLE %s MODIFY %s %s NOT NULL as online DDL, "+
			"and give the model's key the type SnowflakeID or the tag autoIncrement:false",
			t.Name, t.SQL, t.Engine.Quote(stored.Name), stored.Type)
	}
	return err
}

// readSequence never goes back to a sequence once the table has had a snowflake: a MoveTables may have
// set up a new one, at 1 or just above the highest snowflake.
func (w *Watch) readSequence(ctx context.Context, t Table, key, name string) error {
	sequence, err := dialect.Vtgate{DB: t.DB}.Sequence(ctx, name)
	if err != nil || !givesKeys(sequence) {
		return err
	}
	if stage, err := t.stage(ctx); err != nil || journal.TakesSnowflakes(stage) { // it was migrated on its own MySQL
		return err
	}
	highest, err := t.Extreme(ctx, "MAX", key, math.MaxInt64)
	if err == nil && highest < w.present/2 {
		w.sequence.Store(sequence)
	}
	return err
}

func givesKeys(s *dialect.VitessSequence) bool {
	return s != nil && s.Open && !journal.TakesSnowflakes(journal.Stage(s.Stage))
}

// checkSequence warns of an open sequence that has come among the snowflakes.
func (t Table) checkSequence(ctx context.Context, name string) (warning string, err error) {
	v := dialect.Vtgate{DB: t.DB}
	sequence, err := v.Sequence(ctx, name)
	if sequence == nil || !sequence.Open {
		return "", err
	}
	var next int64
	err = dialect.ScanRow(ctx, t.DB, &next, "SELECT next_id FROM "+sequence.SQL())
	layout := t.Generator.Layout()
	if present, _ := layout.Range(time.Now(), layout.End()); next < present/2 {
		return "", err
	}
	return fmt.Sprintf("the sequence %s counts among the snowflakes, so an insert without a key can repeat one: "+
		"run `gormflake migrate switch --dsn DSN %s`", sequence, t.Name), nil
}

// OnSequence reports whether the keys are to come from [Watch.FillFromSequence].
func (w *Watch) OnSequence() bool { return w.sequence.Load() != nil }

// FillFromSequence fills ids on the table's connection, unless it finds the table switched.
func (w *Watch) FillFromSequence(ctx context.Context, t Table, ids []int64) (filled bool, err error) {
	sequence := w.sequence.Load()
	if sequence == nil {
		return false, nil
	}
	if now := time.Since(processStart); int64(now) >= w.recheck.Load() { // `migrate apply` closes no sequence
		w.recheck.Store(int64(now + journal.RecheckEvery))
		placed := w.Place(ctx, t)
		stage, _ := placed.stage(ctx) // the next look makes up for one that fails
		latest, err := dialect.Vtgate{DB: placed.DB}.Reread(ctx, *sequence)
		if journal.TakesSnowflakes(stage) || err == nil && !givesKeys(latest) {
			w.sequence.Store(nil)
			return false, nil
		}
	}
	report := w.reporter.Begin()
	first, err := dialect.Vtgate{DB: t.DB}.Draw(ctx, *sequence, len(ids))
	if err != nil {
		report.End(w.name, nil, 0)
		return false, fmt.Errorf("the sequence %s has failed: %w", sequence, err)
	}
	if first <= 0 || first >= w.present/2 {
		report.End(w.name, nil, 0)
		w.sequence.Store(nil)
		return false, nil
	}
	for i := range ids {
		ids[i] = first + int64(i)
	}
	report.End(w.name, ids, 0)
	return true, nil
}

// IsVindexColumn reports whether vtgate refuses to let an upsert set the column to its stored value.
func (w *Watch) IsVindexColumn(name string) bool {
	columns := w.vindexes.Load()
	return columns != nil && slices.ContainsFunc(*columns, func(c string) bool { return strings.EqualFold(c, name) })
}
