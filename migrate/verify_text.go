package migrate

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/gormflake/gormflake/internal/prose"
	"github.com/gormflake/gormflake/migrate/internal/engine"
)

// counted names what a kind's count is of, where that is not rows.
var counted = map[FindingKind]string{
	FindingTwoHomes: "database", FindingClone: "database", FindingOtherSpace: "database",
	FindingUnfinishedMove: "database", FindingDuplicate: "key", FindingOverlap: "key", FindingCounterInSlice: "counter",
}

// String returns the report as the command prints it.
func (r *Report) String() string {
	var b strings.Builder
	failing := 0
	for _, f := range r.Findings {
		b.WriteString(f.text(len(r.Databases) > 1) + "\n")
		if !f.Allowed {
			failing++
		}
	}
	for _, note := range r.Notes {
		b.WriteString(prose.Wrap("Note: ", "  ", note))
	}
	verdict := "clean"
	if failing > 0 {
		verdict = engine.Count(failing, "finding")
	}
	if allowed := len(r.Findings) - failing; allowed > 0 {
		verdict += fmt.Sprintf(", and %d allowed", allowed)
	}
	fmt.Fprintf(&b, "Checked %s in %s: %s.\n",
		engine.Count(len(r.Tables), "table"), engine.Count(len(r.Databases), "database"), verdict)
	return b.String()
}

func (f Finding) text(several bool) string {
	heading := string(f.Kind) + ": " + engine.Count(f.Count, cmp.Or(counted[f.Kind], "row"))
	if f.Table != "" {
		heading += " of " + f.Table + "." + strings.Join(f.Columns, ",")
	}
	if several && f.Database != "" {
		heading += " in " + f.Database
	}
	if f.Allowed {
		heading += " (allowed)"
	}
	text := prose.Printable(heading) + "\n" + prose.Wrap("  ", "  ", f.Text)
	for _, e := range f.Examples {
		line := e.Row
		if f.Database == "" {
			line += " in " + engine.List(e.Databases)
		}
		text += "    " + prose.Printable(line) + "\n"
	}
	if more := f.Count - int64(len(f.Examples)); more > 0 {
		text += fmt.Sprintf("    and %d more\n", more)
	}
	return text + prose.Wrap("  Remedy: ", "  ", f.Remedy)
}
