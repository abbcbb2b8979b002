package online

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
	"github.com/gormflake/gormflake/migrate/internal/mysql/lock"
	shared "github.com/gormflake/gormflake/migrate/internal/online"
)

// drainTime is how long the replay may go on under the lock, before the swap backs off and tries again.
const drainTime = 100 * time.Millisecond

// rename returns the one statement that swaps all tables.
func (l *layout) rename(onMariaDB bool) string {
	var pairs []string
	if onMariaDB { // these fail while the sentry table exists: see swap_mariadb.go
		pairs = []string{quote(l.log()) + " TO " + quote(l.sentry()), quote(l.sentry()) + " TO " + quote(l.log())}
	}
	for _, t := range l.Tables {
		pairs = append(pairs, quote(t.Name)+" TO "+quote(t.Old), quote(t.Shadow)+" TO "+quote(t.Name))
	}
	return "RENAME TABLE " + strings.Join(pairs, ", ")
}

// Swap implements shared.Shadows. It locks the tables, replays the last of the log, and renames.
func (w *widening) Swap(ctx context.Context) error {
	err := inOrder(ctx, w.checkIntact, w.createInterimTriggers, w.guardOldSnapshots)
	if err != nil {
		return w.resetIfUntrusted(ctx, err)
	}
	replica, _ := w.isReplica(ctx) // the plan has warned a user who may not look
	if replica {
		return fmt.Errorf("nothing was swapped, because %w", errReplica)
	}
	if w.OnMariaDB() {
		return w.untilNoneIsOlder(ctx, w.swapOnMariaDB)
	}
	return w.untilNoneIsOlder(ctx, w.swapOnMySQL)
}

func (w *widening) swapOnMySQL(ctx context.Context) error {
	before := func(ctx context.Context) error { return inOrder(ctx, w.renewGuard, w.run.CatchUp) }
	err := w.WhileLocked(ctx, w.locked(w.shadowsAndLog()...), before, func(ctx context.Context) error {
		err := w.finishShadows(ctx)
		if err == nil {
			err = w.ExecDDL(ctx, w.rename(false))
		}
		if err != nil {
			return errors.Join(err, w.detachShadows(ctx))
		}
		if err := w.restore(ctx); err != nil {
			return errUnrestored
		}
		return nil
	})
	if errors.Is(err, errUnrestored) {
		return w.lockAndRestore(ctx)
	}
	return w.resetIfUntrusted(ctx, err)
}

// errUnrestored replaces an error that came after the RENAME, so that not even a lock wait repeats the swap.
var errUnrestored = errors.New("the names are not restored")

// finishShadows runs under the lock, and makes the shadows ready to take the tables' places.
func (w *widening) finishShadows(ctx context.Context) error {
	if err := w.atomically(ctx, func() error { return w.drainLog(ctx) }); err != nil {
		return err
	}
	if err := w.lookForOldSnapshots(ctx); err != nil {
		return err
	}
	var definitions []*ddl.Definition
	for _, t := range w.Tables {
		d, err := w.unchangedDefinition(ctx, t)
		if err != nil {
			return err
		}
		definitions = append(definitions, d)
	}
	if err := inOrder(ctx, w.prove, w.shutOutOldSnapshots); err != nil {
		return err
	}
	for i, t := range w.Tables {
		shadow, err := w.reload(ctx, t.Shadow)
		if err != nil {
			return err
		}
		// In one statement with a foreign key, this would make MySQL rebuild the table.
		if next := definitions[i].AutoIncrement(); next != "" && next != shadow.AutoIncrement() {
			if err := w.alterInPlace(ctx, t.Shadow, []string{"AUTO_INCREMENT = " + next}); err != nil {
				return err
			}
		}
		// The keys to tables without a shadow come only now. Earlier, a stale row could block a parent's delete.
		var clauses []string
		for _, k := range t.ForeignKeys {
			if k.ShadowClause == "" {
				clauses = append(clauses, addConstraint(k.Interim, k.Clause))
			}
		}
		if err := w.alterInPlace(ctx, t.Shadow, clauses); err != nil {
			return err
		}
	}
	return w.rebuildOnReplicas(ctx)
}

// drainLog replays the log until it is empty, or backs off.
func (w *widening) drainLog(ctx context.Context) (err error) {
	for start, taken := time.Now(), int64(1); taken > 0 && err == nil; {
		if time.Since(start) >= drainTime {
			return lock.ErrBackedOff
		}
		taken, _, err = w.replay(ctx)
		if taken > 0 {
			w.snapshots.replays++
		}
	}
	if err != nil || !w.OnMariaDB() {
		return err
	}
	// On MariaDB a prepared XA transaction holds no metadata lock, so its entries can still be uncommitted.
	left, err := w.anyRow(ctx, w.inLogs("SELECT 1 FROM %s LIMIT 1 FOR UPDATE NOWAIT"))
	if left {
		return lock.ErrBackedOff
	}
	return err
}

// unchangedDefinition returns a table's definition, unless DDL has come between the checksum and the lock.
func (w *widening) unchangedDefinition(ctx context.Context, t shadowed) (*ddl.Definition, error) {
	d, err := w.reload(ctx, t.Name)
	if err != nil {
		return nil, err
	}
	all, err := w.triggerNames(ctx, t.Name)
	if err != nil {
		return nil, err
	}
	const logTriggers = 3 // on INSERT, UPDATE and DELETE
	users := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return strings.HasPrefix(name, w.Prefix) })
	planned := ddl.Map(t.Triggers, func(t userTrigger) string { return t.Name })
	if d.Digest() != t.Digest || len(all) != len(users)+logTriggers || !slices.Equal(users, planned) {
		return nil, fmt.Errorf("%s was altered during the copy: %w", t.Name, shared.ErrStartOver)
	}
	return d, nil
}
