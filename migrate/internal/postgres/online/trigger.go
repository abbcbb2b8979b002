package online

import (
	"context"
	"database/sql"
	_ "embed"
	"regexp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/postgres/pgcatalog"
)

//go:embed triggers.sql
var triggersQuery string

// syncSuffix ends the name of the trigger that keeps the shadows.
const syncSuffix = "~gormflake"

const maxName = 63

type trigger struct {
	Name, Definition string
	// Enabled is as in pg_trigger.
	Enabled string
	// Early means that it can change a row before that is stored.
	Early bool
	// Fires means that the copy's UPDATE would set it off, but for its condition.
	Fires      bool
	Constraint bool
	// SkipCopy is the condition that only this user's copy fails.
	SkipCopy string
}

// triggers are those of a table, in the order in which they fire.
type triggers []trigger

// copying marks the copy's transactions, for the triggers' SkipCopy conditions.
const copying = "SET LOCAL gormflake.copy = on"

// skipCopyPattern matches any user's SkipCopy. With the user's name in it,
// nobody else can use it to slip past an audit.
const skipCopyPattern = `\(concat\(CURRENT_USER, '/', current_setting\('gormflake\.copy'::text, true\)\) ` +
	`<> E?'(?:[^']|'')*'::text\)`

var skipsCopy = regexp.MustCompile(`(?s)^(?:` + skipCopyPattern + `|\(` + skipCopyPattern + ` AND (.*)\))$`)

func triggersOf(ctx context.Context, q dialect.Querier, t *shadowed) (triggers, error) {
	var found pgcatalog.List[trigger]
	err := q.QueryRowContext(ctx, triggersQuery, t.oid).Scan(&found)
	return triggers(found), err
}

func (g trigger) ours() bool { return strings.HasSuffix(g.Name, syncSuffix) }

// noticesCopy reports whether it is a trigger of the user's that the copy would set off.
func (g trigger) noticesCopy() bool {
	_, condition, _ := splitTrigger(g.Definition)
	silent := skipsCopy.MatchString(condition) && strings.Contains(condition, g.SkipCopy)
	return g.Fires && !g.ours() && !silent
}

// syncName returns a name that fires after every trigger that can change the key.
func (all triggers) syncName() string {
	name := syncSuffix
	for _, g := range all {
		if g.Early && !g.ours() && g.Name >= name {
			name = g.Name + syncSuffix
		}
	}
	return name
}

// keepShadows reports whether every write reaches the shadows.
func (all triggers) keepShadows() bool {
	name := all.syncName()
	return slices.ContainsFunc(all, func(g trigger) bool { return g.Name == name && g.Enabled == "A" })
}

func (all triggers) obstacles() (reasons []string) {
	if name := all.syncName(); len(name) > maxName {
		reasons = append(reasons, "no trigger can be named to fire after "+strings.TrimSuffix(name, syncSuffix))
	}
	for _, g := range all {
		if g.Constraint && g.noticesCopy() {
			reason := "the constraint trigger " + g.Name + " would fire for the copy"
			if g.Enabled == "O" {
				reason += ", unless this user may set session_replication_role"
			}
			reasons = append(reasons, reason)
		}
	}
	return reasons
}

// replace returns the statements that put skipCopy, which may be empty, before a trigger's own condition.
func (g trigger) replace(t *shadowed, skipCopy string) []string {
	head, condition, action := splitTrigger(g.Definition)
	if m := skipsCopy.FindStringSubmatch(condition); m != nil {
		condition = m[1]
	}
	switch {
	case skipCopy != "" && condition != "":
		head += " WHEN (" + skipCopy + " AND (" + condition + "))"
	case skipCopy+condition != "":
		head += " WHEN (" + skipCopy + condition + ")"
	}
	statements := []string{"CREATE OR REPLACE" + strings.TrimPrefix(head, "CREATE") + action}
	if state := map[string]string{"A": "ENABLE ALWAYS", "R": "ENABLE REPLICA", "D": "DISABLE"}[g.Enabled]; state != "" {
		statements = append(statements, t.alter+state+" TRIGGER "+quote(g.Name))
	}
	return statements
}

// excludeCopy keeps the user's triggers from firing for the copy, and restore undoes that.
func (all triggers) excludeCopy(t *shadowed) (statements []string) {
	for _, g := range all {
		if g.noticesCopy() {
			statements = append(statements, g.replace(t, g.SkipCopy)...)
		}
	}
	return statements
}

func (all triggers) restore(t *shadowed) (statements []string) {
	for _, g := range all {
		if _, condition, _ := splitTrigger(g.Definition); skipsCopy.MatchString(condition) {
			statements = append(statements, g.replace(t, "")...)
		}
	}
	return statements
}

func (all triggers) dropSync(t *shadowed) (statements []string) {
	for _, g := range all {
		if g.ours() {
			statements = append(statements, "DROP TRIGGER "+quote(g.Name)+" ON "+t.sql)
		}
	}
	return statements
}

// shadowSQL returns what a table lacks before its rows can be copied. If any
// write can have missed the shadows, it also forgets how far the copy had come.
func (w *widening) shadowSQL(s *survey, t *shadowed) (statements []string) {
	for _, sh := range t.shadows {
		if c := s.column(sh); !c.Shadowed {
			statements = append(append(statements, t.alter+"ADD COLUMN "+quote(sh.name)+" "+sh.Type), c.AnalyzeSQL...)
		}
	}
	all := s.triggers[t]
	if len(statements) > 0 || !all.keepShadows() {
		delete(w.state.Copies, t.shortHash())
		name := quote(all.syncName())
		statements = append(append(statements, all.dropSync(t)...),
			"CREATE OR REPLACE FUNCTION "+t.function+"() RETURNS trigger LANGUAGE plpgsql AS "+
				literal("BEGIN "+t.each("NEW.%s := NEW.%s;", " ")+" RETURN NEW; END"),
			"CREATE TRIGGER "+name+" BEFORE INSERT OR UPDATE ON "+t.sql+
				" FOR EACH ROW WHEN "+t.differs("NEW.")+" EXECUTE FUNCTION "+t.function+"()",
			t.alter+"ENABLE ALWAYS TRIGGER "+name) // so that it fires for replication too
	}
	if !w.state.Copies[t.shortHash()].Done {
		statements = append(statements, all.excludeCopy(t)...)
	}
	return statements
}

func (w *widening) planShadows(s *survey) (steps []engine.Step) {
	for _, t := range w.tables {
		statements := w.shadowSQL(s, t)
		if len(statements) == 0 {
			continue
		}
		summary := "Give " + t.Name.String() + " 64-bit shadow columns, and a trigger that keeps them up to date"
		if len(s.triggers[t].excludeCopy(t)) > 0 {
			summary += ", and make its own triggers pass over the copy"
		}
		find := func(ctx context.Context, tx *sql.Tx) ([]string, error) {
			s, err := w.resurvey(ctx, tx, w.Graph)
			if err != nil {
				return nil, err
			}
			statements := w.shadowSQL(s, t)
			return statements, w.save(ctx, tx)
		}
		steps = append(steps, w.altering(t, summary, statements, find))
	}
	return steps
}

// planRemoval undoes everything before the swap. The shadows' indexes and check go with the columns.
func (w *widening) planRemoval(t *shadowed, all triggers) engine.Step {
	removal := func(all triggers) []string {
		return append(slices.Concat(all.dropSync(t), all.restore(t)),
			t.alter+t.each("DROP COLUMN IF EXISTS %[1]s", ", "), "DROP FUNCTION IF EXISTS "+t.function+"()")
	}
	summary := "Remove the shadow columns of " + t.Name.String()
	return w.altering(t, summary, removal(all), func(ctx context.Context, tx *sql.Tx) ([]string, error) {
		err := w.reading(ctx, tx, func() (err error) {
			all, err = triggersOf(ctx, tx, t)
			return err
		})
		return removal(all), err
	})
}
