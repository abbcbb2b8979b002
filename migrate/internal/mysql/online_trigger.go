package mysql

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// A trigger follows its table through the RENAME, and its name is unique in the database.
// So each of the user's gets a stand-in on the shadow, which runs the same body for as
// long as the table has no trigger of the real name. Whichever statement a run is
// killed at, exactly one of the two is in force.

// copyingFlag is set in the migration's session, for which the stand-ins do nothing.
const copyingFlag = "@gormflake_copying"

// userTrigger is one of the user's triggers.
type userTrigger struct {
	Name    string `json:"name"`
	StandIn string `json:"standIn"`
	Definer string `json:"definer"`
	// When is such as "BEFORE INSERT".
	When string `json:"when"`
	// Head and Body make the statement that creates it. Head ends with FOR EACH ROW.
	Head      string `json:"head"`
	Body      string `json:"body"`
	Mode      string `json:"mode"`
	Charset   string `json:"charset"`
	Collation string `json:"collation"`
}

// triggerHead matches up to the first FOR EACH ROW outside quotes and comments.
var triggerHead = regexp.MustCompile("(?is)^(?:`[^`]*`" + `|"[^"]*"|'[^']*'|/\*.*?\*/|(?:#|--\s)[^\n]*\n|[^'"` + "`" + `])*?\bFOR\s+EACH\s+ROW\b`)

// listTriggers returns a table's triggers in the order in which they fire.
func (e *Engine) listTriggers(ctx context.Context, table string) (all []userTrigger, err error) {
	var t userTrigger
	var on string
	err = engine.Query(ctx, e.conn, `SELECT event_object_table, trigger_name, definer, CONCAT(action_timing, ' ', event_manipulation) FROM information_schema.triggers
		WHERE event_object_schema = `+literal(e.database)+` AND event_object_table = `+literal(table)+` ORDER BY 4, action_order`,
		[]any{&on, &t.Name, &t.Definer, &t.When}, func() {
			if on == table {
				all = append(all, t)
			}
		})
	return all, err
}

func (e *Engine) triggerNames(ctx context.Context, table string) ([]string, error) {
	all, err := e.listTriggers(ctx, table)
	return mapped(all, func(t userTrigger) string { return t.Name }), err
}

// userTriggers reads SHOW CREATE TRIGGER, since the catalog's text of a body has lost its escapes.
func (e *Engine) userTriggers(ctx context.Context, table *shadowed) ([]userTrigger, error) {
	all, err := e.listTriggers(ctx, table.Name)
	if err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(t userTrigger) bool { return schema.Own(t.Name) })
	if len(all) == 0 {
		return nil, nil
	}
	for i := range all {
		t := &all[i]
		var text string
		if err := e.conn.QueryRowContext(ctx, "SHOW CREATE TRIGGER "+quote(t.Name)).Scan(new(any), &t.Mode, &text, &t.Charset, &t.Collation, new(any), new(any)); err != nil {
			return nil, fmt.Errorf("cannot read the trigger %s: %w", t.Name, err)
		}
		t.Head = triggerHead.FindString(text)
		t.Body, t.StandIn = text[len(t.Head):], fmt.Sprint(table.Shadow, "_for_", i)
		switch {
		case t.Head == "" || strings.Contains(t.Mode, "ORACLE"):
			return nil, unsupported("the trigger %s is in a dialect that gormflake does not read", t.Name)
		case !strings.HasPrefix(t.Charset, "utf8") && strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII }):
			return nil, unsupported("the trigger %s was written in the character set %s, and might not come back the same", t.Name, t.Charset)
		}
	}
	return all, nil
}

// createStandIn's trigger looks for its own name too: on MySQL, an old snapshot
// still shows the real trigger on the table, as it was before the RENAME.
func (t userTrigger) createStandIn(table shadowed) string {
	at := strings.LastIndex(t.Definer, "@")
	definer := quote(strings.TrimSuffix(t.Definer, "@")) // a role has no host
	if 0 <= at && at < len(t.Definer)-1 {
		definer = quote(t.Definer[:at]) + "@" + quote(t.Definer[at+1:])
	}
	text := func(s string) string { return fmt.Sprintf("_utf8mb4 X'%x'", s) } // the same in any mode and character set
	return fmt.Sprintf("CREATE DEFINER=%s TRIGGER %s %s ON %s FOR EACH ROW IF %s IS NULL THEN IF (SELECT COUNT(*) FROM information_schema.triggers "+
		"WHERE event_object_schema = DATABASE() AND event_object_table = %s AND trigger_name IN (%s, %s)) < 2 THEN\n%s\n; END IF; END IF",
		definer, quote(t.StandIn), t.When, quote(table.Shadow), copyingFlag, text(table.Name), text(t.Name), text(t.StandIn), strings.TrimRight(t.Body, "; \t\r\n"))
}

// createTrigger runs a statement with the settings that a trigger was written under.
func (w *widening) createTrigger(ctx context.Context, t userTrigger, statement, table string, run executor) error {
	err := w.quietly(ctx, fmt.Sprintf("SET SESSION sql_mode = %s, character_set_client = %s, collation_connection = %s", literal(t.Mode), literal(t.Charset), literal(t.Collation)))
	if err == nil {
		err = run(ctx, statement, table)
	}
	if reset := w.quietly(ctx, "SET NAMES utf8mb4, SESSION "+copyMode); err == nil {
		return reset
	}
	return err
}

func (w *widening) createStandIns(ctx context.Context) error {
	for _, table := range w.Tables {
		present, err := w.triggerNames(ctx, table.Shadow)
		if err != nil {
			return err
		}
		for _, t := range table.Triggers {
			if !slices.Contains(present, t.StandIn) {
				if err := w.createTrigger(ctx, t, t.createStandIn(table), table.Shadow, w.seize); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// restoreTriggers moves the user's triggers from the old table, each into its stand-in's place.
func (w *widening) restoreTriggers(ctx context.Context, table shadowed, run executor) error {
	if len(table.Triggers) == 0 {
		return nil
	}
	present, err := w.triggerNames(ctx, table.Name)
	if err != nil {
		return err
	}
	for _, t := range table.Triggers {
		if !slices.Contains(present, t.StandIn) {
			continue
		}
		if !slices.Contains(present, t.Name) {
			if err := run(ctx, "DROP TRIGGER IF EXISTS "+quote(t.Name), table.Old); err != nil {
				return err
			}
			statement := t.Head + t.Body
			if slices.ContainsFunc(table.Triggers, func(o userTrigger) bool { return o.When == t.When && o.Name != t.Name }) {
				statement = t.Head + " PRECEDES " + quote(t.StandIn) + " " + strings.TrimLeft(t.Body, " ")
			}
			if err := w.createTrigger(ctx, t, statement, table.Name, run); err != nil {
				return err
			}
		}
		if err := run(ctx, "DROP TRIGGER IF EXISTS "+quote(t.StandIn), table.Name); err != nil {
			return err
		}
	}
	return nil
}
