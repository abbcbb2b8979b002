package migrate

import (
	"fmt"
	"strings"

	"github.com/gormflake/gormflake/internal/prose"
	"github.com/gormflake/gormflake/migrate/internal/engine"
)

func (d DatabasePlan) evidenceText() string {
	var b strings.Builder
	for _, t := range d.Tables {
		b.WriteString(prose.Wrap("  ", "      ",
			fmt.Sprintf("%s (key %s, %s): %s", t.Table, t.Key, t.Type, t.passage())))
		var column, kind, verdict int
		for _, r := range t.References {
			column, kind, verdict = max(column, len(r.Column)), max(kind, len(r.Type)), max(verdict, len(r.verdict()))
		}
		for _, r := range t.References {
			row := fmt.Sprintf("%-*s  %-*s  %-*s  %s", column, r.Column, kind, r.Type, verdict, r.verdict(), r.Evidence)
			b.WriteString(prose.Wrap("    ", "        ", row))
		}
		if t.Writers != nil {
			b.WriteString(prose.Wrap("    Writers: ", "        ", t.Writers.String()))
		}
	}
	return b.String()
}

func (d DatabasePlan) copiesText() string {
	var b strings.Builder
	for _, g := range d.Groups {
		text := fmt.Sprintf("%s: %s (%s). About %s, and %d MB of extra disk.",
			engine.List(g.Tables), g.Mode, g.Reason, engine.Count(g.Rows, "row"), g.ExtraBytes>>20+1)
		if g.Seconds > 0 {
			text += " By a sample, it takes " + roughly(g.Seconds) + "."
		}
		if g.LogBytes > 0 {
			text += fmt.Sprintf(" It sends about %d MB through the server's log.", g.LogBytes>>20+1)
		}
		b.WriteString(prose.Wrap("  ", "    ", text))
	}
	return b.String()
}

func (p *Plan) stepsText() string {
	var b strings.Builder
	for i, s := range p.Steps {
		if len(p.Databases) > 1 && s.Database != "" {
			s.Summary += " (" + s.Database + ")"
		}
		b.WriteString(prose.Wrap(fmt.Sprintf("%3d. ", i+1), "     ", s.Summary+"."))
		if s.Locks != noLocks {
			b.WriteString(prose.Wrap("     Locks: ", "            ", s.Locks+"."))
		}
		b.WriteString(statementsText("       ", s.SQL))
	}
	return b.String()
}

// statementsText indents SQL, and never wraps it.
func statementsText(indent string, statements []string) string {
	var b strings.Builder
	for _, statement := range statements {
		for line := range strings.SplitSeq(statement+";", "\n") {
			b.WriteString(indent + prose.Printable(line) + "\n")
		}
	}
	return b.String()
}
