package migrate

import (
	"errors"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/prose"
)

// SQL returns the plan as a script for the engine's own client, for teams whose
// DBA or migration tool runs all DDL. The script must stop at its first error.
// It cannot write the ID space's records: [Migrator.Run] does that afterwards,
// and finds nothing else to do. A plan with an online step has no script, and nor has a switch, a rekey
// or a rollback that raises the floor.
func (p *Plan) SQL() (string, error) {
	switches := p.Request.Action == Switch
	for _, d := range p.Databases {
		passes := func(t TablePlan) bool { return t.From == StagePrepared && t.To == StageFinished }
		switches = switches || slices.ContainsFunc(d.Tables, passes)
	}
	if switches {
		return "", errors.New("a switch cannot be written as a script, " +
			"because the ID space must be ready before the fence")
	}
	if p.Request.Action == Rekey {
		return "", errors.New("a rekey cannot be written as a script, because it draws the new IDs as it goes")
	}
	recordsSpace := slices.ContainsFunc(p.Steps, func(s Step) bool { return s.Database == "" })
	if p.Request.Action == Rollback && recordsSpace {
		return "", errors.New("this rollback cannot be written as a script, " +
			"because the ID space's floor must rise before the counter goes on: run it without --sql")
	}
	var b strings.Builder
	for _, w := range p.Warnings {
		b.WriteString(prose.Wrap("-- Warning: ", "--   ", w))
	}
	for _, d := range p.Databases {
		if slices.ContainsFunc(d.Groups, func(g Group) bool { return g.Mode == Online }) {
			return "", errors.New("an online widening cannot be written as a script: plan with --mode blocking")
		}
		b.WriteString(comment("For " + d.Name + " only. Run it in one session, and stop at the first error."))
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
			b.WriteString(comment(s.Summary + "."))
			if s.Atomic {
				statements(slices.Concat([]string{"BEGIN"}, s.SQL, s.Journal, []string{"COMMIT"}))
			} else {
				statements(slices.Concat(s.SQL, s.Journal))
			}
		}
	}
	if recordsSpace {
		command := "apply"
		if p.Request.Action == Prepare {
			command = "prepare"
		}
		b.WriteString(comment("Then, before any snowflake is written, run `gormflake migrate " + command + "` " +
			"with the same arguments. It records the ID space, and finds nothing else to do."))
	}
	return strings.TrimPrefix(b.String(), "\n"), nil
}

func comment(text string) string { return "\n" + prose.Wrap("-- ", "-- ", text) }
