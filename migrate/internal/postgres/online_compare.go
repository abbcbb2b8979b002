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

const checkViolation = "23514"

// proof returns the check that the shadows equal their columns. Unlike a
// checksum it is exact, and still true at the swap. It also spares SET NOT NULL its scan.
func (s *survey) proof(t *shadowed) (name, condition string) {
	var terms []string
	for _, sh := range t.shadows {
		terms = append(terms, quote(sh.name)+" IS NOT DISTINCT FROM "+quote(sh.Column))
		if s.column(sh).NotNull {
			terms = append(terms, quote(sh.name)+" IS NOT NULL")
		}
	}
	condition = strings.Join(terms, " AND ")
	return "gormflake_equal_" + tag(condition), condition
}

func (s *survey) dropProofs(t *shadowed) (statements []string) {
	for _, p := range partsOf(s.Proofs, t) {
		statements = append(statements, "ALTER TABLE "+t.sql+" DROP CONSTRAINT "+quote(p.Name))
	}
	return statements
}

// proofSQL ends the copy: it adds the check if that is missing, and frees the user's triggers.
func (s *survey) proofSQL(t *shadowed) []string {
	statements := s.triggers[t].unmuzzle(t)
	name, condition := s.proof(t)
	if slices.ContainsFunc(s.Proofs, func(p tablePart) bool { return p.Name == name }) {
		return statements
	}
	return append(append(statements, s.dropProofs(t)...), "ALTER TABLE "+t.sql+" ADD CONSTRAINT "+name+" CHECK ("+condition+") NOT VALID")
}

func (w *widening) planComparisons(s *survey) (steps []engine.Step) {
	for _, t := range w.tables {
		name, _ := s.proof(t)
		statements, copied := s.proofSQL(t), w.state.Copies[t.tag()].Done
		if copied && len(statements) == 0 && hasValid(s.Proofs, name) {
			continue
		}
		steps = append(steps, engine.Step{
			Summary: "Compare the old and new columns in every row of " + t.Name.String(),
			Locks:   "reads and writes of " + t.Name.String() + ", for a moment",
			SQL:     append(statements, "ALTER TABLE "+t.sql+" VALIDATE CONSTRAINT "+name),
			Run:     func(ctx context.Context) error { return w.compare(ctx, t) },
		})
	}
	return steps
}

func (w *widening) compare(ctx context.Context, t *shadowed) error {
	var name string
	err := w.alter(ctx, t, func(ctx context.Context, tx *sql.Tx) ([]string, error) {
		s, err := w.resurvey(ctx, tx, w.dependants)
		if err != nil {
			return nil, err
		}
		name, _ = s.proof(t)
		return s.proofSQL(t), nil
	})
	if err != nil {
		return err
	}
	if err = w.validate(ctx, constraintName{t.Name, name}); sqlState(err) != checkViolation {
		return err
	}
	delete(w.state.Copies, t.tag())
	err = w.alter(ctx, t, func(ctx context.Context, tx *sql.Tx) ([]string, error) {
		return []string{"ALTER TABLE " + t.sql + " DROP CONSTRAINT " + name}, w.save(ctx, tx)
	})
	if err != nil {
		return err
	}
	return fmt.Errorf("the old and new columns of %s differ, so nothing was swapped: something wrote to it with all triggers disabled. "+
		"The old columns are intact, and the next run copies those rows again", t.Name)
}

// constraintName is a constraint's name with its table's. The journal stores it.
type constraintName struct {
	schema.Name
	Constraint string `json:"constraint"`
}

func (c constraintName) String() string { return c.Constraint + " of " + c.Name.String() }

func (e *Engine) validationSQL(c constraintName) string {
	return "ALTER TABLE " + e.Quote(c.Name) + " VALIDATE CONSTRAINT " + quote(c.Constraint)
}

func (w *widening) validate(ctx context.Context, c constraintName) error {
	return w.holding(ctx, []schema.Name{c.Name}, func(tx *sql.Tx) error { return engine.Exec(ctx, tx, w.validationSQL(c)) })
}

// unchecked returns the constraints that have to be validated after the swap.
func (s *survey) unchecked() (names []constraintName) {
	for _, c := range s.Constraints {
		if c.Valid {
			names = append(names, constraintName{s.names[c.Table], c.Name})
		}
	}
	return names
}

// planValidation plans what follows the swap. The step goes by the swap's own
// list, and is there even if that looks empty now.
func (w *widening) planValidation(expected []constraintName) []engine.Step {
	step := engine.Step{Summary: "Validate the constraints of the new columns", Locks: "nothing", Run: w.validateAll}
	for _, c := range expected {
		step.SQL = append(step.SQL, w.validationSQL(c))
	}
	return []engine.Step{step}
}

func (w *widening) validateAll(ctx context.Context) error {
	for _, c := range w.state.Unchecked {
		switch err := w.validate(ctx, c); sqlState(err) {
		case foreignKeyViolation, checkViolation:
			w.noteBroken(c.String())
		case "42704", "42P01": // it has been dropped since, or its table has
		default:
			if err != nil {
				return err
			}
		}
	}
	if w.state.Analyze {
		return w.analyze(ctx)
	}
	return nil
}

func (w *widening) analyze(ctx context.Context) error {
	for _, t := range w.tables {
		if err := w.holding(ctx, []schema.Name{t.Name}, func(tx *sql.Tx) error { return engine.Exec(ctx, tx, "ANALYZE "+t.sql) }); err != nil {
			return err
		}
	}
	return nil
}
