package online

import (
	"cmp"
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
	shared "github.com/gormflake/gormflake/migrate/internal/online"
	"github.com/gormflake/gormflake/migrate/internal/postgres/pgcatalog"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

//go:embed survey.sql
var surveyQuery string

// survey is what surrounds a group's tables at one moment. A copy can take
// hours, so each step that changes the schema takes a survey of its own.
type survey struct {
	// Obstacles are reasons against widening online, and Lacks those that a grant would cure.
	Obstacles, Lacks []string
	// Owner means that the user owns the tables. One who does not can only plan, for somebody who does.
	Owner  bool
	Tables []*definition
	// Neighbours are the other tables that the swap alters, through keys, policies or rules.
	Neighbours []neighbour
	// Sequences are those that the tables own, and Identities the names of those that are replaced.
	Sequences  []lock
	Identities []string
	// Constraints are the checks and foreign keys that the swap adds again.
	Constraints   []constraint
	StatisticsSQL []string
	// DefaultsSQL points the defaults that use a replaced sequence at the new one.
	DefaultsSQL []string

	routines   pgcatalog.Routines
	dependants []*pgcatalog.Dependant
	twins      twins
}

// definition is what a table's shadow is made from.
type definition struct {
	OID int64
	// Number is the table's place in the widening.
	Number                    int
	Owner, Method, Tablespace string
	// Spelling is its name as the server writes it in a definition.
	Spelling string
	Unlogged bool
	Columns  []column
	// Settings are the clauses of ALTER TABLE that the shadow gets at once, and Clauses those that it gets in the swap.
	Settings, Clauses []string
	// Identity changes with anything that could have moved or changed rows behind the log's back.
	Identity string
	// Direct means that the writers replay their own entries.
	Direct  bool
	Indexes []index
	// lateIndexes are built after the swap.
	lateIndexes []index
	// Built names the indexes that the shadow has.
	Built []string
	// SequenceSQL needs the old table, and RestoreSQL needs it gone.
	SequenceSQL, RestoreSQL []string
}

type column struct {
	Name, Type, Attributes string
	Generated, Virtual     bool
}

type neighbour struct {
	OID           int64
	Schema, Table string
	Lockable      bool
}

type constraint struct {
	Schema, Table, Name, Definition string
	Valid, Foreign                  bool
	RestoreSQL                      []string
	// Drop is empty for a partition's copy of a key, which goes with the original.
	Drop string
	// Parent is the table that a key refers to, as the server spells it.
	Parent string
	// Depth is 1 for a key of a partitioned table, more if that is a partition too, and otherwise 0.
	Depth int
}

func (w *widening) nameOf(namespace, table string) schema.Name {
	if namespace == w.Schema {
		namespace = ""
	}
	return schema.Name{Schema: namespace, Table: table}
}

// readSettings tries the privileged one, because hosted servers allow it in ways that no catalog shows.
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
	_, err = tx.ExecContext(ctx, "SET LOCAL deadlock_timeout = 1")
	w.setsDeadlockTimeout = err == nil
	if dialect.Is(err, dialect.MissingPrivilege) {
		return nil
	}
	return err
}

// reading runs f in tx with every name and constant spelled in full, and then undoes those settings.
func reading(ctx context.Context, tx *sql.Tx, f func() error) error {
	_, err := tx.ExecContext(ctx, "SAVEPOINT reading; SET LOCAL search_path = pg_catalog; SET LOCAL jit = off; "+
		"SET LOCAL extra_float_digits = 3; SET LOCAL DateStyle = ISO")
	if err != nil {
		return err
	}
	if err := f(); err != nil {
		return err
	}
	_, err = tx.ExecContext(ctx, "ROLLBACK TO SAVEPOINT reading; RELEASE SAVEPOINT reading")
	return err
}

// survey gives each table its present definition. It returns engine.Unsupported for a shape that it cannot serve.
func (w *widening) survey(ctx context.Context, tx *sql.Tx) (*survey, error) {
	type wanted struct {
		Source string            `json:"source"`
		Shadow string            `json:"shadow"`
		Log    string            `json:"log"`
		Hash   string            `json:"hash"`
		Types  map[string]string `json:"types"`
		Number int               `json:"n"`
	}
	var tables []wanted
	for i, t := range w.tables {
		tables = append(tables, wanted{t.sql, t.shadow, t.log, t.hash, t.types, i})
	}
	argument, _ := json.Marshal(tables) // plain data
	s := new(survey)
	err := reading(ctx, tx, func() error {
		var text []byte
		if err := tx.QueryRowContext(ctx, surveyQuery, string(argument)).Scan(&text); err != nil {
			return err
		}
		return json.Unmarshal(text, s)
	})
	if err != nil {
		return nil, err
	}
	for i, t := range w.tables {
		if i >= len(s.Tables) || s.Tables[i].Number != i {
			return nil, engine.Unsupported(t.name.String() + " has been renamed or dropped meanwhile")
		}
		t.definition = s.Tables[i]
		t.lateIndexes = slices.DeleteFunc(slices.Clone(t.Indexes), func(x index) bool { return !x.Late })
		t.Indexes = slices.DeleteFunc(t.Indexes, func(x index) bool { return x.Late })
	}
	switch {
	case len(s.Obstacles) > 0:
		return nil, engine.Unsupported(s.Obstacles[0])
	case len(s.Lacks) > 0 && s.Owner:
		return nil, engine.Unprivileged{Unsupported: engine.Unsupported(s.Lacks[0])}
	}
	return s, nil
}

// surveyDependants adds what the swap has to drop and create again, which takes a look at the whole database.
func (w *widening) surveyDependants(ctx context.Context, tx *sql.Tx, s *survey) error {
	var oids []int64
	for _, t := range w.tables {
		oids = append(oids, t.OID)
	}
	err := reading(ctx, tx, func() (err error) {
		if s.dependants, err = pgcatalog.DependantsOfTables(ctx, tx, oids); err == nil {
			s.routines, err = w.RoutinesOf(ctx, tx, w.group)
		}
		return err
	})
	if err != nil {
		return err
	}
	const remedy = " (drop it, and create it again afterwards)"
	for _, d := range s.dependants {
		switch {
		case d.Drop == "":
			return engine.Unsupported("gormflake cannot recreate " + d.Label + remedy)
		case s.comesBackLater(d):
			d.Create = nil
		case slices.Contains([]string{"index", "constraint", "generated"}, d.Kind) && !s.indexesView(d):
			return engine.Unsupported("the " + d.Label + " would have to be rebuilt under the swap's locks" + remedy)
		case !d.Owned && s.Owner:
			return engine.Unprivileged{Unsupported: engine.Unsupported("this user lacks ownership of " + d.Label +
				" with CREATE on its schema (GRANT " + cmp.Or(d.Owner, "its owner's role") + " to this user)")}
		}
	}
	return reading(ctx, tx, func() error { return w.surveyTwins(ctx, tx, s) })
}

// comesBackLater reports whether a dependant is one of the tables' own checks or late indexes.
func (s *survey) comesBackLater(d *pgcatalog.Dependant) bool {
	return slices.ContainsFunc(s.Constraints, func(c constraint) bool { return c.Drop == d.Drop }) ||
		slices.ContainsFunc(s.Tables, func(t *definition) bool {
			return slices.ContainsFunc(t.lateIndexes, func(x index) bool { return "DROP INDEX "+x.Spelling == d.Drop })
		})
}

// indexesView reports whether a dependant is an index of a materialized view that is recreated.
func (s *survey) indexesView(d *pgcatalog.Dependant) bool {
	return d.Kind == "index" && slices.ContainsFunc(s.dependants, func(v *pgcatalog.Dependant) bool {
		return v.Kind == "matview" && slices.Contains(v.Users, d)
	})
}

// looking runs f in a transaction that changes nothing.
func (w *widening) looking(ctx context.Context, f func(tx *sql.Tx) error) error {
	return w.s.Retry(ctx, w.Names(), func() error {
		tx, err := w.Conn.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted, ReadOnly: true})
		if err != nil {
			return err
		}
		defer tx.Rollback() //nolint:errcheck // it has only read
		if _, err := tx.ExecContext(ctx, pgcatalog.ShortWait+"; SET LOCAL statement_timeout = 0"); err != nil {
			return err
		}
		return f(tx)
	})
}

var errSchemaChanged = errors.New("the schema has changed during the widening")

// resurvey is survey for a step that runs once the shadows exist. It proves that the logs have seen every change.
func (w *widening) resurvey(ctx context.Context, tx *sql.Tx) (*survey, error) {
	s, err := w.survey(ctx, tx)
	if err != nil {
		return nil, err
	}
	for _, t := range w.tables {
		if !w.intact(t) {
			return nil, fmt.Errorf("%s has been altered, truncated, rewritten or replaced, "+
				"or its trigger %s was disabled or dropped: %w", t.name, t.own("log"), shared.ErrStartOver)
		}
	}
	return s, nil
}

// check is resurvey on its own.
func (w *widening) check(ctx context.Context) error {
	return w.looking(ctx, func(tx *sql.Tx) error {
		_, err := w.resurvey(ctx, tx)
		return err
	})
}

// checked returns run, preceded by a check.
func (w *widening) checked(run func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		if err := w.check(ctx); err != nil {
			return err
		}
		return run(ctx)
	}
}
