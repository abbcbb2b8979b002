package online

import (
	"context"
	"database/sql"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/postgres/pgcatalog"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

//go:embed survey.sql
var surveyQuery string

// survey is what surrounds a group's columns at one moment. A copy can take
// hours, so each step that changes the schema takes a survey of its own.
type survey struct {
	// Obstacles are reasons against widening online.
	Obstacles []string
	// Timeout is the statement_timeout that the session began with.
	Timeout string
	// Locked are the group's tables, and those whose keys, policies or rules use its columns.
	Locked  []int64
	Columns []surveyedColumn
	// Sequences are those that the columns own.
	Sequences []lock
	Indexes   []surveyedIndex
	// Constraints are the checks and foreign keys that the swap adds again.
	Constraints []tablePart
	// DoubtfulChecks are the checks that old rows may break, each defined by its bare condition:
	// the NOT VALID ones, and those that ask the clock or call a function of the user's.
	DoubtfulChecks []tablePart
	Statistics     []pgcatalog.Dependant
	// ShadowIndexes and EqualChecks are the indexes and checks that the widening has made.
	ShadowIndexes, EqualChecks []tablePart

	Routines   pgcatalog.Routines `json:"-"`
	dependants []*pgcatalog.Dependant
	triggers   map[*shadowed]triggers
	names      map[int64]schema.Name
}

type surveyedColumn struct {
	Table  int64
	Shadow string
	// Spelling is the column's name as the server writes it in a definition.
	Spelling, Type    string
	Number            int64
	NotNull, Shadowed bool
	// NotNullName is that of the constraint, from version 18 on.
	NotNullName string
	// Identity is the name of an identity column's sequence.
	Identity string
	// AnalyzeSQL gives the shadow the column's settings for ANALYZE, and TransferSQL all the rest.
	AnalyzeSQL, TransferSQL []string
}

// tablePart is an index or a constraint.
type tablePart struct {
	Table            int64
	Name, Definition string
	Valid            bool
	// Comment is a literal.
	Comment string
}

type surveyedIndex struct {
	tablePart
	Unique bool
	// Constraint is PRIMARY KEY, UNIQUE or empty.
	Constraint, Tablespace string
	// Holds names the shadows of the columns that it stores as they are, or only cast.
	Holds []string
	// RestoreSQL restores its comments, and its roles in the table.
	RestoreSQL []string
}

func (s *survey) column(sh shadow) surveyedColumn {
	if i := slices.IndexFunc(s.Columns, func(c surveyedColumn) bool { return c.Shadow == sh.name }); i >= 0 {
		return s.Columns[i]
	}
	return surveyedColumn{}
}

func partsOf(parts []tablePart, t *shadowed) []tablePart {
	return slices.DeleteFunc(slices.Clone(parts), func(p tablePart) bool { return p.Table != t.oid })
}

func hasValid(parts []tablePart, name string) bool {
	return slices.ContainsFunc(parts, func(p tablePart) bool { return p.Name == name && p.Valid })
}

// asReplica keeps ordinary triggers and rules from firing.
const asReplica = "SET LOCAL session_replication_role = replica"

// readSettings tries the privileged ones, because hosted servers allow them in ways that no catalog shows.
func (w *widening) readSettings(ctx context.Context) error {
	tx, err := w.Conn.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it has only read
	var version, milliseconds int
	err = tx.QueryRowContext(ctx, "SELECT current_setting('server_version_num')::int, "+
		"setting::int FROM pg_catalog.pg_settings WHERE name = 'deadlock_timeout'").
		Scan(&version, &milliseconds)
	if err != nil {
		return err
	}
	if version < 140000 { // which cannot read a range of a table's pages
		return engine.Unsupported("it needs PostgreSQL 14 or later")
	}
	w.deadlockTimeout = time.Duration(milliseconds) * time.Millisecond
	settings := map[string]*bool{
		asReplica: &w.setsReplicaRole, "SET LOCAL deadlock_timeout = 1": &w.setsDeadlockTimeout,
	}
	for setting, allowed := range settings {
		_, err := tx.ExecContext(ctx, "SAVEPOINT trying; "+setting)
		*allowed = err == nil
		if err != nil && !dialect.Is(err, dialect.MissingPrivilege) {
			return err
		}
		if _, err := tx.ExecContext(ctx, "ROLLBACK TO SAVEPOINT trying"); err != nil {
			return err
		}
	}
	return nil
}

// reading runs f in tx as the copy will run, with every name spelled in full, and then undoes those settings.
func (w *widening) reading(ctx context.Context, tx *sql.Tx, f func() error) error {
	settings := "SAVEPOINT reading; SET LOCAL search_path = pg_catalog; SET LOCAL jit = off"
	if w.setsReplicaRole {
		settings += "; " + asReplica
	}
	if _, err := tx.ExecContext(ctx, settings); err != nil {
		return err
	}
	if err := f(); err != nil {
		return err
	}
	_, err := tx.ExecContext(ctx, "ROLLBACK TO SAVEPOINT reading; RELEASE SAVEPOINT reading")
	return err
}

// survey returns engine.Unsupported for a shape that it cannot serve. It reads
// the dependencies anew unless they are given.
func (w *widening) survey(ctx context.Context, tx *sql.Tx, dependencies *pgcatalog.Graph) (*survey, error) {
	type wanted struct {
		Rel    int64  `json:"rel"`
		Name   string `json:"name"`
		Shadow string `json:"shadow"`
		Place  int    `json:"place"`
	}
	var columns []wanted
	for _, t := range w.tables {
		for _, sh := range t.shadows {
			columns = append(columns, wanted{t.oid, sh.Column, sh.name, len(columns)})
		}
	}
	argument, _ := json.Marshal(columns) // plain data
	s := &survey{triggers: map[*shadowed]triggers{}, names: map[int64]schema.Name{}}
	for name, rel := range w.Relations {
		s.names[rel.OID] = name
	}
	err := w.reading(ctx, tx, func() (err error) {
		var text []byte
		if err := tx.QueryRowContext(ctx, surveyQuery, string(argument)).Scan(&text); err != nil {
			return err
		}
		if err := json.Unmarshal(text, s); err != nil {
			return err
		}
		for _, t := range w.tables {
			if s.triggers[t], err = triggersOf(ctx, tx, t); err != nil {
				return err
			}
		}
		if dependencies == nil {
			if dependencies, _, err = pgcatalog.ReadGraph(ctx, tx); err != nil {
				return err
			}
		}
		s.Routines, err = w.RoutinesOf(ctx, tx, w.group)
		return err
	})
	if err != nil {
		return nil, err
	}
	var keys []string
	for _, c := range s.Columns {
		keys = append(keys, fmt.Sprintf("column:%d:%d", c.Table, c.Number))
	}
	s.dependants = dependencies.DependantsOf(keys...)
	if reasons := w.obstacles(s); len(reasons) > 0 {
		return nil, engine.Unsupported(reasons[0])
	}
	return s, nil
}

// obstacles completes those that the query has found.
func (w *widening) obstacles(s *survey) []string {
	reasons := s.Obstacles
	for _, d := range s.dependants {
		switch {
		case d.Drop == "":
			reasons = append(reasons, "gormflake cannot recreate "+d.Label)
		case !slices.Contains([]string{"view", "function", "rule", "trigger", "policy"}, d.Kind):
			reasons = append(reasons, "the "+d.Label+" would have to be rebuilt while the tables are locked")
		}
	}
	for _, t := range w.tables {
		for _, sh := range t.shadows {
			if c := s.column(sh); c.Type == "" || c.Type == sh.Type {
				reasons = append(reasons, sh.String()+" has been renamed, dropped or widened meanwhile")
			}
		}
		reasons = append(reasons, s.triggers[t].obstacles()...)
		reasons = append(reasons, w.reliesOnOrder(s, t)...)
	}
	return reasons
}

// surveyForPlan also looks at the rows, for any that no UPDATE could rewrite.
func (w *widening) surveyForPlan(ctx context.Context) (s *survey, err error) {
	err = w.s.Retry(ctx, w.group.Names(), func() error {
		tx, err := w.Conn.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted, ReadOnly: true})
		if err != nil {
			return err
		}
		defer tx.Rollback() //nolint:errcheck // it has only read
		if _, err := tx.ExecContext(ctx, pgcatalog.ShortWait+"; SET LOCAL statement_timeout = 0"); err != nil {
			return err
		}
		if s, err = w.survey(ctx, tx, w.Graph); err != nil {
			return err
		}
		for _, check := range s.DoubtfulChecks {
			var broken bool
			table := s.names[check.Table]
			query := "SELECT EXISTS (SELECT FROM " + w.Quote(table) + " WHERE NOT (" + check.Definition + "))"
			if err := tx.QueryRowContext(ctx, query).Scan(&broken); err != nil {
				return err
			}
			if broken {
				return engine.Unsupported(fmt.Sprintf("rows of %s break its check %s, so they cannot be written again",
					table, check.Name))
			}
		}
		return nil
	})
	return s, err
}

var errSchemaChanged = errors.New("the schema has changed during the widening")

// resurvey is survey for a step that runs.
func (w *widening) resurvey(ctx context.Context, tx *sql.Tx, dependencies *pgcatalog.Graph) (*survey, error) {
	s, err := w.survey(ctx, tx, dependencies)
	if why := engine.Unsupported(""); errors.As(err, &why) {
		return nil, fmt.Errorf("%w, and now %w: undo that, or roll back", errSchemaChanged, err)
	}
	if err == nil && slices.ContainsFunc(s.Locked, func(oid int64) bool { return s.names[oid] == schema.Name{} }) {
		return nil, fmt.Errorf("%w: a new table refers to %s", errSchemaChanged, engine.List(w.group.Names()))
	}
	return s, err
}
