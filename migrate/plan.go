package migrate

import (
	"fmt"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/migrate/internal/planner"
	"github.com/gormflake/gormflake/snowflake"
)

const planFormat = 1

// Stage is how far a table has come.
type Stage journal.Stage

// The stages. A table passes either StagePrepared and StageSwitched, or one of StageNoBand and StageEnabled.
const (
	StageLegacy   = Stage(journal.Legacy)   // not migrated
	StageStarted  = Stage(journal.Started)  // a migration or a rollback is running, or was cut off
	StageWidened  = Stage(journal.Widened)  // 64 bits wide, with its counter untouched
	StagePrepared = Stage(journal.Prepared) // ready for snowflakes; the counter still gives every key
	StageSwitched = Stage(journal.Switched) // takes snowflakes; the counter is fenced
	StageNoBand   = Stage(journal.NoBand)   // takes snowflakes; legacy writers would collide with them
	StageEnabled  = Stage(journal.Enabled)  // takes snowflakes beside legacy writers
	StageFinished = Stage(journal.Finished) // takes snowflakes only
)

// Plan is what a [Request] would do, as data. [Plan.String] shows it to people.
type Plan struct {
	// Format is the version of the JSON form.
	Format  int     `json:"format"`
	Request Request `json:"request"`
	// Fingerprint covers the schemas and the plan's choices, and not the rows.
	Fingerprint string `json:"fingerprint"`
	// Layout is the ID space's, if the plan concerns that.
	Layout    *snowflake.Layout `json:"layout,omitempty"`
	Databases []DatabasePlan    `json:"databases"`
	// Steps run in order. There are none if there is nothing to do.
	Steps []Step `json:"steps"`
	// Warnings are the texts of the Hazards.
	Warnings []string `json:"warnings"`
	Hazards  []Hazard `json:"hazards,omitzero"`

	watchedAt time.Time // when the tables' writers were looked for, if they were
	rate      int       // the Migrator's RowsPerSecond
}

// DatabasePlan is what a plan found in one database.
type DatabasePlan struct {
	Name string `json:"name"`
	// Engine is mysql, mariadb, postgres or sqlite.
	Engine string      `json:"engine"`
	Tables []TablePlan `json:"tables"`
	// Skipped are the tables that Request.All leaves.
	Skipped []Skipped `json:"skipped,omitempty"`
	Groups  []Group   `json:"groups,omitempty"`
	// Missing lists the privileges without which Apply refuses.
	Missing []string `json:"missing,omitempty"`
	// Setup is the SQL that a session must run before any step's.
	Setup []string `json:"setup,omitempty"`
	// Grants is the SQL that gives the application's user, as app_user, what the plugin needs.
	// Prepare sets it, and does not run it.
	Grants []string `json:"grants,omitempty"`
}

// TablePlan is a table that a plan takes from one stage to another, or keeps at one.
type TablePlan struct {
	Table string `json:"table"`
	Key   string `json:"key"`
	// Type is the key's, before the plan runs.
	Type string `json:"type"`
	// Widen means that the key is not 64 bits wide yet.
	Widen      bool        `json:"widen,omitempty"`
	From       Stage       `json:"from"`
	To         Stage       `json:"to"`
	References []Reference `json:"references,omitempty"`
	// Writers is set where Switch has looked for them.
	Writers *Writers `json:"writers,omitempty"`
}

// Reference is a column that holds a table's IDs, or might, or is named as if it did.
type Reference struct {
	// Column is TABLE.COLUMN.
	Column string `json:"column"`
	Type   string `json:"type"`
	// Holds means that the column is widened, unless it is wide already.
	Holds bool `json:"holds"`
	// Widen means that it is not wide already.
	Widen bool `json:"widen"`
	// Question means that it might hold them, and stays narrow. Request.Refs or Request.SkipRefs
	// settles that. A column is a question under each of its likeliest tables.
	Question bool `json:"question,omitempty"`
	// Rank orders those tables, from 0 for the likeliest.
	Rank     int    `json:"rank,omitempty"`
	Evidence string `json:"evidence"`
}

// Skipped is a table that a plan leaves, and why.
type Skipped struct {
	Table  string `json:"table"`
	Reason string `json:"reason"`
}

// Group is tables whose columns change together.
type Group struct {
	Tables []string `json:"tables"`
	// Mode is Online or Blocking, and Reason says why.
	Mode   Mode   `json:"mode"`
	Reason string `json:"reason"`
	// Rows is the engine's estimate, and ExtraBytes that of the disk needed meanwhile.
	Rows       int64 `json:"rows"`
	ExtraBytes int64 `json:"extraBytes"`
	// Seconds and LogBytes estimate an online copy's time, and what it adds to the binary log or the WAL.
	// They come from a small sample, and are 0 if none could be taken.
	Seconds  float64 `json:"seconds,omitempty"`
	LogBytes int64   `json:"logBytes,omitempty"`
}

// Step is one part of a plan.
type Step struct {
	// Database is empty for the step that writes the ID space's records.
	Database string `json:"database,omitempty"`
	Summary  string `json:"summary"`
	// Locks says what the application has to wait for meanwhile.
	Locks string   `json:"locks"`
	SQL   []string `json:"sql,omitempty"`
	// Journal is the SQL that records the step in gormflake_migrations.
	Journal []string `json:"journal,omitempty"`
	// Atomic means that SQL and Journal run in one transaction.
	Atomic bool `json:"atomic,omitempty"`
}

// Empty reports whether there is nothing to do.
func (p *Plan) Empty() bool { return len(p.Steps) == 0 }

// Ready returns an error if the users that made the plan lack privileges to apply it.
func (p *Plan) Ready() error {
	for _, d := range p.Databases {
		if len(d.Missing) > 0 {
			return fmt.Errorf("%s: this user lacks %s, so nothing was changed: grant that, connect as another user, "+
				"or hand the output of `gormflake migrate plan --sql` to one", d.Name, strings.Join(d.Missing, ", "))
		}
	}
	return nil
}

// verdicts returns what the plan says of each column, or nothing if there is no plan.
func (p *Plan) verdicts() (all []planner.Verdicts) {
	if p == nil {
		return nil
	}
	for _, d := range p.Databases {
		verdicts := planner.Verdicts{}
		for _, t := range d.Tables {
			verdicts[t.Table] = nil
			for _, r := range t.References {
				verdicts[t.Table] = append(verdicts[t.Table], planner.Verdict{
					Column: r.Column, Evidence: r.Evidence, Holds: r.Holds, Question: r.Question, Rank: r.Rank,
				})
			}
		}
		all = append(all, verdicts)
	}
	return all
}

// newPlan returns the planner's result as plain data.
func newPlan(request Request, planned *planner.Plan) *Plan {
	p := &Plan{
		Format: planFormat, Request: request, Fingerprint: planned.Fingerprint(), Layout: planned.Layout,
		Steps: []Step{}, Warnings: []string{}, Hazards: []Hazard{},
	}
	p.warn(planned.Warnings...)
	for _, script := range planned.Scripts {
		p.Databases = append(p.Databases, newDatabasePlan(planned, script))
	}
	if len(planned.Writers) > 0 {
		p.watchedAt = time.Now()
	}
	for _, s := range planned.Steps {
		step := Step{Summary: s.Summary, Locks: s.Locks, SQL: s.SQL, Journal: s.Journal, Atomic: s.Atomic}
		if s.Session != nil {
			step.Database = s.Session.Name
		}
		p.Steps = append(p.Steps, step)
	}
	return p
}

func newDatabasePlan(planned *planner.Plan, s *planner.Script) DatabasePlan {
	d := DatabasePlan{
		Name: s.Name, Engine: string(s.Dialect), Tables: []TablePlan{},
		Missing: s.Missing, Setup: s.Setup, Grants: s.Grants,
	}
	for _, k := range s.Keys {
		table := TablePlan{
			Table: k.Table.Name.String(), Key: k.Name, Type: k.Type, From: Stage(k.From), To: Stage(s.StageAfter(k)),
			Widen: !k.Wide,
		}
		for _, r := range k.Refs {
			table.References = append(table.References, Reference{
				Column: r.Column.String(), Type: r.Column.Type,
				Holds: r.Holds, Widen: r.Holds && !r.Column.Wide, Evidence: r.Evidence,
				Question: r.Question, Rank: r.Rank,
			})
		}
		if w, found := planned.Writers[k.Column]; found {
			table.Writers = (*Writers)(&w)
		}
		d.Tables = append(d.Tables, table)
	}
	for _, skipped := range s.Skipped() {
		d.Skipped = append(d.Skipped, Skipped(skipped))
	}
	for _, g := range s.Groups {
		d.Groups = append(d.Groups, Group{
			Tables: g.Tables, Mode: Mode(g.Mode), Reason: g.Reason, Rows: g.Rows, ExtraBytes: g.ExtraBytes,
			Seconds: g.Duration.Seconds(), LogBytes: g.LogBytes,
		})
	}
	return d
}
