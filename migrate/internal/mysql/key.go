package mysql

import (
	"context"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// PlanKey implements engine.Engine. The fence's trigger comes first and goes last, so that a run
// that is cut off leaves no closed counter without it.
func (e *Engine) PlanKey(ctx context.Context, change engine.KeyChange) (engine.Step, error) {
	key, name := change.Column, change.Column.Table.Name
	step := engine.Step{Tables: []schema.Name{name}, Locks: "reads and writes of " + name.String() + ", for a moment"}
	if change.Guard && change.Counter == nil && key.Counter != nil && !e.OnMariaDB() {
		// MySQL would copy the table to remove the counter.
		change.Counter, change.Guard, change.Fence = key.Counter, false, true
		step.Summary = "Remove auto-increment from " + key.String() + " by fencing its counter, which needs no copy"
	}
	modify, check, err := e.redefineKey(ctx, change)
	if err != nil {
		return step, err
	}
	trigger, err := e.planFenceTrigger(ctx, change, len(modify)+len(check) > 0, &step)
	if err != nil {
		return step, err
	}
	if trigger.stays && change.Guard { // it does the CHECK's work, and needs no copy
		check = nil
	}
	clauses, standing := slices.Concat(modify, check), e.fences[name]
	var before, after []string
	if len(clauses) > 0 {
		// With foreign key checks on, the server refuses to touch a column that a foreign key refers to.
		// And a copy must take the rows that were loaded without their CHECKs.
		checksOff, checksOn := setChecks(e.OnMariaDB())
		before, after = []string{checksOff}, []string{checksOn}
	}
	switch {
	case change.Fence && standing.next < e.exhausted(key):
		clauses = append(clauses, fmt.Sprintf("AUTO_INCREMENT = %d", e.exhausted(key)))
	case !change.Fence && change.Next != 0:
		clauses = append(clauses, fmt.Sprintf("AUTO_INCREMENT = %d", change.Next))
	}
	copies := len(clauses) > 0 && !standing.innoDB || len(check) > 0 ||
		len(modify) > 0 && (!e.OnMariaDB() || change.Counter != nil)
	concernsFence := change.Fence || change.Guard || key.Table.Fenced
	// ExecDDL may kill its statement, and on MySQL that can leave a counter at the column's highest value.
	gated := concernsFence || !e.OnMariaDB()
	if gated && !copies && len(clauses) > 0 {
		clauses = append(clauses, "LOCK = EXCLUSIVE") // or else it lets transactions in, and has to queue again
	}
	statements := slices.Concat(trigger.create, ddl.AlterTable(name, clauses...), trigger.drop)
	step.SQL = slices.Concat(before, e.forAllNodes(statements), after)
	switch {
	case len(statements) == 0:
	case e.galera && copies:
		step.Locks = "all writes in the cluster, while the server copies " + name.String()
		step.Warning = hazard.LongLock.On(name.String(), "This step stops "+step.Locks+", so choose a quiet time.")
	case e.galera:
		step.Locks = "all writes in the cluster, for a moment"
	case copies:
		step.Locks = "writes of " + name.String() + ", while the server copies it"
		err = engine.CheckRecomputed(ctx, e, []*schema.Column{key}, false)
	case gated:
		err = e.runBetweenTransactions(ctx, &step, key, !concernsFence, before, statements, after)
	case len(before) == 0 && name.Schema == "":
		step.Run = func(ctx context.Context) error {
			return e.WithKeptMonitor(ctx, func() error { return e.ExecDDL(ctx, statements[0], name) })
		}
	}
	return step, err
}

// redefineKey returns the clause that adds or removes auto-increment, and the one for the guard, if they are
// needed. Without auto-increment, a session that is not strict stores 0 for a missing key, so a CHECK forbids that.
func (e *Engine) redefineKey(ctx context.Context, change engine.KeyChange) (modify, check []string, err error) {
	key, table := change.Column, change.Column.Table
	if auto := change.Counter != nil; auto != (key.Counter != nil) {
		clause, err := e.definitions.Modify(ctx, key, change.Type, auto)
		if err != nil {
			return nil, nil, err
		}
		modify = []string{clause}
	}
	switch guard := ddl.Quote(ddl.GuardName(table.Name.Table)); {
	case change.Guard && !table.Guarded:
		var hasZero bool // then the primary key refuses a second 0
		query := fmt.Sprintf("SELECT EXISTS (SELECT 1 FROM %s WHERE %s = 0)", e.Quote(table.Name), ddl.Quote(key.Name))
		err = e.Retry(ctx, []schema.Name{table.Name}, func() error {
			return e.Conn.QueryRowContext(ctx, query).Scan(&hasZero)
		})
		if !hasZero {
			check = []string{fmt.Sprintf("ADD CONSTRAINT %s CHECK (%s <> 0)", guard, ddl.Quote(key.Name))}
		}
	case !change.Guard && table.Guarded:
		d, err := e.definitions.Get(ctx, table.Name)
		if err != nil {
			return nil, nil, err
		}
		for _, c := range d.Constraints("CHECK") {
			if ddl.IsGuard(table.Name.Table, c.Name) {
				check = append(check, "DROP CONSTRAINT "+ddl.Quote(c.Name))
			}
		}
	}
	return modify, check, err
}
