package postgres

import (
	"context"
	"database/sql"
	"regexp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/engine"
)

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
	// Muzzle is the condition that only this user's copy fails.
	Muzzle string
}

// triggers are those of a table, in the order in which they fire.
type triggers []trigger

// copying marks the copy's transactions, for the triggers' muzzles.
const copying = "SET LOCAL gormflake.copy = on"

// muzzle matches any user's Muzzle. With the user's name in it, nobody else can use it to slip past an audit.
const muzzle = `\(concat\(CURRENT_USER, '/', current_setting\('gormflake\.copy'::text, true\)\) <> E?'(?:[^']|'')*'::text\)`

var muzzled = regexp.MustCompile(`(?s)^(?:` + muzzle + `|\(` + muzzle + ` AND (.*)\))$`)

func triggersOf(ctx context.Context, q querier, t *shadowed) (triggers, error) {
	var found list[trigger]
	// A trigger on a generated column can fire for an UPDATE of any other.
	err := q.QueryRowContext(ctx, `SELECT json_agg(json_build_object('Name', tgname, 'Definition', pg_get_triggerdef(oid), 'Enabled', tgenabled,
			'Early', tgtype & 3 = 3 AND tgtype & 20 <> 0, 'Constraint', tgconstraint <> 0,
			'Fires', tgtype & 16 <> 0 AND tgenabled::text IN ('A', CASE current_setting('session_replication_role') WHEN 'replica' THEN 'R' ELSE 'O' END)
				AND (tgattr = '' OR EXISTS (SELECT FROM pg_catalog.pg_attribute WHERE attrelid = tgrelid AND attnum = ANY (tgattr) AND attgenerated <> '')),
			'Muzzle', format($$(concat(CURRENT_USER, '/', current_setting('gormflake.copy'::text, true)) <> %L::text)$$, CURRENT_USER || '/on')) ORDER BY tgname)::text
		FROM pg_catalog.pg_trigger WHERE tgrelid = $1::int8::oid AND NOT tgisinternal`, t.oid).Scan(&found)
	return triggers(found), err
}

func (g trigger) ours() bool { return strings.HasSuffix(g.Name, syncSuffix) }

// noticesCopy reports whether it is a trigger of the user's that the copy would set off.
func (g trigger) noticesCopy() bool {
	_, condition, _ := splitTrigger(g.Definition)
	silent := muzzled.MatchString(condition) && strings.Contains(condition, g.Muzzle)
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

// replace returns the statements that give a trigger a muzzle, or none, before its own condition.
func (g trigger) replace(t *shadowed, muzzle string) []string {
	head, condition, action := splitTrigger(g.Definition)
	if m := muzzled.FindStringSubmatch(condition); m != nil {
		condition = m[1]
	}
	switch {
	case muzzle != "" && condition != "":
		head += " WHEN (" + muzzle + " AND (" + condition + "))"
	case muzzle+condition != "":
		head += " WHEN (" + muzzle + condition + ")"
	}
	statements := []string{"CREATE OR REPLACE" + strings.TrimPrefix(head, "CREATE") + action}
	if state := map[string]string{"A": "ENABLE ALWAYS", "R": "ENABLE REPLICA", "D": "DISABLE"}[g.Enabled]; state != "" {
		statements = append(statements, "ALTER TABLE "+t.sql+" "+state+" TRIGGER "+quote(g.Name))
	}
	return statements
}

func (all triggers) muzzle(t *shadowed) (statements []string) {
	for _, g := range all {
		if g.noticesCopy() {
			statements = append(statements, g.replace(t, g.Muzzle)...)
		}
	}
	return statements
}

func (all triggers) unmuzzle(t *shadowed) (statements []string) {
	for _, g := range all {
		if _, condition, _ := splitTrigger(g.Definition); muzzled.MatchString(condition) {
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
			statements = append(append(statements, "ALTER TABLE "+t.sql+" ADD COLUMN "+quote(sh.name)+" "+sh.Type), c.Tuning...)
		}
	}
	all := s.triggers[t]
	if len(statements) > 0 || !all.keepShadows() {
		delete(w.state.Copies, t.tag())
		name := quote(all.syncName())
		statements = append(append(statements, all.dropSync(t)...),
			"CREATE OR REPLACE FUNCTION "+t.function+"() RETURNS trigger LANGUAGE plpgsql AS "+literal("BEGIN "+t.each("NEW.%s := NEW.%s;", " ")+" RETURN NEW; END"),
			"CREATE TRIGGER "+name+" BEFORE INSERT OR UPDATE ON "+t.sql+" FOR EACH ROW WHEN "+t.differs("NEW.")+" EXECUTE FUNCTION "+t.function+"()",
			"ALTER TABLE "+t.sql+" ENABLE ALWAYS TRIGGER "+name) // also for replication, and sessions that pose as it
	}
	if !w.state.Copies[t.tag()].Done {
		statements = append(statements, all.muzzle(t)...)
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
		if len(s.triggers[t].muzzle(t)) > 0 {
			summary += ", and make its own triggers pass over the copy"
		}
		steps = append(steps, w.altering(t, summary, statements, func(ctx context.Context, tx *sql.Tx) ([]string, error) {
			s, err := w.resurvey(ctx, tx, w.dependants)
			if err != nil {
				return nil, err
			}
			statements := w.shadowSQL(s, t)
			return statements, w.save(ctx, tx)
		}))
	}
	return steps
}

// planRemoval undoes everything before the swap. The twins and the check go with the columns.
func (w *widening) planRemoval(t *shadowed, all triggers) engine.Step {
	removal := func(all triggers) []string {
		return append(slices.Concat(all.dropSync(t), all.unmuzzle(t)),
			"ALTER TABLE "+t.sql+" "+t.each("DROP COLUMN IF EXISTS %[1]s", ", "), "DROP FUNCTION IF EXISTS "+t.function+"()")
	}
	return w.altering(t, "Remove the shadow columns of "+t.Name.String(), removal(all), func(ctx context.Context, tx *sql.Tx) ([]string, error) {
		err := w.reading(ctx, tx, func() (err error) {
			all, err = triggersOf(ctx, tx, t)
			return err
		})
		return removal(all), err
	})
}
