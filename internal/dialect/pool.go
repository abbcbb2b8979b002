package dialect

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/gormflake/gormflake/internal/await"
)

// Pool runs statements on connections of its own, so that a read reaches the
// primary and a write is committed when it returns.
type Pool struct {
	DB     *sql.DB
	Engine Engine
	// ManualCommit is set if the DSN or the server turned autocommit off.
	ManualCommit bool
	// Vitess is set if the pool leads to a vtgate, and OldVitess in its place if that passes for plain MySQL.
	Vitess, OldVitess bool

	roundTrip atomic.Int64 // how long the latest transaction took to end, as a time.Duration
}

// NewPool asks the database what it is.
func NewPool(ctx context.Context, db *sql.DB) (*Pool, error) {
	engine, err := Detect(ctx, db)
	if err != nil {
		return nil, err
	}
	p := &Pool{DB: db, Engine: engine}
	if engine.MySQLFamily() {
		const query = "SELECT @@autocommit = 0, version(), COALESCE(@@version_comment, '')"
		r := Release{Engine: engine}
		if err := db.QueryRowContext(ctx, query).Scan(&p.ManualCommit, &r.Version, &r.Comment); err != nil {
			return nil, fmt.Errorf("cannot query the database: %w", err)
		}
		p.OldVitess = r.IsVitess() && Vtgate{db}.isOld(ctx)
		p.Vitess = r.IsVitess() && !p.OldVitess
	}
	return p, nil
}

// Locate returns the schema that holds a table, or in which it should be created.
// Callers name that in every statement, because the application may run USE or
// SET search_path on the connections that they borrow. With shared, a new table on
// PostgreSQL goes to public if it can, where other users and search paths find it.
// On Vitess it goes to the keyspace that holds the leases.
func (p *Pool) Locate(ctx context.Context, table string, shared bool) (schema string, err error) {
	if p.Engine == SQLite {
		return "main", nil
	}
	if p.Vitess && shared {
		return p.leaseKeyspace(ctx)
	}
	query, args := "SELECT COALESCE(DATABASE(), '')", []any(nil)
	missing := "no database is selected: add its name to the DSN"
	if p.Engine == Postgres {
		query, args = postgresSchema, []any{table, shared}
		missing = "no schema of the search_path exists: correct it in the DSN"
	}
	if err := p.QueryRow(ctx, query, args, &schema); err != nil {
		return "", fmt.Errorf("cannot query the database: %w", err)
	}
	if schema == "" {
		return "", errors.New(missing)
	}
	return schema, nil
}

const postgresSchema = `SELECT COALESCE(
	(SELECT n.nspname FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
		WHERE c.relname = $1 AND pg_catalog.pg_table_is_visible(c.oid)),
	(SELECT nspname FROM pg_catalog.pg_namespace
		WHERE $2 AND nspname = 'public' AND nspname = ANY (current_schemas(false))
			AND has_schema_privilege(oid, 'CREATE')),
	current_schema(), '')`

// HasTable is [Engine.HasTableIn] on the primary.
func (p *Pool) HasTable(ctx context.Context, schema, table string) (found bool, err error) {
	err = p.Read(ctx, func(q Querier) (err error) {
		found, err = p.Engine.HasTableIn(ctx, q, schema, table)
		return err
	})
	return found, err
}

// Read runs f in a transaction, which proxies that split reads from writes
// send to the primary.
func (p *Pool) Read(ctx context.Context, f func(Querier) error) error {
	if p.Engine == SQLite {
		return f(p.DB) // BEGIN may be set to take the write lock
	}
	return p.transact(ctx, f)
}

// QueryRow reads one row from the primary.
func (p *Pool) QueryRow(ctx context.Context, query string, args []any, into ...any) error {
	return p.Read(ctx, func(q Querier) error { return q.QueryRowContext(ctx, query, args...).Scan(into...) })
}

// Write runs one statement and returns how many rows it changed. It opens a
// transaction only if it must, because a frozen process would keep its locks.
// It tries again after a deadlock, which is how Galera undoes the later of two nodes' writes to a row.
func (p *Pool) Write(ctx context.Context, statement string, args ...any) (changed int64, err error) {
	write := func(q Querier) error {
		result, err := q.ExecContext(ctx, statement, args...)
		if err == nil {
			changed, err = result.RowsAffected()
		}
		return err
	}
	for delay := time.Millisecond; ; delay *= 2 {
		if p.ManualCommit {
			err = p.transact(ctx, write)
		} else {
			err = write(p.DB)
		}
		if !Is(err, Deadlock) || delay > time.Second || await.Sleep(ctx, rand.N(delay)) != nil {
			return changed, err
		}
	}
}

func (p *Pool) transact(ctx context.Context, f func(Querier) error) error {
	tx, err := p.DB.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	err = f(tx)
	ending := time.Now()
	defer func() { p.roundTrip.Store(int64(time.Since(ending))) }()
	if err != nil {
		_ = tx.Rollback() // f's error is the one that matters
		return err
	}
	return tx.Commit()
}
