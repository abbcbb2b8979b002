package postgres

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// routine is stored code that is kept as text, so that the server does not know what it uses.
type routine struct {
	// Name has the schema and the argument types, and Bare has neither.
	Name, Bare, Language, Source string
	Owned, Definer               bool
	// Returns is the table whose rows it returns, and TriggerOn those that it is a trigger of.
	Returns   int64
	TriggerOn []int64
	// Transitions are its triggers' names for the changed rows.
	Transitions []string
	// Takes has its parameters that hold a row, by name and by number, each with its table, or 0 for any.
	Takes map[string]int64
}

type routines []routine

// routinesOf returns the routines that may use a group's tables, or a view of them,
// and those that never name one, but can be handed its rows by a caller or a callee.
func (e *Engine) routinesOf(ctx context.Context, q querier, g *engine.Group) (routines, error) {
	var oids []int64
	for _, t := range g.Tables {
		oids = append(oids, e.relations[t.Name].oid)
	}
	argument, _ := json.Marshal(oids) // plain data
	var found list[routine]
	err := q.QueryRowContext(ctx, `WITH RECURSIVE used (oid) AS (SELECT json_array_elements_text($1::text::json)::oid
			UNION SELECT w.ev_class FROM used JOIN pg_depend d ON d.refclassid = 'pg_class'::regclass AND d.refobjid = used.oid AND d.classid = 'pg_rewrite'::regclass
				JOIN pg_rewrite w ON w.oid = d.objid AND w.rulename = '_RETURN'
		), rel AS (SELECT c.* FROM used JOIN pg_class c USING (oid)
		), carrier (type, rel) AS (SELECT reltype, oid FROM rel UNION ALL SELECT unnest('{record,anyelement,anynonarray,anycompatible}'::regtype[])::oid, 0
		), code AS (SELECT p.*, l.lanname, lower(p.prosrc) AS source,
				prorettype IN (SELECT type FROM carrier) AND (prorettype <> 'record'::regtype OR proallargtypes IS NULL) AS gives
			FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang
			WHERE p.oid >= 16384 AND l.lanname NOT IN ('c', 'internal') AND p.prosrc <> '' AND p.proname !~ '^gormflake_'
				AND NOT EXISTS (SELECT FROM pg_namespace WHERE oid = p.pronamespace AND nspname ~ '^pg_')
		), taker AS MATERIALIZED (SELECT oid, lower(proname) AS name FROM code WHERE proargtypes::oid[] && ARRAY(SELECT type FROM carrier)
		), reached (oid) AS (SELECT oid FROM code p WHERE EXISTS (SELECT FROM rel WHERE strpos(source, lower(relname)) > 0 OR reltype = p.prorettype
				OR reltype = ANY (p.proargtypes) OR EXISTS (SELECT FROM pg_trigger WHERE tgfoid = p.oid AND tgrelid = rel.oid))
			UNION SELECT handed.oid FROM reached JOIN code p USING (oid), LATERAL (SELECT oid FROM taker WHERE strpos(p.source, name) > 0
				UNION ALL SELECT oid FROM code WHERE p.gives AND strpos(source, lower(p.proname)) > 0) handed)
		SELECT json_agg(json_build_object('Name', format('%s.%I(%s)', p.pronamespace::regnamespace, p.proname, oidvectortypes(p.proargtypes)),
			'Bare', p.proname, 'Language', p.lanname, 'Source', p.prosrc,
			'Takes', (SELECT json_object_agg(word, rel::int8) FROM unnest(COALESCE(p.proallargtypes, p.proargtypes::oid[]), p.proargnames) WITH ORDINALITY a (type, name, n)
				JOIN carrier USING (type), unnest(ARRAY[a.name, '$' || n]) word WHERE word <> ''),
			'Owned', pg_has_role(p.proowner, 'USAGE'), 'Definer', p.prosecdef, 'Returns', (SELECT oid::int8 FROM rel WHERE reltype = p.prorettype),
			'TriggerOn', ARRAY(SELECT tgrelid::int8 FROM pg_trigger WHERE tgfoid = p.oid),
			'Transitions', ARRAY(SELECT n FROM pg_trigger, unnest(ARRAY[tgoldtable, tgnewtable]) n WHERE tgfoid = p.oid AND n IS NOT NULL)) ORDER BY p.oid::regprocedure::text)::text
		FROM reached JOIN code p USING (oid)`, string(argument)).Scan(&found)
	return routines(found), err
}

// mayHaveRoutines spares most groups of a large schema the query of routinesOf.
func (e *Engine) mayHaveRoutines(g *engine.Group) bool {
	return len(e.dependantsOf(g)) > 0 || slices.ContainsFunc(g.Catalog.Routines, func(r schema.Routine) bool {
		source := strings.ToLower(r.Source)
		return slices.ContainsFunc(g.Tables, func(t *schema.Table) bool {
			return r.Table == t.Name || strings.Contains(source, strings.ToLower(t.Name.Table))
		})
	})
}

// recompile makes every session compile the PL/pgSQL routines again, by setting what they
// already have. Otherwise it keeps the old type of NEW.id, and fails on it for as long as it lasts.
func (all routines) recompile() (statements []string) {
	for _, r := range all {
		if r.Language == "plpgsql" && r.Owned {
			statements = append(statements, "ALTER ROUTINE "+r.Name+" SECURITY "+map[bool]string{true: "DEFINER", false: "INVOKER"}[r.Definer])
		}
	}
	return statements
}

// warnings names the routines that recompile cannot reach.
func (all routines) warnings() []string {
	var names []string
	for _, r := range all {
		if r.Language == "plpgsql" && !r.Owned {
			names = append(names, r.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return []string{"This user does not own " + engine.List(names) + `, which can fail with "type of parameter does not match" ` +
		"on connections that are open during the change, until those are closed. Migrate as the owner, or reconnect the application afterwards."}
}
