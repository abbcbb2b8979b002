package postgres

import (
	"context"
	"fmt"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/postgres/pgcatalog"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// PlanKey implements engine.Engine. A primary key is NOT NULL, so an insert without a key fails unaided.
func (e *Engine) PlanKey(_ context.Context, change engine.KeyChange) (engine.Step, error) {
	table, have, want := change.Column.Table.Name, change.Column.Counter, change.Counter
	step := engine.Step{Atomic: true, Tables: []schema.Name{table}, Locks: pgcatalog.BriefLock(table)}
	alter := func(clause string) {
		step.SQL = append(step.SQL, "ALTER TABLE "+e.Quote(table)+" ALTER COLUMN "+quote(change.Column.Name)+" "+clause)
	}
	switch {
	case want == nil && have == nil:
	case want == nil && have.Default == "":
		alter("DROP IDENTITY")
	case want == nil:
		alter("DROP DEFAULT")
	case have == nil && want.Default == "":
		alter(fmt.Sprintf("ADD GENERATED %s AS IDENTITY (SEQUENCE NAME %s %s %s)",
			generated(want), want.Name, want.Options, limit(want)))
		step.SQL = append(step.SQL, want.Restore...)
	case have == nil:
		alter("SET DEFAULT " + want.Default)
	case have.Always != want.Always:
		alter("SET GENERATED " + generated(want))
	}
	if want != nil {
		options := ""
		if have == nil || have.Type != want.Type || have.Limit != want.Limit {
			options = " AS " + want.Type + " " + limit(want)
		}
		if change.Next != 0 {
			options += fmt.Sprintf(" RESTART WITH %d", change.Next)
		}
		if options != "" {
			step.SQL = append(step.SQL, "ALTER SEQUENCE "+want.Name+options)
		}
	}
	if len(step.SQL) > 0 {
		step.SQL = append([]string{pgcatalog.ShortWait}, step.SQL...)
	}
	return step, nil
}

func generated(c *schema.Counter) string {
	if c.Always {
		return "ALWAYS"
	}
	return "BY DEFAULT"
}

func limit(c *schema.Counter) string {
	if c.Limit == 0 {
		return "NO MAXVALUE"
	}
	return fmt.Sprintf("MAXVALUE %d", c.Limit)
}
