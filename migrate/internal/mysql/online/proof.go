package online

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// Every run compares all rows before it swaps. So the swap has to prove only that the log has seen everything
// since that comparison began, and the journal need hold nothing for it. The proof has three parts:
//
//   - The tables' triggers, foreign keys and times of creation are the same.
//   - InnoDB's IDs of the tables are the same, if the user may see them. TRUNCATE, EXCHANGE PARTITION
//     and IMPORT TABLESPACE each change one.
//   - Without those IDs, small tables are compared again under the lock. Large ones, which only MySQL
//     lets come so far, rest on two counters: see counters.

// errUnproven calls for another comparison, since what has happened may be as harmless as an OPTIMIZE TABLE.
var errUnproven = errors.New("a table was rebuilt, truncated or renamed, or its triggers or foreign keys have changed")

// proof is what a run has noted since its comparison began.
type proof struct {
	triggers, catalog, ids []string
	// doubted means that a replay has read some table that was not the one with the log's triggers.
	doubted bool
	// small means that the tables can be compared under the lock. It is false for a user who may see the IDs.
	small     bool
	watchedAt time.Time
}

// compareAll begins the proof, and compares every table with its shadow.
func (w *widening) compareAll(ctx context.Context) (err error) {
	if err := w.createProcedure(ctx); err != nil {
		return err
	}
	// From here on, a write that cannot be logged fails: see logTriggers.
	var locked bool
	query := fmt.Sprintf("SELECT IF(IS_USED_LOCK(%s) = CONNECTION_ID(), 1, GET_LOCK(%[1]s, 60))", w.proofLock())
	if err := w.Conn.QueryRowContext(ctx, query).Scan(&locked); err != nil {
		return err
	}
	if !locked {
		return engine.ErrBusy
	}
	p := proof{watchedAt: time.Now()}
	err = w.Retry(ctx, w.names(), func() (err error) {
		p.triggers, err = w.triggerMarks(ctx)
		if err == nil {
			p.catalog, err = w.catalogMarks(ctx)
		}
		if err == nil && !w.HasGlobal("PROCESS") {
			p.small, err = w.areSmall(ctx, w.group.Catalog, w.Tables)
			err = cmp.Or(err, w.prepareWitness(ctx))
		}
		if err == nil {
			p.ids, err = w.tableIDs(ctx)
		}
		return err
	})
	if err != nil {
		return err
	}
	w.proof = p
	return w.verifyAll(ctx)
}

// proofLock returns SQL for the name of the lock that a run holds while it relies on the log.
func (l *layout) proofLock() string {
	return "CONCAT('" + l.Prefix + "', LEFT(SHA2(DATABASE(), 256), 32))"
}

// swapOnceProven swaps, and compares again whenever the proof fails.
func (w *widening) swapOnceProven(ctx context.Context) error {
	const mostComparisons = 3
	for n := 1; ; n++ {
		err := w.run.Swap(ctx)
		if !errors.Is(err, errUnproven) && !errors.Is(err, errUnseen) {
			return err
		}
		if n == mostComparisons && errors.Is(err, errUnseen) {
			return fmt.Errorf("nothing was swapped, because time and again %w: grant that, and run this again",
				errUnseen)
		}
		if n == mostComparisons {
			return fmt.Errorf("nothing was swapped, because time and again %w: stop that, and run this again",
				errUnproven)
		}
		w.Note(err.Error() + ", so the rows are compared again")
		if err := inOrder(ctx, w.checkIntact, w.compareAll); err != nil {
			return err
		}
	}
}

// triggerMarks changes when a trigger is dropped or created, or follows its table to another name.
// It asks for each table by itself, since MariaDB would otherwise read the triggers of all.
func (w *widening) triggerMarks(ctx context.Context) ([]string, error) {
	return w.sorted(ctx, ddl.Join(w.locked(), " UNION ALL ", func(t schema.Name) string {
		return `SELECT CONCAT_WS(' ', event_object_table, trigger_name, created) FROM information_schema.triggers
			WHERE event_object_schema = ` + ddl.Literal(w.Database) +
			" AND event_object_table = " + ddl.Literal(t.Table)
	}))
}

// watched returns the tables whose rows must not change unseen.
func (w *widening) watched() []schema.Name { return append(w.names(), ddl.Map(w.logs(), named)...) }

// catalogMarks changes when a table is replaced, gets a child, or gets a parent whose cascades the log would miss.
func (w *widening) catalogMarks(ctx context.Context) ([]string, error) {
	tables := w.watched()
	created, err := w.sorted(ctx, ddl.Join(tables, " UNION ALL ", func(t schema.Name) string {
		return `SELECT CONCAT_WS(' ', table_name, create_time) FROM information_schema.tables
			WHERE table_schema = ` + ddl.Literal(w.Database) + " AND table_name = " + ddl.Literal(t.Table)
	}))
	if err != nil {
		return nil, err
	}
	keys, err := w.foreignKeysWhere(ctx, "table_name IN ("+literals(w.locked())+") OR "+w.refersTo(w.names()))
	return append(created, keys...), err
}

func literals(tables []schema.Name) string {
	return ddl.Join(tables, ", ", func(t schema.Name) string { return ddl.Literal(t.Table) })
}

func (s Server) refersTo(tables []schema.Name) string {
	return "unique_constraint_schema = DATABASE() AND referenced_table_name IN (" + literals(tables) + ")"
}

// foreignKeysWhere describes some foreign keys of the user's tables. MariaDB has to open every
// table that it looks at, so there it looks only in this database: see checkHiddenChildren.
func (s Server) foreignKeysWhere(ctx context.Context, condition string) ([]string, error) {
	within := "DATABASE() IN (constraint_schema, unique_constraint_schema)"
	if s.OnMariaDB() {
		within = "constraint_schema = " + ddl.Literal(s.Database)
	}
	return s.sorted(ctx, `SELECT CONCAT(constraint_name, ' of ', table_name, ' to ', referenced_table_name,
		' (ON DELETE ', delete_rule, ' ON UPDATE ', update_rule, ')') FROM information_schema.referential_constraints
		WHERE `+within+" AND LEFT(table_name, 10) <> 'gormflake_' AND ("+condition+")")
}

// tableIDs returns InnoDB's IDs of the tables and the logs, or the counters for a user who may not see them.
func (w *widening) tableIDs(ctx context.Context) ([]string, error) {
	if !w.HasGlobal("PROCESS") {
		return w.counters(ctx)
	}
	return w.sorted(ctx, "SELECT CONCAT(name, ' ', table_id) FROM "+w.innoDBView("tables")+
		" WHERE name REGEXP "+w.storedNames(w.watched()))
}

func (s Server) sorted(ctx context.Context, query string) ([]string, error) {
	all, err := engine.Strings(ctx, s.Conn, query)
	slices.Sort(all)
	return all, err
}

func stillThe(ctx context.Context, noted []string, read func(context.Context) ([]string, error)) error {
	now, err := read(ctx)
	if err == nil && !slices.Equal(noted, now) {
		return errUnproven
	}
	return err
}

// noteReplay belongs in the transaction of a replay, whose locks keep the tables that it read under their names.
// It also ends a run whose tables were altered, since the application's writes may be failing until then.
func (w *widening) noteReplay(ctx context.Context, taken int64) error {
	p := &w.proof
	if time.Since(p.watchedAt) > time.Second {
		p.watchedAt = time.Now()
		for _, t := range w.Tables {
			if _, err := w.unchangedDefinition(ctx, t); err != nil {
				return err
			}
		}
	}
	if taken == 0 {
		return nil
	}
	w.snapshots.replays++
	now, err := w.triggerMarks(ctx)
	p.doubted = p.doubted || err == nil && !slices.Equal(now, p.triggers)
	return err
}

// prove completes the proof under the lock, once the log is empty.
func (w *widening) prove(ctx context.Context) error {
	p := w.proof
	if p.doubted {
		return errUnproven
	}
	err := stillThe(ctx, p.triggers, w.triggerMarks)
	if err == nil {
		err = stillThe(ctx, p.catalog, w.catalogMarks)
	}
	if err == nil {
		err = w.proveNotReplaced(ctx)
	}
	if err == nil && w.HasGlobal("PROCESS") {
		err = w.checkHiddenChildren(ctx, w.names())
	}
	return err
}

// checkOldTablesAreFree follows the swap. MariaDB lets a child be created while its parent is locked.
func (w *widening) checkOldTablesAreFree(ctx context.Context) error {
	old := ddl.Map(w.Tables, func(t shadowed) schema.Name { return named(t.Old) })
	keys, err := w.foreignKeysWhere(ctx, w.refersTo(old))
	if err != nil || len(keys) == 0 {
		return err
	}
	renames := ddl.Map(w.Tables, func(t shadowed) string { return t.Old + " was " + t.Name })
	return fmt.Errorf("the foreign key %s was created during the swap, and has stayed with the old table (%s): "+
		"drop it, widen its column if need be, add it again, and run this again", keys[0], strings.Join(renames, ", "))
}
