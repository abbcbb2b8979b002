package online

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/postgres/pgcatalog"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

//go:embed digest.sql
var digestQuery string

// handovers is how often the swap starts again because a writer has left entries in a log.
const handovers = 10

var errBehind = errors.New("the application's transactions keep failing to update the shadows themselves, " +
	"as can those that SET CONSTRAINTS ALL IMMEDIATE. Nothing was swapped: run this again at a quieter time")

func (w *widening) planSwap(s *survey) engine.Step {
	locked := w.Names()
	for _, n := range s.Neighbours {
		locked = append(locked, w.nameOf(n.Schema, n.Table))
	}
	step := w.step("Swap %s for the shadows", pgcatalog.BriefLock(locked...), w.run.Swap,
		slices.Concat(s.twins.createSQL, s.twins.fillSQL, w.swapSQL(s))...)
	var recreated []string
	for _, d := range s.dependants {
		recreated = append(recreated, d.Label)
	}
	if len(recreated) > 0 {
		step.Summary += ", and recreate " + engine.List(recreated)
	}
	return step
}

// Swap implements shared.Shadows.
func (w *widening) Swap(ctx context.Context) error {
	for range handovers {
		if err := w.checked(w.handOverAndSwap)(ctx); !errors.Is(err, errBehind) {
			return err
		}
	}
	return errBehind
}

func (w *widening) handOverAndSwap(ctx context.Context) error {
	if err := w.run.CatchUp(ctx); err != nil {
		return err
	}
	if err := w.createTwins(ctx); err != nil {
		return err
	}
	var xid string
	for _, t := range w.tables {
		// The dead entries of hours would otherwise be stepped over under the locks.
		// The empty entry makes sure that the handover deletes one.
		err := engine.Exec(ctx, w.Conn, t.vacuumSQL(), "INSERT INTO "+t.log+" DEFAULT VALUES")
		if err == nil {
			xid, err = w.handOver(ctx, t)
		}
		if err != nil {
			return err
		}
	}
	if err := w.outlastSnapshots(ctx, xid); err != nil {
		return err
	}
	for range fillings {
		if err := w.fillAndSwap(ctx); !errors.Is(err, errRefreshed) {
			return err
		}
	}
	return errRefreshed
}

func (w *widening) fillAndSwap(ctx context.Context) error {
	if err := w.fillTwins(ctx); err != nil {
		return err
	}
	for _, t := range w.tables {
		// A standby without feedback ends its older snapshots as it replays the removal of that entry.
		if err := engine.Exec(ctx, w.Conn, t.vacuumSQL()); err != nil {
			return err
		}
	}
	if err := w.run.Yield(ctx); err != nil {
		return err
	}
	tables, before := w.Names(), w.state
	for _, t := range w.tables {
		tables = append(tables, t.beside(t.own("new")), t.beside(t.own("log")))
	}
	tries := w.newLockTries()
	defer tries.waiters.release()
	return w.withoutDDL(ctx, tables, func(tx *sql.Tx) error {
		err := w.swap(ctx, tx, tries)
		if err != nil {
			w.state = before
		}
		return err
	})
}

// swap commits together with its record, so after a lost connection the next run knows whether it happened.
func (w *widening) swap(ctx context.Context, tx *sql.Tx, tries *lockTries) error {
	guard, err := w.guardSQL(ctx, tx)
	if err != nil {
		return err
	}
	s, err := w.resurvey(ctx, tx)
	if err == nil {
		err = w.surveyDependants(ctx, tx, s)
	}
	if err != nil {
		return err
	}
	if err := w.checkNewChildren(ctx, tx, s); err != nil {
		return err
	}
	if err := w.checkTwins(ctx, tx, s); err != nil {
		return err
	}
	tries.views, tries.others = viewLocks(s), nil
	for _, t := range w.tables {
		if len(w.indexSQL(t))+len(w.staleIndexSQL(t)) > 0 {
			return fmt.Errorf("%w: an index of %s has come, gone or changed", errSchemaChanged, t.name)
		}
		tries.others = append(tries.others, w.lockOf(t.OID, t.name))
	}
	var neighbours []schema.Name
	for _, n := range s.Neighbours {
		if n.Lockable { // otherwise the statement that needs the lock takes it
			neighbours = append(neighbours, w.nameOf(n.Schema, n.Table))
			tries.others = append(tries.others, w.lockOf(n.OID, w.nameOf(n.Schema, n.Table)))
		}
	}
	tries.others = append(tries.others, s.Sequences...)
	if len(neighbours) > 0 {
		if _, err := tx.ExecContext(ctx, w.withoutDDLSQL(neighbours)); err != nil {
			return err
		}
	}
	w.state = w.afterSwap(s)
	if err := w.save(ctx, tx); err != nil {
		return err
	}
	err = tries.runLocked(ctx, tx, append(guard, w.swapSQL(s)...))
	switch {
	case dialect.Is(err, dialect.SerializationFailure):
		return ErrStillLocked // and the next try takes a new survey
	case dialect.Is(err, dialect.NotReady):
		return errBehind
	}
	return err
}

// checkNewChildren refuses a foreign key that the plan has not seen, if its column would stay narrow.
func (w *widening) checkNewChildren(ctx context.Context, tx *sql.Tx, s *survey) error {
	const query = `SELECT EXISTS (SELECT FROM pg_catalog.pg_constraint JOIN pg_catalog.pg_attribute
		ON attrelid = conrelid AND attnum = ANY (conkey)
		WHERE conrelid = $1::text::regclass AND conname = $2::text AND attlen IN (2, 4))`
	for _, c := range s.Constraints {
		same := func(p constraint) bool { return p.Schema == c.Schema && p.Table == c.Table && p.Name == c.Name }
		if !c.Foreign || c.Drop == "" || slices.ContainsFunc(w.planned, same) {
			continue
		}
		var narrow bool
		err := tx.QueryRowContext(ctx, query, w.Quote(w.nameOf(c.Schema, c.Table)), c.Name).Scan(&narrow)
		if err != nil {
			return err
		}
		if narrow {
			return fmt.Errorf("%w: the foreign key %s of %s is new", errSchemaChanged, c.Name, c.Table)
		}
	}
	return nil
}

// guardSQL returns what fails under the locks if a log has entries, or if the catalog has changed since this call.
func (w *widening) guardSQL(ctx context.Context, tx *sql.Tx) ([]string, error) {
	var tables, entries []string
	for _, t := range w.tables {
		tables = append(tables, literal(t.sql))
		entries = append(entries, "EXISTS (SELECT FROM "+t.log+" WHERE "+wholeLog+")")
	}
	_, query, _ := strings.Cut(digestQuery, "\nWITH ")
	query = "WITH " + strings.ReplaceAll(query, "{tables}", "ARRAY["+strings.Join(tables, ", ")+"]")
	var digest string
	if _, err := tx.ExecContext(ctx, "SET LOCAL jit = off"); err != nil {
		return nil, err
	}
	err := tx.QueryRowContext(ctx, query).Scan(&digest)
	return []string{"DO " + literal(fmt.Sprintf(`BEGIN
  IF (%s) <> %s THEN RAISE serialization_failure; END IF;
  %s;
  IF %s THEN RAISE object_not_in_prerequisite_state; END IF;
END`, query, literal(digest), byIndex, strings.Join(entries, " OR ")))}, err
}

// viewLocks locks each view with an ALTER that does no harm, because LOCK TABLE would go on to every table
// in a view. Those of a materialized view leave its row in pg_class alone, whose version shows a refresh.
func viewLocks(s *survey) (locks []lock) {
	for _, d := range s.dependants {
		switch alter := "ALTER" + strings.TrimPrefix(d.Drop, "DROP"); d.Kind {
		case "view":
			locks = append(locks,
				lock{Statement: alter + " RESET (user_catalog_table)", Weak: alter + " RESET (fillfactor)"})
		case "matview":
			locks = append(locks, lock{Statement: alter + " OWNER TO " + d.Owner, Weak: alter + " SET WITHOUT CLUSTER"})
		}
	}
	return locks
}

// swapSQL changes only the catalog: none of its statements reads a table. The old
// tables' files are removed after the locks have been released.
func (w *widening) swapSQL(s *survey) []string {
	statements := []string{"SET LOCAL check_function_bodies = off"}
	add := func(more ...string) { statements = append(statements, more...) }
	for _, d := range s.dependants {
		add(d.Drop)
	}
	for _, c := range s.Constraints {
		if c.Foreign && c.Drop != "" {
			add(c.Drop)
		}
	}
	var dropped []string
	for _, t := range w.tables {
		old := w.Quote(t.beside(t.own("old")))
		dropped = append(dropped, old, t.log)
		add(t.removeSQL()[0], "ALTER TABLE "+t.sql+" RENAME TO "+t.own("old"),
			"ALTER TABLE "+t.shadow+" RENAME TO "+quote(t.name.Table),
			"ALTER TABLE "+t.sql+" "+strings.Join(append([]string{"DROP COLUMN " + place}, t.Clauses...), ", "))
		add(t.SequenceSQL...)
		add(w.moveFencesSQL(old, t.sql))
	}
	add(s.DefaultsSQL...)
	add("DROP TABLE " + strings.Join(dropped, ", "))
	for _, t := range w.tables {
		for _, x := range t.Indexes {
			add("ALTER INDEX " + w.Quote(t.beside(x.shadowName(t))) + " RENAME TO " + quote(x.Name))
			add(x.RestoreSQL...)
		}
	}
	for _, d := range slices.Backward(s.dependants) {
		if move, twinned := s.twins.moveSQL[d]; twinned {
			add(move...)
		} else {
			add(d.Create...)
		}
	}
	add(s.twins.dropSQL...)
	for _, c := range s.Constraints { // after the functions that a check may call
		if c.Depth == 0 {
			add(pgcatalog.AddNotValid(w.Quote(w.nameOf(c.Schema, c.Table)), c.Name, c.Definition))
			add(c.RestoreSQL...)
		}
	}
	add(s.StatisticsSQL...)
	for _, t := range w.tables { // last, since the grants may take a privilege from the owner
		add(t.RestoreSQL...)
	}
	return append(statements, s.routines.Recompile()...)
}

// moveFencesSQL has the records of a table's fences follow it. Only a table that has one needs the privilege.
func (w *widening) moveFencesSQL(from, to string) string {
	fences := w.Quote(schema.Name{Table: pgcatalog.FencesTable})
	return "DO " + literal(fmt.Sprintf(`BEGIN IF to_regclass(%s) IS NOT NULL THEN
  IF EXISTS (SELECT FROM %s WHERE relation = %s::regclass) THEN
    UPDATE %[2]s SET relation = %[4]s::regclass WHERE relation = %[3]s::regclass;
END IF; END IF; END`, literal(fences), fences, literal(from), literal(to)))
}
