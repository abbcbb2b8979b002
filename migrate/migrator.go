package migrate

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

var (
	// ErrStale means that a database has changed since the plan was made. Nothing was done.
	ErrStale = errors.New("the schema has changed since the plan was made, or the data now call for other steps")
	// ErrBusy means that another migration kept a database for longer than LockWait. Nothing was done.
	ErrBusy = engine.ErrBusy
)

// Database is a database to migrate.
type Database struct {
	// Name is for messages and records, so it must hold no password.
	Name string
	// DB must reach the primary. On a server it must allow three connections.
	DB *sql.DB
}

// Migrator plans and runs migrations.
type Migrator struct {
	// Databases are the shards. They all join one ID space.
	Databases []Database
	// Store is where the space's leases should be. By default they stay where
	// they are, or go to the first database.
	Store lease.Store
	// StoreName names Store as Database.Name does. If Store is in one of the
	// databases, the names must be the same.
	StoreName string
	// LockWait is how long to keep trying for a lock. The default is a minute.
	LockWait time.Duration
	// RowsPerSecond limits the copy of an online migration. The default is no limit.
	RowsPerSecond int
	// Progress, if set, is called as each step starts and advances.
	Progress func(Progress)
}

// New returns a Migrator for one database.
func New(db *sql.DB) *Migrator { return &Migrator{Databases: []Database{{DB: db}}} }

// Progress is the state of a running plan.
type Progress struct {
	// Step counts from 1 to Steps. It is 0 before the first.
	Step, Steps int
	// Database and Summary are the step's.
	Database, Summary string
	// Done and Total are rows, for a step that counts them. Total is an estimate.
	Done, Total int64
	// Note is one line of news from inside the step.
	Note string
}

// Plan works out what a request would do. It changes nothing. An error is a
// refusal, and says why and what to do.
func (m *Migrator) Plan(ctx context.Context, request Request) (*Plan, error) {
	j, err := m.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer j.close()
	return j.plan(ctx, request)
}

// Apply carries out a plan, which may have been through JSON. It plans the
// request again under the migration lock, and returns [ErrStale] unless that
// comes to the same; the SQL inside the given plan is never run.
func (m *Migrator) Apply(ctx context.Context, plan *Plan) error {
	if plan.Format != planFormat || plan.Fingerprint == "" {
		return fmt.Errorf("this is no plan of format %d: make it again with this release of gormflake", planFormat)
	}
	return m.run(ctx, plan.Request, plan.Fingerprint)
}

// Run plans a request and carries it out, for programs with nobody to show a plan to.
func (m *Migrator) Run(ctx context.Context, request Request) error { return m.run(ctx, request, "") }

func (m *Migrator) run(ctx context.Context, request Request, fingerprint string) error {
	j, err := m.connect(ctx)
	if err != nil {
		return err
	}
	defer j.close()
	for _, d := range j.databases {
		if err := d.lock(ctx); err != nil {
			return d.wrap(err)
		}
	}
	plan, err := j.plan(ctx, request)
	if err != nil {
		return err
	}
	if fingerprint != "" && fingerprint != plan.Fingerprint {
		return fmt.Errorf("%w, so nothing was done: plan again", ErrStale)
	}
	if err := plan.Ready(); err != nil {
		return err
	}
	return j.execute(ctx)
}

// job is one call's connections and, once it has planned, its steps.
type job struct {
	*Migrator
	databases []*database
	request   Request
	// left holds the tables whose keys are too high for --all to take, with the reasons.
	left     map[schema.Name]string
	steps    []boundStep
	warnings []string
	// decisions are what a plan has chosen, without the numbers that move with the data.
	decisions []string
	progress  Progress
}

// boundStep is a step with the database that it runs on, or nil for the ID space.
type boundStep struct {
	engine.Step
	database *database
}

func (m *Migrator) connect(ctx context.Context) (*job, error) {
	switch {
	case len(m.Databases) == 0:
		return nil, errors.New("no database is given")
	case m.LockWait < 0 || m.RowsPerSecond < 0:
		return nil, errors.New("neither the lock wait nor the rate can be negative")
	}
	j := &job{Migrator: m}
	for i, given := range m.Databases {
		if given.Name == "" {
			if given.Name = "the database"; len(m.Databases) > 1 {
				given.Name = fmt.Sprintf("database %d", i+1)
			}
		}
		d := &database{job: j, name: given.Name}
		err := d.connect(ctx, given.DB)
		if slices.ContainsFunc(j.databases, func(o *database) bool { return o.name == d.name || o.Pool == given.DB }) {
			err = errors.New("it is given twice")
		}
		j.databases = append(j.databases, d)
		if err != nil {
			j.close()
			return nil, d.wrap(err)
		}
	}
	return j, nil
}

func (j *job) close() {
	for _, d := range j.databases {
		if d.Engine != nil {
			d.Engine.Close()
		}
	}
}

func (j *job) lockWait() time.Duration { return cmp.Or(j.LockWait, time.Minute) }

func (j *job) report(done, total int64, note string) {
	if j.Progress != nil {
		p := j.progress
		p.Done, p.Total, p.Note = done, total, note
		j.Progress(p)
	}
}

func (j *job) warn(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(j.warnings, text) {
		j.warnings = append(j.warnings, text)
	}
}

func (j *job) execute(ctx context.Context) error {
	for i, step := range j.steps {
		j.progress = Progress{Step: i + 1, Steps: len(j.steps), Summary: step.Summary}
		if step.database != nil {
			j.progress.Database = step.database.name
		}
		j.report(0, 0, "")
		if err := step.run(ctx); err != nil {
			verb, when := "failed", ", once the cause is gone"
			if ctx.Err() != nil {
				verb, when = "was interrupted", ""
			}
			first, _, _ := strings.Cut(step.Summary, ", and ")
			first, _, _ = strings.Cut(first, ": ")
			return fmt.Errorf("step %d of %d (%s) %s: %w\nNo row is lost. Run the same command again to finish the job%s",
				i+1, len(j.steps), first, verb, err, when)
		}
	}
	return nil
}

func (s boundStep) run(ctx context.Context) error {
	if err := engine.Checkpoint(ctx, s.Summary); err != nil {
		return err
	}
	d := s.database
	if d == nil {
		return s.Run(ctx)
	}
	err := d.Engine.CheckLock(ctx)
	if err == nil {
		err = d.Run(ctx, s.Step)
	}
	if ctx.Err() != nil {
		brief, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		d.Engine.Interrupt(brief)
	}
	return d.wrap(err)
}
