package planner

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/internal/ptr"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/schema"
	"github.com/gormflake/gormflake/migrate/internal/state"
	"github.com/gormflake/gormflake/snowflake"
)

// Plan is the steps for all databases, with what a person needs to judge them.
type Plan struct {
	Layout   *snowflake.Layout
	Scripts  []*Script
	Steps    []engine.Step
	Warnings []hazard.Hazard
	// Writers is what a switch has seen of the writers of each key.
	Writers map[*schema.Column]Writers

	// decisions are what the plan has chosen, without the numbers that move with the data.
	decisions []string
}

// Script is one database's part of a plan.
type Script struct {
	// selection is the tables that the script concerns.
	selection
	Groups  []Group
	Missing []string
	Grants  []string

	plan *Plan
	// store, if set, has the database's record of its ID space in place of the database itself.
	store lease.Store
	// records and hasJournal describe the journal as the steps so far will leave it.
	records    map[schema.Name]state.Record
	hasJournal bool
	altered    []schema.Name
}

func (p *Plan) addDatabase(inv *inventory) {
	for _, row := range inv.journal.Rows {
		p.decide(row.Kind, row.Schema, row.Name, row.Stage)
	}
	p.decide(inv.catalog.Fingerprint())
	p.Scripts = append(p.Scripts, &Script{
		selection: selection{inventory: inv}, plan: p,
		records: maps.Clone(inv.journal.Records), hasJournal: inv.journal.Exists,
	})
}

// each calls f for every database, and names the one that fails.
func (p *Plan) each(f func(*Script) error) error {
	for _, s := range p.Scripts {
		if err := f(s); err != nil {
			return s.Wrap(err)
		}
	}
	return nil
}

func (p *Plan) warn(warnings ...hazard.Hazard) {
	for _, h := range warnings {
		said := func(other hazard.Hazard) bool { return other.Text == h.Text }
		if h.Text != "" && !slices.ContainsFunc(p.Warnings, said) {
			p.Warnings = append(p.Warnings, h)
		}
	}
}

// complete checks the steps against the deployment and the privileges, and records the stages in the fingerprint.
func (p *Plan) complete(ctx context.Context, action Action) error {
	return p.each(func(s *Script) error {
		for _, k := range s.Keys {
			p.decide(k.name(), k.From, s.StageAfter(k))
		}
		concerns := func(step engine.Step) bool { return step.Session == s.Session || step.Session == nil }
		if !slices.ContainsFunc(p.Steps, concerns) {
			return nil
		}
		p.warn(s.Hazards...)
		if err := checkDeployment(ctx, action, s); err != nil {
			return err
		}
		missing, err := s.Engine.Missing(ctx, s.altered)
		s.Missing = slices.Compact(slices.Sorted(slices.Values(append(missing, s.Missing...))))
		return err
	})
}

// Fingerprint covers the schemas and the plan's choices. Saved plans hold it, so
// the text of every decision is part of the plan format.
func (p *Plan) Fingerprint() string {
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%q", p.decisions)))
}

func (p *Plan) decide(choices ...any) { p.decisions = append(p.decisions, fmt.Sprintln(choices...)) }

// retypesDecision spells retypes for the fingerprint. The text looks like Go, and is fixed by plan format 1.
func retypesDecision(retypes []engine.Retype) string {
	const one = "engine.Retype{ColumnName:schema.ColumnName{Name:schema.Name{Schema:%q, Table:%q}, Column:%q}, Type:%q}"
	if len(retypes) == 0 {
		return "[]engine.Retype(nil)"
	}
	var texts []string
	for _, r := range retypes {
		texts = append(texts, fmt.Sprintf(one, r.Schema, r.Table, r.Column, r.Type))
	}
	return "[]engine.Retype{" + strings.Join(texts, ", ") + "}"
}

// StageAfter returns the stage at which the steps leave a table.
func (s *Script) StageAfter(k Key) journal.Stage {
	return cmp.Or(s.records[k.name()].Stage, journal.Legacy)
}

// where names the database at the end of a phrase, if there are several.
func (inv *inventory) where() string {
	if inv.Several {
		return " in " + inv.Name
	}
	return ""
}

func (s *Script) add(steps ...engine.Step) {
	for _, step := range steps {
		s.plan.warn(step.Warning)
		s.Missing = append(s.Missing, step.Missing...)
		step.Session = s.Session
		s.plan.Steps = append(s.plan.Steps, step)
	}
}

// put returns the statement that stores a record, or none if the journal has it so.
func (s *Script) put(r state.Record) []string {
	if old, found := s.records[r.Name]; found && old.Row() == r.Row() {
		return nil
	}
	s.records[r.Name] = r
	return []string{r.Row().Put(s.Dialect)}
}

// remove returns the statement that removes a table's record.
func (s *Script) remove(table schema.Name) string {
	delete(s.records, table)
	return state.Record{Name: table}.Row().Delete(s.Dialect)
}

// addJournalStep adds a step that only writes to the journal, if there is anything to write.
func (s *Script) addJournalStep(summary string, statements ...string) {
	if len(statements) == 0 {
		return
	}
	if !s.hasJournal {
		statements, s.hasJournal = append([]string{journal.Create(s.Dialect)}, statements...), true
	}
	s.add(engine.Step{Summary: summary, Locks: "nothing", Journal: statements, Atomic: true, Together: true})
}

// keyChange is what should fill a key that is wide by then, with the record that says so.
type keyChange struct {
	engine.KeyChange
	record  state.Record
	summary string
}

// changeTo starts a change that takes a key to a stage, with a counter that counts in 64 bits.
func changeTo(stage journal.Stage, k Key, summary string) keyChange {
	c := keyChange{KeyChange: engine.KeyChange{Column: k.Column}, record: k.record, summary: summary}
	c.record.Stage = stage
	if k.Counter != nil {
		c.Counter = ptr.To(*k.Counter)
		if c.Counter.Kind == schema.Sequence {
			c.Counter.Type = "bigint"
		}
	}
	return c
}

func (c keyChange) step(ctx context.Context, e engine.Engine) (engine.Step, error) {
	c.Type = e.WideType(c.Column)
	step, err := e.PlanKey(ctx, c.KeyChange)
	step.Summary = cmp.Or(step.Summary, c.summary)
	return step, err
}

// writeKeyChanges adds a step for each change that needs SQL, with its record,
// and one step for the records of all the others.
func writeKeyChanges(ctx context.Context, s *Script, changes []keyChange) error {
	var puts []string
	var names []schema.Name
	for _, c := range changes {
		if err := checkFenceIsOwn(s.selection, c.KeyChange); err != nil {
			return err
		}
		if err := reopen(ctx, s.rows(), &c); err != nil {
			return err
		}
		step, err := c.step(ctx, s.Engine)
		if err != nil {
			return err
		}
		step.Journal = s.put(c.record)
		if len(step.SQL) > 0 {
			s.add(step)
			s.altered = append(s.altered, c.record.Name)
		} else if len(step.Journal) > 0 {
			puts, names = append(puts, step.Journal...), append(names, c.record.Name)
		}
	}
	s.addJournalStep("Record the new stage of "+engine.List(names), puts...)
	return nil
}
