package pgcatalog

import (
	"context"
	"database/sql"
	"reflect"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/engine"
)

// Conn is a connection without the time limits that a role, a database or the server sets for the application.
// Those would end a copy, an index build or a pause, and at the same point on every try.
type Conn struct {
	*sql.Conn
	// limits are the settings that the server has, and pooled means that the session is not ours to change.
	limits []string
	pooled bool
}

// Open takes a connection from the pool. Hand it to engine.Discard afterwards.
func Open(ctx context.Context, pool *sql.DB) (c Conn, err error) {
	if c.Conn, err = pool.Conn(ctx); err != nil {
		return c, err
	}
	var process uint64
	var limits List[string]
	err = c.QueryRowContext(ctx, `SELECT pg_backend_pid(), json_agg(name)::text
		FROM unnest(ARRAY['transaction_timeout', 'statement_timeout', 'idle_session_timeout']) name
		WHERE current_setting(name, true) IS NOT NULL`).Scan(&process, &limits)
	if err != nil {
		return c, err
	}
	if c.limits, c.pooled = limits, process != announcedProcess(c.Conn); !c.pooled {
		_, err = c.ExecContext(ctx, c.liftSQL("SESSION"))
	}
	return c, err
}

// announcedProcess returns the process ID that came with the login, which a pooler makes up,
// or 0 if the driver does not tell. It calls pgx by name, so that the package compiles no driver.
func announcedProcess(conn *sql.Conn) (process uint64) {
	_ = conn.Raw(func(driverConn any) error { // a closed connection fails at its next use
		call := func(method reflect.Value) reflect.Value {
			if !method.IsValid() || method.Type().NumIn() != 0 || method.Type().NumOut() != 1 {
				return reflect.ValueOf(false) // which has no methods either
			}
			return method.Call(nil)[0]
		}
		v := call(reflect.ValueOf(driverConn).MethodByName("Conn"))
		v = call(v.MethodByName("PgConn"))
		if v = call(v.MethodByName("PID")); v.CanUint() {
			process = v.Uint()
		}
		return nil
	})
	return process
}

func (c Conn) liftSQL(scope string) string {
	var statements []string
	for _, name := range c.limits {
		statements = append(statements, "SET "+scope+" "+name+" = 0")
	}
	return strings.Join(statements, "; ")
}

// BeginTx implements engine.Conn.
func (c Conn) BeginTx(ctx context.Context, options *sql.TxOptions) (*sql.Tx, error) {
	if c.pooled {
		return c.BeginOn(ctx, c.Conn, options)
	}
	return c.Conn.BeginTx(ctx, options)
}

// BeginOn begins a transaction without those limits on any connection to the same server.
func (c Conn) BeginOn(ctx context.Context, on engine.Conn, options *sql.TxOptions) (*sql.Tx, error) {
	tx, err := on.BeginTx(ctx, options)
	if err != nil {
		return nil, err
	}
	if _, err := tx.ExecContext(ctx, c.liftSQL("LOCAL")); err != nil {
		_ = tx.Rollback() // the first error is the one that matters
		return nil, err
	}
	return tx, nil
}
