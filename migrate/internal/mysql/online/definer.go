package online

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
)

// account returns the trigger's definer as SQL.
func (t userTrigger) account() string {
	if at := strings.LastIndex(t.Definer, "@"); 0 <= at && at < len(t.Definer)-1 {
		return quote(t.Definer[:at]) + "@" + quote(t.Definer[at+1:])
	}
	return quote(strings.TrimSuffix(t.Definer, "@")) // a role has no host
}

func (t userTrigger) errNoDefiner() error {
	return unsupported("the trigger %s belongs to %s, an account that no longer exists: "+
		"create that, or create the trigger again under another", t.Name, t.Definer)
}

// checkDefiner refuses a trigger of another account that the user could not create again.
func (s Server) checkDefiner(ctx context.Context, t userTrigger) error {
	const needs = "the trigger %s belongs to %s, and creating it again needs %s"
	grants, err := engine.Strings(ctx, s.Conn, "SHOW GRANTS FOR "+t.account())
	system := slices.ContainsFunc(grants, func(line string) bool { return strings.Contains(line, "SYSTEM_USER") })
	switch {
	case dialect.Is(err, dialect.MissingAccount):
		return t.errNoDefiner()
	case dialect.Is(err, dialect.MissingPrivilege): // rehearseTriggers finds the rest
		system = strings.HasPrefix(t.Definer, "root@")
	case err != nil:
		return err
	}
	if !s.HasGlobal("SUPER", "SET USER", "SET_USER_ID", "SET_ANY_DEFINER") {
		return unprivileged(needs, t.Name, t.Definer, "SET_ANY_DEFINER, SET USER or SUPER")
	}
	if system && !s.OnMariaDB() && !s.HasGlobal("SYSTEM_USER") {
		return unprivileged(needs, t.Name, t.Definer, "SYSTEM_USER")
	}
	return nil
}

// rehearseTriggers finds before the copy what planning could not see: a definer that this user may not name.
func (w *widening) rehearseTriggers(ctx context.Context) error {
	for _, table := range w.Tables {
		for _, t := range table.Triggers {
			if err := w.asWritten(ctx, t, func() error { return w.rehearseTrigger(ctx, t, table) }); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *widening) rehearseTrigger(ctx context.Context, t userTrigger, table shadowed) error {
	if err := w.ExecRetrying(ctx, nil, t.createInterim(table)); err != nil {
		return fmt.Errorf("cannot create the trigger %s again as %s, so nothing was copied: %w", t.Name, t.Definer, err)
	}
	const noSuchUser = "1449"
	var level, code, text string
	var missing error
	err := engine.Query(ctx, w.Conn, "SHOW WARNINGS", []any{&level, &code, &text}, func() {
		if code == noSuchUser {
			missing = t.errNoDefiner()
		}
	})
	return cmp.Or(err, w.dropTrigger(ctx, t.Interim, table.Shadow), missing)
}
