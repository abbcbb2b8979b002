package migrate

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/gormflake/gormflake/internal/space"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/planner"
	"github.com/gormflake/gormflake/migrate/internal/runner"
)

var (
	// ErrStale means that a database has changed since the plan was made. Nothing was done.
	ErrStale = errors.New("the schema has changed since the plan was made, or the data now call for other steps")
	// ErrBusy means that another migration kept a database for longer than LockWait. Nothing was done.
	ErrBusy = engine.ErrBusy
	// ErrNoLayout means that [Prepare] would start a new ID space, and needs Request.Layout for that.
	ErrNoLayout = planner.ErrNoLayout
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
	// RowsPerSecond limits the copy of an online migration, and a rekey. The default is no limit.
	RowsPerSecond int
	// Replicas are databases that the copy of an online migration waits for, while one lags by more
	// than MaxLag, has stopped, or cannot be reached. Their user needs SELECT. MaxLag defaults to a second.
	Replicas []Database
	MaxLag   time.Duration
	// While a file exists at PauseFile, an online migration copies nothing. While one exists
	// at HoldSwapFile, it keeps its shadows current and does not swap. With either, a plan that
	// would widen under locks is refused.
	PauseFile, HoldSwapFile string
	// Progress, if set, is called as each step starts and advances.
	Progress func(Progress)
	// Approve, if set, is given the plan that Run or Apply is about to carry out, while the
	// migration locks are held. If it returns an error, nothing is done and that error is returned.
	Approve func(*Plan) error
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
	// Phase is what an online widening is at: copying, comparing, holding the swap,
	// swapping, paused or waiting for a replica.
	Phase string
	// Backlog is about how many of the application's writes it has yet to replay.
	Backlog int64
}

// Plan works out what a request would do. It changes nothing. An error is a
// refusal, and says why and what to do.
func (m *Migrator) Plan(ctx context.Context, request Request) (*Plan, error) {
	return m.preview(ctx, request, nil)
}

// Replan makes a saved plan again as [Migrator.Apply] would, and changes nothing. It keeps the
// saved verdicts on which columns hold IDs, so new rows alone do not change the fingerprint through those.
func (m *Migrator) Replan(ctx context.Context, saved *Plan) (*Plan, error) {
	return m.preview(ctx, saved.Request, saved)
}

func (m *Migrator) preview(ctx context.Context, request Request, saved *Plan) (*Plan, error) {
	r, err := m.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	plan, _, err := m.plan(ctx, r, request, saved, false)
	return plan, err
}

// Apply carries out a plan, which may have been through JSON. It plans the
// request again under the migration lock, and returns [ErrStale] unless that
// comes to the same; the SQL inside the given plan is never run.
func (m *Migrator) Apply(ctx context.Context, plan *Plan) error {
	if plan.Format != planFormat || plan.Fingerprint == "" {
		return fmt.Errorf("this is no plan of format %d: make it again with this release of gormflake", planFormat)
	}
	return m.run(ctx, plan.Request, plan, time.Since(plan.watchedAt) < watchLasts)
}

// Run plans a request and carries it out, for programs with nobody to show a plan to.
func (m *Migrator) Run(ctx context.Context, request Request) error {
	return m.run(ctx, request, nil, false)
}

// watchLasts is how long after a plan its look at the writers is not repeated.
const watchLasts = 5 * time.Second

func (m *Migrator) run(ctx context.Context, request Request, saved *Plan, watched bool) error {
	r, err := m.connect(ctx)
	if err != nil {
		return err
	}
	defer r.Close()
	if err := r.Lock(ctx); err != nil {
		return err
	}
	plan, steps, err := m.plan(ctx, r, request, saved, watched)
	if err != nil {
		return err
	}
	if saved != nil && saved.Fingerprint != plan.Fingerprint {
		return fmt.Errorf("%w, so nothing was done: plan again", ErrStale)
	}
	if err := plan.Ready(); err != nil {
		return err
	}
	if m.Approve != nil {
		if err := m.Approve(plan); err != nil {
			return err
		}
	}
	return r.Run(ctx, steps)
}

// plan returns a plan as data, and its steps as they can be run.
func (m *Migrator) plan(ctx context.Context, r *runner.Runner, request Request, saved *Plan, watched bool) (
	*Plan, []engine.Step, error,
) {
	if err := request.Validate(); err != nil {
		return nil, nil, err
	}
	var store *space.Node
	if m.Store != nil {
		store = &space.Node{Name: cmp.Or(m.StoreName, "the given store"), Store: m.Store}
	}
	asked := request.forPlanner()
	asked.Verdicts = saved.verdicts()
	planned, err := planner.Make(ctx, r.Sessions, store, asked, watched)
	if err != nil {
		return nil, nil, err
	}
	plan := newPlan(request, planned)
	if err := checkControls(ctx, r, plan); err != nil {
		return nil, nil, err
	}
	return plan, planned.Steps, nil
}

func (m *Migrator) connect(ctx context.Context) (*runner.Runner, error) {
	switch {
	case len(m.Databases) == 0:
		return nil, errors.New("no database is given")
	case m.LockWait < 0 || m.RowsPerSecond < 0 || m.MaxLag < 0:
		return nil, errors.New("neither the lock wait nor the rate can be negative, and nor can the lag")
	}
	r := &runner.Runner{LockWait: m.LockWait, RowsPerSecond: m.RowsPerSecond, MaxLag: m.MaxLag}
	r.Controls = engine.Controls{PauseFile: m.PauseFile, HoldSwapFile: m.HoldSwapFile}
	r.Controls.ReplicaDBs = map[string]*sql.DB{}
	for i, replica := range m.Replicas {
		replica.Name = cmp.Or(replica.Name, fmt.Sprint("number ", i+1))
		if replica.DB == nil {
			return nil, fmt.Errorf("the DB of the replica %s is nil", replica.Name)
		}
		r.Replicas = append(r.Replicas, runner.Replica(replica))
		r.Controls.ReplicaDBs[replica.Name] = replica.DB
	}
	if m.Progress != nil {
		r.Report = func(p runner.Progress) { m.Progress(Progress(p)) }
	}
	for i, d := range m.Databases {
		name, several := "the database", len(m.Databases) > 1
		if several {
			name = fmt.Sprintf("database %d", i+1)
		}
		if err := r.Connect(ctx, cmp.Or(d.Name, name), d.DB, several); err != nil {
			r.Close()
			return nil, err
		}
	}
	return r, nil
}
