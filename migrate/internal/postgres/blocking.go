package postgres

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// WideType implements engine.Engine.
func (*Engine) WideType(c *schema.Column) string {
	if c.Wide {
		return c.Type
	}
	return "bigint"
}

// Bounds implements engine.Engine.
func (*Engine) Bounds(integerType string) (lo, hi int64) {
	var c schema.Column
	c.SetInteger(cmp.Or(integerBits[integerType], 64), false)
	return c.Min, c.Max
}

// TiesWidths implements engine.Engine.
func (*Engine) TiesWidths() bool { return false }

// PlanBlocking implements engine.Engine. It is one transaction.
func (e *Engine) PlanBlocking(ctx context.Context, g *engine.Group) (*engine.Proposal, error) {
	p, err := e.planTransaction(ctx, g)
	if err != nil || len(e.dependantsOf(g)) == 0 {
		return p, err
	}
	// The steps before may take long, and a view must come back as it is by then.
	p.Steps[0].Run = func(ctx context.Context) error {
		now := *e
		if _, err := now.Inspect(ctx); err != nil {
			return err
		}
		fresh, err := now.planTransaction(ctx, g)
		if err != nil {
			return err
		}
		return fresh.Steps[0].Run(ctx)
	}
	return p, nil
}

func (e *Engine) planTransaction(ctx context.Context, g *engine.Group) (*engine.Proposal, error) {
	p := new(engine.Proposal)
	locked := g.Names()
	for _, fk := range g.ForeignKeys() {
		for _, name := range []schema.Name{fk.Table, fk.Parent} {
			if !slices.Contains(locked, name) {
				locked = append(locked, name)
			}
		}
	}
	r, dependants := rewrite{locks: e.lockingSQL(locked)}, e.dependantsOf(g)
	var drops, recreated []string
	for _, d := range dependants {
		if d.Drop == "" {
			return nil, fmt.Errorf("%s depends on a column that must change, and gormflake cannot recreate it: drop it first", d.Label)
		}
		drops, recreated = append(drops, d.Drop), append(recreated, d.Label)
		p.Warnings = append(p.Warnings, d.warnings()...)
		if !d.owned {
			p.Missing = append(p.Missing, "ownership of "+d.Label+" with CREATE on its schema")
		}
	}
	for _, name := range locked {
		if rel := e.relations[name]; rel.forced && rel.owned {
			r.unforce = append(r.unforce, "ALTER TABLE "+e.Quote(name)+" NO FORCE ROW LEVEL SECURITY")
			r.force = append(r.force, "ALTER TABLE "+e.Quote(name)+" FORCE ROW LEVEL SECURITY")
		}
	}
	var analyzed []schema.Name
	change := slices.Clone(r.unforce)
	for _, t := range g.Tables {
		if clauses := e.retypeClauses(t, g.RetypesOf(t), dependants); len(clauses) > 0 {
			change, analyzed = append(change, "ALTER TABLE "+e.Quote(t.Name)+" "+strings.Join(clauses, ", ")), append(analyzed, t.Name)
		}
		p.ExtraBytes += t.Bytes * 3 / 2
	}
	change = append(change, r.force...) // before a materialized view is refreshed
	for _, d := range slices.Backward(dependants) {
		change = append(change, d.Create...)
	}
	r.change = slices.Concat(drops, e.keepRebuilt(g, change))
	if e.mayHaveRoutines(g) {
		all, err := e.routinesOf(ctx, e.conn, g)
		if err != nil {
			return nil, err
		}
		r.change, p.Warnings = append(r.change, all.recompile()...), append(p.Warnings, all.warnings()...)
	}
	step := engine.Step{
		Summary: g.Summary(), SQL: slices.Concat(r.locks, r.change), Atomic: true, Tables: locked,
		Locks: "reads and writes of " + engine.List(locked) + ", until the rewrite is done",
		Run:   func(ctx context.Context) error { return e.runRewrite(ctx, g, locked, r) },
	}
	if len(recreated) > 0 {
		step.Summary += ", and recreate " + engine.List(recreated)
	}
	p.Steps = []engine.Step{step}
	if len(analyzed) > 0 {
		p.Steps = append(p.Steps, engine.Step{
			Summary: "Renew the query statistics of " + engine.List(analyzed), Locks: "nothing", SQL: []string{"ANALYZE " + e.quoteAll(analyzed)},
		})
	}
	p.Warnings = append(p.Warnings, staleStatements)
	return p, nil
}

// lockingSQL starts a transaction. Its first lock lets the application through,
// so it can wait long enough to end an autovacuum.
func (e *Engine) lockingSQL(tables []schema.Name) []string {
	statements := []string{"SET LOCAL statement_timeout = 0", "SET LOCAL idle_in_transaction_session_timeout = '1min'", "SET LOCAL lock_timeout = '2s'"}
	if e.checksClient {
		statements = append(statements, "SET LOCAL client_connection_check_interval = '1s'") // or the locks outlast a killed process
	}
	return append(statements, "LOCK TABLE "+e.quoteAll(tables)+" IN SHARE UPDATE EXCLUSIVE MODE", shortWait, "LOCK TABLE "+e.quoteAll(tables))
}

// retypeClauses has none for a generated column that is among the dependants. It changes how that is added again.
func (e *Engine) retypeClauses(t *schema.Table, retypes []engine.Retype, dependants []*dependant) (clauses []string) {
	for _, r := range retypes {
		if d := e.dependants.objects[columnKey(e.relations[t.Name], r.Column)]; slices.Contains(dependants, d) {
			column := " ADD COLUMN " + quoteIfNeeded(d.Create[0], r.Column)
			d.Create[0] = strings.Replace(d.Create[0], column+" "+t.Column(r.Column).Type, column+" "+r.Type, 1)
		} else if !t.Column(r.Column).Inherited {
			clauses = append(clauses, "ALTER COLUMN "+quote(r.Column)+" TYPE "+r.Type)
		}
	}
	return clauses
}

// staleStatements is the warning that goes with any change of a column's type.
const staleStatements = `On connections that are open during the change, a prepared statement that returns a changed column fails once, ` +
	`with "cached plan must not change result type".`

// quoteIfNeeded spells a name as the server did in a statement.
func quoteIfNeeded(statement, name string) string {
	if strings.Contains(statement, " ADD COLUMN "+quote(name)+" ") {
		return quote(name)
	}
	return name
}

// warnings says what is different about the object once it has been recreated.
func (d *dependant) warnings() []string {
	switch d.Kind {
	case "matview":
		return []string{"The " + d.Label + " is recreated, and refreshed if it has rows, while the tables are locked."}
	case "generated":
		return []string{"The " + d.Label + " is dropped and added again, which moves it to the end of its table: PostgreSQL has no other way."}
	}
	return nil
}
