package catalog

import (
	"context"
	"strings"
)

// HandOver moves the fence and the counter of a SQLite table to a copy that is about to
// replace it, if there is such a copy.
func (t Table) HandOver(ctx context.Context, successor string) error {
	if found, err := t.Engine.HasTable(ctx, t.DB, successor); !found || err != nil {
		return err
	}
	triggers, err := t.FenceTriggers(ctx)
	if err != nil {
		return err
	}
	next, err := t.sqliteCounter(ctx)
	if err != nil {
		return err
	}
	var statements []string
	for name, create := range triggers {
		_, rest, _ := strings.Cut(create, `" WHEN NEW.`)
		statements = append(statements, "DROP TRIGGER "+t.Engine.Quote(name), "CREATE TRIGGER "+t.Engine.Quote(name)+
			" BEFORE INSERT ON "+t.Engine.Quote(successor)+" WHEN NEW."+rest)
	}
	if name := t.Engine.Literal(successor); next > 1 {
		statements = append(statements, "DELETE FROM sqlite_sequence WHERE name = "+name,
			"UPDATE sqlite_sequence SET name = "+name+" WHERE name = "+t.Engine.Literal(t.Name)+" COLLATE NOCASE")
	}
	for _, statement := range statements {
		if _, err := t.DB.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}
