package postgres

import (
	"cmp"
	"context"
	"fmt"

	"github.com/gormflake/gormflake/internal/ptr"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/postgres/pgcatalog"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// PlanKey implements engine.Engine. A primary key is NOT NULL, so an insert without a key fails unaided.
func (e *Engine) PlanKey(ctx context.Context, change engine.KeyChange) (step engine.Step, err error) {
	c, have := change.Column, change.Column.Counter
	step = engine.Step{Atomic: true, Tables: []schema.Name{c.Table.Name}}
	var s *pgcatalog.Sequence
	var user *pgcatalog.User
	if counter := cmp.Or(have, change.Counter); counter != nil && e.Sequences[counter.Name] != nil {
		s = e.Sequences[counter.Name]
		user = s.User(c)
	}
	switch {
	case user != nil && change.Fence:
		step.Tables = tablesOf(s)
		step.SQL, err = e.fence(ctx, s)
	case change.Fence:
		step.SQL, err = e.fenceAnew(ctx, change)
	case user == nil || !user.Recorded && !user.Switched:
		step.SQL, step.Locks = e.alterCounter(have, change), pgcatalog.BriefLock(c.Table.Name)
		step.Together = true
		if len(step.SQL) > 0 {
			step.SQL = append([]string{pgcatalog.ShortWait}, step.SQL...)
		}
		return step, nil
	case change.Counter == nil:
		step.SQL = e.finish(c)
	default:
		step.Tables, step.SQL = tablesOf(s), e.unfence(s, change)
		if user == s.Original() || have != nil {
			have = ptr.To(*user.Before)
			have.Type = "" // the fence made it a bigint, and a new identity has its column's
		}
		change.Next = 0
		step.SQL = append(step.SQL, e.alterCounter(have, change)...)
	}
	if len(step.SQL) > 0 {
		step.SQL = append(e.lockingSQL(step.Tables), step.SQL...)
	}
	step.Locks = pgcatalog.BriefLock(step.Tables...)
	return step, err
}

// alterCounter returns the statements that change a counter on which no fence stands.
func (e *Engine) alterCounter(have *schema.Counter, change engine.KeyChange) (statements []string) {
	table, want := change.Column.Table.Name, change.Counter
	alter := func(clause string) {
		statements = append(statements,
			"ALTER TABLE "+e.Quote(table)+" ALTER COLUMN "+quote(change.Column.Name)+" "+clause)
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
		statements = append(statements, want.Restore...)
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
			statements = append(statements, "ALTER SEQUENCE "+want.Name+options)
		}
	}
	return statements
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
