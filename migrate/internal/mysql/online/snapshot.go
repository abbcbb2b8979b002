package online

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/await"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// A shadow's row dates from its copy or its replay. So a snapshot from before the last replay, which reaches the
// table only after the swap, would miss rows without an error. Under its lock the swap shuts those out, in the first
// of these ways that is open. Each makes InnoDB refuse such a read with error 1412, or leaves no such snapshot.
//
//   - An instant DROP COLUMN, on MySQL.
//   - The server shows that it has no such snapshot, and the replicas rebuild the shadow.
//   - A rebuild, if the shadow is small. Not with a virtual column on MariaDB, which forgets it at the next ALTER.
//
// A rebuild that goes on beside the replay would not do. MariaDB refuses only the snapshots from before its start.

// marker is the column that a shadow gets only to have it dropped.
const marker = "`gormflake_marker`"

// dropsInstantly is true from MySQL 8.0.32. The instant DROP COLUMN came with 8.0.29, and its
// first releases are not relied on. MariaDB skips the comment.
const dropsInstantly = "0 /*!80032 + 1 */"

// snapshotGuard is what a swap has done about older transactions.
type snapshotGuard struct {
	marked, unmarked []shadowed
	// small means that the unmarked shadows can be rebuilt under the lock.
	small bool
	// logged means that there can be replicas.
	logged bool
	// optimizes means that, for all that can be seen, they rebuild a table for an OPTIMIZE TABLE.
	optimizes bool
	// replays counts those that changed something. No snapshot is older than the first replaysWaitedFor of them.
	replays, replaysWaitedFor int
	waitedAt, lookedAt        time.Time
	// blocked means that the last look showed a transaction that waits for a table, and so will not end under the lock.
	blocked bool
	// noneOlder is what noneIsOlder has said under this lock.
	noneOlder bool
}

// leftToReplicas reports whether only the replicas have to rebuild the unmarked shadows.
func (g *snapshotGuard) leftToReplicas() bool { return g.noneOlder && g.optimizes }

var noInstantDrop = regexp.MustCompile(`FULLTEXT KEY|ROW_FORMAT=COMPRESSED|KEY_BLOCK_SIZE`)

// checkSnapshots refuses at planning what guardOldSnapshots would refuse after the copy.
func (s Server) checkSnapshots(ctx context.Context, l layout, c *schema.Catalog) error {
	against, err := s.againstRebuild(ctx)
	if err != nil && !errors.Is(err, errUnanswered) { // the copy waits for that replica, and the swap asks again
		return err
	}
	if s.HasGlobal("PROCESS") && against == "" {
		return nil
	}
	var instant bool
	if err := s.Conn.QueryRowContext(ctx, "SELECT "+dropsInstantly).Scan(&instant); err != nil {
		return err
	}
	var unmarked []shadowed
	for _, t := range l.Tables {
		d, err := s.Definitions.Get(ctx, named(t.Name))
		if err != nil {
			return err
		}
		if !instant || noInstantDrop.MatchString(d.WithoutStrings()) {
			unmarked = append(unmarked, t)
		}
	}
	_, err = s.mayRebuild(ctx, c, unmarked, against)
	return err
}

// mayRebuild reports whether a rebuild under the lock can guard shadows without a marker, and fails if nothing can.
// against is the answer of againstRebuild.
func (s Server) mayRebuild(ctx context.Context, c *schema.Catalog, tables []shadowed, against string) (bool, error) {
	small, err := s.areSmall(ctx, c, tables)
	for _, t := range tables {
		if small && err == nil && s.OnMariaDB() {
			var d *ddl.Definition
			d, err = s.Definitions.Get(ctx, named(t.Name))
			small = err == nil && !strings.Contains(d.WithoutStrings(), ") VIRTUAL")
		}
	}
	switch names := engine.List((&layout{Tables: tables}).names()); {
	case err != nil || small:
		return small, err
	case !s.HasGlobal("PROCESS"):
		return false, unprivileged("the user lacks PROCESS, without which a dump could miss the latest writes to %s",
			names)
	case against != "":
		return false, unsupported("%s, so a dump of a replica could miss the latest writes to %s. "+
			"Turn it off until the replicas have applied the swap", against, names)
	}
	return false, nil
}

// guardOldSnapshots chooses how to shut older snapshots out, and waits for those that it sees.
func (w *widening) guardOldSnapshots(ctx context.Context) error {
	w.snapshots = snapshotGuard{replays: 1} // the copy counts as one
	g := &w.snapshots
	var instant bool
	err := w.Conn.QueryRowContext(ctx, "SELECT "+dropsInstantly+", @@log_bin").Scan(&instant, &g.logged)
	if err != nil {
		return err
	}
	for _, t := range w.Tables {
		if instant {
			err := w.addMarker(ctx, t.Shadow)
			if err == nil {
				g.marked = append(g.marked, t)
				continue
			}
			if !dialect.Is(err, dialect.NotInstant, dialect.RowTooLarge) {
				return err
			}
		}
		g.unmarked = append(g.unmarked, t)
	}
	var against string
	if len(g.unmarked) > 0 {
		if against, err = w.againstRebuild(ctx); err != nil {
			return err
		}
	}
	g.optimizes = against == ""
	if g.small, err = w.mayRebuild(ctx, w.group.Catalog, g.unmarked, against); err != nil {
		return err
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
	g := &w.snapshots
	for _, t := range g.marked {
		if err := w.addMarker(ctx, t.Shadow); err != nil {
			return err
		}
	}
	if len(g.unmarked) == 0 {
		return nil
	}
	if time.Since(g.waitedAt) > time.Second {
		if err := w.waitForOldSnapshots(ctx); err != nil {
			return err
		}
	}
	return await.Sleep(ctx, refreshPause-time.Since(g.lookedAt)) // so that the list is fresh under the lock
}

// errOlderSnapshot ends a try of the swap.
var errOlderSnapshot = errors.New("a transaction was open that could have missed the latest writes")

// lookForOldSnapshots comes right after the last replay, since each transaction that begins before it counts as older.
func (w *widening) lookForOldSnapshots(ctx context.Context) (err error) {
	g := &w.snapshots
	if len(g.unmarked) == 0 {
		return nil
	}
	if g.noneOlder, err = w.noneIsOlder(ctx); err == nil && !g.noneOlder && !g.small {
		return errOlderSnapshot
	}
	return err
}

// untilNoneIsOlder repeats a swap that has met an older snapshot. It needs luck, so it tries more often than Retry.
func (w *widening) untilNoneIsOlder(ctx context.Context, swap func(context.Context) error) error {
	for start, told := time.Now(), false; ; told = true {
		err := swap(ctx)
		if !errors.Is(err, errOlderSnapshot) {
			return err
		}
		if time.Since(start) >= w.LockWait {
			return fmt.Errorf("nothing was swapped, because at each try for %s %w: "+
				"run this again at a quieter time, or raise --lock-wait", w.LockWait, err)
		}
		if !told {
			w.Note(errOlderSnapshot.Error() + ", so the swap tries again")
		}
		if !w.snapshots.blocked { // the lock has lasted for two looks
			if err := await.Sleep(ctx, time.Second); err != nil {
				return err
			}
		}
	}
}

// shutOutOldSnapshots follows the last write to the shadows, so that a snapshot sees all of those or none of the table.
func (w *widening) shutOutOldSnapshots(ctx context.Context) error {
	if err := w.guardUnmarked(ctx); err != nil {
		return err
	}
	for _, t := range w.snapshots.marked {
		if err := w.ExecDDL(ctx, "ALTER TABLE "+quote(t.Shadow)+" DROP "+marker+", ALGORITHM = INSTANT"); err != nil {
			return err
		}
	}
	return nil
}

func (w *widening) guardUnmarked(ctx context.Context) error {
	g := &w.snapshots
	if g.leftToReplicas() {
		return nil
	}
	for _, t := range g.unmarked {
		if err := w.ExecDDL(ctx, "ALTER TABLE "+quote(t.Shadow)+" FORCE"); err != nil {
			return err
		}
	}
	return nil
}
