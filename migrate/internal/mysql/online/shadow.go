package online

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
	"github.com/gormflake/gormflake/migrate/internal/mysql/lock"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// prepare creates empty shadows, the log and its triggers. Each CREATE TRIGGER waits for the
// transactions that have written to its table, so every write that a copy misses is logged.
func (w *widening) prepare(ctx context.Context) error {
	fresh, err := w.layOutNow(ctx)
	if err != nil {
		return err
	}
	adopt := func(ctx context.Context) error {
		w.layout = fresh
		return w.reset(ctx)
	}
	return inOrder(ctx, w.reset, w.removeAll, adopt, w.createObjects)
}

func (w *widening) createObjects(ctx context.Context) error {
	if err := w.ExecRetrying(ctx, w.names(), w.createTables()...); err != nil {
		return err
	}
	if err := inOrder(ctx, w.rehearseTriggers, w.createProcedure); err != nil {
		return err
	}
	if err := w.createLogTriggers(ctx, w.withRenewals(w.logTriggers(w.callsProcedure))); err != nil {
		return err
	}
	return w.save(ctx, copying)
}

// createLogTriggers takes few locks, and none that fails a transaction. A CREATE TRIGGER by itself lets
// readers in while it waits, and deadlocks with those that go on to write. The first table is locked alone. Once
// it has its triggers, its writers hold all the tables from the start, and those can be locked together.
func (w *widening) createLogTriggers(ctx context.Context, missing []logTrigger) error {
	first := w.Tables[0].Name
	create := func(ctx context.Context) error {
		for ; len(missing) > 0 && (first == "" || missing[0].table == first); missing = missing[1:] {
			if err := w.ExecDDL(ctx, missing[0].create, named(missing[0].table)); err != nil {
				return err
			}
		}
		return nil
	}
	for _, tables := range [][]schema.Name{{named(first)}, w.locked(w.log())} {
		if len(missing) == 0 {
			break
		}
		if err := w.WhileLocked(ctx, tables, nil, create); err != nil {
			return err
		}
		first = ""
	}
	return nil
}

// createTables returns the statements that create the log and the shadows. The shadows get
// the foreign keys among themselves, which the migration's session neither checks nor follows.
func (l *layout) createTables() []string {
	// UUID_SHORT fills the id: an AUTO_INCREMENT could lock the whole log for a statement.
	statements := []string{"CREATE TABLE IF NOT EXISTS " + quote(l.log()) +
		" (id BIGINT UNSIGNED NOT NULL PRIMARY KEY, scope INT NOT NULL, entry VARBINARY(6400)) ENGINE=InnoDB"}
	var addKeys []string
	for _, t := range l.Tables {
		statements = append(statements, "CREATE TABLE "+quote(t.Shadow)+" LIKE "+quote(t.Name))
		for _, clauses := range t.Changes {
			statements = append(statements, ddl.AlterTable(named(t.Shadow), clauses)...)
		}
		var clauses []string
		for _, k := range t.ForeignKeys {
			if k.ShadowClause != "" {
				clauses = append(clauses, addConstraint(k.Interim, k.ShadowClause))
			}
		}
		addKeys = append(addKeys, ddl.AlterTable(named(t.Shadow), clauses...)...)
	}
	return append(statements, addKeys...)
}

// objects is what exists under a widening's prefix.
type objects struct {
	tables   []string
	triggers map[string]string // each one's table
}

func (o objects) hasTables(names []string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(o.tables, name) })
}

func (w *widening) ownObjects(ctx context.Context) (objects, error) {
	like := " LIKE " + ddl.Literal(strings.ReplaceAll(w.Prefix, "_", "|_")+"%") + " ESCAPE '|' ORDER BY 1"
	tables, err := engine.Strings(ctx, w.Conn,
		"SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name"+like)
	if err != nil {
		return objects{}, err
	}
	var name, table string
	own := objects{tables, map[string]string{}}
	err = engine.Query(ctx, w.Conn, `SELECT trigger_name, event_object_table FROM information_schema.triggers
		WHERE trigger_schema = DATABASE() AND trigger_name`+like,
		[]any{&name, &table}, func() { own.triggers[name] = table })
	return own, err
}

// removeAll drops whatever has the widening's prefix: before the swap the shadows,
// and after it the old tables. The triggers go before the tables, since writes need their log.
func (w *widening) removeAll(ctx context.Context) error {
	own, err := w.ownObjects(ctx)
	if err != nil {
		return err
	}
	for _, table := range own.tables {
		if err := w.dropForeignKeys(ctx, table, false); err != nil {
			return err
		}
	}
	maps.DeleteFunc(own.triggers, func(_, table string) bool { return schema.Own(table) })
	for _, name := range slices.Sorted(maps.Keys(own.triggers)) {
		if err := w.dropTrigger(ctx, name, own.triggers[name]); err != nil {
			return err
		}
		// MySQL fails a prepared statement with error 1615 if its tables change each time that it is prepared again.
		time.Sleep(lock.ShortWait)
	}
	// With its checks on, the server keeps a table that some foreign key still needs.
	const checks = "SET SESSION foreign_key_checks = "
	drop := func(ctx context.Context) error { return w.dropTables(ctx, own.tables) }
	return inOrder(ctx, w.transient(checks+"1"), drop, w.transient(checks+"0"), w.dropProcedure)
}

func (w *widening) dropTables(ctx context.Context, tables []string) error {
	for _, table := range tables {
		if err := w.ExecRetrying(ctx, []schema.Name{named(table)}, "DROP TABLE IF EXISTS "+quote(table)); err != nil {
			return err
		}
	}
	return nil
}

// detachShadows drops the shadows' foreign keys to tables without a shadow, which a failed swap leaves behind.
func (w *widening) detachShadows(ctx context.Context) error {
	if len(w.Parents) == 0 {
		return nil
	}
	own, err := w.ownObjects(ctx)
	for _, t := range w.Tables {
		if err == nil && slices.Contains(own.tables, t.Shadow) {
			err = w.dropForeignKeys(ctx, t.Shadow, true)
		}
	}
	return err
}

// dropForeignKeys drops the foreign keys of one of the widening's own tables: all, or only those to the user's.
func (w *widening) dropForeignKeys(ctx context.Context, table string, onlyToUserTables bool) error {
	d, err := w.reload(ctx, table)
	if err != nil {
		return err
	}
	var drops, parents []string
	for _, fk := range d.Constraints("FOREIGN") {
		if !onlyToUserTables || !strings.HasPrefix(fk.Parent(), w.Prefix) {
			drops, parents = append(drops, "DROP FOREIGN KEY "+quote(fk.Name)), append(parents, fk.Parent())
		}
	}
	return w.alterInPlace(ctx, table, drops, parents...)
}

// alterInPlace makes a change that the application may be waiting for, so it forbids the server to copy the table.
func (w *widening) alterInPlace(ctx context.Context, table string, clauses []string, alsoLocked ...string) error {
	if len(clauses) == 0 {
		return nil
	}
	statement := ddl.AlterTable(named(table), append(clauses, "ALGORITHM = INPLACE")...)[0]
	return w.ExecDDL(ctx, statement, ddl.Map(append(alsoLocked, table), named)...)
}
