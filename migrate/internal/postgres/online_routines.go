package postgres

import (
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/engine"
)

// routine is stored code that is kept as text, so that the server does not know what it uses.
type routine struct {
	// Name has the argument types.
	Name, Language, Source string
	Owned, Definer         bool
	// Returns is the table whose rows it returns, and TriggerOn those that it is a trigger of.
	Returns   int64
	TriggerOn []int64
	// Transitions are its triggers' names for the changed rows.
	Transitions []string
}

type routines []routine

// routinesOf returns the routines that may use a group's tables, or a view of them.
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
		), rel AS (SELECT c.* FROM used JOIN pg_class c USING (oid))
		SELECT json_agg(json_build_object('Name', p.oid::regprocedure::text, 'Language', l.lanname, 'Source', p.prosrc,
			'Owned', pg_has_role(p.proowner, 'USAGE'), 'Definer', p.prosecdef, 'Returns', (SELECT oid::int8 FROM rel WHERE reltype = p.prorettype),
			'TriggerOn', ARRAY(SELECT tgrelid::int8 FROM pg_trigger WHERE tgfoid = p.oid),
			'Transitions', ARRAY(SELECT n FROM pg_trigger, unnest(ARRAY[tgoldtable, tgnewtable]) n WHERE tgfoid = p.oid AND n IS NOT NULL)) ORDER BY p.oid::regprocedure::text)::text
		FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang
		WHERE p.oid >= 16384 AND l.lanname NOT IN ('c', 'internal') AND p.prosrc <> '' AND p.proname !~ '^gormflake_'
			AND NOT EXISTS (SELECT FROM pg_namespace WHERE oid = p.pronamespace AND nspname ~ '^pg_')
			AND EXISTS (SELECT FROM rel WHERE strpos(lower(p.prosrc), lower(relname)) > 0 OR reltype = p.prorettype OR reltype = ANY (p.proargtypes)
				OR EXISTS (SELECT FROM pg_trigger WHERE tgfoid = p.oid AND tgrelid = rel.oid))`, string(argument)).Scan(&found)
	return routines(found), err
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

// reliesOnOrder finds stored code that takes a table's columns by position, which
// the extra columns would break, and the new order could make store the wrong values.
func (w *widening) reliesOnOrder(s *survey, t *shadowed) (reasons []string) {
	for _, r := range s.Routines {
		if statement := r.byPosition(t.oid, t.Name.Table); statement != "" {
			reasons = append(reasons, r.Name+" relies on the order of the columns of "+t.Name.String()+", which would change (name them in: "+engine.Abridge(statement)+")")
		}
	}
	aliased := regexp.MustCompile(regexp.QuoteMeta(w.relations[t.Name].name) + ` (?:"(?:[^"]|"")+"|\w+)\(`)
	for _, d := range s.dependants {
		if slices.ContainsFunc(d.Create, aliased.MatchString) {
			reasons = append(reasons, "the "+d.Label+" renames the columns of "+t.Name.String()+" by position, and their order would change")
		}
	}
	return reasons
}

var (
	sourceComment = regexp.MustCompile(`(?s)'[^'\n]*'|--[^\n]*|/\*.*?\*/`)
	sourceWord    = regexp.MustCompile(`[\pL\pN_$]+|::|:=|[^\s"]`)

	// The rest match what spaced returns.
	harmlessStar = regexp.MustCompile(` (?:(?:exists \( select|perform) (?:\S+ \. )?\*|(?:\w*json\w*|hstore) \( \S+ \. \*|` +
		`(?:row )?(?:\( )?\S+ \. \* (?:\) )?(?:is (?:not )?distinct from|=|< >|! =) (?:row )?(?:\( )?\S+ \. \*)`)
	star       = regexp.MustCompile(` (?:select|distinct|returning|,|\.) \* `)
	rowStar    = regexp.MustCompile(` (\S+) \. \* `)
	nestedStar = regexp.MustCompile(` (?:from|join|as) \( select (?:\S+ \. )?\*`)
	combines   = regexp.MustCompile(` (?:insert into .* (?:select|values)(?: |.* (?:,|\.) )\*|union|except|intersect) `)
	fills      = regexp.MustCompile(` (?:into (?:strict )?(\S+) (?:[^.,]|$)|for (\S+) in |(\S+) := (?:row )?\( [^()]* , )`)
	yields     = regexp.MustCompile(` return (?:query |(?:next )?(?:row )?\( )`)
)

// spaced returns code in lower case without comments and double quotes, with a
// space around each word. Strings stay, because they can hold dynamic SQL.
func spaced(code string) string {
	code = sourceComment.ReplaceAllStringFunc(strings.ToValidUTF8(code, " "), func(found string) string {
		if found[0] == '\'' {
			return found
		}
		return " "
	})
	return " " + strings.Join(sourceWord.FindAllString(strings.ToLower(code), -1), " ") + " "
}

// byPosition returns a statement that depends on the order of a table's columns,
// if it finds one. It is no parser, and errs towards finding one.
func (r routine) byPosition(oid int64, table string) string {
	code, name := spaced(r.Source), spaced(table)
	isTrigger, returns := slices.Contains(r.TriggerOn, oid), r.Returns == oid
	if !isTrigger && !returns && !strings.Contains(code, name) {
		return ""
	}
	named := `(?:\S+ \.)?` + regexp.QuoteMeta(name)
	unlisted := regexp.MustCompile(` (?:insert into ?` + named + `(?:as \S+ )?(?:overriding \S+ value )?(?:\( )*(?:values|select|table|with) |` +
		`copy ?` + named + `(?:from|to) |merge into ?` + named + `.* insert (?:overriding \S+ value )?values |[)'] :: ?` + named + `|` +
		`(?:\)|insert into \S+(?: \. \S+)?) table ?` + named + `)`)
	// rows says of each variable that can take a whole row whether it has the table's order of its own.
	rows := map[string]bool{}
	for _, m := range regexp.MustCompile(`(\S+)(?: (record) | ?`+named+`(?:% rowtype )?)(?:;|:=|default)`).FindAllStringSubmatch(code, -1) {
		rows[m[1]] = m[2] == "" || returns
	}
	sources := []string{name}
	if isTrigger {
		rows["new"], rows["old"] = true, true
		for _, transition := range r.Transitions {
			sources = append(sources, spaced(transition))
		}
	}
	statements := strings.Split(strings.TrimRight(code, "; ")+" ", ";")
	for i, statement := range statements {
		plain := harmlessStar.ReplaceAllString(statement, " ")
		if !strings.Contains(plain, " insert into ") {
			plain = nestedStar.ReplaceAllString(plain, " ")
		}
		spreads := star.MatchString(plain) && slices.ContainsFunc(sources, func(s string) bool { return strings.Contains(plain, s) })
		for _, m := range rowStar.FindAllStringSubmatch(plain, -1) {
			_, isRow := rows[m[1]]
			spreads = spreads || isRow || !strings.Contains(plain, " from ")
		}
		// A whole row is safe exactly where it goes into another.
		var takesRow, needsRow bool
		for _, m := range fills.FindAllStringSubmatch(strings.ReplaceAll(plain, " insert into ", " "), -1) {
			typed, isRow := rows[m[1]+m[2]+m[3]]
			takesRow, needsRow = takesRow || isRow, needsRow || typed
		}
		if returns && (yields.MatchString(plain) || r.Language == "sql" && i == len(statements)-1) {
			takesRow, needsRow = true, true
		}
		if unlisted.MatchString(statement) || spreads && (!takesRow || combines.MatchString(plain)) || needsRow && !spreads {
			return strings.NewReplacer(" . ", ".", " ,", ",", "( ", "(", " )", ")", " :: ", "::").Replace(strings.TrimSpace(statement))
		}
	}
	return ""
}
