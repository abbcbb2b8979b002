// Package postgres migrates PostgreSQL. It keeps no state in a session, so it
// works through a transaction pooler.
package postgres

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// Engine is PostgreSQL.
type Engine struct {
	s      *engine.Session
	conn   *sql.Conn
	lock   *sql.Tx
	schema string // of the journal
	// checksClient means that the server can notice a dead client during a statement.
	checksClient bool
	// The rest is as of the latest Inspect.
	relations  map[schema.Name]relation
	dependants *graph
}

// New returns the engine of a session.
func New(s *engine.Session) *Engine { return &Engine{s: s} }

func quote(name string) string { return dialect.Postgres.Quote(name) }

func literal(text string) string { return journal.Literal(dialect.Postgres, text) }

// Quote implements engine.Engine.
func (e *Engine) Quote(table schema.Name) string {
	return dialect.Postgres.Quote(cmp.Or(table.Schema, e.schema), table.Table)
}

func (e *Engine) quoteAll(tables []schema.Name) string {
	quoted := make([]string, len(tables))
	for i, t := range tables {
		quoted[i] = e.Quote(t)
	}
	return strings.Join(quoted, ", ")
}

// shortWait starts a transaction whose lock waits queue the application only
// briefly. It is below deadlock_timeout, so that we lose a deadlock and not they.
const shortWait = "SET LOCAL lock_timeout = '250ms'"

// Connect implements engine.Engine.
func (e *Engine) Connect(ctx context.Context) (setup []string, err error) {
	if e.conn, err = e.s.Pool.Conn(ctx); err != nil {
		return nil, err
	}
	e.s.Conn = e.conn
	err = e.conn.QueryRowContext(ctx, `SELECT current_setting('server_version_num')::int >= 140000 AND version() LIKE '%linux%', COALESCE(
		(SELECT n.nspname FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = to_regclass('`+journal.Table+`')),
		current_schema(), '')`).Scan(&e.checksClient, &e.schema)
	if err == nil && e.schema == "" {
		err = errors.New("no schema on the search path exists and may be used: set search_path in the DSN")
	}
	return nil, err
}

// lockKey is "gormflak" in ASCII.
const lockKey = 0x676f726d666c616b

// Lock implements engine.Engine. It holds a transaction of its own open, which
// has no snapshot and so holds nothing else back.
func (e *Engine) Lock(ctx context.Context) error {
	tx, err := e.s.Pool.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err
	}
	var got bool
	var holder int
	err = tx.QueryRowContext(ctx, fmt.Sprintf(`SELECT pg_try_advisory_xact_lock(%d), COALESCE((SELECT MIN(pid) FROM pg_catalog.pg_locks
		WHERE locktype = 'advisory' AND classid = %d AND objid = %d AND database = (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database())), 0)`,
		int64(lockKey), int64(lockKey>>32), int64(lockKey&(1<<32-1)))).Scan(&got, &holder)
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
	engine.Discard(e.conn)
	if e.lock != nil {
		_ = e.lock.Rollback() // a failure ends the connection, and the lock with it
	}
}

// IsLockWait implements engine.Engine.
func (*Engine) IsLockWait(err error) bool {
	return slices.Contains([]string{"55P03", "40P01"}, sqlState(err))
}

// Blockers implements engine.Engine. It shows no statement, which could hold a password.
func (e *Engine) Blockers(ctx context.Context, tables []schema.Name) []string {
	oids := []string{"0"}
	for _, t := range tables {
		oids = append(oids, fmt.Sprint(e.relations[t].oid))
	}
	found, _ := engine.Strings(ctx, e.conn, `SELECT COALESCE(
			'process ' || a.pid || ' of ' || COALESCE(a.usename, 'the server') || COALESCE(' (' || NULLIF(concat_ws(', ', NULLIF(a.application_name, ''), a.state,
				'since ' || date_trunc('second', a.xact_start)), '') || ')', ''),
			'a prepared transaction (see pg_prepared_xacts)')
		FROM (SELECT DISTINCT pid FROM pg_catalog.pg_locks WHERE granted AND relation IN (`+strings.Join(oids, ", ")+`)
			AND database = (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database())) l
		LEFT JOIN pg_catalog.pg_stat_activity a ON a.pid = l.pid ORDER BY a.xact_start LIMIT 5`) // best effort, for a message
	return found
}

// Missing implements engine.Engine.
func (e *Engine) Missing(ctx context.Context, tables []schema.Name) ([]string, error) {
	missing, err := engine.Strings(ctx, e.s.Conn, `
		SELECT 'CREATE on the schema ' || current_schema() WHERE to_regclass($1) IS NULL AND NOT has_schema_privilege(current_schema(), 'CREATE')
		UNION ALL SELECT p || ' on ' || t FROM (VALUES ($1, 'INSERT'), ($1, 'UPDATE'), ($1, 'DELETE'), ('gormflake_space', 'UPDATE')) v (t, p)
			WHERE NOT has_table_privilege(to_regclass(t), p)`, journal.Table)
	for _, t := range tables {
		if rel := e.relations[t]; !rel.owned {
			missing = append(missing, "ownership of "+t.String())
		} else if rel.foreignSequence != "" {
			missing = append(missing, "ownership of the sequence "+rel.foreignSequence)
		}
	}
	return missing, err
}
