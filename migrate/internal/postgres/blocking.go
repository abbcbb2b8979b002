package postgres

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/postgres/pgcatalog"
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
	c.SetInteger(cmp.Or(pgcatalog.IntegerBits[integerType], 64), false)
	return c.Min, c.Max
}

// TiesWidths implements engine.Engine.
func (*Engine) TiesWidths() bool { return false }

// PlanBlocking implements engine.Engine. It is one transaction.
func (e *Engine) PlanBlocking(ctx context.Context, g *engine.Group) (*engine.Proposal, error) {
	p, err := e.planTransaction(ctx, g)
	if err != nil || len(e.DependantsOf(g)) == 0 {
		return p, err
	}
	// The steps before may take long, and a view must come back as it is by then.
	p.Steps[0].Run = func(ctx context.Context) error {
		now := *e
		if err := now.Refresh(ctx, g); err != nil {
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
	locked := g.Catalog.WithEnds(g.Names(), g.ForeignKeys())
	r, dependants := rewrite{locks: e.lockingSQL(locked)}, e.DependantsOf(g)
	var drops, recreated []string
	for _, d := range dependants {
		if d.Drop == "" {
			return nil, fmt.Errorf("%s depends on a column that must change, "+
				"and gormflake cannot recreate it: drop it first", d.Label)
		}
		drops, recreated = append(drops, d.Drop), append(recreated, d.Label)
		p.Warnings = append(p.Warnings, recreationWarnings(d)...)
		if !d.Owned {
			p.Missing = append(p.Missing, "ownership of "+d.Label+" with CREATE on its schema")
		}
	}
	for _, name := range locked {
		if rel := e.Relations[name]; rel.Forced && rel.Owned {
			r.unforce = append(r.unforce, "ALTER TABLE "+e.Quote(name)+" NO FORCE ROW LEVEL SECURITY")
			r.force = append(r.force, "ALTER TABLE "+e.Quote(name)+" FORCE ROW LEVEL SECURITY")
		}
	}
	var analyzed []schema.Name
	change := slices.Clone(r.unforce)
	for _, t := range g.Tables {
		if clauses := e.retypeClauses(t, g.RetypesOf(t), dependants); len(clauses) > 0 {
			change = append(change, "ALTER TABLE "+e.Quote(t.Name)+" "+strings.Join(clauses, ", "))
			analyzed = append(analyzed, t.Name)
		}
		p.ExtraBytes += t.Bytes * 3 / 2
	}
	change = append(change, r.force...) // before a materialized view is refreshed
	for _, d := range slices.Backward(dependants) {
		change = append(change, d.Create...)
	}
	change, renamed, err := e.KeepInherited(ctx, g, change)
	if err != nil {
		return nil, err
	}
	p.Warnings = append(p.Warnings, renamed...)
	r.change = slices.Concat(drops, e.keepRebuilt(g, change))
	if e.MayHaveRoutines(g) {
		all, err := e.RoutinesOf(ctx, e.Conn, g)
		if err != nil {
			return nil, err
		}
		r.change, p.Warnings = append(r.change, all.Recompile()...), append(p.Warnings, all.Warnings()...)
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
			Summary: "Renew the query statistics of " + engine.List(analyzed),
			Locks:   "nothing", SQL: []string{"ANALYZE " + e.QuoteAll(analyzed)},
		})
	}
	p.Warnings = append(p.Warnings, pgcatalog.StaleStatements)
	return p, nil
}

// lockingSQL starts a transaction. Its first lock lets the application through,
// so it can wait long enough to end an autovacuum.
func (e *Engine) lockingSQL(tables []schema.Name) []string {
	statements := []string{"SET LOCAL statement_timeout = 0",
		"SET LOCAL idle_in_transaction_session_timeout = '1min'", "SET LOCAL lock_timeout = '2s'"}
	if e.ChecksClient { // without this, the locks would outlast a killed process
		statements = append(statements, "SET LOCAL client_connection_check_interval = '1s'")
	}
	return append(statements, "LOCK TABLE "+e.QuoteAll(tables)+" IN SHARE UPDATE EXCLUSIVE MODE",
		pgcatalog.ShortWait, "LOCK TABLE "+e.QuoteAll(tables))
}

// retypeClauses returns the ALTER COLUMN clauses. It has none for a generated column that is among the
// dependants. It edits the statement that adds that column again instead.
func (e *Engine) retypeClauses(
	t *schema.Table, retypes []engine.Retype, dependants []*pgcatalog.Dependant,
) (clauses []string) {
	for _, r := range retypes {
		if d := e.Graph.Objects[pgcatalog.ColumnKey(e.Relations[t.Name], r.Column)]; slices.Contains(dependants, d) {
			column := " ADD COLUMN " + quoteIfNeeded(d.Create[0], r.Column)
			d.Create[0] = strings.Replace(d.Create[0], column+" "+t.Column(r.Column).Type, column+" "+r.Type, 1)
		} else if !t.Column(r.Column).Inherited {
			clauses = append(clauses, "ALTER COLUMN "+quote(r.Column)+" TYPE "+r.Type)
		}
	}
	return clauses
}

// quoteIfNeeded spells a name as the server did in a statement.
func quoteIfNeeded(statement, name string) string {
	if strings.Contains(statement, " ADD COLUMN "+quote(name)+" ") {
		return quote(name)
	}
	return name
}

// recreationWarnings says what is different about an object once it has been recreated.
func recreationWarnings(d *pgcatalog.Dependant) []hazard.Hazard {
	switch d.Kind {
	case "matview":
		return []hazard.Hazard{hazard.Recreated.On(d.Label,
			"The "+d.Label+" is recreated, and refreshed if it has rows, while the tables are locked.")}
	case "generated":
		return []hazard.Hazard{hazard.Recreated.On(d.Label, "The "+d.Label+" is dropped and added again, "+
			"which moves it to the end of its table: PostgreSQL has no other way.")}
	}
	return nil
}
