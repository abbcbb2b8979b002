package online

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/sqlscan"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// A trigger follows its table through the RENAME, and its name is unique in the database. So each of the user's
// triggers gets an interim copy on the shadow, which runs the same body for as long as the table has no trigger
// of the real name. Whichever statement a run is killed at, exactly one of the two is in force.

// copyingFlag is set in the migration's session, for which the interim triggers do nothing.
const copyingFlag = "@gormflake_copying"

// userTrigger is one of the user's triggers.
type userTrigger struct {
	Name      string `json:"name"`
	Interim   string `json:"standIn"`
	Definer   string `json:"definer"`
	When      string `json:"when"` // such as "BEFORE INSERT"
	Head      string `json:"head"` // the statement that creates it, up to and including FOR EACH ROW
	Body      string `json:"body"` // the rest of that statement
	Mode      string `json:"mode"`
	Charset   string `json:"charset"`
	Collation string `json:"collation"`
}

// triggerHead returns a statement up to and including FOR EACH ROW, or "" if it has none.
func triggerHead(statement string) string {
	rules := sqlscan.MySQL
	rules.Backslashes = false // all that is quoted before the body is a name, even in ANSI_QUOTES' double quotes
	code := rules.Scan(statement).Code()
	if i := code.Index("FOR", "EACH", "ROW"); i >= 0 {
		return statement[:code[i+2].End()]
	}
	return ""
}

// listTriggers returns a table's triggers in the order in which they fire.
func (s Server) listTriggers(ctx context.Context, table string) (all []userTrigger, err error) {
	var t userTrigger
	var on string
	query := `SELECT event_object_table, trigger_name, definer, CONCAT(action_timing, ' ', event_manipulation)
		FROM information_schema.triggers WHERE event_object_schema = ` + ddl.Literal(s.Database) + `
		AND event_object_table = ` + ddl.Literal(table) + ` ORDER BY 4, action_order`
	err = engine.Query(ctx, s.Conn, query, []any{&on, &t.Name, &t.Definer, &t.When}, func() {
		if on == table { // the server's comparison can ignore case
			all = append(all, t)
		}
	})
	return all, err
}

func (s Server) triggerNames(ctx context.Context, table string) ([]string, error) {
	all, err := s.listTriggers(ctx, table)
	return ddl.Map(all, func(t userTrigger) string { return t.Name }), err
}

// userTriggers reads SHOW CREATE TRIGGER, since the catalog's text of a body has lost its escapes.
func (s Server) userTriggers(ctx context.Context, table *shadowed) (all []userTrigger, err error) {
	listed, err := s.listTriggers(ctx, table.Name)
	if err != nil {
		return nil, err
	}
	// A fence's trigger must follow the table as the user's do.
	passing := func(t userTrigger) bool { return schema.Own(t.Name) && !strings.HasPrefix(t.Name, ddl.FenceTrigger) }
	for i, t := range slices.DeleteFunc(listed, passing) {
		var text string
		row := s.Conn.QueryRowContext(ctx, "SHOW CREATE TRIGGER "+quote(t.Name))
		if err := row.Scan(new(any), &t.Mode, &text, &t.Charset, &t.Collation, new(any), new(any)); err != nil {
			return nil, fmt.Errorf("cannot read the trigger %s: %w", t.Name, err)
		}
		t.Head = triggerHead(text)
		t.Body, t.Interim = text[len(t.Head):], fmt.Sprint(table.Shadow, "_for_", i)
		switch ascii := !strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII }); {
		case t.Head == "" || strings.Contains(t.Mode, "ORACLE"):
			return nil, unsupported("the trigger %s is in a dialect that gormflake does not read", t.Name)
		case !ascii && !strings.HasPrefix(t.Charset, "utf8"):
			return nil, unsupported("the trigger %s was written in the character set %s, "+
				"and might not come back the same", t.Name, t.Charset)
		}
		all = append(all, t)
	}
	return all, nil
}

// createInterim returns the statement that creates the interim trigger. That counts both names, and does not only
// look for the real one, because on MySQL an old snapshot shows the table's triggers as they were before the RENAME.
func (t userTrigger) createInterim(table shadowed) string {
	// The names are in hex, which means the same in any sql_mode and character set.
	return fmt.Sprintf("CREATE DEFINER=%s TRIGGER %s %s ON %s FOR EACH ROW IF %s IS NULL THEN "+
		"IF (SELECT COUNT(*) FROM information_schema.triggers WHERE event_object_schema = DATABASE() "+
		"AND event_object_table = _utf8mb4 X'%x' AND trigger_name IN (_utf8mb4 X'%x', _utf8mb4 X'%x')) < 2 "+
		"THEN\n%s\n; END IF; END IF", t.account(), quote(t.Interim), t.When, quote(table.Shadow), copyingFlag,
		table.Name, t.Name, t.Interim, strings.TrimRight(t.Body, "; \t\r\n"))
}

// createTrigger runs a statement with the settings that a trigger was written under.
func (w *widening) createTrigger(ctx context.Context, t userTrigger, statement, table string) error {
	return w.asWritten(ctx, t, func() error { return w.ExecDDL(ctx, statement, named(table)) })
}

func (w *widening) asWritten(ctx context.Context, t userTrigger, f func() error) error {
	err := w.ExecTransient(ctx, "SET SESSION sql_mode = "+ddl.Literal(t.Mode)+
		", character_set_client = "+ddl.Literal(t.Charset)+", collation_connection = "+ddl.Literal(t.Collation))
	if err == nil {
		err = f()
	}
	return cmp.Or(err, w.ExecTransient(ctx, "SET NAMES utf8mb4, SESSION "+copyMode))
}

func (w *widening) dropTrigger(ctx context.Context, name, table string) error {
	return w.ExecDDL(ctx, "DROP TRIGGER IF EXISTS "+quote(name), named(table))
}

func (w *widening) createInterimTriggers(ctx context.Context) error {
	for _, table := range w.Tables {
		present, err := w.triggerNames(ctx, table.Shadow)
		for _, t := range table.Triggers {
			if err == nil && !slices.Contains(present, t.Interim) {
				err = w.createTrigger(ctx, t, t.createInterim(table), table.Shadow)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// restoreTriggers moves the user's triggers from the old table, each into the place of its interim copy.
func (w *widening) restoreTriggers(ctx context.Context, table shadowed) error {
	if len(table.Triggers) == 0 {
		return nil
	}
	present, err := w.triggerNames(ctx, table.Name)
	if err != nil {
		return err
	}
	for _, t := range table.Triggers {
		if !slices.Contains(present, t.Interim) {
			continue
		}
		if !slices.Contains(present, t.Name) {
			if err := w.dropTrigger(ctx, t.Name, table.Old); err != nil {
				return err
			}
			statement := t.Head + t.Body
			if slices.ContainsFunc(table.Triggers, func(o userTrigger) bool { return o.When == t.When && o != t }) {
				statement = t.Head + " PRECEDES " + quote(t.Interim) + " " + strings.TrimLeft(t.Body, " ")
			}
			err := w.createTrigger(ctx, t, statement, table.Name)
			// MySQL 9.6 does not see the triggers of a table that was locked after its parent, until this fails.
			if dialect.Is(err, dialect.MissingObject) {
				err = w.createTrigger(ctx, t, statement, table.Name)
			}
			if err != nil {
				return err
			}
		}
		if err := w.dropTrigger(ctx, t.Interim, table.Name); err != nil {
			return err
		}
	}
	return nil
}
