package migrate

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/schema"
	"github.com/gormflake/gormflake/snowflake"
)

const planFormat = 1

// Stage is how far a table has come.
type Stage string

// The stages, in order. A table reaches either StageNoBand or StageEnabled.
const (
	StageLegacy   Stage = "legacy"   // not migrated
	StageStarted  Stage = "started"  // a migration or a rollback is running, or was cut off
	StageWidened  Stage = "widened"  // 64 bits wide, with its counter untouched
	StageNoBand   Stage = "no-band"  // takes snowflakes; legacy writers would collide with them
	StageEnabled  Stage = "enabled"  // takes snowflakes beside legacy writers
	StageFinished Stage = "finished" // takes snowflakes only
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
	Steps    []Step   `json:"steps"`
	Warnings []string `json:"warnings"`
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
}

// TablePlan is a table that a plan takes from one stage to another, or keeps at one.
type TablePlan struct {
	Table string `json:"table"`
	Key   string `json:"key"`
	// Type is the key's, before the plan runs.
	Type       string      `json:"type"`
	From       Stage       `json:"from"`
	To         Stage       `json:"to"`
	References []Reference `json:"references,omitempty"`
}

// Reference is a column that holds a table's IDs, or is named as if it did.
type Reference struct {
	// Column is TABLE.COLUMN.
	Column string `json:"column"`
	Type   string `json:"type"`
	// Holds means that the column is widened, unless it is wide already.
	Holds bool `json:"holds"`
	// Widen means that it is not wide already.
	Widen    bool   `json:"widen"`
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

func (j *job) plan(ctx context.Context, request Request) (*Plan, error) {
	if err := request.Validate(); err != nil {
		return nil, err
	}
	j.request, j.left = request, map[schema.Name]string{}
	for {
		p, err := j.planOnce(ctx)
		var high outOfReach
		if !request.All || !errors.As(err, &high) {
			return p, err
		}
		j.left[high.table] = high.Error() // that shows only once the ID space is planned, so --all starts again without it
	}
}

func (j *job) planOnce(ctx context.Context) (*Plan, error) {
	request := j.request
	j.steps, j.warnings, j.decisions = nil, nil, nil
	p := &Plan{Format: planFormat, Request: request, Steps: []Step{}}
	err := j.each(func(d *database) error {
		d.works, d.keys, d.altered, d.result = nil, nil, nil, DatabasePlan{Setup: d.result.Setup}
		d.wanted = slices.Clone(request.Tables)
		return d.inspect(ctx)
	})
	if err != nil {
		return nil, err
	}
	switch cmp.Or(request.Action, Enable) {
	case Enable:
		p.Layout, err = j.planEnable(ctx)
	case Finish:
		err = j.each(func(d *database) error { return d.planFinish(ctx) })
	case Rollback:
		err = j.each(func(d *database) error { return d.planRollback(ctx) })
	}
	if err == nil {
		err = j.each(func(d *database) error { return d.checkPrivileges(ctx) })
	}
	if err != nil {
		return nil, err
	}
	for _, d := range j.databases {
		p.Databases = append(p.Databases, d.summary())
	}
	for _, s := range j.steps {
		step := Step{Summary: s.Summary, Locks: s.Locks, SQL: s.SQL, Journal: s.Journal, Atomic: s.Atomic}
		if s.database != nil {
			step.Database = s.database.name
		}
		p.Steps = append(p.Steps, step)
	}
	p.Warnings = append([]string{}, j.warnings...)
	p.Fingerprint = fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%q", j.decisions)))
	return p, nil
}

// each calls f for every database, and names the one that fails.
func (j *job) each(f func(*database) error) error {
	for _, d := range j.databases {
		if err := f(d); err != nil {
			return d.wrap(err)
		}
	}
	return nil
}

func (j *job) decide(choices ...any) { j.decisions = append(j.decisions, fmt.Sprintln(choices...)) }

func (d *database) checkPrivileges(ctx context.Context) error {
	if !slices.ContainsFunc(d.job.steps, func(s boundStep) bool { return s.database == d || s.database == nil }) {
		return nil
	}
	missing, err := d.Engine.Missing(ctx, d.altered)
	d.result.Missing = append(missing, d.result.Missing...)
	slices.Sort(d.result.Missing)
	d.result.Missing = slices.Compact(d.result.Missing)
	return err
}

// summary completes the database's part of the plan.
func (d *database) summary() DatabasePlan {
	d.result.Name, d.result.Engine, d.result.Tables = d.name, string(d.Dialect), []TablePlan{}
	for _, k := range d.keys {
		table := TablePlan{Table: k.name().String(), Key: k.Name, Type: k.Type, From: k.from, To: k.record.Stage}
		for _, r := range k.refs {
			table.References = append(table.References, Reference{
				Column: r.Column.String(), Type: r.Column.Type, Holds: r.Holds, Widen: r.Holds && !r.Column.Wide, Evidence: r.Evidence,
			})
		}
		d.result.Tables = append(d.result.Tables, table)
		d.job.decide(table.Table, table.From, table.To)
	}
	return d.result
}
