package online

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gormflake/gormflake/internal/await"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// A shadow's row dates from its copy. So a dump whose snapshot is older, and which reaches the table only after
// the swap, would miss the row without an error. Two kinds of DDL make InnoDB refuse such a read with error 1412,
// on replicas too: an instant DROP COLUMN on MySQL, which is quick enough for the swap's lock, and a rebuild.

// marker is the column that a shadow gets only to have it dropped.
const marker = "`gormflake_marker`"

// snapshotGuard is what a swap has done about older transactions.
type snapshotGuard struct {
	marked []string // the shadows that get a marker
	// complete means that the other shadows were rebuilt.
	complete bool
	waitedAt time.Time
}

// guardOldSnapshots sees to it that an older transaction ends before the swap, or gets an error after it.
func (w *widening) guardOldSnapshots(ctx context.Context) error {
	var instant, logged bool
	// The instant DROP COLUMN came with 8.0.29, and its first releases are not relied on. MariaDB skips the comment.
	err := w.Conn.QueryRowContext(ctx, "SELECT 0 /*!80032 + 1 */, @@log_bin").Scan(&instant, &logged)
	if err != nil {
		return err
	}
	w.snapshots = snapshotGuard{complete: true}
	for _, t := range w.Tables {
		if instant {
			err := w.addMarker(ctx, t.Shadow)
			if err == nil {
				w.snapshots.marked = append(w.snapshots.marked, t.Shadow)
				continue
			}
			if !dialect.Is(err, dialect.NotInstant, dialect.RowTooLarge) {
				return err
			}
		}
		if w.HasGlobal("PROCESS") && !logged { // there is no replica, and the wait sees every transaction
			w.snapshots.complete = false
			continue
		}
		w.Note("rebuilding the shadow of " + t.Name + ", so that an older snapshot gets an error and not too few rows")
		rebuild := func(ctx context.Context) error {
			return w.ExecRetrying(ctx, []schema.Name{named(t.Shadow)}, "ALTER TABLE "+quote(t.Shadow)+" FORCE")
		}
		if err := inOrder(ctx, w.run.CatchUp, rebuild); err != nil {
			return err
		}
	}
	return w.waitForOldSnapshots(ctx)
}

func (w *widening) addMarker(ctx context.Context, shadow string) error {
	d, err := w.reload(ctx, shadow)
	if err != nil || d.Find(marker) != nil {
		return err
	}
	return w.ExecRetrying(ctx, []schema.Name{named(shadow)},
		"ALTER TABLE "+quote(shadow)+" ADD "+marker+" BOOL INVISIBLE, ALGORITHM = INSTANT")
}

// renewGuard precedes each try for the lock. It puts back the markers that a swap dropped before it backed off.
// Where a shadow has none, it waits for the transactions that have begun while the lock was not to be had.
func (w *widening) renewGuard(ctx context.Context) error {
	if len(w.snapshots.marked) < len(w.Tables) && time.Since(w.snapshots.waitedAt) > time.Second {
		if err := w.waitForOldSnapshots(ctx); err != nil {
			return err
		}
	}
	for _, shadow := range w.snapshots.marked {
		if err := w.addMarker(ctx, shadow); err != nil {
			return err
		}
	}
	return nil
}

// dropMarkers follows the last write to the shadows, so that a snapshot sees all of those or none of the table.
func (w *widening) dropMarkers(ctx context.Context) error {
	for _, shadow := range w.snapshots.marked {
		if err := w.ExecDDL(ctx, "ALTER TABLE "+quote(shadow)+" DROP "+marker+", ALGORITHM = INSTANT"); err != nil {
			return err
		}
	}
	return nil
}

// refreshPause is above 100 ms, since the server refreshes innodb_trx only if nobody has read it for that long.
const refreshPause = 110 * time.Millisecond

// waitForOldSnapshots waits for the transactions that began before the shadows had caught up, if the user may
// see them. The wait holds nobody up.
func (w *widening) waitForOldSnapshots(ctx context.Context) error {
	defer func() { w.snapshots.waitedAt = time.Now() }()
	if !w.HasGlobal("PROCESS") {
		return nil
	}
	var older oldTransactions
	for checkTimeout := w.Outlast(); ; {
		if err := w.run.CatchUp(ctx); err != nil {
			return err
		}
		var open []string
		var fresh bool
		err := w.Retry(ctx, w.names(), func() (err error) {
			open, fresh, err = w.openTransactions(ctx)
			return err
		})
		blockers := older.narrow(open, fresh)
		if err != nil || len(blockers) == 0 {
			return err
		}
		if err := checkTimeout(blockers); err != nil {
			return err
		}
		if err := await.Sleep(ctx, refreshPause+rand.N(2*refreshPause)); err != nil {
			return err
		}
	}
}

// oldTransactions is those that have been on every fresh list of open transactions. It is nil before the first.
type oldTransactions []string

// narrow takes a list and returns what is still in the way. After a fresh list a stale
// one changes nothing, or it would start the time for --lock-wait again.
func (o *oldTransactions) narrow(open []string, fresh bool) []string {
	switch {
	case fresh:
		*o = slices.DeleteFunc(open, func(tx string) bool { return *o != nil && !slices.Contains(*o, tx) })
	case *o == nil:
		return []string{"a session that reads information_schema.innodb_trx too often for the server to refresh it"}
	}
	return *o
}

// openTransactions describes those that may have a snapshot. It leaves out those that are idle in another database,
// if they would get an error. The server's list is fresh if it shows this very query, which a random number identifies.
func (w *widening) openTransactions(ctx context.Context) (open []string, fresh bool, err error) {
	var mine bool
	var text string
	query := fmt.Sprintf(`SELECT COALESCE(x.trx_query LIKE '%%%x%%', 0),
		CONCAT('connection ', p.id, ' of ', p.user, '@', p.host, ' (since ', x.trx_started, ')')
		FROM information_schema.innodb_trx x JOIN information_schema.processlist p ON p.id = x.trx_mysql_thread_id
		WHERE p.id = CONNECTION_ID() OR x.trx_isolation_level = 'REPEATABLE READ' AND NOT x.trx_autocommit_non_locking
		AND (NOT %t OR COALESCE(p.db, DATABASE()) = DATABASE() OR p.command <> 'Sleep' OR p.time < 10)
		ORDER BY x.trx_started`, rand.Uint64(), w.snapshots.complete)
	err = w.atomically(ctx, func() error {
		// Reading a table puts this transaction on the list.
		if err := w.ExecTransient(ctx, "SELECT 1 FROM "+quote(w.log())+" LIMIT 1"); err != nil {
			return err
		}
		return engine.Query(ctx, w.Conn, query, []any{&mine, &text}, func() {
			fresh = fresh || mine
			if !mine {
				open = append(open, text)
			}
		})
	})
	return open, fresh, err
}
