package online

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// restore follows the RENAME. It drops the old tables' foreign keys, and gives those of the new
// tables and their triggers the original names. Each statement leaves all of them in force.
func (w *widening) restore(ctx context.Context) error {
	// The swap emptied the log. So an entry for a primary key means a write to an old
	// table, unless a cascade shares that scope, in which case a parent may have logged it.
	for i, t := range w.Tables {
		if slices.ContainsFunc(w.Cascades, func(c cascade) bool { return c.Scope == i }) {
			continue
		}
		late, err := w.anyRow(ctx, w.inLogs(fmt.Sprintf("SELECT 1 FROM %%s WHERE scope = %d LIMIT 1", i)))
		if err != nil {
			return err
		}
		if late {
			return fmt.Errorf("a write reached %s while it was being swapped, and is only in %s. Its key is in %s, "+
				"in hex, under scope %d: carry it over by hand, and delete that entry",
				t.Name, t.Old, strings.Join(w.logs(), " or "), i)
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
		if w.isGone(named(t.Name)) {
			continue
		}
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
	w.hasSideLog = slices.Contains(own.tables, w.sideLog())
	old := append(ddl.Map(w.Tables, func(t shadowed) string { return t.Old }), w.log())
	switch {
	case err != nil || !own.hasTables(old): // if one is gone, removeAll has begun and the restore is done
		return err
	case w.OnMariaDB():
		return w.restore(ctx)
	}
	tables := slices.DeleteFunc(w.locked(old...), w.isGone)
	return w.WhileLocked(ctx, tables, func(context.Context) error { return nil }, w.restore)
}

// isGone reports whether one of the user's tables was dropped or renamed before this run began.
func (w *widening) isGone(table schema.Name) bool {
	return !schema.Own(table.Table) && w.group.Catalog.Table(table) == nil
}

// dropOld ends a widening that has swapped.
func (w *widening) dropOld(ctx context.Context) error {
	return inOrder(ctx, w.checkOldTablesAreFree, w.removeAll)
}
