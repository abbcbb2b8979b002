package mysql

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// prepare creates empty shadows, the log and its triggers. Each trigger waits for the
// transactions that have written to its table, so every write that a copy misses is logged.
func (w *widening) prepare(ctx context.Context) error {
	fresh, err := w.layOutNow(ctx)
	if err != nil {
		return err
	}
	if err := w.save(ctx, unprepared); err != nil {
		return err
	}
	if !w.same(fresh) {
		if err := w.removeAll(ctx); err != nil {
			return err
		}
		w.layout = fresh
		if err := w.save(ctx, unprepared); err != nil {
			return err
		}
	}
	if err := w.unlinkShadows(ctx); err != nil {
		return err
	}
	own, err := w.ownObjects(ctx)
	if err != nil {
		return err
	}
	if err := w.dropTables(ctx, slices.DeleteFunc(own.tables, func(name string) bool { return name == w.log() })); err != nil {
		return err
	}
	if err := w.s.ExecRetrying(ctx, w.names(), w.createTables()...); err != nil {
		return err
	}
	for _, t := range w.logTriggers() {
		if own.triggers[t.name] == "" {
			if err := w.seize(ctx, t.create, t.table); err != nil {
				return err
			}
		}
	}
	return w.save(ctx, copying)
}

// objects is what exists under a widening's prefix.
type objects struct {
	tables   []string
	triggers map[string]string // each one's table
}

func (w *widening) ownObjects(ctx context.Context) (own objects, err error) {
	like := " LIKE " + literal(strings.ReplaceAll(w.Prefix, "_", "|_")+"%") + " ESCAPE '|' ORDER BY 1"
	if own.tables, err = engine.Strings(ctx, w.conn, "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name"+like); err != nil {
		return own, err
	}
	var name, table string
	own.triggers = map[string]string{}
	err = engine.Query(ctx, w.conn, "SELECT trigger_name, event_object_table FROM information_schema.triggers WHERE trigger_schema = DATABASE() AND trigger_name"+like,
		[]any{&name, &table}, func() { own.triggers[name] = table })
	return own, err
}

// removeAll drops whatever has the widening's prefix: before the swap the shadows,
// and after it the old tables. The triggers go first, since writes need their log.
func (w *widening) removeAll(ctx context.Context) error {
	own, err := w.ownObjects(ctx)
	if err != nil {
		return err
	}
	for _, table := range own.tables {
		if err := w.dropForeignKeys(ctx, table, false, w.seize); err != nil {
			return err
		}
	}
	maps.DeleteFunc(own.triggers, func(_, table string) bool { return schema.Own(table) })
	for _, name := range slices.Sorted(maps.Keys(own.triggers)) {
		if err := w.seize(ctx, "DROP TRIGGER IF EXISTS "+quote(name), own.triggers[name]); err != nil {
			return err
		}
	}
	// With its checks on, the server keeps a table that some foreign key still needs.
	if err := w.quietly(ctx, "SET SESSION foreign_key_checks = 1"); err != nil {
		return err
	}
	if err := w.dropTables(ctx, own.tables); err != nil {
		return err
	}
	return w.quietly(ctx, "SET SESSION foreign_key_checks = 0")
}

func (w *widening) dropTables(ctx context.Context, tables []string) error {
	for _, table := range tables {
		if err := w.s.ExecRetrying(ctx, tableNames(table), "DROP TABLE IF EXISTS "+quote(table)); err != nil {
			return err
		}
	}
	return nil
}

// createTables returns the statements that create the log and the shadows. The shadows get
// the foreign keys among themselves, which the migration's session neither checks nor follows.
func (l *layout) createTables() []string {
	// UUID_SHORT fills the id: an AUTO_INCREMENT could lock the whole log for a statement.
	statements := []string{"CREATE TABLE IF NOT EXISTS " + quote(l.log()) +
		" (id BIGINT UNSIGNED NOT NULL PRIMARY KEY, scope INT NOT NULL, entry VARBINARY(6400)) ENGINE=InnoDB"}
	var links []string
	for _, t := range l.Tables {
		statements = append(statements, "CREATE TABLE "+quote(t.Shadow)+" LIKE "+quote(t.Name))
		for _, clauses := range t.Changes {
			statements = append(statements, alterTable(t.Shadow, clauses)...)
		}
		var clauses []string
		for _, k := range t.Links {
			if k.ShadowClause != "" {
				clauses = append(clauses, "ADD CONSTRAINT "+quote(k.Interim)+" "+k.ShadowClause)
			}
		}
		links = append(links, alterTable(t.Shadow, clauses...)...)
	}
	return append(statements, links...)
}
