// Package sqllease keeps leases in MySQL, MariaDB, PostgreSQL or SQLite.
//
// The records live in the tables gormflake_space and gormflake_workers, which
// the first write creates; reading creates nothing. Where the tables exist,
// SELECT, INSERT and UPDATE on them are the only privileges needed. Every write
// is one statement, so the store needs no session state and a frozen process
// holds no lock. While another session has locked the records, the store tries
// again at intervals, and leaves the pool's connections to the application.
//
// SQLite is special in two ways. An in-memory database gets a store in memory,
// because a background query could make the pool open a second, empty database.
// For a file, the worker records live beside it in <real path>-gormflake,
// because a background write would fail the application's transactions with
// "database is locked".
package sqllease

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/lease"
)

// New returns the store in db, whose engine it finds out itself. The store
// borrows connections from db, which must reach the primary, and needs no closing.
// For a sharded Vitess keyspace it is the store that [InKeyspace] has chosen.
func New(ctx context.Context, db *sql.DB) (lease.Store, error) {
	return open(ctx, db, func(pool *dialect.Pool) (string, error) { return pool.Locate(ctx, dialect.SpaceTable, true) })
}

// open returns the store in the schema that locate chooses.
func open(ctx context.Context, db *sql.DB, locate func(*dialect.Pool) (string, error)) (lease.Store, error) {
	if db == nil {
		return nil, errors.New("sqllease: the *sql.DB is nil")
	}
	pool, err := dialect.NewPool(ctx, db)
	if err != nil {
		return nil, fmt.Errorf("sqllease: %w", err)
	}
	if pool.Engine.Storage().Embedded {
		return newSQLite(ctx, db)
	}
	d := &database{Pool: pool}
	if d.schema, err = locate(pool); err != nil {
		return nil, fmt.Errorf("sqllease: %w", err)
	}
	s := &store{spaceTable: newSpaceTable(d), workerTable: newWorkerTable(d), database: d}
	if err := s.checkOpening(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

type store struct {
	*spaceTable
	*workerTable
	database *database
}

func (s *store) Now(ctx context.Context) (time.Time, error) {
	var micros int64
	if err := s.database.QueryRow(ctx, s.database.Engine.Storage().Clock, nil, &micros); err != nil {
		return time.Time{}, s.database.explain("read the database's clock", err)
	}
	return time.UnixMicro(micros), nil
}
