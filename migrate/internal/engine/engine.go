// Package engine is the contract between the planner, which knows no SQL
// dialect, and the packages that each know one.
package engine

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// Engine is one database product, for the length of one Session. Its planning
// methods change nothing, and may rely on the latest Inspect.
type Engine interface {
	// Connect prepares the session's connection, and returns the statements
	// that a script must start with to behave alike.
	Connect(ctx context.Context) (setup []string, err error)
	// Lock takes the database's migration lock if it is free. The lock ends with
	// Close or with the process. If it is taken, the error wraps ErrBusy.
	Lock(ctx context.Context) error
	// CheckLock fails if the lock was lost.
	CheckLock(ctx context.Context) error
	// Interrupt stops what the server is still doing for a connection that was given up.
	Interrupt(ctx context.Context)
	// Close ends the lock and the connections.
	Close()

	// IsLockWait reports whether err is a lock wait that timed out, or a deadlock.
	IsLockWait(err error) bool
	// Blockers describes the sessions that may hold locks on the tables.
	Blockers(ctx context.Context, tables []schema.Name) []string

	// Quote returns a table's name as SQL.
	Quote(table schema.Name) string
	// Inspect reads the catalog in a fixed number of queries.
	Inspect(ctx context.Context) (*schema.Catalog, error)
	// Missing lists the privileges that the user lacks for altering the tables
	// and for keeping gormflake's own.
	Missing(ctx context.Context, tables []schema.Name) ([]string, error)

	// WideType returns the 64-bit type for an integer column.
	WideType(c *schema.Column) string
	// Bounds returns the range of an integer type, as far as an int64 reaches.
	Bounds(integerType string) (lo, hi int64)
	// TiesWidths reports whether both ends of a foreign key must have one width.
	TiesWidths() bool
	// PlanBlocking plans a group's changes under locks.
	PlanBlocking(ctx context.Context, g *Group) (*Proposal, error)
	// PlanKey plans a key's change. The step has no SQL if there is nothing to do.
	PlanKey(ctx context.Context, change KeyChange) (Step, error)

	Rewriter
}

// Online is an Engine that can also widen a group while it takes writes.
type Online interface {
	// PlanOnline plans a group's changes or, if g.Resume is set, what is left of
	// them. It returns Unsupported for a shape or a user that it cannot serve.
	PlanOnline(ctx context.Context, g *Group) (*Proposal, error)
	// PlanAbort plans the removal of everything that the work in g.Resume has
	// created. Past the point of no return it returns an error that says so.
	PlanAbort(ctx context.Context, g *Group) ([]Step, error)
}

// StrayFinder is an Engine whose online widening can leave parts of itself in a copy of a table.
type StrayFinder interface {
	// FindStrays returns, for each table with triggers whose log is missing, the SQL that removes them.
	FindStrays(ctx context.Context) (map[schema.Name][]string, error)
}

// Rehearser is an Engine that can try a widening out without changing anything.
type Rehearser interface {
	// Rehearse returns why the columns cannot be widened and what to do, or "".
	Rehearse(ctx context.Context, columns []*schema.Column) string
}

// Unsupported says why a group cannot be widened online.
type Unsupported string

func (u Unsupported) Error() string { return string(u) }

// Unprivileged is an Unsupported that a grant would cure. Its text names the privilege.
type Unprivileged struct{ Unsupported }

func (u Unprivileged) Unwrap() error { return u.Unsupported }

// Retype gives a column another integer type.
type Retype struct {
	schema.ColumnName
	// Type is spelled as Column.Type is.
	Type string `json:"type"`
}

// Group is tables that change together, because foreign keys or inheritance tie them.
type Group struct {
	Catalog *schema.Catalog
	// Tables come parents first, as far as cycles allow.
	Tables  []*schema.Table
	Retypes []Retype
	// Resume is the journal's record of an online change that was cut off, or nil.
	// Retypes is then the recorded list, whatever types the columns have by now.
	Resume *Work

	byTable map[schema.Name][]Retype // from the first RetypesOf on, when Retypes must be complete
}

// Name is the group's name in the journal.
func (g *Group) Name() schema.Name {
	if g.Resume != nil {
		return g.Resume.Name
	}
	return g.Tables[0].Name
}

// Names returns the tables' names.
func (g *Group) Names() []schema.Name {
	names := make([]schema.Name, len(g.Tables))
	for i, t := range g.Tables {
		names[i] = t.Name
	}
	return names
}

// RetypesOf returns the changes to one table.
func (g *Group) RetypesOf(t *schema.Table) []Retype {
	if g.byTable == nil {
		g.byTable = map[schema.Name][]Retype{}
		for _, r := range g.Retypes {
			g.byTable[r.Name] = append(g.byTable[r.Name], r)
		}
	}
	return slices.Clone(g.byTable[t.Name])
}

// Changes reports whether the column is among the Retypes.
func (g *Group) Changes(c *schema.Column) bool {
	return slices.ContainsFunc(g.RetypesOf(c.Table), func(r Retype) bool { return r.Column == c.Name })
}

// ForeignKeys returns the keys that have a changing column at either end, and
// those that an interrupted run owes the group.
func (g *Group) ForeignKeys() (keys []*schema.ForeignKey) {
	for _, fk := range g.Catalog.ForeignKeysAt(g.Names()...) {
		changes := func(p [2]*schema.Column) bool { return g.Changes(p[0]) || g.Changes(p[1]) }
		if fk.Dropped || slices.ContainsFunc(g.Catalog.Pairs(fk), changes) {
			keys = append(keys, fk)
		}
	}
	return keys
}

// Size adds up the estimates of the tables' rows and bytes.
func (g *Group) Size() (rows, bytes int64) {
	for _, t := range g.Tables {
		rows, bytes = rows+t.Rows, bytes+t.Bytes
	}
	return rows, bytes
}

// Proposal is one way to change a group.
type Proposal struct {
	Steps    []Step
	Warnings []hazard.Hazard
	// ExtraBytes estimates the most disk that the steps need at once.
	ExtraBytes int64
	// Duration and LogBytes estimate, from a sample, an online change's time and what it writes to the
	// binary log or the WAL. They are 0 if no sample could be taken.
	Duration time.Duration
	LogBytes int64
	// Missing lists privileges that the steps need beyond Engine.Missing.
	Missing []string
	// Drops lists, with their definitions, the foreign keys that a crash could
	// leave dropped. They are in the journal before the first step runs.
	Drops []*schema.ForeignKey
	// State is the first Work.State of an online change.
	State json.RawMessage
}

// Work is the journal's record of a group whose change has begun. The planner
// writes it before a Proposal's steps and deletes it after them.
type Work struct {
	Name    schema.Name          `json:"-"`
	Online  bool                 `json:"online"`
	Tables  []schema.Name        `json:"tables"`
	Retypes []Retype             `json:"retypes"`
	Drops   []*schema.ForeignKey `json:"drops,omitempty"`
	// State belongs to the online planner: see Session.SaveState.
	State json.RawMessage `json:"state,omitempty"`
}

// Broken reports whether a table or column of the work has been dropped or renamed.
func (w *Work) Broken(c *schema.Catalog) bool {
	return slices.ContainsFunc(w.Tables, func(n schema.Name) bool { return c.Table(n) == nil }) ||
		slices.ContainsFunc(w.Retypes, func(r Retype) bool { return c.Column(r.ColumnName) == nil })
}

// KeyChange says what should fill a key from now on.
type KeyChange struct {
	Column *schema.Column
	// Type is the column's type by the time that the step runs.
	Type string
	// Counter is the counter to have, or nil for none.
	Counter *schema.Counter
	// Next moves the counter, unless it is 0. It is set whenever a fenced counter is to open again.
	Next int64
	// Guard makes an insert without a key fail, where the lack of a counter does not.
	Guard bool
	// Fence keeps the counter and closes it, in a moment at any size: an insert without a key then
	// fails or, where the counter is a sequence, gets one from gormflake_next(). Without Fence,
	// a fence that stands is removed, unless it is the engine's way to Guard.
	Fence bool
}

// Step is a part of a plan. A run that is cut off anywhere inside one must
// leave a state from which planning again finishes the job.
type Step struct {
	// Session is where the step runs, or nil for a step of the whole ID space. The planner sets it.
	Session *Session
	// Summary is an imperative sentence without its full stop.
	Summary string
	// Locks says what the application cannot do meanwhile.
	Locks string
	// Warning is what the plan should say about a step of PlanKey or PlanNext, if anything.
	Warning hazard.Hazard
	// Missing lists the privileges that such a step needs beyond Engine.Missing.
	Missing []string
	// Fault is what such a step repairs, if that is other than a fence or guard that is gone.
	Fault string
	// SQL runs statement by statement, each retried while it times out on a lock.
	SQL []string
	// Journal is bookkeeping that runs after SQL. Only scripts show it.
	Journal []string
	// Atomic runs SQL and Journal in one transaction, which is retried as a whole.
	Atomic bool
	// Together lets an Atomic step of quick statements go to the server at once: see Session.ExecTogether.
	Together bool
	// Tables are where to look for a blocker.
	Tables []schema.Name
	// ByHand, if set, refuses the plan. It says why the user must run SQL, and leads up to that.
	ByHand string
	// Run, if set, runs in place of SQL, which is then only shown.
	Run func(ctx context.Context) error
}
