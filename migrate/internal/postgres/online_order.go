package postgres

import (
	"regexp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/engine"
)

// reliesOnOrder finds stored code that takes a table's columns by position, which
// the extra columns would break, and the new order could make store the wrong values.
func (w *widening) reliesOnOrder(s *survey, t *shadowed) (reasons []string) {
	var givers []string
	for _, r := range s.Routines {
		if r.Returns == t.oid {
			givers = append(givers, r.Bare)
		}
	}
	for _, r := range s.Routines {
		if statement := r.byPosition(t.oid, t.Name.Table, givers...); statement != "" {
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
	rowStar    = regexp.MustCompile(` (\S+) (?:\) )?\. \* `)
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
// if it finds one. It is no parser, and errs towards finding one. givers are the
// functions that return the table's rows.
func (r routine) byPosition(oid int64, table string, givers ...string) string {
	code, name := spaced(r.Source), spaced(table)
	isTrigger, returns := slices.Contains(r.TriggerOn, oid), r.Returns == oid
	sources := []string{name}
	for _, giver := range givers {
		sources = append(sources, spaced(giver))
	}
	// rows says of each variable that can take a whole row whether it has the table's order of its own.
	rows := map[string]bool{}
	for parameter, of := range r.Takes {
		if of == oid || of == 0 {
			rows[strings.ToLower(parameter)] = of == oid
		}
	}
	reads := func(code string) bool {
		return slices.ContainsFunc(sources, func(source string) bool { return strings.Contains(code, source) })
	}
	if !isTrigger && !returns && len(rows) == 0 && !reads(code) {
		return ""
	}
	named := `(?:\S+ \.)?` + regexp.QuoteMeta(name)
	unlisted := regexp.MustCompile(` (?:insert into ?` + named + `(?:as \S+ )?(?:overriding \S+ value )?(?:\( )*(?:values|select|table|with) |` +
		`copy ?` + named + `(?:from|to) |merge into ?` + named + `.* insert (?:overriding \S+ value )?values |[)'] :: ?` + named + `|` +
		`(?:\)|insert into \S+(?: \. \S+)?) table ?` + named + `)`)
	for _, m := range regexp.MustCompile(`(\S+)(?: (record) | ?`+named+`(?:% rowtype )?)(?:;|:=|default)`).FindAllStringSubmatch(code, -1) {
		rows[m[1]] = m[2] == "" || returns
	}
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
		spreads := star.MatchString(plain) && reads(plain)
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
