package online

import (
	"regexp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/sqlscan"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/postgres/pgcatalog"
)

// reliesOnOrder finds stored code that takes a table's columns by position, which
// the extra columns would break, and the new order could make store the wrong values.
func (w *widening) reliesOnOrder(s *survey, t *shadowed) (reasons []string) {
	var rowFunctions []string
	for _, r := range s.Routines {
		if r.Returns == t.oid {
			rowFunctions = append(rowFunctions, r.Bare)
		}
	}
	for _, r := range s.Routines {
		if statement := routine(r).byPosition(t.oid, t.Name.Table, rowFunctions...); statement != "" {
			reasons = append(reasons, r.Name+" relies on the order of the columns of "+t.Name.String()+
				", which would change (name them in: "+engine.Abridge(statement)+")")
		}
	}
	aliased := regexp.MustCompile(regexp.QuoteMeta(w.Relations[t.Name].Name) + ` (?:"(?:[^"]|"")+"|\w+)\(`)
	for _, d := range s.dependants {
		if slices.ContainsFunc(d.Create, aliased.MatchString) {
			reasons = append(reasons, "the "+d.Label+" renames the columns of "+t.Name.String()+
				" by position, and their order would change")
		}
	}
	return reasons
}

// These match what spaced returns.
var (
	harmlessStar = regexp.MustCompile(` (?:(?:exists \( select|perform) (?:\S+ \. )?\*|` +
		`(?:\w*json\w*|hstore) \( \S+ \. \*|` +
		`(?:row )?(?:\( )?\S+ \. \* (?:\) )?(?:is (?:not )?distinct from|=|< >|! =) (?:row )?(?:\( )?\S+ \. \*)`)
	star       = regexp.MustCompile(` (?:select|distinct|returning|,|\.) \* `)
	rowStar    = regexp.MustCompile(` (\S+) (?:\) )?\. \* `)
	nestedStar = regexp.MustCompile(` (?:from|join|as) \( select (?:\S+ \. )?\*`)
	combines   = regexp.MustCompile(` (?:insert into .* (?:select|values)(?: |.* (?:,|\.) )\*|` +
		`union|except|intersect) `)
	fills = regexp.MustCompile(` (?:into (?:strict )?(\S+) (?:[^.,]|$)|for (\S+) in |` +
		`(\S+) := (?:row )?\( [^()]* , )`)
	yields = regexp.MustCompile(` return (?:query |(?:next )?(?:row )?\( )`)
)

// spaced returns code in lower case without comments and double quotes, with a
// space around each word. Strings stay, because they can hold dynamic SQL.
func spaced(code string) string {
	words := wordsOf(sqlscan.Rules{StringQuotes: "'", Comments: true}, strings.ToLower(strings.ToValidUTF8(code, " ")))
	return strings.NewReplacer(" : : ", " :: ", " : = ", " := ").Replace(" " + strings.Join(words, " ") + " ")
}

// wordsOf splits strings too. One of several lines is taken for SQL with comments of its own.
func wordsOf(rules sqlscan.Rules, code string) (words []string) {
	for _, t := range rules.Scan(code).Code() {
		if t.Kind == sqlscan.String {
			words = append(words, wordsOf(sqlscan.Rules{Comments: strings.Contains(t.Text, "\n")}, t.Text)...)
		} else if t.Text != `"` {
			words = append(words, t.Text)
		}
	}
	return words
}

type routine pgcatalog.Routine

// byPosition returns a statement that depends on the order of a table's columns,
// if it finds one. It is no parser, and errs towards finding one. rowFunctions are the
// functions that return the table's rows.
func (r routine) byPosition(oid int64, table string, rowFunctions ...string) string {
	code, name := spaced(r.Source), spaced(table)
	isTrigger, returns := slices.Contains(r.TriggerOn, oid), r.Returns == oid
	sources := []string{name}
	for _, function := range rowFunctions {
		sources = append(sources, spaced(function))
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
	unlisted := regexp.MustCompile(` (?:insert into ?` + named +
		`(?:as \S+ )?(?:overriding \S+ value )?(?:\( )*(?:values|select|table|with) |` +
		`copy ?` + named + `(?:from|to) |` +
		`merge into ?` + named + `.* insert (?:overriding \S+ value )?values |` +
		`[)'] :: ?` + named + `|(?:\)|insert into \S+(?: \. \S+)?) table ?` + named + `)`)
	declaration := regexp.MustCompile(`(\S+)(?: (record) | ?` + named + `(?:% rowtype )?)(?:;|:=|default)`)
	for _, m := range declaration.FindAllStringSubmatch(code, -1) {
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
		mismatched := spreads && (!takesRow || combines.MatchString(plain)) || needsRow && !spreads
		if mismatched || unlisted.MatchString(statement) {
			unspace := strings.NewReplacer(" . ", ".", " ,", ",", "( ", "(", " )", ")", " :: ", "::")
			return unspace.Replace(strings.TrimSpace(statement))
		}
	}
	return ""
}
