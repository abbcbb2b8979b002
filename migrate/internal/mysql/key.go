package mysql

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// guardName is unique in a database, as MySQL demands, and short enough for any table.
func guardName(table string) string {
	return fmt.Sprintf("gormflake_key_required_%.6x", sha256.Sum256([]byte(table)))
}

// PlanKey implements engine.Engine. The fence's trigger comes first and goes last, so that a run
// that is cut off leaves no closed counter without it.
func (e *Engine) PlanKey(ctx context.Context, change engine.KeyChange) (engine.Step, error) {
	key, name := change.Column, change.Column.Table.Name
	step := engine.Step{Tables: []schema.Name{name}, Locks: "reads and writes of " + name.String() + ", for a moment"}
	if change.Guard && change.Counter == nil && key.Counter != nil && !e.OnMariaDB() {
		// MySQL would copy the table to remove the counter.
		change.Counter, change.Guard, change.Fence = key.Counter, false, true
	}
	clauses, err := e.redefineKey(ctx, change)
	if err != nil {
		return step, err
	}
	redefined, standing := len(clauses) > 0, e.fences[name]
	switch {
	case change.Fence && standing.next < e.exhausted(key):
		clauses = append(clauses, fmt.Sprintf("AUTO_INCREMENT = %d", e.exhausted(key)))
	case !change.Fence && change.Next != 0:
		clauses = append(clauses, fmt.Sprintf("AUTO_INCREMENT = %d", change.Next))
	}
	step.SQL = ddl.AlterTable(name, clauses...)
	// With CHECK constraints off, MariaDB removes a counter without a copy.
	removesInPlace := e.OnMariaDB() && change.Counter == nil
	copies := len(clauses) > 0 && (!standing.innoDB || redefined && !removesInPlace)
	if err := e.planFenceTrigger(ctx, change, &step); err != nil {
		return step, err
	}
	var before, after []string
	if redefined {
		// With foreign key checks on, the server refuses to touch a column that a foreign key refers to.
		checksOff, checksOn := setChecks(removesInPlace)
		before, after = []string{checksOff}, []string{checksOn}
	}
	statements := step.SQL
	step.SQL = slices.Concat(before, statements, after)
	switch {
	case copies:
		step.Locks = "writes of " + name.String() + ", while the server copies it"
	case len(statements) > 0:
		run := e.runBriefly(name, statements)
		step.Run = func(ctx context.Context) error {
			if err := engine.Exec(ctx, e.Conn, before...); err != nil {
				return err
			}
			if err := run(ctx); err != nil {
				return err
			}
			return engine.Exec(ctx, e.Conn, after...)
		}
	}
	return step, nil
}

// redefineKey returns the clauses that add or remove auto-increment and the guard. Without auto-increment,
// a session that is not strict stores 0 for a missing key, so the guard is a CHECK against that.
func (e *Engine) redefineKey(ctx context.Context, change engine.KeyChange) (clauses []string, err error) {
	key, table := change.Column, change.Column.Table
	if auto := change.Counter != nil; auto != (key.Counter != nil) {
		clause, err := e.definitions.Modify(ctx, key, change.Type, auto)
		if err != nil {
			return nil, err
		}
		clauses = append(clauses, clause)
	}
	switch guard := ddl.Quote(guardName(table.Name.Table)); {
	case change.Guard && !table.Guarded:
		var hasZero bool // then the primary key refuses a second 0
		query := fmt.Sprintf("SELECT EXISTS (SELECT 1 FROM %s WHERE %s = 0)", e.Quote(table.Name), ddl.Quote(key.Name))
		err = e.Retry(ctx, []schema.Name{table.Name}, func() error {
			return e.Conn.QueryRowContext(ctx, query).Scan(&hasZero)
		})
		if !hasZero {
			clauses = append(clauses, fmt.Sprintf("ADD CONSTRAINT %s CHECK (%s <> 0)", guard, ddl.Quote(key.Name)))
		}
	case !change.Guard && table.Guarded:
		clauses = append(clauses, "DROP CONSTRAINT "+guard)
	}
	return clauses, err
}

// planFenceTrigger adds to a step what the fence's trigger needs. IGNORE also skips a row that breaks
// the guard's CHECK, so the trigger comes with a new guard too. A guard that stands is valid without.
func (e *Engine) planFenceTrigger(ctx context.Context, change engine.KeyChange, step *engine.Step) error {
	key, table := change.Column, change.Column.Table.Name
	trigger := e.fences[table].trigger
	if trigger != "" && !change.Fence && !change.Guard {
		step.SQL = append(step.SQL, "DROP TRIGGER "+dialect.MySQL.Quote(table.Schema, trigger))
	}
	wanted := change.Fence && e.fenceNeedsTrigger(key) || change.Guard && e.OnMariaDB() && len(step.SQL) > 0
	if trigger != "" || !wanted {
		return nil
	}
	why, err := e.whyNoTrigger(ctx, table)
	switch {
	case err != nil:
		return err
	case why == "":
		step.SQL = slices.Insert(step.SQL, 0, createFenceTrigger(key))
	case change.Fence:
		return fmt.Errorf("on MariaDB the fence of %s needs a trigger, and %s: grant that, or run this as another user",
			table, why)
	default:
		step.Warning = fmt.Sprintf("An INSERT IGNORE into %s that gives no ID will store nothing and report no error. "+
			"A trigger would make it fail, but %s.", table, why)
	}
	return nil
}
