// Package online widens PostgreSQL's columns while the application keeps writing. It alters
// the tables of one group, their triggers and their dependants, and saves its state in the journal.
//
// Each column gets a 64-bit shadow in the same table:
//
//  1. A trigger keeps the shadows equal to their columns in every row that is written.
//  2. The older rows are copied in chunks, unseen by the user's triggers.
//  3. A check constraint proves the two equal in every row, and keeps them so.
//  4. Each index on a column is built again on the shadow.
//  5. One transaction, which reads no row, puts the shadows in their columns' places.
//  6. The constraints that came back as NOT VALID are validated.
//
// The user's own constraints stay on the old columns up to the swap and are
// enforced on the new ones from it. Each step looks at the schema as it runs, and
// does what is left, so the journal adds only how far the copy has come.
package online

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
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
	tables []*shadowed
	state  state
	// These mean that the user may set session_replication_role and deadlock_timeout.
	setsReplicaRole, setsDeadlockTimeout bool
	// deadlockTimeout is the server's deadlock_timeout.
	deadlockTimeout time.Duration
}

// shadowed is a table with columns to widen.
type shadowed struct {
	*schema.Table
	oid int64
	// sql is its quoted name, and function that of the trigger function.
	sql, function string
	// alter is the start of an ALTER TABLE statement, up to its action.
	alter   string
	shadows []shadow
}

// shadow is the 64-bit column that will replace a narrow one.
type shadow struct {
	engine.Retype
	name string
}

// state is the journal's part. Every later release must read it.
type state struct {
	// Copies is by the shortHash of a table's name.
	Copies  map[string]copyMark `json:"copies,omitempty"`
	Swapped bool                `json:"swapped,omitempty"`
	// Unchecked are the constraints that were valid before the swap.
	Unchecked []pgcatalog.ConstraintName `json:"unchecked,omitempty"`
	// Analyze means that the swap has emptied extended statistics.
	Analyze bool `json:"analyze,omitempty"`
}

// shortHash tells names apart in a few characters. A later release must find what this one named.
func shortHash(parts ...string) string {
	return fmt.Sprintf("%.4x", sha256.Sum256([]byte(strings.Join(parts, "\x00"))))
}

func (t *shadowed) shortHash() string { return shortHash(t.Name.Schema, t.Name.Table) }

// each joins a format of two quoted names, the shadow's and the column's, for every shadow.
func (t *shadowed) each(format, separator string) string {
	parts := make([]string, len(t.shadows))
	for i, s := range t.shadows {
		parts[i] = fmt.Sprintf(format, quote(s.name), quote(s.Column))
	}
	return strings.Join(parts, separator)
}

// differs is the condition of a row that is still to copy. row qualifies the columns.
func (t *shadowed) differs(row string) string {
	return "(" + t.each(row+"%s IS DISTINCT FROM "+row+"%s", " OR ") + ")"
}

// quoteBeside quotes the name of an object in the table's schema.
func (w *widening) quoteBeside(table schema.Name, name string) string {
	return w.Quote(schema.Name{Schema: table.Schema, Table: name})
}

func (e Planner) newWidening(ctx context.Context, g *engine.Group) (*widening, error) {
	w := &widening{Database: e.db, s: e.s, group: g, state: state{Copies: map[string]copyMark{}}}
	if g.Resume != nil && len(g.Resume.State) > 0 {
		if err := json.Unmarshal(g.Resume.State, &w.state); err != nil {
			return nil, fmt.Errorf("the record of the online widening of %s is damaged: %w", g.Name(), err)
		}
	}
	for _, table := range g.Tables {
		t := &shadowed{Table: table, oid: w.Relations[table.Name].OID, sql: w.Quote(table.Name)}
		t.alter = "ALTER TABLE " + t.sql + " "
		t.function = w.quoteBeside(t.Name, "gormflake_sync_"+t.shortHash())
		for _, r := range g.RetypesOf(table) {
			// No two tables' shadows share a name, or a NATURAL JOIN would match on them.
			name := fmt.Sprintf("gormflake_%.10s_%s", r.Column, shortHash(t.shortHash(), r.Column))
			t.shadows = append(t.shadows, shadow{r, name})
		}
		if len(t.shadows) > 0 {
			w.tables = append(w.tables, t)
		}
	}
	return w, w.readSettings(ctx)
}

// PlanOnline implements engine.Online.
func (e Planner) PlanOnline(ctx context.Context, g *engine.Group) (*engine.Proposal, error) {
	w, err := e.newWidening(ctx, g)
	if err != nil {
		return nil, err
	}
	if w.state.Swapped {
		return &engine.Proposal{Steps: w.planValidation(w.state.Unchecked)}, nil
	}
	s, err := w.surveyForPlan(ctx)
	if err != nil {
		return nil, err
	}
	p := &engine.Proposal{Warnings: w.warnings(s)}
	for _, d := range s.dependants {
		if !d.Owned {
			p.Missing = append(p.Missing, "ownership of "+d.Label+" with CREATE on its schema")
		}
	}
	p.Steps = slices.Concat(w.planShadows(s), w.planCopies(), w.planComparisons(s),
		w.planIndexes(s), w.planSwap(s), w.planValidation(s.unchecked()))
	// Every row is written once more, in the table and in each index, and then the shadows get their indexes.
	_, bytes := g.Size()
	p.ExtraBytes = bytes * 3 / 2
	return p, nil
}

// PlanAbort implements engine.Online.
func (e Planner) PlanAbort(ctx context.Context, g *engine.Group) (steps []engine.Step, err error) {
	w, err := e.newWidening(ctx, g)
	if err != nil {
		return nil, err
	}
	if w.state.Swapped {
		return nil, errors.New("the online widening of " + engine.List(g.Names()) +
			" is past its swap: run apply to finish it, and then roll back")
	}
	for _, t := range w.tables {
		triggers, err := triggersOf(ctx, w.Conn, t)
		if err != nil {
			return nil, err
		}
		steps = append(steps, w.planRemoval(t, triggers))
	}
	return steps, nil
}

func (w *widening) save(ctx context.Context, q dialect.Querier) error {
	return w.s.SaveState(ctx, q, w.group, w.state)
}

// warnings lists what the application may notice.
func (w *widening) warnings(s *survey) []string {
	var columns []schema.ColumnName
	for _, r := range w.group.Retypes {
		columns = append(columns, r.ColumnName)
	}
	tables := engine.List(w.group.Names())
	warnings := []string{
		"Widening online moves " + engine.List(columns) +
			" to the end of the table. Code that relies on the order of columns, such as an INSERT or COPY " +
			"without a column list or a SELECT * read by position, then takes the wrong ones. " +
			"If you have any, use --mode blocking.",
		"Until the swap, " + tables + " will have extra columns named gormflake_*, " +
			"which SELECT * and triggers that record or compare whole rows see. " +
			"GORM ignores them, but a strict scanner fails, " +
			"as do inserts into a table made with LIKE ... INCLUDING CONSTRAINTS. " +
			"Change nothing in the schema of these tables meanwhile.",
		"A prepared SELECT * or RETURNING * also fails once on each connection when the extra columns appear.",
		pgcatalog.StaleStatements,
		"A REPEATABLE READ or SERIALIZABLE transaction that writes a row just as " +
			"it is copied fails with a serialization error, and must be retried. " +
			"FOR UPDATE NOWAIT fails on such a row too.",
		"A LOCK TABLE or TRUNCATE of the application's waits for any index build or validation to end, " +
			"and other statements queue behind it.",
	}
	// The server locks a row before any BEFORE UPDATE trigger, when it cannot know yet whether a key will change.
	for _, t := range w.tables {
		refers := func(fk *schema.ForeignKey) bool { return fk.Parent == t.Name }
		if slices.ContainsFunc(w.group.Catalog.ForeignKeys, refers) {
			warnings = append(warnings, "Until the swap, an UPDATE that sets a unique column of a referenced table, "+
				"even to its old value as GORM's Save does, "+
				"waits for transactions that have added a child of that row. "+
				"Two that each add a child and then save the same parent can deadlock, and one must be retried.")
			break
		}
	}
	if slices.ContainsFunc(s.Indexes, func(i surveyedIndex) bool { return i.Unique }) {
		warnings = append(warnings,
			"Between the building of a unique index and the swap, two INSERT ... ON CONFLICT of one new key "+
				"at the same instant can end in a duplicate-key error for one of them, "+
				"as they can during REINDEX CONCURRENTLY.")
	}
	for _, c := range s.Columns {
		if c.Identity != "" {
			warnings = append(warnings, "The swap replaces the sequence "+c.Identity+
				" with an equal one, so a direct call of nextval or currval on it at that moment can fail.")
		}
	}
	for _, d := range s.dependants {
		if d.Kind == "function" {
			warnings = append(warnings, "The swap recreates the "+d.Label+", so a call of it at that moment can fail.")
		}
	}
	if s.Timeout != "0" {
		warnings = append(warnings, "The statement_timeout of "+s.Timeout+
			" also holds for building an index. If that takes longer, add statement_timeout=0 to the DSN.")
	}
	return append(warnings, s.Routines.Warnings()...)
}
