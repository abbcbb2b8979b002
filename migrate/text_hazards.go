package migrate

import (
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/prose"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
)

var severities = []Severity{SeverityDanger, SeverityWarning, SeverityNote}

// byKind returns the hazards of each kind, dangers first. It leaves out those that several shards repeat,
// and those that the open questions stand for.
func (p *Plan) byKind() (kinds [][]Hazard) {
	questions := map[string]bool{}
	for _, column := range p.columns()[inQuestion] {
		questions[column] = true
	}
	hazards := p.Hazards
	if len(hazards) == 0 { // a plan that an earlier release saved has only texts
		for _, text := range p.Warnings {
			hazards = append(hazards, Hazard{Kind: text, Severity: SeverityWarning, Text: text})
		}
	}
	place, seen := map[string]int{}, map[[2]string]bool{}
	for _, h := range hazards {
		identity := [2]string{h.Text, strings.Join(h.Subjects, "\x00")}
		if seen[identity] || h.Kind == hazard.OpenQuestion.Name && len(h.Subjects) == 1 && questions[h.Subjects[0]] {
			continue
		}
		if _, known := place[h.Kind]; !known {
			place[h.Kind], kinds = len(kinds), append(kinds, nil)
		}
		seen[identity], kinds[place[h.Kind]] = true, append(kinds[place[h.Kind]], h)
	}
	slices.SortStableFunc(kinds, func(a, b []Hazard) int {
		return slices.Index(severities, a[0].Severity) - slices.Index(severities, b[0].Severity)
	})
	return kinds
}

func subjectsOf(hazards []Hazard) []string {
	var subjects grouped
	for _, h := range hazards {
		subjects.add("", h.Subjects...)
	}
	return subjects.values[""]
}

func hazardsText(kinds [][]Hazard, verbose bool) string {
	var b strings.Builder
	for _, hazards := range kinds {
		first := hazards[0]
		label := "  " + string(first.Severity) + ": "
		if first.Severity == SeverityDanger {
			label = strings.ToUpper(label)
		}
		if len(hazards) == 1 {
			b.WriteString(alikeText(label, "    ", hazards, verbose))
			continue
		}
		b.WriteString(prose.Wrap(label, "    ", first.Headline+". "+first.Remedy))
		for _, alike := range sortAlike(hazards, verbose) {
			b.WriteString(alikeText("    - ", "      ", alike, verbose))
		}
	}
	return b.String()
}

// sortAlike puts hazards together if more than a few have the same text but for their subjects.
func sortAlike(hazards []Hazard, verbose bool) (sets [][]Hazard) {
	const few = 3
	patterns, count := make([]string, len(hazards)), map[string]int{}
	for i, h := range hazards {
		patterns[i] = h.Text
		if len(h.Subjects) > 0 {
			patterns[i] = strings.ReplaceAll(h.Text, engine.List(h.Subjects), "\x00")
		}
		count[patterns[i]]++
	}
	place := map[string]int{}
	for i, h := range hazards {
		if _, known := place[patterns[i]]; !known || verbose || count[patterns[i]] <= few {
			place[patterns[i]], sets = len(sets), append(sets, nil)
		}
		sets[place[patterns[i]]] = append(sets[place[patterns[i]]], h)
	}
	return sets
}

// alikeText gives the first hazard's text, and then the subjects that it does not name. Only a note's are cut short.
func alikeText(prefix, indent string, alike []Hazard, verbose bool) string {
	first := alike[0]
	text := prose.Wrap(prefix, indent, first.Text)
	others := slices.DeleteFunc(subjectsOf(alike), func(subject string) bool {
		return slices.Contains(first.Subjects, subject) && names(first.Text, subject)
	})
	switch {
	case len(others) == 0:
		return text
	case first.Severity != SeverityNote || verbose:
		return text + prose.List(indent+"This also concerns", indent, others)
	case len(alike) > 1:
		return text + prose.Wrap(indent, indent, "This also concerns "+engine.List(others))
	}
	return text
}

// names reports whether text has a name whole, and not only as a part of a longer one.
func names(text, name string) bool {
	return slices.ContainsFunc([]string{" ", ",", ".", ":", ";"}, func(after string) bool {
		return strings.Contains(" "+text+" ", " "+name+after)
	})
}
