package migrate

import (
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/prose"
	"github.com/gormflake/gormflake/migrate/internal/engine"
)

// candidate is a table whose IDs a column may hold.
type candidate struct {
	Reference
	table string
}

// QuestionsText returns the columns that may hold IDs and that the plan leaves alone, each with
// the flags that settle it. It is empty if there are none, and otherwise begins with a blank line.
func (p *Plan) QuestionsText() string {
	var candidates []candidate
	for _, t := range p.tables() {
		for _, r := range t.References {
			if r.Question {
				candidates = append(candidates, candidate{r, t.Table})
			}
		}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int { return a.Rank - b.Rank })
	var parents, byEvidence grouped
	for _, c := range candidates {
		if parents.values[c.Column] == nil {
			byEvidence.add(c.Evidence, c.Column)
		}
		parents.add(c.Column, c.table)
	}
	// Evidence that many columns share says little about any, so those come after the others, and take less room.
	const few = 5
	var single, many strings.Builder
	for _, evidence := range byEvidence.keys {
		columns := byEvidence.values[evidence]
		if len(columns) > few {
			many.WriteString(prose.Wrap("  ? ", "    ", "Each of these "+engine.Count(len(columns), "column")+": "+
				evidence+". The table after = is only a guess."))
		}
		for _, column := range columns {
			if len(columns) > few {
				many.WriteString(answersText(column, parents.values[column][:1]))
			} else {
				single.WriteString(prose.Wrap("  ? ", "    ", column+": "+evidence+"."))
				single.WriteString(answersText(column, parents.values[column]))
			}
		}
	}
	return section("Open questions: "+engine.Count(len(parents.keys), "column")+" may hold IDs, and would have no "+
		"room for a large one. Before one arrives, run prepare or apply with --ref if the column holds them, "+
		"or else with --skip-ref.", single.String()+many.String())
}

// answersText gives the flags that settle a column, on one line if they fit.
func answersText(column string, parents []string) string {
	var flags []string
	for _, parent := range parents {
		flags = append(flags, "--ref "+prose.ShellWord(column+"="+parent))
	}
	flags = append(flags, "--skip-ref "+prose.ShellWord(column))
	if line := "    " + strings.Join(flags, "  or  "); len(line) <= prose.Width {
		return line + "\n"
	}
	return "    " + strings.Join(flags, "\n      or  ") + "\n"
}
