package migrate

import (
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/prose"
)

// TextOptions say how [Plan.Text] shows a plan.
type TextOptions struct {
	// Verbose adds the steps with their SQL and locks, the copies, and the evidence for each column.
	Verbose bool
	// Next is the advice that ends the opening, and Command a line to paste that follows it.
	Next, Command string
	// OmitQuestions is for callers that print [Plan.QuestionsText] later.
	OmitQuestions bool
}

// String returns the plan's [Plan.Text] with no options.
func (p *Plan) String() string { return p.Text(TextOptions{}) }

// Text returns the plan for people. It opens with at most 25 lines on what changes, how long that takes,
// what waits, what cannot be undone and what needs a decision. The hazards follow with dangers first,
// then the tables and columns, and last the open questions.
func (p *Plan) Text(options TextOptions) string {
	opening, rest := p.opening(options)
	text := opening + section("Warnings", hazardsText(rest, options.Verbose))
	if options.Verbose {
		for _, d := range p.Databases {
			text += section("Tables of "+d.Name, d.evidenceText()) + section("Copies", d.copiesText())
		}
	} else {
		text += section("Tables", p.tablesText())
	}
	text += section("Left as they are", p.skippedText())
	if options.Verbose {
		text += section("Steps", p.stepsText())
	}
	for _, d := range p.Databases {
		text += section("The application needs these privileges in "+d.Name+", unless it has them already. "+
			"Grant them afterwards, with its user in place of app_user.", statementsText("  ", d.Grants))
	}
	if !options.OmitQuestions {
		text += p.QuestionsText()
	}
	return text
}

// section returns nothing for an empty body.
func section(heading, body string) string {
	if body == "" {
		return ""
	}
	return "\n" + prose.Wrap("", "", heading) + body
}

// grouped keeps distinct values under keys, both in the order of their first coming. Shards repeat each other.
type grouped struct {
	keys   []string
	values map[string][]string
	seen   map[[2]string]bool
}

func (g *grouped) add(key string, values ...string) {
	if g.seen == nil {
		g.values, g.seen = map[string][]string{}, map[[2]string]bool{}
	}
	for _, value := range values {
		if g.values[key] == nil {
			g.keys = append(g.keys, key)
		}
		if pair := [2]string{key, value}; !g.seen[pair] {
			g.values[key], g.seen[pair] = append(g.values[key], value), true
		}
	}
}

// tables returns those of all databases.
func (p *Plan) tables() (all []TablePlan) {
	for _, d := range p.Databases {
		all = append(all, d.Tables...)
	}
	return all
}

func (t TablePlan) passage() string {
	if t.From == t.To {
		return "stays " + string(t.To)
	}
	return string(t.From) + " -> " + string(t.To)
}

// What becomes of a column.
const (
	toWiden     = "widen"
	wideAlready = "wide already"
	toRewrite   = "rewrite"
	leftAlone   = "left alone"
	inQuestion  = "open question"
)

func (r Reference) verdict() string {
	switch {
	case r.Question:
		return inQuestion
	case r.Widen:
		return toWiden
	case r.Holds:
		return wideAlready
	}
	return leftAlone
}

// columns returns the plan's columns by what becomes of them.
func (p *Plan) columns() map[string][]string {
	columns := grouped{values: map[string][]string{}, seen: map[[2]string]bool{}}
	for _, t := range p.tables() {
		if t.Widen && p.widens() {
			columns.add(toWiden, t.Table+"."+t.Key)
		}
		for _, r := range t.References {
			switch {
			case p.Request.Action == Rekey && r.Holds:
				columns.add(toRewrite, r.Column)
			case p.widens() || p.Request.Action == Rekey || r.Question:
				columns.add(r.verdict(), r.Column)
			}
		}
	}
	for _, verdict := range []string{toWiden, wideAlready, toRewrite, inQuestion} {
		// A column that is no reference to one table may be one to another.
		columns.values[leftAlone] = slices.DeleteFunc(columns.values[leftAlone], func(column string) bool {
			return columns.seen[[2]string{verdict, column}]
		})
	}
	return columns.values
}

func (p *Plan) widens() bool {
	return p.Request.Action == "" || p.Request.Action == Enable || p.Request.Action == Prepare
}

// tablesText names every table and column once, however many shards have it.
func (p *Plan) tablesText() string {
	var b strings.Builder
	var stages, writers grouped
	for _, d := range p.Databases {
		for _, t := range d.Tables {
			stages.add(t.passage(), t.Table)
			if t.Writers != nil && len(p.Databases) > 1 {
				writers.add(t.Writers.String(), t.Table+" in "+d.Name)
			} else if t.Writers != nil && len(d.Tables) > 1 { // the opening has those of a single table
				writers.add(t.Writers.String(), t.Table)
			}
		}
	}
	for _, passage := range stages.keys {
		b.WriteString(prose.List("  "+passage+":", "    ", stages.values[passage]))
	}
	columns := p.columns()
	for _, list := range []struct{ verdict, label string }{
		{toWiden, "Columns to widen"}, {toRewrite, "References to rewrite"},
		{wideAlready, "References that are wide already"}, {leftAlone, "Columns left alone"},
	} {
		if len(columns[list.verdict]) > 0 {
			b.WriteString(prose.List("  "+list.label+":", "    ", columns[list.verdict]))
		}
	}
	for _, seen := range writers.keys {
		b.WriteString(prose.Wrap("  Writers of ", "    ", strings.Join(writers.values[seen], ", ")+": "+seen))
	}
	return b.String()
}

func (p *Plan) skippedText() string {
	var reasons grouped
	for _, d := range p.Databases {
		for _, s := range d.Skipped {
			reasons.add(s.Reason, s.Table)
		}
	}
	var b strings.Builder
	for _, reason := range reasons.keys {
		b.WriteString(prose.Wrap("  ", "    ", strings.Join(reasons.values[reason], ", ")+": "+reason+"."))
	}
	return b.String()
}
