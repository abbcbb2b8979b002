// Package runner connects to the databases, holds their migration locks, and
// runs a plan's steps in order. It decides nothing about what the steps are.
package runner

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/mysql"
	"github.com/gormflake/gormflake/migrate/internal/postgres"
	"github.com/gormflake/gormflake/migrate/internal/sqlite"
	"github.com/gormflake/gormflake/migrate/internal/vitess"
)

// engines is the one place that chooses an engine's package.
var engines = map[dialect.Engine]struct {
	open        func(*engine.Session) engine.Engine
	connections int
}{
	dialect.MySQL:    {func(s *engine.Session) engine.Engine { return mysql.New(s) }, 3},
	dialect.MariaDB:  {func(s *engine.Session) engine.Engine { return mysql.New(s) }, 3},
	dialect.Postgres: {func(s *engine.Session) engine.Engine { return postgres.New(s) }, 3},
	dialect.SQLite:   {func(s *engine.Session) engine.Engine { return sqlite.New(s) }, 1},
}

// Runner is one call's connections. Its settings are those of migrate.Migrator.
type Runner struct {
	LockWait      time.Duration
	RowsPerSecond int
	Controls      engine.Controls
	Replicas      []Replica
	MaxLag        time.Duration
	Report        func(Progress)
	// Sessions are the databases that Connect has added, in order.
	Sessions []*engine.Session

	current Progress
}

// Connect adds a database. several says whether the migration has others.
func (r *Runner) Connect(ctx context.Context, name string, db *sql.DB, several bool) error {
	s := &engine.Session{
		Name: name, Several: several, Pool: db,
		LockWait: cmp.Or(r.LockWait, time.Minute), RowsPerSecond: r.RowsPerSecond,
		Progress: func(done, total int64) { r.report(done, total, "") },
		Controls: r.Controls, Phase: r.reportPhase,
		Note: func(text string) { r.report(0, 0, text) },
	}
	if slices.ContainsFunc(r.Sessions, func(o *engine.Session) bool { return o.Name == name || o.Pool == db }) {
		return s.Wrap(errors.New("it is given twice"))
	}
	return s.Wrap(r.open(ctx, s))
}

func (r *Runner) open(ctx context.Context, s *engine.Session) (err error) {
	if s.Pool == nil {
		return errors.New("its DB is nil")
	}
	s.Dialect, err = dialect.Detect(ctx, s.Pool)
	if err != nil {
		return err
	}
	release, err := s.Dialect.Release(ctx, s.Pool)
	if err != nil {
		return err
	}
	if release.IsVitess() {
		return r.add(ctx, s, vitess.New(s))
	}
	untested, err := release.CheckMigrates()
	if err != nil {
		return err
	}
	if untested != "" {
		s.Hazards = append(s.Hazards, hazard.UntestedVersion.On("", untested))
	}
	chosen := engines[s.Dialect]
	if limit := s.Pool.Stats().MaxOpenConnections; 0 < limit && limit < chosen.connections {
		return fmt.Errorf("a migration needs %d connections, and the pool allows %d: raise SetMaxOpenConns",
			chosen.connections, limit)
	}
	return r.add(ctx, s, chosen.open(s))
}

func (r *Runner) add(ctx context.Context, s *engine.Session, e engine.Engine) (err error) {
	s.Engine = e
	r.Sessions = append(r.Sessions, s)
	s.Setup, err = s.Engine.Connect(ctx)
	return err
}

// Close ends the locks and the connections.
func (r *Runner) Close() {
	for _, s := range r.Sessions {
		s.Engine.Close()
	}
}
