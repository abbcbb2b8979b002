package postgres

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

func (w *widening) planSwap(s *survey) []engine.Step {
	locked := w.lockedBy(s)
	step := engine.Step{
		Summary: w.group.Summary() + " by swapping in the shadow columns", SQL: w.swapSQL(s),
		Locks: "reads and writes of " + engine.List(locked) + ", for a moment",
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
	defer tries.gates.release()
	return w.holding(ctx, locked, func(tx *sql.Tx) error {
		s, err := w.resurvey(ctx, tx, nil)
		if err != nil {
			return err
		}
		if err := w.checkReady(s); err != nil {
			return err
		}
		w.state = onlineState{Swapped: true, Unchecked: s.unchecked(), Analyze: len(s.Statistics) > 0}
		if err := w.save(ctx, tx); err != nil {
			return err
		}
		tries.views, tries.others = viewLocks(s), nil
		for _, name := range locked {
			tries.others = append(tries.others, w.lockOf(name))
		}
		tries.others = append(tries.others, s.Sequences...)
		return tries.seize(ctx, tx, w.swapSQL(s))
	})
}

// viewLocks go by the options' lock levels, because LOCK TABLE would go on to every table in a view.
// Losing the option does no harm to a view that is about to be dropped.
func viewLocks(s *survey) (locks []lock) {
	for _, d := range s.dependants {
		if d.Kind == "view" {
			alter := "ALTER" + strings.TrimPrefix(d.Drop, "DROP")
			locks = append(locks, lock{Statement: alter + " RESET (security_barrier)", Weak: alter + " RESET (fillfactor)"})
		}
	}
	return locks
}

// checkReady is the last word before the old columns go.
func (w *widening) checkReady(s *survey) error {
	for _, t := range w.tables {
		if name, _ := s.proof(t); !hasValid(s.Proofs, name) || len(s.proofSQL(t)) > 0 {
			return fmt.Errorf("%w: the columns of %s have to be compared again", errSchemaChanged, t.Name)
		}
	}
	for _, twin := range w.twins(s) {
		if !hasValid(s.Twins, twin.name) {
			return fmt.Errorf("%w: an index of %s has to be built for the new columns", errSchemaChanged, twin.table.Name)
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
	add(w.adoptTwins(s)...)
	for _, c := range s.Constraints {
		table := w.Quote(s.names[c.Table])
		add(addUnchecked(table, c.Name, c.Definition))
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
	add(s.Routines.recompile()...)
	return statements
}

func (w *widening) replaceColumns(s *survey, t *shadowed) []string {
	alter := "ALTER TABLE " + t.sql + " "
	statements := []string{"DROP FUNCTION " + t.function + "() CASCADE"} // and with it the trigger, whatever its name
	var renames []string
	for _, sh := range t.shadows {
		c, name := s.column(sh), quote(sh.name)
		renames = append(renames, alter+"RENAME COLUMN "+name+" TO "+quote(sh.Column))
		if c.NotNullName != "" {
			statements = append(statements, alter+"ADD CONSTRAINT "+name+" NOT NULL "+name)
			renames = append(renames, alter+"RENAME CONSTRAINT "+name+" TO "+quote(c.NotNullName))
		} else if c.NotNull {
			statements = append(statements, alter+"ALTER COLUMN "+name+" SET NOT NULL")
		}
		statements = slices.Concat(statements, c.Tuning, c.Handover)
	}
	proof, _ := s.proof(t)
	return append(append(statements, alter+"DROP CONSTRAINT "+proof+", "+t.each("DROP COLUMN %[2]s", ", ")), renames...)
}

// adoptTwins gives each twin the name and the roles of its original, and drops those that have none.
func (w *widening) adoptTwins(s *survey) (statements []string) {
	twins := w.twins(s)
	for _, p := range s.Twins {
		if !slices.ContainsFunc(twins, func(t twin) bool { return t.name == p.Name && t.original != nil }) {
			statements = append(statements, "DROP INDEX "+w.sibling(s.names[p.Table], p.Name))
		}
	}
	for _, twin := range twins {
		t, index := twin.table, twin.original
		if index == nil {
			continue
		}
		name := w.sibling(t.Name, twin.name)
		for _, sh := range t.shadows {
			if slices.Contains(index.Holds, sh.name) { // an index keeps the names that its columns had when it was built
				statements = append(statements, "ALTER TABLE "+name+" RENAME COLUMN "+quote(sh.name)+" TO "+quote(sh.Column))
			}
		}
		if index.Constraint == "" {
			statements = append(statements, "ALTER INDEX "+name+" RENAME TO "+quote(index.Name))
		} else {
			statements = append(statements, "ALTER TABLE "+t.sql+" ADD CONSTRAINT "+quote(index.Name)+" "+index.Constraint+" USING INDEX "+twin.name)
		}
		statements = append(statements, index.Marks...)
	}
	return statements
}
