package mysql

import (
	"context"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/migrate/internal/engine"
)

// restore follows the RENAME. It cuts the old tables loose, and gives the foreign keys and
// triggers their names. Each statement leaves all of them in force.
func (w *widening) restore(ctx context.Context, run executor) error {
	// Only the old tables' triggers log a primary key that no watch shares.
	for i, t := range w.Tables {
		if slices.ContainsFunc(w.Watches, func(watch watch) bool { return watch.Scope == i }) {
			continue
		}
		late, err := engine.Strings(ctx, w.conn, fmt.Sprintf("SELECT 1 FROM %s WHERE scope = %d LIMIT 1", quote(w.log()), i))
		if err != nil {
			return err
		}
		if len(late) > 0 {
			return fmt.Errorf("a write reached %s while it was being swapped, and is only in %s. Its key is in %s, in hex, under scope %d: "+
				"carry it over by hand, and delete that entry", t.Name, t.Old, w.log(), i)
		}
	}
	for _, t := range w.Tables {
		if len(t.Links) > 0 {
			if err := w.dropForeignKeys(ctx, t.Old, false, run); err != nil {
				return err
			}
		}
	}
	for _, t := range w.Tables {
		if err := w.restoreLinks(ctx, t, run); err != nil {
			return err
		}
		if err := w.restoreTriggers(ctx, t, run); err != nil {
			return err
		}
	}
	return nil
}

func (w *widening) restoreLinks(ctx context.Context, t shadowed, run executor) error {
	if len(t.Links) == 0 {
		return nil
	}
	d, err := w.current(ctx, t.Name)
	if err != nil {
		return err
	}
	var clauses []string
	present, _ := d.constraints("FOREIGN")
	for _, k := range t.Links {
		if slices.Contains(present, k.Interim) {
			clauses = append(clauses, "DROP FOREIGN KEY "+quote(k.Interim))
			if !slices.Contains(present, k.Name) { // after a kill, an AutoMigrate may have added it
				clauses = append(clauses, "ADD CONSTRAINT "+quote(k.Name)+" "+k.Clause)
			}
		}
	}
	for _, statement := range alterInPlace(t.Name, clauses...) {
		return run(ctx, statement, t.Name)
	}
	return nil
}

// restoreUnlocked is restore for when the swap's lock is gone. An ALTER of a foreign
// key on MySQL takes several tables, one after the other, so they are locked first.
func (w *widening) restoreUnlocked(ctx context.Context) error {
	own, err := w.ownObjects(ctx)
	if err != nil {
		return err
	}
	old := append(mapped(w.Tables, func(t shadowed) string { return t.Old }), w.log())
	switch {
	case slices.ContainsFunc(old, func(name string) bool { return !slices.Contains(own.tables, name) }):
		return nil // removeAll has begun
	case w.onMariaDB():
		return w.restore(ctx, w.seize)
	}
	return w.whileLocked(ctx, old, func(context.Context) error { return nil }, func(ctx context.Context) error { return w.restore(ctx, w.holding) })
}
