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
	fresh, err := w.layOutNow(ctx)
	if err != nil {
		return err
	}
	intact, err := w.intact(ctx, fresh)
	if err != nil {
		return err
	}
	if !intact {
		return w.resetIfUntrusted(ctx, fmt.Errorf("the schema has changed during the copy: %w", shared.ErrStartOver))
	}
	if err := inOrder(ctx, w.createInterimTriggers, w.waitForOldSnapshots); err != nil {
		return err
	}
	replica, _ := w.isReplica(ctx) // the plan has warned a user who may not look
	if replica {
		return fmt.Errorf("nothing was swapped, because %w", errReplica)
	}
	if w.OnMariaDB() {
		return w.swapOnMariaDB(ctx)
	}
	err = w.WhileLocked(ctx, w.locked(w.shadowsAndLog()...), w.run.CatchUp, func(ctx context.Context) error {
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
	for i, t := range w.Tables {
		d, err := w.unchangedDefinition(ctx, i)
		if err != nil {
			return err
		}
		shadow, err := w.reload(ctx, t.Shadow)
		if err != nil {
			return err
		}
		// In one statement with a foreign key, this would make MySQL rebuild the table.
		if next := d.AutoIncrement(); next != "" && next != shadow.AutoIncrement() {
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
	return nil
}

// drainLog replays the log until it is empty, or backs off.
func (w *widening) drainLog(ctx context.Context) (err error) {
	for start, taken := time.Now(), int64(1); taken > 0 && err == nil; {
		if time.Since(start) >= drainTime {
			return lock.ErrBackedOff
		}
		taken, _, err = w.replay(ctx)
	}
	if err != nil || !w.OnMariaDB() {
		return err
	}
	// On MariaDB a prepared XA transaction holds no metadata lock, so its entries can still be uncommitted.
	left, err := w.anyRow(ctx, "SELECT 1 FROM "+quote(w.log())+" LIMIT 1 FOR UPDATE NOWAIT")
	if left {
		return lock.ErrBackedOff
	}
	return err
}

// unchangedDefinition returns a table's definition, unless DDL has come between the checksum and the lock.
func (w *widening) unchangedDefinition(ctx context.Context, table int) (*ddl.Definition, error) {
	t := w.Tables[table]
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
	for _, direction := range []string{"ASC", "DESC"} {
		ofShadow, ofTable, err := w.firstKeys(ctx, table, direction)
		if err != nil {
			return nil, err
		}
		if !slices.Equal(ofShadow, ofTable) {
			return nil, fmt.Errorf("%s was truncated during the copy: %w", t.Name, shared.ErrStartOver)
		}
	}
	return d, nil
}

// restore follows the RENAME. It drops the old tables' foreign keys, and gives those of the new
// tables and their triggers the original names. Each statement leaves all of them in force.
func (w *widening) restore(ctx context.Context) error {
	// The swap emptied the log. So an entry for a primary key means a write to an old
	// table, unless a cascade shares that scope, in which case a parent may have logged it.
	for i, t := range w.Tables {
		if slices.ContainsFunc(w.Cascades, func(c cascade) bool { return c.Scope == i }) {
			continue
		}
		late, err := w.anyRow(ctx, fmt.Sprintf("SELECT 1 FROM %s WHERE scope = %d LIMIT 1", quote(w.log()), i))
		if err != nil {
			return err
		}
		if late {
			return fmt.Errorf("a write reached %s while it was being swapped, and is only in %s. Its key is in %s, "+
				"in hex, under scope %d: carry it over by hand, and delete that entry", t.Name, t.Old, w.log(), i)
		}
	}
	for _, t := range w.Tables {
		if len(t.ForeignKeys) > 0 {
			if err := w.dropForeignKeys(ctx, t.Old, false); err != nil {
				return err
			}
		}
	}
	for _, t := range w.Tables {
		if err := w.restoreForeignKeys(ctx, t); err != nil {
			return err
		}
		if err := w.restoreTriggers(ctx, t); err != nil {
			return err
		}
	}
	return nil
}

func (w *widening) restoreForeignKeys(ctx context.Context, t shadowed) error {
	if len(t.ForeignKeys) == 0 {
		return nil
	}
	d, err := w.reload(ctx, t.Name)
	if err != nil {
		return err
	}
	var clauses []string
	present := ddl.Map(d.Constraints("FOREIGN"), func(c ddl.Constraint) string { return c.Name })
	for _, k := range t.ForeignKeys {
		if slices.Contains(present, k.Interim) {
			clauses = append(clauses, "DROP FOREIGN KEY "+quote(k.Interim))
			if !slices.Contains(present, k.Name) { // after a kill, an AutoMigrate may have added it
				clauses = append(clauses, addConstraint(k.Name, k.Clause))
			}
		}
	}
	return w.alterInPlace(ctx, t.Name, clauses)
}

// lockAndRestore is restore for when the swap's lock is gone. An ALTER of a foreign
// key on MySQL takes several tables, one after the other, so they are locked first.
func (w *widening) lockAndRestore(ctx context.Context) error {
	own, err := w.ownObjects(ctx)
	old := append(ddl.Map(w.Tables, func(t shadowed) string { return t.Old }), w.log())
	switch {
	case err != nil || !own.hasTables(old): // if one is gone, removeAll has begun and the restore is done
		return err
	case w.OnMariaDB():
		return w.restore(ctx)
	}
	return w.WhileLocked(ctx, w.locked(old...), func(context.Context) error { return nil }, w.restore)
}
