// Package vitess is the engine for a Vitess keyspace, reached through vtgate. It reads the catalog as the
// MySQL engine does, adds the VSchema's sequences, and opens and closes those. It leaves widening to Vitess.
package vitess

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/lease/sqllease"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/mysql"
	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
	"github.com/gormflake/gormflake/migrate/internal/refs"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// Engine implements [engine.Proxy].
type Engine struct {
	// The interface hides what the MySQL engine can do beyond it, none of which passes vtgate.
	engine.Engine
	mysql   *mysql.Engine
	session *engine.Session
	// sequences and rows are as of the latest Inspect.
	sequences map[*schema.Column]dialect.VitessSequence
	rows      []journal.Row
}

// New returns the engine of a session.
func New(s *engine.Session) *Engine {
	e := mysql.New(s)
	return &Engine{Engine: e, mysql: e, session: s}
}

func (e *Engine) vtgate() dialect.Vtgate { return dialect.Vtgate{DB: e.session.Pool} }

// Connect implements engine.Engine.
func (e *Engine) Connect(ctx context.Context) (setup []string, err error) {
	e.session.Conn = e.session.Pool
	e.mysql.Database, err = e.vtgate().Keyspace(ctx)
	if err == nil && e.mysql.Database == "" {
		err = errors.New("the connection has no keyspace: name one in the DSN")
	}
	return nil, err
}

// Lock implements engine.Engine. No lock is needed, since each step is one statement that may be repeated.
func (*Engine) Lock(context.Context) error { return nil }

// CheckLock implements engine.Engine.
func (*Engine) CheckLock(context.Context) error { return nil }

// Interrupt implements engine.Engine.
func (*Engine) Interrupt(context.Context) {}

// Close implements engine.Engine.
func (*Engine) Close() {}

// Blockers implements engine.Engine. vtgate shows no locks.
func (*Engine) Blockers(context.Context, []schema.Name) []string { return nil }

// Missing implements engine.Engine. vtgate shows no grants.
func (*Engine) Missing(context.Context, []schema.Name) ([]string, error) { return nil, nil }

const onPrimary = "vtgate passes on neither the locks nor the settings that a migration of auto-increment needs: " +
	"give the DSN of the primary's own MySQL, whose database is usually vt_%s. See docs/vitess.md"

// Inspect implements engine.Engine.
func (e *Engine) Inspect(ctx context.Context) (*schema.Catalog, error) {
	keyspace := e.mysql.Database
	sharded, err := e.vtgate().Keyspaces(ctx)
	if err != nil {
		return nil, err
	}
	catalog, err := e.mysql.InspectTables(ctx)
	if err != nil {
		return nil, err
	}
	for _, fk := range catalog.ForeignKeys { // MySQL has another name for the keyspace
		fk.Parent.Schema = ""
	}
	e.sequences, e.rows = map[*schema.Column]dialect.VitessSequence{}, nil
	for _, t := range catalog.Tables {
		route, err := e.vtgate().Route(ctx, e.Quote(t.Name))
		if err != nil {
			t.Outside = "vtgate has no route to it: give it a primary vindex in the VSchema"
		} else if route.Keyspace != keyspace {
			t.Outside = "a MoveTables routes it to " + route.Keyspace + ": name that keyspace in the DSN"
		}
		if key := refs.KeyOf(t); key != nil && key.Kind == schema.Integer {
			if err := e.inspectKey(ctx, key, route); err != nil {
				return nil, err
			}
		}
	}
	if !sharded[keyspace] && len(e.sequences) == 0 {
		return nil, fmt.Errorf("%s is an unsharded keyspace of Vitess, and "+onPrimary, keyspace, keyspace)
	}
	return catalog, nil
}

// inspectKey gives a key its sequence for a counter, or else an obstacle if gormflake cannot take it as it is.
func (e *Engine) inspectKey(ctx context.Context, key *schema.Column, route dialect.Route) (err error) {
	var sequence *dialect.VitessSequence
	if route.Sequence != "" {
		if sequence, err = e.vtgate().Sequence(ctx, route.Sequence); err != nil {
			return err
		}
	}
	stage := journal.Legacy
	switch {
	case key.Table.Outside != "":
		key.Obstacle = key.Table.Outside
	case sequence != nil:
		key.Counter = &schema.Counter{Kind: schema.External, Name: sequence.String()}
		err := dialect.ScanRow(ctx, e.session.Pool, &key.Counter.Next, "SELECT next_id FROM "+sequence.SQL())
		if err != nil {
			return fmt.Errorf("cannot read the sequence %s, which needs one row: %w", sequence, err)
		}
		e.sequences[key], key.Table.Fenced, stage = *sequence, !sequence.Open, stageOf(*sequence)
	case key.Counter != nil && route.Sharded:
		key.Obstacle = "each shard counts its keys by itself, so they repeat: give it a sequence in the VSchema, or " +
			"if every writer has gormflake, remove AUTO_INCREMENT from " + key.Name + " with online DDL"
	case key.Counter != nil:
		key.Obstacle = fmt.Sprintf(onPrimary, route.Keyspace)
	case key.Wide: // nothing but the writers gives it keys
		stage = journal.Finished
	}
	if stage != journal.Legacy {
		row := journal.Row{Kind: journal.KindTable, Name: key.Table.Name.Table, Stage: stage, Detail: "{}"}
		e.rows = append(e.rows, row)
	}
	return nil
}

// stageOf trusts the note on a sequence only where it agrees with what the sequence does.
func stageOf(s dialect.VitessSequence) journal.Stage {
	switch noted := journal.Stage(s.Stage); {
	case s.Open && (noted == journal.Prepared || noted == journal.Enabled), !s.Open && noted == journal.Finished:
		return noted
	case s.Open:
		return journal.Legacy
	}
	return journal.Switched
}

// Journal implements engine.Proxy.
func (e *Engine) Journal() []journal.Row { return e.rows }

// PlanStage implements engine.Proxy.
func (e *Engine) PlanStage(key *schema.Column, to journal.Stage) engine.Step {
	s, found := e.sequences[key]
	if !found || stageOf(s) == to {
		return engine.Step{}
	}
	verb, was := "Mark", s.Open
	s.Open, s.Stage = to != journal.Switched && to != journal.Finished, string(to)
	if to == journal.Legacy {
		s.Stage = ""
	}
	if was != s.Open {
		verb = map[bool]string{true: "Open", false: "Close"}[s.Open] + " and mark"
	}
	return engine.Step{
		Summary: fmt.Sprintf("%s the sequence %s as %s", verb, s, to), Locks: "the sequence, for a moment",
		SQL: []string{s.Alter()}, Run: func(ctx context.Context) error { return e.alterNow(ctx, s.Alter()) },
	}
}

// alterNow keeps a cluster whose default is online DDL from queueing the statement.
func (e *Engine) alterNow(ctx context.Context, statement string) error {
	conn, err := e.session.Pool.Conn(ctx)
	if err != nil {
		return err
	}
	defer engine.Discard(conn)
	return engine.Exec(ctx, conn, "SET @@ddl_strategy = 'direct'", statement)
}

// PlanStore implements engine.Proxy.
func (e *Engine) PlanStore(ctx context.Context, home lease.Store) (lease.Store, []engine.Step, error) {
	own, err := sqllease.New(ctx, e.session.Pool)
	keyspace := dialect.KeyspaceOf(home)
	switch {
	case keyspace == "":
		return own, nil, err
	case errors.Is(err, dialect.ErrNoLeaseKeyspace):
		return home, []engine.Step{{
			Summary: "Record that the keyspace " + keyspace + " holds the leases of " + e.mysql.Database,
			Locks:   "nothing",
			Run: func(ctx context.Context) error {
				_, err := sqllease.InKeyspace(ctx, e.session.Pool, keyspace)
				return err
			},
		}}, nil
	case err == nil && dialect.KeyspaceOf(own) != keyspace:
		err = fmt.Errorf("the leases of %s are in the keyspace %s, and not in %s: leave --store out",
			e.mysql.Database, dialect.KeyspaceOf(own), keyspace)
	}
	return home, nil, err
}

// PlanBlocking implements engine.Engine.
func (e *Engine) PlanBlocking(ctx context.Context, g *engine.Group) (*engine.Proposal, error) {
	step := engine.Step{
		ByHand: "On Vitess, columns are widened by its own online DDL. Run this through vtgate, " +
			"wait until SHOW VITESS_MIGRATIONS has every one complete, and run the same command again",
		SQL: []string{"SET @@ddl_strategy = 'vitess'"},
	}
	definitions := ddl.NewReader(e.session)
	for _, t := range g.Tables {
		clauses, err := definitions.Retype(ctx, g, t)
		if err != nil {
			return nil, err
		}
		step.SQL = slices.Concat(step.SQL, ddl.AlterTable(t.Name, clauses...))
	}
	return &engine.Proposal{Steps: []engine.Step{step}}, nil
}
