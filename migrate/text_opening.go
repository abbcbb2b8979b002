package migrate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/prose"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
)

const (
	openingLines = 25
	// answerIndent is as wide as the longest label of the opening.
	answerIndent = "           "
)

// leadingKinds come before all else, since they may send the reader down another route.
var leadingKinds = []hazard.Kind{hazard.LockedForPrivilege, hazard.Controls, hazard.LegacyBand}

// opening returns the first lines of a plan's text, and the hazards that those do not give in full.
func (p *Plan) opening(options TextOptions) (text string, rest [][]Hazard) {
	kinds := p.byKind()
	for _, brief := range []bool{false, true} {
		text, rest = lead(kinds, brief)
		text += p.title()
		if p.Empty() {
			return text + "Nothing to do.\n", rest
		}
		next := answer("Next", cmp.Or(options.Next,
			"Migrator.Apply carries this plan out, as `gormflake migrate "+p.verb()+"` does."))
		if options.Command != "" {
			next += "    " + prose.Printable(options.Command) + "\n"
		}
		answers := []string{
			answer("Changes", p.changes()), answer("Time", p.duration()), answer("Waits", p.waits()),
			answer("Writers", p.writers()), answer("Undo", p.undo()), answer("Decide", p.decisions(kinds)),
		}
		room := openingLines - lineCount(text+next)
		if brief || lineCount(strings.Join(answers, "")) <= room {
			text += shorten(answers, room) + next
			break
		}
	}
	return text, rest
}

func lineCount(text string) int { return strings.Count(text, "\n") }

func answer(label, text string) string {
	if text == "" {
		return ""
	}
	return prose.Wrap(fmt.Sprintf("  %-*s", len(answerIndent)-2, label+":"), answerIndent, text)
}

// shorten takes lines off the longest answers until all fit. Only very long names make that necessary.
func shorten(answers []string, room int) string {
	for lineCount(strings.Join(answers, "")) > room {
		longest := slices.MaxFunc(answers, func(a, b string) int { return lineCount(a) - lineCount(b) })
		if lineCount(longest) == 1 {
			break
		}
		kept := strings.Split(longest, "\n")[:lineCount(longest)-1]
		last := &kept[len(kept)-1]
		for len(*last) > prose.Width-len(" ...") {
			*last = (*last)[:strings.LastIndex(*last, " ")]
		}
		answers[slices.Index(answers, longest)] = strings.Join(kept, "\n") + " ...\n"
	}
	return strings.Join(answers, "")
}

// lead returns the hazards of the leading kinds, and the others. Those that are many or long get a headline only.
func lead(kinds [][]Hazard, brief bool) (text string, rest [][]Hazard) {
	const longest = 8
	rest = slices.Clone(kinds)
	for _, kind := range leadingKinds {
		i := slices.IndexFunc(rest, func(hazards []Hazard) bool { return hazards[0].Kind == kind.Name })
		if i < 0 {
			continue
		}
		hazards := rest[i]
		full := prose.Wrap("  ! ", "    ", hazards[0].Text)
		if lineCount(full) > longest || brief {
			text += prose.Wrap("  ! ", "    ", kind.Headline+". "+kind.Remedy+" See below.")
			continue
		}
		text += full
		// The band concerns all of the plan's tables, which the text lists anyway.
		unnamed := func(subject string) bool { return kind != hazard.LegacyBand && !names(hazards[0].Text, subject) }
		if len(hazards) == 1 && !slices.ContainsFunc(hazards[0].Subjects, unnamed) {
			rest = slices.Delete(rest, i, i+1)
		} else {
			text += "    There is more of this below.\n"
		}
	}
	if text != "" {
		text += "\n"
	}
	return text, rest
}

func (p *Plan) title() string {
	if len(p.Databases) == 1 {
		return prose.Wrap("Plan for ", "  ", p.Databases[0].Name+" ("+p.Databases[0].Engine+")")
	}
	var databases []string
	for _, d := range p.Databases {
		databases = append(databases, d.Name)
	}
	return prose.Wrap("Plan for ", "  ", some(databases, "database"))
}

// verb is the command that carries the plan out.
func (p *Plan) verb() string {
	if p.Request.Action == "" || p.Request.Action == Enable {
		return "apply"
	}
	return string(p.Request.Action)
}

// some names things if that is short, and otherwise counts them.
func some(things []string, noun string) string {
	const short = 70
	if list := engine.List(things); len(things) == 1 || len(things) <= 6 && len(list) <= short {
		return list
	}
	return engine.Count(len(things), noun)
}

// stageChanges say what it means to reach a stage.
var stageChanges = map[Stage]string{
	StageLegacy:   "Returns %s to auto-increment.",
	StageWidened:  "Leaves %s on auto-increment, in 64 bits.",
	StagePrepared: "Makes %s ready for snowflakes. IDs stay small until the switch.",
	StageSwitched: "Gives snowflakes to the new rows of %s, in all processes at one instant.",
	StageNoBand:   "Lets %s take snowflakes, with no protection from old writers.",
	StageEnabled:  "Lets %s take snowflakes beside old writers.",
	StageFinished: "Closes the migration of %s: an insert that gives no ID fails.",
}

func (p *Plan) changes() string {
	var sentences []string
	if columns := p.columns()[toWiden]; len(columns) > 0 {
		sentences = append(sentences, "Widens "+some(columns, "column")+" to 64 bits.")
	}
	var reached, skipped, steps grouped
	for _, d := range p.Databases {
		for _, t := range d.Tables {
			if t.From != t.To && stageChanges[t.To] != "" {
				reached.add(stageChanges[t.To], t.Table)
			}
		}
		for _, s := range d.Skipped {
			skipped.add("", s.Table)
		}
	}
	for _, format := range reached.keys {
		sentences = append(sentences, fmt.Sprintf(format, some(reached.values[format], "table")))
	}
	if len(sentences) == 0 { // a rekey, a repair or a gathering, which only its steps describe
		const shown = 3
		for _, s := range p.Steps {
			steps.add(s.Summary+".", "")
		}
		sentences = slices.Clone(steps.keys[:min(shown, len(steps.keys))])
		if more := len(steps.keys) - shown; more > 0 {
			sentences = append(sentences, "--verbose shows "+engine.Count(more, "more step")+".")
		}
	} else {
		sentences = append(sentences, "Every row keeps its ID.")
	}
	if tables := skipped.values[""]; len(tables) > 0 {
		sentences = append(sentences, "No snowflakes for "+some(tables, "table")+".")
	}
	return strings.Join(sentences, " ")
}

// writers sums up what a switch has seen.
func (p *Plan) writers() string {
	var sum *Writers
	for _, t := range p.tables() {
		if w := t.Writers; w != nil {
			sum = cmp.Or(sum, &Writers{Processes: w.Processes})
			sum.NewRows, sum.OtherRows = sum.NewRows+w.NewRows, sum.OtherRows+w.OtherRows
			sum.Unsure = cmp.Or(sum.Unsure, w.Unsure)
		}
	}
	if sum == nil {
		return ""
	}
	return sum.String()
}

func (p *Plan) undo() string {
	layout := ""
	if p.Layout != nil {
		layout = " The ID space's layout cannot be changed later."
	}
	switch action := p.Request.Action; {
	case action == Rekey:
		return "This cannot be undone. The table gormflake_rekeyed keeps the old IDs beside the new ones."
	case action == Switch:
		return "`apply` lets old writers in again. What cannot be undone: rows that get snowflakes keep them."
	case action == Finish:
		return "`rollback` brings auto-increment back."
	case action == Rollback:
		if slices.ContainsFunc(p.Hazards, func(h Hazard) bool { return h.Kind == hazard.Irreversible.Name }) {
			return "A part of the migration cannot be undone: see the warnings. `prepare` or `apply` migrates again."
		}
		return "`prepare` or `apply` migrates again."
	case len(p.tables()) == 0:
		return "`apply` with another --store moves the leases again." + layout
	case action == Prepare || p.Request.WidenOnly:
		return "`rollback` restores the tables." + layout
	}
	return "`rollback` brings auto-increment back. What cannot be undone: rows that get large IDs keep them, " +
		"and their columns then stay wide." + layout
}

func (p *Plan) decisions(kinds [][]Hazard) string {
	var sentences, dangers, lacking []string
	var missing grouped
	for _, d := range p.Databases {
		if len(d.Missing) > 0 {
			lacking = append(lacking, d.Name)
			missing.add("", d.Missing...)
		}
	}
	if len(lacking) > 0 {
		sentences = append(sentences, "This user cannot apply the plan to "+some(lacking, "database")+
			", for lack of "+engine.List(missing.values[""])+".")
	}
	if columns := p.columns()[inQuestion]; len(columns) > 0 {
		sentences = append(sentences,
			"Say whether "+some(columns, "column")+" can hold IDs: see the open questions at the end.")
	}
	warnings := 0
	for _, hazards := range kinds {
		switch first := hazards[0]; {
		case first.Kind == hazard.LegacyBand.Name:
			sentences = append(sentences, "Choose between the legacy band, above, and `prepare`.")
		case first.Severity == SeverityDanger && first.Headline != "":
			dangers = append(dangers, strings.ToLower(first.Headline[:1])+first.Headline[1:])
		case first.Severity == SeverityWarning:
			warnings++
		}
	}
	if len(dangers) > 0 {
		sentences = append(sentences,
			"Settle "+engine.Count(len(dangers), "danger")+", below: "+strings.Join(dangers, "; ")+".")
	}
	if warnings > 0 {
		sentences = append(sentences, "Read "+engine.Count(warnings, "warning")+" first.")
	}
	return cmp.Or(strings.Join(sentences, " "), "Nothing.")
}
