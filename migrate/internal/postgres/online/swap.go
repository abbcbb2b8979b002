package online

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/postgres/pgcatalog"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

func (w *widening) planSwap(s *survey) []engine.Step {
	locked := w.lockedBy(s)
	step := engine.Step{
		Summary: w.group.Summary() + " by swapping in the shadow columns", SQL: w.swapSQL(s),
		Locks: pgcatalog.BriefLock(locked...),
		Run:   func(ctx context.Context) error { return w.swap(ctx, locked) },
	}
	var recreated []string
	for _, d := range s.dependants {
		recreated = append(recreated, d.Label)
	}
	if len(recreated) > 0 {
		step.Summary += ", and recreate " + engine.List(recreated)
	}
	return []engine.Step{step}
}

// lockedBy returns the swap's tables, the group's first.
func (w *widening) lockedBy(s *survey) []schema.Name {
	names := w.group.Names()
	for _, oid := range s.Locked {
		if !slices.Contains(names, s.names[oid]) {
			names = append(names, s.names[oid])
		}
	}
	return names
}

// swap commits together with its record, so after a lost connection the next run knows whether it happened.
func (w *widening) swap(ctx context.Context, locked []schema.Name) error {
	tries := w.newLockTries()
	defer tries.waiters.release()
	return w.withoutDDL(ctx, locked, func(tx *sql.Tx) error {
		s, err := w.resurvey(ctx, tx, nil)
		if err != nil {
			return err
		}
		if err := w.checkReady(s); err != nil {
			return err
		}
		w.state = state{Swapped: true, Unchecked: s.unchecked(), Analyze: len(s.Statistics) > 0}
		if err := w.save(ctx, tx); err != nil {
			return err
		}
		tries.views, tries.others = viewLocks(s), nil
		for _, name := range locked {
			tries.others = append(tries.others, w.lockOf(name))
		}
		tries.others = append(tries.others, s.Sequences...)
		return tries.runLocked(ctx, tx, w.swapSQL(s))
	})
}

// viewLocks locks each view by resetting one of its options, because LOCK TABLE would go on to every table in a view.
// Losing the option does no harm to a view that is about to be dropped.
func viewLocks(s *survey) (locks []lock) {
	for _, d := range s.dependants {
		if d.Kind == "view" {
			reset := "ALTER" + strings.TrimPrefix(d.Drop, "DROP") + " RESET "
			locks = append(locks, lock{Statement: reset + "(security_barrier)", Weak: reset + "(fillfactor)"})
		}
	}
	return locks
}

// checkReady makes sure, just before the old columns are dropped, that every earlier step still holds.
func (w *widening) checkReady(s *survey) error {
	for _, t := range w.tables {
		if name, _ := s.equalCheck(t); !hasValid(s.EqualChecks, name) || len(s.equalCheckSQL(t)) > 0 {
			return fmt.Errorf("%w: the columns of %s have to be compared again", errSchemaChanged, t.Name)
		}
	}
	for _, index := range w.shadowIndexes(s) {
		if !hasValid(s.ShadowIndexes, index.name) {
			return fmt.Errorf("%w: an index of %s has to be built for the new columns",
				errSchemaChanged, index.table.Name)
		}
	}
	return nil
}

// swapSQL changes only the catalog: none of its statements reads a table.
func (w *widening) swapSQL(s *survey) (statements []string) {
	add := func(more ...string) { statements = append(statements, more...) }
	for _, d := range s.dependants {
		add(d.Drop)
	}
	for _, x := range s.Statistics {
		add(x.Drop)
	}
	for _, c := range s.Constraints {
		add("ALTER TABLE " + w.Quote(s.names[c.Table]) + " DROP CONSTRAINT " + quote(c.Name))
	}
	for _, t := range w.tables {
		add(w.replaceColumns(s, t)...)
	}
	add(w.renameIndexes(s)...)
	for _, c := range s.Constraints {
		table := w.Quote(s.names[c.Table])
		add(pgcatalog.AddNotValid(table, c.Name, c.Definition))
		if c.Comment != "" {
			add("COMMENT ON CONSTRAINT " + quote(c.Name) + " ON " + table + " IS " + c.Comment)
		}
	}
	for _, x := range s.Statistics {
		add(x.Create...)
	}
	for _, d := range slices.Backward(s.dependants) {
		add(d.Create...)
	}
	add(s.Routines.Recompile()...)
	return statements
}

func (w *widening) replaceColumns(s *survey, t *shadowed) []string {
	statements := []string{"DROP FUNCTION " + t.function + "() CASCADE"} // and with it the trigger, whatever its name
	var renames []string
	for _, sh := range t.shadows {
		c, name := s.column(sh), quote(sh.name)
		renames = append(renames, t.alter+"RENAME COLUMN "+name+" TO "+quote(sh.Column))
		if c.NotNullName != "" {
			statements = append(statements, t.alter+"ADD CONSTRAINT "+name+" NOT NULL "+name)
			renames = append(renames, t.alter+"RENAME CONSTRAINT "+name+" TO "+quote(c.NotNullName))
		} else if c.NotNull {
			statements = append(statements, t.alter+"ALTER COLUMN "+name+" SET NOT NULL")
		}
		statements = slices.Concat(statements, c.AnalyzeSQL, c.TransferSQL)
	}
	equalCheck, _ := s.equalCheck(t)
	statements = append(statements, t.alter+"DROP CONSTRAINT "+equalCheck+", "+t.each("DROP COLUMN %[2]s", ", "))
	return append(statements, renames...)
}

// renameIndexes gives each shadow index the name and the roles of its original, and drops those that have none.
func (w *widening) renameIndexes(s *survey) (statements []string) {
	indexes := w.shadowIndexes(s)
	for _, p := range s.ShadowIndexes {
		if !slices.ContainsFunc(indexes, func(t shadowIndex) bool { return t.name == p.Name && t.original != nil }) {
			statements = append(statements, "DROP INDEX "+w.quoteBeside(s.names[p.Table], p.Name))
		}
	}
	for _, index := range indexes {
		t, original := index.table, index.original
		if original == nil {
			continue
		}
		name := w.quoteBeside(t.Name, index.name)
		for _, sh := range t.shadows {
			// An index keeps the names that its columns had when it was built.
			if slices.Contains(original.Holds, sh.name) {
				statements = append(statements,
					"ALTER TABLE "+name+" RENAME COLUMN "+quote(sh.name)+" TO "+quote(sh.Column))
			}
		}
		if original.Constraint == "" {
			statements = append(statements, "ALTER INDEX "+name+" RENAME TO "+quote(original.Name))
		} else {
			statements = append(statements,
				t.alter+"ADD CONSTRAINT "+quote(original.Name)+" "+original.Constraint+" USING INDEX "+index.name)
		}
		statements = append(statements, original.RestoreSQL...)
	}
	return statements
}
