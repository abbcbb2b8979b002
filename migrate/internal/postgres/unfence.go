package postgres

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/postgres/pgcatalog"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// unfence gives all users of a sequence their counters back.
func (e *Engine) unfence(s *pgcatalog.Sequence, change engine.KeyChange) (statements []string) {
	forget := "DELETE FROM " + e.own(pgcatalog.FencesTable) + " WHERE sequence = " + literal(s.Name) + "::regclass"
	statements = []string{forget}
	if u := s.Original(); u != nil {
		aside, replace := e.replaceSequence(s, u, fmt.Sprintf(
			"ALTER TABLE %s ALTER COLUMN %s ADD GENERATED %s AS IDENTITY (SEQUENCE NAME %s)",
			e.Quote(u.Table.Name), quote(u.Name), generated(u.Before), s.Name))
		statements = slices.Concat(statements, replace, []string{"DROP SEQUENCE " + aside})
	}
	statements = append(statements, fmt.Sprintf("ALTER SEQUENCE %s %s %s RESTART WITH %d",
		s.Name, s.Options, limit(change.Counter), e.position(s, change)))
	for _, u := range s.Users {
		if !u.Finished && u.Before != nil && u.Before.Default != "" {
			statements = append(statements, e.alterOnly(u.Column, "SET DEFAULT "+u.Before.Default))
		}
	}
	if !s.Recorded {
		return statements
	}
	return e.once(s, "EXISTS", statements)
}

// position is where a sequence goes on. The planner judges by one table's rows, so where
// the fence stopped the sequence a little further on, the numbers between were handed out too.
func (e *Engine) position(s *pgcatalog.Sequence, change engine.KeyChange) int64 {
	const little = 1 << 32
	_, highest := e.Bounds(change.Counter.Type)
	further := change.Next < s.Next && s.Next-change.Next < little && s.Next <= cmp.Or(change.Counter.Limit, highest)
	if further || change.Next == 0 || strings.Contains(s.Options, "INCREMENT BY -") {
		return s.Next
	}
	return change.Next
}

// finish drops a fenced key's default. The sequence stays closed, so that a stray nextval still fails.
func (e *Engine) finish(c *schema.Column) []string {
	var tables []string
	for _, c := range append(e.descendants(c), c) {
		tables = append(tables, literal(e.Quote(c.Table.Name))+"::regclass")
	}
	return []string{
		"ALTER TABLE " + e.Quote(c.Table.Name) + " ALTER COLUMN " + quote(c.Name) + " DROP DEFAULT",
		"UPDATE " + e.own(pgcatalog.FencesTable) + " SET finished = true WHERE key = " + literal(c.Name) +
			" AND relation IN (" + strings.Join(tables, ", ") + ")",
	}
}
