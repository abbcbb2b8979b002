package mysql

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// An online widening builds a wider shadow of each table and swaps them all in
// with one RENAME.
//
// The application never touches a shadow. Triggers only append the keys of
// changed rows to a log, and the migration copies those rows again. So no shadow's
// constraint can fail a write, and since the migration reads without locking,
// no writer waits for it on a row. The price is that the last of the log has to
// be replayed under a table lock, and that cascades, which fire no triggers,
// have to be followed by hand: see online_cascade.go.

// phase is how far a widening has come. Whether the swap has happened is read
// from the schema, since no record could be committed together with it.
type phase string

const (
	unprepared phase = ""
	copying    phase = "copying"
	copied     phase = "copied"
)

// onlineState is what the journal holds.
type onlineState struct {
	Phase  phase  `json:"phase,omitempty"`
	Layout layout `json:"layout"`
}

// widening is the online change of one group.
type widening struct {
	locker
	layout
	group *engine.Group
	phase phase
	// frozen means that the swap holds its lock.
	frozen bool
}

func (e *Engine) resumeWidening(ctx context.Context, g *engine.Group) (w *widening, swapped bool, err error) {
	w = &widening{locker: locker{Engine: e}, group: g, layout: layout{Prefix: prefixOf(g)}}
	if g.Resume == nil {
		return w, false, nil
	}
	var state onlineState
	if err := json.Unmarshal(g.Resume.State, &state); err != nil {
		return nil, false, fmt.Errorf("the record of the online widening of %s is damaged: %w", g.Name(), err)
	}
	if w.layout, w.phase = state.Layout, state.Phase; w.phase != copied {
		return w, false, nil
	}
	// A killed run's RENAME may still be on its way: see handOver.
	if _, err := e.conn.ExecContext(ctx, fmt.Sprintf("DO GET_LOCK(%s, 60), RELEASE_LOCK(%[1]s)", w.renameLock())); err != nil {
		return nil, false, err
	}
	swapped, err = w.swapped(ctx)
	return w, swapped, err
}

func (w *widening) swapped(ctx context.Context) (bool, error) {
	own, err := w.ownObjects(ctx)
	if err != nil || slices.Contains(own.tables, w.Tables[0].Shadow) {
		return false, err
	}
	first := w.group.Retypes[0]
	d, err := w.current(ctx, first.Table)
	return err == nil && d.find(quote(first.Column)+" bigint") != nil, err
}

// PlanOnline implements engine.Online.
func (e *Engine) PlanOnline(ctx context.Context, g *engine.Group) (*engine.Proposal, error) {
	w, swapped, err := e.resumeWidening(ctx, g)
	if err != nil {
		return nil, err
	}
	if swapped {
		return &engine.Proposal{Steps: []engine.Step{w.restoreStep(), w.dropStep(w.layout)}}, nil
	}
	fresh, err := e.layOut(ctx, g.Catalog, g)
	if err != nil {
		return nil, err
	}
	p := new(engine.Proposal)
	if p.Warnings, err = e.checkServer(ctx, fresh); err != nil {
		return nil, err
	}
	if intact, err := w.intact(ctx, fresh); err != nil {
		return nil, err
	} else if !intact && w.phase != unprepared {
		w.phase = unprepared
		p.Warnings = append(p.Warnings, "The schema has changed since the copy of "+engine.List(g.Names())+" began, so the copy starts over.")
	}
	if w.phase == unprepared {
		p.Steps = append(p.Steps, w.step("Create shadows of %s, and triggers that log their writes", fresh,
			"reads and writes of one table at a time, for a moment", w.prepare, slices.Concat(fresh.createTables(), fresh.createLogTriggers())))
	}
	if w.phase != copied {
		p.Steps = append(p.Steps, w.step("Copy %s into the shadows, in chunks", fresh, "nothing", w.copyAll, nil))
	}
	p.Steps = append(p.Steps,
		w.step("Compare %s with the shadows by checksum", fresh, "nothing", w.verifyAll, nil),
		w.step("Swap %s for the shadows", fresh, "reads and writes of "+engine.List(fresh.locked())+", for a moment", w.swap, []string{fresh.rename(e.s.Dialect)}),
		w.dropStep(fresh))
	for _, t := range fresh.Tables {
		p.ExtraBytes += g.Catalog.Table(schema.Name{Table: t.Name}).Bytes * 3 / 2
	}
	p.Warnings = append(p.Warnings, fresh.warnings(g, e.s.Dialect)...)
	p.State, err = json.Marshal(onlineState{Layout: fresh})
	return p, err
}

func (w *widening) restoreStep() engine.Step {
	return w.step("Give the foreign keys and triggers of %s their names back", w.layout,
		"reads and writes of "+engine.List(w.locked())+", for a moment", w.restoreUnlocked, nil)
}

func (w *widening) dropStep(l layout) engine.Step {
	return w.step("Drop the old %s, and the log", l, "nothing", w.removeAll, nil)
}

func (l *layout) warnings(g *engine.Group, product dialect.Engine) []string {
	names := engine.List(l.names())
	all := []string{"While " + names + " are widened, do not alter or truncate them. They are locked a few times for a moment, each time " +
		"between transactions if there is such a gap. If not, a transaction that is under way can get a deadlock error, as with any ALTER TABLE."}
	if extra := slices.DeleteFunc(l.names(), func(n schema.Name) bool { return slices.Contains(g.Names(), n) }); len(extra) > 0 {
		all = append(all, "No column of "+engine.List(extra)+" changes, but foreign keys make it necessary to copy them too.")
	}
	if len(l.Parents) > 0 {
		all = append(all, "Around the swap, the foreign keys of a spare table can refuse a delete or a key change in "+engine.List(l.Parents)+
			": for a moment on MariaDB, and if the command is killed just then, until it is run again.")
	}
	if product == dialect.MySQL && slices.ContainsFunc(l.Tables, func(t shadowed) bool { return len(t.Triggers) > 0 }) {
		all = append(all, "If the command is killed just as a trigger of "+names+" gets its name back, "+
			"a transaction that is open at that moment can fire that trigger twice.")
	}
	return all
}

// PlanAbort implements engine.Online.
func (e *Engine) PlanAbort(ctx context.Context, g *engine.Group) ([]engine.Step, error) {
	w, swapped, err := e.resumeWidening(ctx, g)
	if err != nil {
		return nil, err
	}
	if swapped {
		return nil, fmt.Errorf("the wider %s are in use already: run apply to finish, then roll back", engine.List(w.names()))
	}
	abort := func(ctx context.Context) error {
		if err := w.save(ctx, unprepared); err != nil {
			return err
		}
		return w.removeAll(ctx)
	}
	return []engine.Step{w.step("Remove the shadows of %s, and their triggers", w.layout, "reads and writes of one table at a time, for a moment", abort, nil)}, nil
}

// The session of a step. READ COMMITTED makes INSERT ... SELECT read without
// locks. The mode is not strict, so that whatever a column holds can be copied;
// the checksum would show a value that changed.
const copyMode = "sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION'"

var (
	enterStep = []string{
		"SET SESSION " + copyMode + ", foreign_key_checks = 0, " + copyingFlag + " = 1",
		"SET SESSION innodb_lock_wait_timeout = 1, explicit_defaults_for_timestamp = 1, sql_safe_updates = 0",
		"SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
		"/*!50708 SET SESSION max_execution_time = 0 */", // MariaDB skips the comments of this version
	}
	leaveStep = []string{"SET SESSION foreign_key_checks = 1, " + copyingFlag + " = NULL"}
)

// step wraps run in the session that it needs. summary has a place for the tables.
func (w *widening) step(summary string, l layout, locks string, run func(context.Context) error, shown []string) engine.Step {
	return engine.Step{Summary: fmt.Sprintf(summary, engine.List(l.names())), Locks: locks, Tables: l.locked(), SQL: shown,
		Run: func(ctx context.Context) error {
			return w.watched(ctx, func() error {
				if err := w.quietly(ctx, enterStep...); err != nil {
					return err
				}
				if err := run(ctx); err != nil {
					return err // and the connection is closed
				}
				return w.quietly(ctx, append(w.setup(), leaveStep...)...)
			})
		}}
}

// exec runs statements that change something lasting.
func (w *widening) exec(ctx context.Context, statements ...string) error {
	return engine.Exec(ctx, w.conn, statements...)
}

func (w *widening) save(ctx context.Context, p phase) error {
	w.phase = p
	return w.s.SaveState(ctx, w.conn, w.group, onlineState{Phase: p, Layout: w.layout})
}

// errStartOver is wrapped by whatever shows that the shadows cannot be trusted.
var errStartOver = errors.New("nothing was swapped, and the next run starts the copy over")

func (w *widening) startOver(ctx context.Context, err error) error {
	if errors.Is(err, errStartOver) {
		return errors.Join(err, w.save(ctx, unprepared))
	}
	return err
}

// layOutNow reads the schema again, which an earlier group of the plan may have changed.
func (w *widening) layOutNow(ctx context.Context) (l layout, err error) {
	err = w.s.Retry(ctx, nil, func() error {
		catalog, err := w.Inspect(ctx)
		if err == nil {
			l, err = w.layOut(ctx, catalog, w.group)
		}
		return err
	})
	return l, err
}

// intact reports whether the schema is as it was, and every shadow and trigger in its place.
func (w *widening) intact(ctx context.Context, fresh layout) (bool, error) {
	if !w.same(fresh) {
		return false, nil
	}
	own, err := w.ownObjects(ctx)
	ok := slices.Contains(own.tables, w.log())
	for _, t := range w.Tables {
		ok = ok && slices.Contains(own.tables, t.Shadow)
	}
	for _, t := range w.logTriggers() {
		ok = ok && own.triggers[t.name] == t.table
	}
	return ok, err
}

// same compares by value. An empty list in a layout must be nil, which is how the journal gives it back.
func (l *layout) same(other layout) bool { return reflect.DeepEqual(*l, other) }

// current reads a table's definition anew.
func (w *widening) current(ctx context.Context, table string) (*definition, error) {
	delete(w.definitions, schema.Name{Table: table})
	return w.definition(ctx, schema.Name{Table: table})
}
