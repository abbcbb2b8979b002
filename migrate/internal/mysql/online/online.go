// Package online widens tables of MySQL and MariaDB while they take writes. It builds a wider shadow of each
// table and swaps them all in with one RENAME. All that it creates is named with the prefix of its layout.
//
// The application never touches a shadow. Triggers only append the keys of changed rows to a log, and the
// migration copies those rows again. So no shadow's constraint can fail a write, and since the migration reads
// without locking, no writer waits for it on a row. The price is that the last of the log has to be replayed
// under a table lock, and that cascades, which fire no triggers, have to be followed separately: see cascade.go.
package online

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
	shared "github.com/gormflake/gormflake/migrate/internal/online"
)

// phase is how far a widening has come. Whether the swap has happened is read
// from the schema, since no record could be committed together with it.
type phase string

const unprepared, copying, copied phase = "", "copying", "copied"

// state is what the journal holds. The JSON keys of it and of its parts are released, and must not change.
type state struct {
	Phase  phase  `json:"phase,omitempty"`
	Layout layout `json:"layout"`
}

// widening is the online change of one group.
type widening struct {
	Server
	layout
	group     *engine.Group
	phase     phase
	run       *shared.Run
	proof     proof
	snapshots snapshotGuard
	// callsProcedure says how new triggers log under LOCK TABLES, and hasSideLog where: see procedure.go.
	callsProcedure, hasSideLog bool
}

// resume returns the widening as the journal left it, or a new one.
func (s Server) resume(ctx context.Context, g *engine.Group) (w *widening, swapped bool, err error) {
	saved := state{Layout: layout{Prefix: prefixOf(g)}}
	if g.Resume != nil {
		if err := json.Unmarshal(g.Resume.State, &saved); err != nil {
			return nil, false, fmt.Errorf("the record of the online widening of %s is damaged: %w", g.Name(), err)
		}
	}
	w = &widening{Server: s, layout: saved.Layout, group: g, phase: saved.Phase}
	w.run = &shared.Run{Session: s.Session, Shadows: w, Catalog: g.Catalog}
	if w.phase != copied {
		return w, false, nil
	}
	// The server may still be running a killed process's RENAME: see swapOnMariaDB.
	_, err = w.Conn.ExecContext(ctx, fmt.Sprintf("DO GET_LOCK(%s, 60), RELEASE_LOCK(%[1]s)", w.renameLock()))
	if err != nil {
		return nil, false, err
	}
	own, err := w.ownObjects(ctx)
	if err != nil || slices.Contains(own.tables, w.Tables[0].Shadow) {
		return w, false, err
	}
	if slices.Contains(own.tables, w.Tables[0].Old) || g.Catalog.Table(g.Retypes[0].Name) == nil {
		return w, slices.Contains(own.tables, w.Tables[0].Old), nil
	}
	d, err := w.reload(ctx, g.Retypes[0].Table)
	return w, err == nil && d.Find(quote(g.Retypes[0].Column)+" bigint") != nil, err
}

const locksEachTable = "reads and writes of one table at a time, for a moment"

func (l *layout) locksAllTables() string {
	return "reads and writes of " + engine.List(l.locked()) + ", for a moment"
}

// PlanOnline implements engine.Online.
func (s Server) PlanOnline(ctx context.Context, g *engine.Group) (*engine.Proposal, error) {
	const drop = "Drop the old %s, and the log"
	w, swapped, err := s.resume(ctx, g)
	if err != nil {
		return nil, err
	}
	if swapped {
		const summary = "Give the foreign keys and triggers of %s their names back"
		restore := w.step(w.layout, summary, w.locksAllTables(), w.lockAndRestore)
		return &engine.Proposal{Steps: []engine.Step{restore, w.step(w.layout, drop, "nothing", w.dropOld)}}, nil
	}
	fresh, err := s.layOut(ctx, g.Catalog, g)
	if err != nil {
		return nil, err
	}
	warnings, err := s.check(ctx, fresh)
	if err != nil {
		return nil, err
	}
	if err := s.checkSnapshots(ctx, fresh, g.Catalog); err != nil {
		return nil, err
	}
	w.callsProcedure, err = s.usesProcedure(ctx)
	if err != nil {
		return nil, err
	}
	if s.OnMariaDB() && !w.callsProcedure {
		warnings = append(warnings, hazard.Unprivileged.On("",
			"The application's writes under LOCK TABLES can fail with error 1442: grant "+
				engine.List(procedurePrivileges)+" on the database to prevent that."))
	}
	intact, err := w.intact(ctx, fresh)
	if err != nil {
		return nil, err
	}
	if !intact && w.phase != unprepared {
		w.phase = unprepared
		warnings = append(warnings,
			hazard.New(hazard.StartsOver, g.Names(),
				"The schema has changed since the copy of "+engine.List(g.Names())+" began, so the copy starts over."))
	}
	p := &engine.Proposal{Warnings: append(warnings, s.warnings(fresh, g)...)}
	if w.phase == unprepared {
		triggers := ddl.Map(fresh.logTriggers(w.callsProcedure), func(t logTrigger) string { return t.create })
		p.Steps = append(p.Steps, w.step(fresh, "Create shadows of %s, and triggers that log their writes",
			locksEachTable, w.prepare, append(fresh.createTables(), triggers...)...))
	}
	if w.phase != copied {
		p.Steps = append(p.Steps, w.step(fresh, "Copy %s into the shadows, in chunks", "nothing", w.run.Copy))
	}
	p.Steps = append(p.Steps,
		w.step(fresh, "Compare %s with the shadows by checksum", "nothing", w.compareAll),
		w.step(fresh, "Swap %s for the shadows", fresh.locksAllTables(), w.swapOnceProven, fresh.rename(s.OnMariaDB())),
		w.step(fresh, drop, "nothing", w.dropOld))
	for _, name := range fresh.names() {
		p.ExtraBytes += g.Catalog.Table(name).Bytes * 3 / 2
	}
	w.estimate(ctx, fresh, p)
	if w.phase == unprepared {
		if err := s.checkSpace(ctx, p.ExtraBytes); err != nil {
			return nil, err
		}
	}
	p.State, err = json.Marshal(state{Layout: fresh})
	return p, err
}

// PlanAbort implements engine.Online.
func (s Server) PlanAbort(ctx context.Context, g *engine.Group) ([]engine.Step, error) {
	w, swapped, err := s.resume(ctx, g)
	if err != nil {
		return nil, err
	}
	if swapped && g.Resume.Broken(g.Catalog) { // apply cannot finish it
		finish := func(ctx context.Context) error { return inOrder(ctx, w.lockAndRestore, w.dropOld) }
		return []engine.Step{w.step(w.layout, "Finish the swap of %s", w.locksAllTables(), finish)}, nil
	}
	if swapped {
		const tooLate = "the wider %s are in use already: run apply to finish, then roll back"
		return nil, fmt.Errorf(tooLate, engine.List(w.names()))
	}
	abort := func(ctx context.Context) error { return inOrder(ctx, w.reset, w.removeAll) }
	return []engine.Step{w.step(w.layout, "Remove the shadows of %s, and their triggers", locksEachTable, abort)}, nil
}

// copyMode is not strict, so that whatever a column holds can be copied. The checksum would show a changed value.
const copyMode = "sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION'"

// copySettings are those of a connection that copies rows.
var copySettings = []string{
	"SET SESSION " + copyMode + ", foreign_key_checks = 0, " + copyingFlag + " = 1",
	"SET SESSION innodb_lock_wait_timeout = 1, explicit_defaults_for_timestamp = 1, sql_safe_updates = 0",
	"SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED", // so INSERT ... SELECT reads without locks
	"/*!50708 SET SESSION max_execution_time = 0 */",         // MariaDB skips the comments of this version
}

// step wraps run in the session settings that it needs. summary has a place for the tables' names.
// After a failure the settings are not reset, because the connection is then closed.
func (w *widening) step(l layout, summary, locks string, run func(context.Context) error, shown ...string) engine.Step {
	enter := w.transient(copySettings...)
	leave := w.transient(append(w.Setup(), "SET SESSION foreign_key_checks = 1, "+copyingFlag+" = NULL")...)
	return engine.Step{
		Summary: fmt.Sprintf(summary, engine.List(l.names())), Locks: locks, Tables: l.locked(), SQL: shown,
		Run: func(ctx context.Context) error {
			return w.WithMonitor(ctx, func() error { return w.freeSpaceIfFull(ctx, inOrder(ctx, enter, run, leave)) })
		},
	}
}

// inOrder calls the actions until one fails.
func inOrder(ctx context.Context, actions ...func(context.Context) error) error {
	for _, action := range actions {
		if err := action(ctx); err != nil {
			return err
		}
	}
	return nil
}

// transient returns ExecTransient as an action.
func (w *widening) transient(statements ...string) func(context.Context) error {
	return func(ctx context.Context) error { return w.ExecTransient(ctx, statements...) }
}

func (w *widening) save(ctx context.Context, p phase) error {
	w.phase = p
	return w.SaveState(ctx, w.Conn, w.group, state{Phase: p, Layout: w.layout})
}

// reset records that the shadows are of no use, so that the next run starts the copy over.
func (w *widening) reset(ctx context.Context) error { return w.save(ctx, unprepared) }

// resetIfUntrusted passes an error on, after a reset if it calls for one.
func (w *widening) resetIfUntrusted(ctx context.Context, err error) error {
	if errors.Is(err, shared.ErrStartOver) {
		return errors.Join(err, w.reset(ctx))
	}
	return err
}

// layOutNow reads the schema again, which an earlier group of the plan may have changed.
func (w *widening) layOutNow(ctx context.Context) (l layout, err error) {
	err = w.Retry(ctx, nil, func() error {
		catalog, err := w.Engine.Inspect(ctx)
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
	away := func(t logTrigger) bool { return own.triggers[t.name] != t.table }
	lost := slices.ContainsFunc(w.logTriggers(w.callsProcedure), away)
	return !lost && own.hasTables(w.shadowsAndLog()), err
}

// checkIntact reads the schema again, and has the copy start over if that has changed.
func (w *widening) checkIntact(ctx context.Context) error {
	fresh, err := w.layOutNow(ctx)
	if err != nil {
		return err
	}
	intact, err := w.intact(ctx, fresh)
	if err != nil || intact {
		return err
	}
	return w.resetIfUntrusted(ctx, fmt.Errorf("the schema has changed during the copy: %w", shared.ErrStartOver))
}
