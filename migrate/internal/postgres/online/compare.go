package online

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/postgres/pgcatalog"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// equalCheck returns the check that the shadows equal their columns. Unlike a
// checksum it is exact, and still true at the swap. It also spares SET NOT NULL its scan.
func (s *survey) equalCheck(t *shadowed) (name, condition string) {
	var terms []string
	for _, sh := range t.shadows {
		terms = append(terms, quote(sh.name)+" IS NOT DISTINCT FROM "+quote(sh.Column))
		if s.column(sh).NotNull {
			terms = append(terms, quote(sh.name)+" IS NOT NULL")
		}
	}
	condition = strings.Join(terms, " AND ")
	return "gormflake_equal_" + shortHash(condition), condition
}

func (s *survey) dropEqualChecks(t *shadowed) (statements []string) {
	for _, p := range partsOf(s.EqualChecks, t) {
		statements = append(statements, t.alter+"DROP CONSTRAINT "+quote(p.Name))
	}
	return statements
}

// equalCheckSQL ends the copy: it adds the check if that is missing, and restores the user's triggers.
func (s *survey) equalCheckSQL(t *shadowed) []string {
	statements := s.triggers[t].restore(t)
	name, condition := s.equalCheck(t)
	if slices.ContainsFunc(s.EqualChecks, func(p tablePart) bool { return p.Name == name }) {
		return statements
	}
	return append(append(statements, s.dropEqualChecks(t)...),
		t.alter+"ADD CONSTRAINT "+name+" CHECK ("+condition+") NOT VALID")
}

func (w *widening) planComparisons(s *survey) (steps []engine.Step) {
	for _, t := range w.tables {
		name, _ := s.equalCheck(t)
		statements, copied := s.equalCheckSQL(t), w.state.Copies[t.shortHash()].Done
		if copied && len(statements) == 0 && hasValid(s.EqualChecks, name) {
			continue
		}
		steps = append(steps, engine.Step{
			Summary: "Compare the old and new columns in every row of " + t.Name.String(),
			Locks:   pgcatalog.BriefLock(t.Name),
			SQL:     append(statements, t.alter+"VALIDATE CONSTRAINT "+name),
			Run:     func(ctx context.Context) error { return w.compare(ctx, t) },
		})
	}
	return steps
}

func (w *widening) compare(ctx context.Context, t *shadowed) error {
	var name string
	err := w.alter(ctx, t, func(ctx context.Context, tx *sql.Tx) ([]string, error) {
		s, err := w.resurvey(ctx, tx, w.Graph)
		if err != nil {
			return nil, err
		}
		name, _ = s.equalCheck(t)
		return s.equalCheckSQL(t), nil
	})
	if err != nil {
		return err
	}
	err = w.execOn(ctx, t.Name, t.alter+"VALIDATE CONSTRAINT "+quote(name))
	if !dialect.Is(err, dialect.CheckViolation) {
		return err
	}
	delete(w.state.Copies, t.shortHash())
	err = w.alter(ctx, t, func(ctx context.Context, tx *sql.Tx) ([]string, error) {
		return []string{t.alter + "DROP CONSTRAINT " + name}, w.save(ctx, tx)
	})
	if err != nil {
		return err
	}
	return fmt.Errorf("the old and new columns of %s differ, so nothing was swapped: "+
		"something wrote to it with all triggers disabled. "+
		"The old columns are intact, and the next run copies those rows again", t.Name)
}

func (w *widening) validationSQL(c pgcatalog.ConstraintName) string {
	return "ALTER TABLE " + w.Quote(c.Name) + " VALIDATE CONSTRAINT " + quote(c.Constraint)
}

// execOn runs a statement that lets the application go on reading and writing the table.
func (w *widening) execOn(ctx context.Context, table schema.Name, statement string) error {
	return w.withoutDDL(ctx, []schema.Name{table}, func(tx *sql.Tx) error { return engine.Exec(ctx, tx, statement) })
}

// unchecked returns the constraints that have to be validated after the swap.
func (s *survey) unchecked() (names []pgcatalog.ConstraintName) {
	for _, c := range s.Constraints {
		if c.Valid {
			names = append(names, pgcatalog.ConstraintName{Name: s.names[c.Table], Constraint: c.Name})
		}
	}
	return names
}

// planValidation plans what follows the swap. The step goes by the swap's own
// list, and is there even if that looks empty now.
func (w *widening) planValidation(expected []pgcatalog.ConstraintName) []engine.Step {
	step := engine.Step{Summary: "Validate the constraints of the new columns", Locks: "nothing", Run: w.validateAll}
	for _, c := range expected {
		step.SQL = append(step.SQL, w.validationSQL(c))
	}
	return []engine.Step{step}
}

func (w *widening) validateAll(ctx context.Context) error {
	for _, c := range w.state.Unchecked {
		err := w.execOn(ctx, c.Name, w.validationSQL(c))
		switch {
		case dialect.Is(err, dialect.ForeignKeyViolation, dialect.CheckViolation):
			w.s.Note(pgcatalog.NotValidNote(c.String()))
		case dialect.Is(err, dialect.MissingObject, dialect.MissingTable): // dropped since the swap
		case err != nil:
			return err
		}
	}
	if w.state.Analyze {
		return w.analyze(ctx)
	}
	return nil
}

func (w *widening) analyze(ctx context.Context) error {
	for _, t := range w.tables {
		if err := w.execOn(ctx, t.Name, "ANALYZE "+t.sql); err != nil {
			return err
		}
	}
	return nil
}
