// Package postgres migrates PostgreSQL. It needs no state in a session, so it
// works through a transaction pooler.
package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/postgres/online"
	"github.com/gormflake/gormflake/migrate/internal/postgres/pgcatalog"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// Engine is PostgreSQL.
type Engine struct {
	pgcatalog.Database
	online.Planner
	s    *engine.Session
	lock *sql.Tx
	code *code
}

// New returns the engine of a session.
func New(s *engine.Session) *Engine {
	e := &Engine{s: s}
	e.Planner = online.NewPlanner(s, &e.Database)
	return e
}

func quote(name string) string { return dialect.Postgres.Quote(name) }

// Connect implements engine.Engine.
func (e *Engine) Connect(ctx context.Context) (setup []string, err error) {
	if e.Conn, err = pgcatalog.Open(ctx, e.s.Pool); err != nil {
		return nil, err
	}
	e.s.Conn, e.s.Batches = e.Conn, true
	err = e.Conn.QueryRowContext(ctx,
		`SELECT current_setting('server_version_num')::int >= 140000 AND version() LIKE '%linux%', COALESCE(
		(SELECT n.nspname FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
			WHERE c.oid = to_regclass('`+journal.Table+`')),
		current_schema(), '')`).Scan(&e.ChecksClient, &e.Schema)
	if err == nil && e.Schema == "" {
		err = errors.New("no schema on the search path exists and may be used: set search_path in the DSN")
	}
	return nil, err
}

// lockKey is "gormflak" in ASCII.
const lockKey = 0x676f726d666c616b

// Lock implements engine.Engine. It holds a transaction of its own open, which
// has no snapshot and so holds nothing else back.
func (e *Engine) Lock(ctx context.Context) error {
	tx, err := e.Conn.BeginOn(ctx, e.s.Pool, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err
	}
	var got bool
	var holder int
	query := fmt.Sprintf(`SELECT pg_try_advisory_xact_lock(%d), COALESCE((SELECT MIN(pid) FROM pg_catalog.pg_locks
		WHERE locktype = 'advisory' AND classid = %d AND objid = %d AND %s), 0)`,
		int64(lockKey), int64(lockKey>>32), int64(lockKey&(1<<32-1)), pgcatalog.ThisDatabase)
	err = tx.QueryRowContext(ctx, query).Scan(&got, &holder)
	if err == nil && !got {
		err = fmt.Errorf("%w (process %d on the server)", engine.ErrBusy, holder)
	}
	if err != nil {
		_ = tx.Rollback()
		return err
	}
	e.lock = tx
	return e.CheckLock(ctx)
}

// CheckLock implements engine.Engine.
func (e *Engine) CheckLock(ctx context.Context) error {
	if _, err := e.lock.ExecContext(ctx, "SET LOCAL idle_in_transaction_session_timeout = 0"); err != nil {
		return fmt.Errorf("the connection that holds the migration's lock was lost: %w", err)
	}
	return nil
}

// Interrupt implements engine.Engine. The drivers send a cancel request themselves.
func (*Engine) Interrupt(context.Context) {}

// Close implements engine.Engine.
func (e *Engine) Close() {
	engine.Discard(e.Conn.Conn)
	if e.lock != nil {
		_ = e.lock.Rollback() // a failure ends the connection, and the lock with it
	}
}

// IsLockWait implements engine.Engine.
func (*Engine) IsLockWait(err error) bool {
	return dialect.Is(err, dialect.LockTimeout, dialect.Deadlock) || errors.Is(err, online.ErrStillLocked)
}

// Blockers implements engine.Engine. It shows no statement, which could hold a password.
// The result only goes into a message, so an error is ignored.
func (e *Engine) Blockers(ctx context.Context, tables []schema.Name) []string {
	oids := []string{"0"}
	for _, t := range tables {
		oids = append(oids, fmt.Sprint(e.Relations[t].OID))
	}
	found, _ := engine.Strings(ctx, e.Conn, `SELECT COALESCE(
			'process ' || a.pid || ' of ' || COALESCE(a.usename, 'the server')
				|| COALESCE(' (' || NULLIF(concat_ws(', ', NULLIF(a.application_name, ''), a.state,
				'since ' || date_trunc('second', a.xact_start)), '') || ')', ''),
			'a prepared transaction (see pg_prepared_xacts)')
		FROM (SELECT DISTINCT pid FROM pg_catalog.pg_locks WHERE granted AND relation IN (`+strings.Join(oids, ", ")+`)
			AND `+pgcatalog.ThisDatabase+`) l
		LEFT JOIN pg_catalog.pg_stat_activity a ON a.pid = l.pid ORDER BY a.xact_start LIMIT 5`)
	return found
}

// Missing implements engine.Engine.
func (e *Engine) Missing(ctx context.Context, tables []schema.Name) ([]string, error) {
	missing, err := engine.Strings(ctx, e.s.Conn, `
		SELECT 'CREATE on the schema ' || current_schema()
			WHERE to_regclass($1) IS NULL AND NOT has_schema_privilege(current_schema(), 'CREATE')
		UNION ALL SELECT p || ' on ' || t
			FROM (VALUES ($1, 'INSERT'), ($1, 'UPDATE'), ($1, 'DELETE'), ('gormflake_space', 'UPDATE')) v (t, p)
			WHERE NOT has_table_privilege(to_regclass(t), p)`, journal.Table)
	for _, t := range tables {
		if rel, exists := e.Relations[t]; exists && !rel.Owned {
			missing = append(missing, "ownership of "+t.String())
		} else if rel.ForeignSequence != "" {
			missing = append(missing, "ownership of the sequence "+rel.ForeignSequence)
		}
	}
	return missing, err
}
