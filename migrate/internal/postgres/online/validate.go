package online

import (
	"context"
	"database/sql"
	"errors"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/postgres/pgcatalog"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

func (w *widening) validationSQL(c pgcatalog.ConstraintName) string {
	return "ALTER TABLE " + w.Quote(c.Name) + " VALIDATE CONSTRAINT " + quote(c.Constraint)
}

// execOn runs a statement that lets the application go on reading and writing the table.
func (w *widening) execOn(ctx context.Context, table schema.Name, statement string) error {
	return w.withoutDDL(ctx, []schema.Name{table}, func(tx *sql.Tx) error { return engine.Exec(ctx, tx, statement) })
}

// afterSwap returns the state that a swap leaves.
func (w *widening) afterSwap(s *survey) state {
	after := state{Swapped: true, Analyze: len(s.StatisticsSQL) > 0, Keys: w.lateKeys(s), Indexes: w.lateIndexes()}
	for _, c := range s.Constraints {
		if c.Valid && c.Depth == 0 {
			after.Unchecked = append(after.Unchecked, w.constraintName(c))
		}
	}
	return after
}

func (w *widening) constraintName(c constraint) pgcatalog.ConstraintName {
	return pgcatalog.ConstraintName{Name: w.nameOf(c.Schema, c.Table), Constraint: c.Name}
}

// planValidation plans what follows the swap. The step goes by the swap's own
// list, and is there even if that looks empty now.
func (w *widening) planValidation(expected state) engine.Step {
	step := engine.Step{Summary: "Validate the foreign keys and checks", Locks: "nothing", Run: w.validateAll}
	for _, c := range expected.Unchecked {
		step.SQL = append(step.SQL, w.validationSQL(c))
	}
	var locked []schema.Name
	for _, k := range expected.Keys {
		step.SQL, locked = append(step.SQL, k.SQL...), append(locked, k.Name)
	}
	if len(locked) > 0 {
		step.Locks = pgcatalog.BriefLock(append(w.Names(), locked...)...)
	}
	for _, x := range expected.Indexes {
		step.SQL = append(append(step.SQL, x.Create), x.RestoreSQL...)
	}
	if len(expected.Indexes) > 0 {
		step.Summary += ", and build the remaining indexes"
	}
	return step
}

func (w *widening) validateAll(ctx context.Context) error {
	for _, c := range w.state.Unchecked {
		err := w.execOn(ctx, c.Name, w.validationSQL(c))
		switch {
		case dialect.Is(err, dialect.ForeignKeyViolation, dialect.CheckViolation):
			w.s.Note(pgcatalog.NotValidNote(c.String()))
		case dialect.Is(err, dialect.MissingObject, dialect.MissingTable):
			w.s.Note("the constraint " + c.String() + " has gone since the swap. " +
				"If it or its table was only renamed, run ALTER TABLE with VALIDATE CONSTRAINT for it")
		case err != nil:
			return err
		}
	}
	var orphans error // which must not hold up the other keys and the indexes
	for _, k := range w.state.Keys {
		if err := w.addKey(ctx, k); errors.Is(err, errOrphans) {
			orphans = err
		} else if err != nil {
			return err
		}
	}
	for _, x := range w.state.Indexes {
		if err := w.addIndex(ctx, x); err != nil {
			return err
		}
	}
	if !w.state.Analyze && len(w.state.Indexes) == 0 {
		return orphans
	}
	for _, t := range w.tables {
		err := w.execOn(ctx, t.name, "ANALYZE "+t.sql)
		if err != nil && !dialect.Is(err, dialect.MissingTable) {
			return err
		}
	}
	return orphans
}
