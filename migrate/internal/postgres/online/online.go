// Package online widens PostgreSQL's tables while the application keeps writing. It is the SQL
// for the shared algorithm, and saves its state in the journal.
//
//  1. Each table gets a wider shadow, and a trigger that logs every write.
//  2. The rows are copied in chunks, the indexes are built, and every row is compared.
//  3. The writers begin to replay their own entries as they commit, and older snapshots are waited out.
//  4. One transaction, which reads no row, puts the shadows in the tables' places.
//  5. The constraints that came back as NOT VALID are validated.
//
// A row is known by its ctid, its place on disk, which a shadow keeps in an extra column until the swap.
// So a table needs no key and is read in order, and the trigger names no column that could be renamed.
// A row moves only by an UPDATE, which is logged, or into a new file, which starts the copy over.
package online

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
	shared "github.com/gormflake/gormflake/migrate/internal/online"
	"github.com/gormflake/gormflake/migrate/internal/postgres/pgcatalog"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// Planner is engine.Online for PostgreSQL.
type Planner struct {
	s  *engine.Session
	db *pgcatalog.Database
}

// NewPlanner returns the planner of a session. It uses db as that is at each call.
func NewPlanner(s *engine.Session, db *pgcatalog.Database) Planner { return Planner{s, db} }

func quote(name string) string { return dialect.Postgres.Quote(name) }

func literal(text string) string { return dialect.Postgres.Literal(text) }

// widening is the online change of one group.
type widening struct {
	*pgcatalog.Database
	s      *engine.Session
	group  *engine.Group
	run    *shared.Run
	tables []*shadowed
	state  state
	// planned are the constraints that this run's plan has seen.
	planned []constraint
	// twins are those that this run has built.
	twins twins
	// deadlockTimeout is the server's deadlock_timeout, and setsDeadlockTimeout means that the user may set it.
	deadlockTimeout     time.Duration
	setsDeadlockTimeout bool
}

// shadowed is a table with columns to widen.
type shadowed struct {
	// definition is as of the latest survey.
	*definition
	name schema.Name
	hash string
	// types has the new type of each column to widen.
	types map[string]string
	// These are quoted names. The log's trigger function has the log's.
	sql, shadow, log, replayer string
}

// state is the journal's part. Every later release must read it.
type state struct {
	// Shadows is by the hash of a table's name.
	Shadows map[string]progress `json:"shadows,omitempty"`
	Swapped bool                `json:"swapped,omitempty"`
	// Unchecked are the constraints that were valid before the swap.
	Unchecked []pgcatalog.ConstraintName `json:"unchecked,omitempty"`
	// Analyze means that the swap has emptied extended statistics.
	Analyze bool `json:"analyze,omitempty"`
	// Keys and Indexes are what the swap has left to be added.
	Keys    []lateKey   `json:"keys,omitempty"`
	Indexes []lateIndex `json:"indexes,omitempty"`
}

// progress is how far one shadow has come.
type progress struct {
	// Source is the table's fingerprint from when its log began.
	Source string `json:"source"`
	// After is the ctid of the last row that was copied, and Rows counts them.
	After  string `json:"after,omitempty"`
	Rows   int64  `json:"rows,string"`
	Copied bool   `json:"copied,omitempty"`
}

// shortHash tells names apart in a few characters. A later release must find what this one named.
func shortHash(parts ...string) string {
	return fmt.Sprintf("%.4x", sha256.Sum256([]byte(strings.Join(parts, "\x00"))))
}

// own returns the bare name of something that is made for the table.
func (t *shadowed) own(kind string) string { return "gormflake_" + kind + "_" + t.hash }

// beside returns a name in the table's schema.
func (t *shadowed) beside(name string) schema.Name {
	return schema.Name{Schema: t.name.Schema, Table: name}
}

func (e Planner) newWidening(ctx context.Context, g *engine.Group) (*widening, error) {
	w := &widening{Database: e.db, s: e.s, group: g, state: state{Shadows: map[string]progress{}}}
	w.run = &shared.Run{Session: e.s, Shadows: w, Catalog: g.Catalog}
	if g.Resume != nil && len(g.Resume.State) > 0 {
		if err := json.Unmarshal(g.Resume.State, &w.state); err != nil {
			return nil, fmt.Errorf("the record of the online widening of %s is damaged: %w", g.Name(), err)
		}
	}
	for _, r := range g.Retypes {
		if !slices.Contains(w.Names(), r.Name) {
			t := &shadowed{name: r.Name, hash: shortHash(r.Schema, r.Table), types: map[string]string{}}
			t.sql, t.shadow = w.Quote(t.name), w.Quote(t.beside(t.own("new")))
			t.log, t.replayer = w.Quote(t.beside(t.own("log"))), w.Quote(t.beside(t.own("replay")))
			w.tables = append(w.tables, t)
		}
		w.tables[slices.Index(w.Names(), r.Name)].types[r.Column] = r.Type
	}
	return w, w.readSettings(ctx)
}

// Names implements shared.Shadows.
func (w *widening) Names() (names []schema.Name) {
	for _, t := range w.tables {
		names = append(names, t.name)
	}
	return names
}

// PlanOnline implements engine.Online.
func (e Planner) PlanOnline(ctx context.Context, g *engine.Group) (*engine.Proposal, error) {
	w, err := e.newWidening(ctx, g)
	if err != nil {
		return nil, err
	}
	if w.state.Swapped {
		return &engine.Proposal{Steps: []engine.Step{w.planValidation(w.state)}}, nil
	}
	var s *survey
	err = w.looking(ctx, func(tx *sql.Tx) (err error) {
		if s, err = w.survey(ctx, tx); err != nil {
			return err
		}
		return w.surveyDependants(ctx, tx, s)
	})
	if err != nil {
		return nil, err
	}
	w.planned = s.Constraints
	p := &engine.Proposal{Warnings: w.warnings(s)}
	var create, indexes []string
	copied := true
	for _, t := range w.tables {
		if !w.intact(t) {
			create = append(create, t.prepareSQL()...)
		}
		if !w.intact(t) && g.Resume != nil {
			p.Warnings = append(p.Warnings, hazard.StartsOver.On(t.name.String(),
				"The copy of "+t.name.String()+" starts from its first row."))
		}
		copied = copied && w.intact(t) && w.state.Shadows[t.hash].Copied
		indexes = append(indexes, slices.Concat(w.indexSQL(t)...)...)
		if table := g.Catalog.Table(t.name); table != nil {
			p.ExtraBytes += table.Bytes*3/2 + placeBytes*table.Rows
		}
	}
	if len(create) > 0 {
		p.Steps = append(p.Steps, w.step("Create shadows of %s, and triggers that log their writes",
			"reads and writes of one table at a time, for a moment", w.prepare, create...))
	}
	if !copied {
		p.Steps = append(p.Steps, w.step("Copy %s into the shadows, in chunks", "nothing", w.checked(w.run.Copy)))
		p.Duration, p.LogBytes = w.estimate(ctx)
	}
	p.Steps = append(p.Steps,
		w.step("Build the indexes and query statistics of the shadows of %s", "nothing",
			w.checked(w.build), indexes...),
		w.step("Compare every row of %s with its copy", "nothing", w.checked(w.compare)),
		w.planSwap(s), w.planValidation(w.afterSwap(s)))
	return p, nil
}

// PlanAbort implements engine.Online.
func (e Planner) PlanAbort(ctx context.Context, g *engine.Group) (steps []engine.Step, err error) {
	w, err := e.newWidening(ctx, g)
	if err != nil {
		return nil, err
	}
	if w.state.Swapped && g.Resume.Broken(g.Catalog) { // no shadow is left, and no apply could resume it
		return []engine.Step{w.planValidation(w.state)}, nil
	}
	if w.state.Swapped {
		return nil, errors.New("the online widening of " + engine.List(g.Names()) +
			" is past its swap: run apply to finish it, and then roll back")
	}
	step := engine.Step{
		Summary: "Remove the shadows of " + engine.List(w.Names()) + ", and their triggers",
		Locks:   "reads and writes of one table at a time, for a moment", Run: w.removeAll,
	}
	for _, t := range w.tables {
		step.SQL = append(step.SQL, t.removeSQL()...)
	}
	return []engine.Step{step}, nil
}

// step returns a step before or of the swap. summary has a place for the tables' names.
func (w *widening) step(summary, locks string, run func(context.Context) error, shown ...string) engine.Step {
	return engine.Step{
		Summary: fmt.Sprintf(summary, engine.List(w.Names())), Locks: locks, SQL: shown,
		Run: func(ctx context.Context) error { return w.explain(ctx, run(ctx)) },
	}
}

// explain finds the cause of a step's failure, and frees the disk if that is full.
func (w *widening) explain(ctx context.Context, err error) error {
	if dialect.Is(err, dialect.DiskFull) {
		if failed := w.removeAll(ctx); failed != nil {
			return fmt.Errorf("%w, and the shadows could not be dropped (%w): free some space and roll back",
				err, failed)
		}
		return fmt.Errorf("the disk is full, so the shadows were dropped. Make room, and run this again: %w", err)
	}
	conflict := dialect.Is(err, dialect.DuplicateKey, dialect.ExclusionViolation)
	if conflict || dialect.Is(err, dialect.MissingTable, dialect.MissingColumn, dialect.MissingValue,
		dialect.TypeMismatch, dialect.OutOfRange) {
		if cause := w.check(ctx); cause != nil {
			err = cause
		} else if conflict {
			err = fmt.Errorf("rows break an index of a shadow, so its original has been dropped or is corrupt: %w", err)
		}
	}
	if errors.As(err, new(engine.Unsupported)) {
		return fmt.Errorf("%w, and now %w: undo that, or roll back", errSchemaChanged, err)
	}
	return err
}

func (w *widening) save(ctx context.Context, q dialect.Querier) error {
	return w.s.SaveState(ctx, q, w.group, w.state)
}

// warnings lists what the application may notice.
func (w *widening) warnings(s *survey) []hazard.Hazard {
	warnings := []hazard.Hazard{
		pgcatalog.StaleStatements,
		hazard.New(hazard.OldSnapshot, w.Names(),
			"Just before the swap, a REPEATABLE READ or SERIALIZABLE transaction that writes to "+
				engine.List(w.Names())+" can fail with a serialization error, and must be retried."),
		hazard.OldSnapshot.On("", "The swap waits for older snapshots, such as a dump's. "+
			"A standby without hot_standby_feedback cancels its own, as it does for a vacuum."),
	}
	for _, name := range s.Identities {
		warnings = append(warnings, hazard.AroundSwap.On(name, "The swap replaces the sequence "+name+
			" with an equal one, so a direct call of nextval or currval on it at that moment can fail."))
	}
	for _, t := range w.tables {
		for _, x := range t.lateIndexes {
			if !x.Invalid {
				warnings = append(warnings, hazard.Recreated.On(x.Spelling,
					"The index "+x.Spelling+" takes whole rows, "+
						"so queries go without it from the swap until the last step has built it again."))
			}
		}
	}
	for _, k := range w.lateKeys(s) {
		warnings = append(warnings, hazard.AroundSwap.On(k.String(),
			"Between the swap and the last step, each partition enforces "+k.String()+
				" by itself. A partition that is made in that time gets the key only in that step."))
	}
	for _, d := range s.dependants {
		if populated(d) {
			warnings = append(warnings, hazard.Recreated.On(d.Label, "The "+d.Label+" is refreshed: "+
				"the swap replaces it with a copy that is filled just before."))
		}
		if d.Kind == "function" {
			warnings = append(warnings, hazard.AroundSwap.On(d.Label,
				"The swap recreates the "+d.Label+", so a call of it at that moment can fail."))
		}
	}
	return append(warnings, s.routines.Warnings()...)
}
