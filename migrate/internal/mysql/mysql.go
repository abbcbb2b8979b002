// Package mysql migrates MySQL and MariaDB.
package mysql

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// Engine is MySQL or MariaDB.
type Engine struct {
	s        *engine.Session
	conn     *sql.Conn
	id       int64 // the connection's, on the server
	database string
	// definitions caches SHOW CREATE TABLE until the next Inspect.
	definitions map[schema.Name]*definition
	// rehearsed holds the columns that Rehearse has accepted since.
	rehearsed map[*schema.Column]bool
	grants    grants // read once
}

// New returns the engine of a session.
func New(s *engine.Session) *Engine { return &Engine{s: s} }

func quote(name string) string { return dialect.MySQL.Quote(name) }

func literal(text string) string { return journal.Literal(dialect.MySQL, text) }

// Quote implements engine.Engine.
func (*Engine) Quote(table schema.Name) string { return dialect.MySQL.Quote(table.Schema, table.Table) }

// setup makes a table copy keep ID 0 and odd dates, and fail rather than cut a
// value. A statement that waits for a table lock queues all others, so it waits briefly.
// MySQL 8.4 would not add back a foreign key to an index that is not unique, as older versions made them.
func (e *Engine) setup() []string {
	own := "information_schema_stats_expiry = 0 /*!80400 , restrict_fk_on_non_standard_key = OFF */"
	if e.s.Dialect == dialect.MariaDB {
		own = "system_versioning_alter_history = KEEP, max_statement_time = 0"
	}
	return []string{
		"SET NAMES utf8mb4",
		"SET SESSION sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION', " +
			"lock_wait_timeout = 1, autocommit = 1, sql_quote_show_create = 1, " + own,
	}
}

// longIdle lets a session keep its lock while other shards are migrated.
const longIdle = "wait_timeout = 604800"

// open returns a connection like the session's own. End it with engine.Discard.
func (e *Engine) open(ctx context.Context) (*sql.Conn, error) {
	conn, err := e.s.Pool.Conn(ctx)
	if err != nil {
		return nil, err
	}
	for _, statement := range append(e.setup(), "SET SESSION "+longIdle+", sql_select_limit = 18446744073709551615, sql_big_selects = 1") {
		if _, err := conn.ExecContext(ctx, statement); err != nil {
			engine.Discard(conn)
			return nil, err
		}
	}
	return conn, nil
}

// Connect implements engine.Engine.
func (e *Engine) Connect(ctx context.Context) (setup []string, err error) {
	if e.conn, err = e.open(ctx); err != nil {
		return nil, err
	}
	e.s.Conn = e.conn
	err = e.conn.QueryRowContext(ctx, "SELECT CONNECTION_ID(), COALESCE(DATABASE(), '')").Scan(&e.id, &e.database)
	if err == nil && e.database == "" {
		err = errors.New("the connection has no database: name one in the DSN")
	}
	return e.setup(), err
}

func (e *Engine) lockName() string {
	return fmt.Sprintf("'gormflake:%.16x'", sha256.Sum256([]byte(e.database)))
}

// Lock implements engine.Engine. The lock is on the connection that runs the
// steps, so it lasts while the server still runs a statement of a dead process.
func (e *Engine) Lock(ctx context.Context) error {
	var got, holder sql.NullInt64
	err := e.conn.QueryRowContext(ctx, fmt.Sprintf("SELECT GET_LOCK(%s, 0), IS_USED_LOCK(%[1]s)", e.lockName())).Scan(&got, &holder)
	if err == nil && got.Int64 != 1 {
		return fmt.Errorf("%w (connection %d)", engine.ErrBusy, holder.Int64)
	}
	return err
}

// CheckLock implements engine.Engine. The lock cannot end before the connection.
func (*Engine) CheckLock(context.Context) error { return nil }

// Interrupt implements engine.Engine.
func (e *Engine) Interrupt(ctx context.Context) {
	_, _ = e.s.Pool.ExecContext(ctx, fmt.Sprintf("KILL %d", e.id)) // it fails if the connection has ended
}

// Close implements engine.Engine.
func (e *Engine) Close() { engine.Discard(e.conn) }

// lockWait matches the codes of a timeout and a deadlock. The driver's error
// type has no method that gives them.
var lockWait = regexp.MustCompile(`\bError (1205|1213)\b`)

// IsLockWait implements engine.Engine.
func (*Engine) IsLockWait(err error) bool {
	return errors.Is(err, errGaveWay) || lockWait.MatchString(err.Error())
}

// Blockers implements engine.Engine. Where the server does not say who holds a
// table, it falls back on the oldest transactions, and then the oldest sessions.
// It shows no statement, which could hold a password.
func (e *Engine) Blockers(ctx context.Context, tables []schema.Name) []string {
	names := []string{"('', '')"}
	for _, t := range tables {
		names = append(names, "("+literal(cmp.Or(t.Schema, e.database))+", "+literal(t.Table)+")")
	}
	const who = "SELECT CONCAT('connection ', p.id, ' of ', p.user, '@', p.host, "
	const others = " p.id <> CONNECTION_ID() "
	for _, query := range []string{
		who + `' (', p.command, ' for ', p.time, ' s)') FROM information_schema.processlist p WHERE` + others + `AND p.id IN (
			SELECT t.processlist_id FROM performance_schema.metadata_locks l JOIN performance_schema.threads t ON t.thread_id = l.owner_thread_id
			WHERE l.lock_status = 'GRANTED' AND (l.object_schema, l.object_name) IN (` + strings.Join(names, ", ") + `)) ORDER BY p.time DESC LIMIT 5`,
		who + `' (probably: in a transaction since ', x.trx_started, ')') FROM information_schema.processlist p
			JOIN information_schema.innodb_trx x ON x.trx_mysql_thread_id = p.id WHERE` + others + `ORDER BY p.db = DATABASE() DESC, x.trx_started LIMIT 3`,
		who + `' (possibly: ', p.command, ' for ', p.time, ' s)') FROM information_schema.processlist p
			WHERE` + others + `AND p.db = DATABASE() ORDER BY p.time DESC LIMIT 5`,
	} {
		if found, _ := engine.Strings(ctx, e.conn, query); len(found) > 0 { // each needs other privileges
			return found
		}
	}
	return nil
}
