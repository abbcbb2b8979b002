package migrate

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
)

// String returns the plan for people: what was found, the steps with their SQL
// and their locks, and last the warnings. Those about a long lock, the controls and the
// legacy band come first, since they may send the reader down another route.
func (p *Plan) String() string {
	var b strings.Builder
	warnings := slices.Clone(p.Warnings)
	for _, kind := range []hazard.Kind{hazard.LockedForPrivilege, hazard.Controls, hazard.LegacyBand} {
		for _, h := range p.Hazards {
			if h.Kind == kind.Name {
				paragraph(&b, "  ! ", h.Text)
				b.WriteString("\n")
				warnings = slices.DeleteFunc(warnings, func(w string) bool { return w == h.Text })
			}
		}
	}
	for _, d := range p.Databases {
		d.write(&b)
	}
	if p.Empty() {
		b.WriteString("Nothing to do.\n")
	} else {
		b.WriteString("Steps\n")
	}
	for i, s := range p.Steps {
		if len(p.Databases) > 1 && s.Database != "" {
			s.Summary += " (" + s.Database + ")"
		}
		paragraph(&b, fmt.Sprintf("%3d. ", i+1), s.Summary+".")
		if s.Locks != "nothing" {
			paragraph(&b, "     Locks: ", s.Locks+".")
		}
		for _, statement := range s.SQL {
			for line := range strings.Lines(statement + ";") {
				b.WriteString("       " + printable(strings.TrimSuffix(line, "\n")) + "\n")
			}
		}
	}
	for _, d := range p.Databases {
		if len(d.Grants) > 0 {
			fmt.Fprintf(&b, "\nThe application needs these privileges in %s, unless it has them already.\n", printable(d.Name))
			b.WriteString("Grant them afterwards, with its user in place of app_user.\n")
		}
		for _, grant := range d.Grants {
			b.WriteString("  " + printable(grant) + ";\n")
		}
		if len(d.Missing) > 0 {
			warnings = append(warnings,
				"This user cannot apply the plan to "+d.Name+", for lack of "+strings.Join(d.Missing, ", ")+".")
		}
	}
	if len(warnings) > 0 {
		b.WriteString("\nWarnings\n")
	}
	for _, w := range warnings {
		paragraph(&b, "  ! ", w)
	}
	return b.String()
}

func (d DatabasePlan) write(b *strings.Builder) {
	fmt.Fprintf(b, "Plan for %s (%s)\n\n", printable(d.Name), d.Engine)
	for _, t := range d.Tables {
		stage := string(t.From) + " -> " + string(t.To)
		if t.From == t.To {
			stage = "stays " + string(t.To)
		}
		fmt.Fprintln(b, printable(fmt.Sprintf("%s (key %s, %s): %s", t.Table, t.Key, t.Type, stage)))
		w := tabwriter.NewWriter(b, 0, 0, 2, ' ', 0)
		for _, r := range t.References {
			verdict := "left alone"
			if r.Widen {
				verdict = "widen"
			} else if r.Holds {
				verdict = "wide already"
			}
			fmt.Fprintf(w, "  %s\t%s\t%s\t%s\n",
				printable(r.Column), printable(r.Type), verdict, printable(r.Evidence))
		}
		_ = w.Flush() // into memory
		if t.Writers != nil {
			paragraph(b, "  Writers: ", t.Writers.String())
		}
	}
	if len(d.Tables) > 0 {
		b.WriteString("\n")
	}
	if len(d.Skipped) > 0 {
		b.WriteString("Left as they are\n")
		for _, s := range d.Skipped {
			paragraph(b, "  ", s.Table+": "+s.Reason+".")
		}
		b.WriteString("\n")
	}
	if len(d.Groups) > 0 {
		b.WriteString("Copies\n")
		for _, g := range d.Groups {
			text := fmt.Sprintf("%s: %s (%s). About %s, and %d MB of extra disk.",
				engine.List(g.Tables), g.Mode, g.Reason, engine.Count(g.Rows, "row"), g.ExtraBytes>>20+1)
			if g.Seconds > 0 {
				text += fmt.Sprintf(" By a sample, it takes about %s.", time.Duration(g.Seconds+1)*time.Second)
			}
			if g.LogBytes > 0 {
				text += fmt.Sprintf(" It sends about %d MB through the server's log.", g.LogBytes>>20+1)
			}
			paragraph(b, "  ", text)
		}
		b.WriteString("\n")
	}
}

// paragraph writes text after a prefix, wrapped and with a hanging indent.
func paragraph(b *strings.Builder, prefix, text string) {
	const width = 100
	indent := strings.Repeat(" ", max(len(prefix), 4))
	b.WriteString(prefix)
	column := len(prefix)
	for i, word := range strings.Split(printable(text), " ") {
		if i > 0 && column+len(word) >= width {
			b.WriteString("\n" + indent)
			column = len(indent)
		} else if i > 0 {
			b.WriteString(" ")
			column++
		}
		b.WriteString(word)
		column += len(word)
	}
	b.WriteString("\n")
}

// printable escapes control characters, so that a name can neither steer a
// terminal nor end an SQL comment.
func printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// SQL returns the plan as a script for the engine's own client, for teams whose
// DBA or migration tool runs all DDL. The script must stop at its first error.
// It cannot write the ID space's records: [Migrator.Run] does that afterwards,
// and finds nothing else to do. A plan with an online step has no script, and nor has a switch or a rekey.
func (p *Plan) SQL() (string, error) {
	switches := p.Request.Action == Switch
	for _, d := range p.Databases {
		passes := func(t TablePlan) bool { return t.From == StagePrepared && t.To == StageFinished }
		switches = switches || slices.ContainsFunc(d.Tables, passes)
	}
	if switches {
		return "", errors.New("a switch cannot be written as a script, because the ID space must be ready before the fence")
	}
	if p.Request.Action == Rekey {
		return "", errors.New("a rekey cannot be written as a script, because it draws the new IDs as it goes")
	}
	var b strings.Builder
	for _, w := range p.Warnings {
		b.WriteString("-- Warning: " + printable(w) + "\n")
	}
	for _, d := range p.Databases {
		if slices.ContainsFunc(d.Groups, func(g Group) bool { return g.Mode == Online }) {
			return "", errors.New("an online widening cannot be written as a script: plan with --mode blocking")
		}
		fmt.Fprintf(&b, "\n-- For %s only. Run it in one session, and stop at the first error.\n", printable(d.Name))
		statements := func(all []string) {
			for _, s := range all {
				b.WriteString(s + ";\n")
			}
		}
		statements(d.Setup)
		for _, s := range p.Steps {
			if s.Database != d.Name {
				continue
			}
			b.WriteString("\n-- " + printable(s.Summary) + ".\n")
			if s.Atomic {
				statements(slices.Concat([]string{"BEGIN"}, s.SQL, s.Journal, []string{"COMMIT"}))
			} else {
				statements(slices.Concat(s.SQL, s.Journal))
			}
		}
	}
	if slices.ContainsFunc(p.Steps, func(s Step) bool { return s.Database == "" }) {
		command := "apply"
		if p.Request.Action == Prepare {
			command = "prepare"
		}
		b.WriteString("\n-- Then, before any snowflake is written, run `gormflake migrate " + command + "` " +
			"with the same arguments.\n-- It records the ID space, and finds nothing else to do.\n")
	}
	return strings.TrimPrefix(b.String(), "\n"), nil
}
