package postgres

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/postgres/pgcatalog"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// inheritBlock gives a new sequence the owner, comment and grants of the one that it replaces.
//
//go:embed inherit.sql
var inheritBlock string

// asideSequence is the name of a sequence while it is being replaced.
const asideSequence = "gormflake_old_sequence"

// fence returns what is missing of a sequence's fence.
func (e *Engine) fence(ctx context.Context, s *pgcatalog.Sequence) ([]string, error) {
	var open []*pgcatalog.User
	for _, u := range s.Users {
		reads := !u.Recorded && u.Before != nil && u.Before.Default != "" &&
			!strings.Contains(u.Before.Default, "nextval(")
		switch {
		case reads && !s.Recorded:
			return nil, fmt.Errorf("the default of %s reads the sequence %s without counting, and the switch "+
				"would replace it: have it find the sequence with pg_get_serial_sequence", u.Column, s.Name)
		case !reads && !u.Finished && (!u.Switched || !s.Recorded):
			open = append(open, u)
		}
	}
	if len(open) == 0 && s.Closed {
		have, err := e.readInstallation(ctx)
		if err != nil || e.works(have, have.settings) {
			return nil, err
		}
	}
	// Altering the sequence waits for the transactions that have used it, so its position is final.
	statements := []string{"ALTER SEQUENCE " + s.Name + " NO CYCLE"}
	identity := s.Original()
	if identity != nil && identity.Identity {
		statements = append(statements, e.replaceIdentity(s, identity, open)...)
		for _, c := range e.descendants(identity.Column) {
			if identity.Table.Partitioned && c.Counter == nil { // from PostgreSQL 17 on, these share the identity
				open = append(open, &pgcatalog.User{Column: c})
			}
		}
	} else {
		statements = append(statements, e.record(s, s.Name, open)...)
	}
	statements = append(statements, e.closeSQL(s))
	for _, u := range open {
		statements = append(statements, e.setKeyDefault(u.Column, s.Name))
	}
	if !s.Recorded {
		statements = e.once(s, "NOT EXISTS", statements)
	}
	return statements, nil
}

// fenceAnew makes up for a fenced sequence that was dropped.
func (e *Engine) fenceAnew(ctx context.Context, change engine.KeyChange) ([]string, error) {
	c, counter := change.Column, change.Counter
	statements, err := e.fence(ctx, &pgcatalog.Sequence{
		Name: counter.Name, Options: cmp.Or(counter.Options, pgcatalog.PlainOptions), Recorded: true,
		Next: counter.Next, Users: []*pgcatalog.User{{Column: c, Before: counter}},
	})
	create := "CREATE SEQUENCE IF NOT EXISTS " + counter.Name + " OWNED BY " +
		e.Quote(c.Table.Name) + "." + quote(c.Name)
	for _, child := range e.descendants(c) {
		statements = append(statements, e.setKeyDefault(child, counter.Name))
	}
	return append([]string{create}, statements...), err
}

func (e *Engine) setKeyDefault(c *schema.Column, sequence string) string {
	return e.alterOnly(c, "SET DEFAULT "+e.own(pgcatalog.KeyFunction)+"("+literal(sequence)+")")
}

// replaceIdentity puts a plain sequence in the place of an identity's, which cannot have a default beside it.
func (e *Engine) replaceIdentity(s *pgcatalog.Sequence, identity *pgcatalog.User, open []*pgcatalog.User) []string {
	table, column := e.Quote(identity.Table.Name), quote(identity.Name)
	aside, statements := e.replaceSequence(s, identity, "CREATE SEQUENCE "+s.Name)
	return slices.Concat(statements, e.record(s, aside, open), []string{
		"ALTER TABLE " + table + " ALTER COLUMN " + column + " DROP IDENTITY",
		"ALTER SEQUENCE " + s.Name + " OWNED BY " + table + "." + column,
	})
}

// replaceSequence creates a sequence in the place of the owner's, which it leaves aside and unused.
func (e *Engine) replaceSequence(s *pgcatalog.Sequence, owner *pgcatalog.User, create string) (
	aside string, statements []string,
) {
	aside = e.Quote(schema.Name{Schema: owner.Table.Name.Schema, Table: asideSequence})
	for _, u := range s.Users {
		if !u.Identity {
			statements = append(statements, e.alterOnly(u.Column, "DROP DEFAULT"))
		}
	}
	inherit := strings.NewReplacer("{old}", literal(aside), "{new}", literal(s.Name)).Replace(inheritBlock)
	return aside, append(statements,
		"ALTER SEQUENCE "+s.Name+" RENAME TO "+asideSequence, create, "DO "+dollarQuote(inherit))
}

// record saves the counters of the users that have no record yet. from is the sequence that has the position.
func (e *Engine) record(s *pgcatalog.Sequence, from string, users []*pgcatalog.User) []string {
	fences := e.own(pgcatalog.FencesTable)
	var rows []string
	for _, u := range users {
		if u.Recorded || u.Before == nil {
			continue
		}
		next := fmt.Sprintf("(SELECT LEAST(last_value::numeric + is_called::int * seqincrement, seqmax) "+
			"FROM %s, pg_catalog.pg_sequence WHERE seqrelid = %s::regclass)", from, literal(from))
		if s.Recorded || u.Switched { // the sequence stands at a snowflake by now
			next = fmt.Sprint(cmp.Or(s.Next, u.Before.Next))
		}
		counter, _ := json.Marshal(u.Before) // plain data
		rows = append(rows, fmt.Sprintf("(%s, %s, %s, %s, %s, %s)", literal(e.Quote(u.Table.Name)),
			literal(u.Name), literal(s.Name), literal(string(counter)), literal(s.Options), next))
	}
	if len(rows) == 0 {
		return nil
	}
	var statements []string
	// In a dump, a dropped table is a bare number, which another table could have after the reload.
	if e.StaleFences {
		statements = append(statements, "DELETE FROM "+fences+" WHERE "+pgcatalog.StaleFence)
	}
	return append(statements,
		"INSERT INTO "+fences+" VALUES "+strings.Join(rows, ", ")+" ON CONFLICT (relation, key) "+
			"DO UPDATE SET (sequence, counter, options, next, finished) = "+
			"(excluded.sequence, excluded.counter, excluded.options, excluded.next, false)")
}

// closeSQL makes nextval fail. After a RESTART it would give the START once, so that is an unused snowflake.
func (e *Engine) closeSQL(s *pgcatalog.Sequence) string {
	return "DO " + dollarQuote(fmt.Sprintf(`DECLARE
  counter regclass := %s;
  id int8 := %s();
  definer regrole := proowner FROM pg_catalog.pg_proc WHERE oid = %s::regprocedure;
BEGIN
  EXECUTE format('ALTER SEQUENCE %%s AS bigint INCREMENT BY %s MINVALUE 1 NO MAXVALUE CACHE 1 '
    'START WITH %%s RESTART', counter, id);
  PERFORM setval(counter, id);
  IF NOT has_sequence_privilege(definer, counter, 'UPDATE') THEN
    EXECUTE format('GRANT UPDATE ON SEQUENCE %%s TO %%s', counter, definer);
  END IF;
END`, literal(s.Name), e.own(nextFunction), literal(e.own(pgcatalog.KeyFunction)+"(regclass)"),
		pgcatalog.ClosedIncrement))
}

// once guards statements with a test for the sequence's record, where the step of
// another table that shares the sequence may have run them since the plan was made.
func (e *Engine) once(s *pgcatalog.Sequence, test string, statements []string) []string {
	if len(s.Users) == 1 {
		return statements
	}
	return []string{"DO " + dollarQuote(fmt.Sprintf(
		"BEGIN IF %s (SELECT FROM %s WHERE sequence = %s::regclass) THEN\n%s;\nEND IF; END",
		test, e.own(pgcatalog.FencesTable), literal(s.Name), strings.Join(statements, ";\n")))}
}

// descendants returns the column in the tables that inherit it, however indirectly.
func (e *Engine) descendants(c *schema.Column) (all []*schema.Column) {
	for _, t := range e.Inspected.Descendants(c.Table.Name) {
		if child := t.Column(c.Name); child != nil {
			all = append(all, child)
		}
	}
	return all
}

func (e *Engine) alterOnly(c *schema.Column, clause string) string {
	return "ALTER TABLE ONLY " + e.Quote(c.Table.Name) + " ALTER COLUMN " + quote(c.Name) + " " + clause
}

// tablesOf returns the tables that a sequence fills, parents first, which is the order in which inserts lock them.
func tablesOf(s *pgcatalog.Sequence) (tables []schema.Name) {
	for _, inherited := range []bool{false, true} {
		for _, u := range s.Users {
			if u.Inherited == inherited && !slices.Contains(tables, u.Table.Name) {
				tables = append(tables, u.Table.Name)
			}
		}
	}
	return tables
}
