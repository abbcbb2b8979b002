// Package lock owns a migration's connections to MySQL or MariaDB and the locks that they take: the
// named lock that keeps other migrations out, and the metadata locks of tables that are in use.
// It runs its callers' statements, and makes no lasting change of its own.
package lock

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/gormflake/gormflake/internal/await"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
)

// LongWaitTimeout lets an idle session keep its named lock while other shards are migrated.
const LongWaitTimeout = "SET SESSION wait_timeout = 604800"

// Locker is a session with its connections. It has the methods of engine.Engine that concern those.
type Locker struct {
	// changingCounter forbids a KILL. On MySQL one that comes late in an ALTER of the counter leaves that at the
	// column's highest value, which the next insert would store. Such an ALTER ends by itself within a second.
	changingCounter bool
	// sees is the answer of SeesTransactions, once it has been asked.
	sees *bool
	*engine.Session
	// Database is the connection's default database.
	Database string
	// main runs the steps. monitor is open during WithMonitor.
	main, monitor Connection
	holdsTables   bool
	series        series
	// showsLocks means that performance_schema.metadata_locks is safe to read. Before MySQL 8.0.26,
	// a read during DDL on a table with a foreign key or a CHECK can crash the server (bug 103532).
	showsLocks bool
}

// Connection is a connection with its ID on the server.
type Connection struct {
	*sql.Conn
	id int64
}

// OnMariaDB reports whether the server is MariaDB rather than MySQL.
func (l *Locker) OnMariaDB() bool { return l.Dialect == dialect.MariaDB }

// Setup returns the settings of every connection. They make a table copy keep ID 0 and invalid dates,
// and fail rather than cut a value. The lock wait is short, because other statements queue behind it.
func (l *Locker) Setup() []string {
	// By default MySQL 8.4 would not add back a foreign key to an index that is not unique.
	own := "information_schema_stats_expiry = 0 /*!80400 , restrict_fk_on_non_standard_key = OFF */"
	if l.OnMariaDB() {
		own = "system_versioning_alter_history = KEEP, max_statement_time = 0"
	}
	return []string{
		"SET NAMES utf8mb4",
		"SET SESSION sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES," +
			"NO_ENGINE_SUBSTITUTION', lock_wait_timeout = 1, autocommit = 1, sql_quote_show_create = 1, " + own,
	}
}

// Open returns a connection with the settings of Setup. End it with engine.Discard.
func (l *Locker) Open(ctx context.Context) (c Connection, err error) {
	if c, found := l.series.reuse(ctx); found {
		return c, nil
	}
	c.Conn, err = l.Pool.Conn(ctx)
	const noLimits = LongWaitTimeout + ", sql_select_limit = 18446744073709551615, sql_big_selects = 1"
	for _, statement := range append(l.Setup(), noLimits) {
		if err == nil {
			_, err = c.ExecContext(ctx, statement)
		}
	}
	if err == nil {
		err = c.QueryRowContext(ctx, "SELECT CONNECTION_ID()").Scan(&c.id)
	}
	if err != nil {
		engine.Discard(c.Conn)
	}
	return c, err
}

// Connect implements engine.Engine.
func (l *Locker) Connect(ctx context.Context) (setup []string, err error) {
	c, err := l.Open(ctx)
	if err != nil {
		return nil, err
	}
	l.main, l.Conn = c, c.Conn
	err = c.QueryRowContext(ctx, "SELECT COALESCE(DATABASE(), ''), 0 /*!80026 + 1 */ /*M! + 1 */").
		Scan(&l.Database, &l.showsLocks)
	if err == nil && l.Database == "" {
		err = errors.New("the connection has no database: name one in the DSN")
	}
	return l.Setup(), err
}

// Reconnect replaces a connection that was lost, and takes the named lock again. It keeps one
// that works, because the table locks of that one still keep writers out.
func (l *Locker) Reconnect(ctx context.Context) error {
	if l.main.PingContext(ctx) == nil {
		return nil
	}
	l.Interrupt(ctx)
	l.Close()
	_, err := l.Connect(ctx)
	for err == nil && l.Lock(ctx) != nil {
		err = await.Sleep(ctx, 50*time.Millisecond)
	}
	return err
}

// Name returns the name of a lock on the subject, as a literal that is short enough for GET_LOCK.
func Name(subject string) string {
	return fmt.Sprintf("'gormflake:%.16x'", sha256.Sum256([]byte(subject)))
}

// Lock implements engine.Engine. The lock is on the connection that runs the
// steps, so it lasts while the server still runs a statement of a dead process.
func (l *Locker) Lock(ctx context.Context) error {
	var got, holder sql.NullInt64
	query := fmt.Sprintf("SELECT GET_LOCK(%s, 0), IS_USED_LOCK(%[1]s)", Name(l.Database))
	err := l.main.QueryRowContext(ctx, query).Scan(&got, &holder)
	if err == nil && got.Int64 != 1 {
		return fmt.Errorf("%w (connection %d)", engine.ErrBusy, holder.Int64)
	}
	return err
}

// CheckLock implements engine.Engine. The lock cannot end before the connection.
func (*Locker) CheckLock(context.Context) error { return nil }

// Interrupt implements engine.Engine.
func (l *Locker) Interrupt(ctx context.Context) {
	if l.changingCounter {
		return
	}
	_, _ = l.Pool.ExecContext(ctx, fmt.Sprintf("KILL %d", l.main.id)) // it fails if the connection has ended
}

// Close implements engine.Engine.
func (l *Locker) Close() {
	for _, c := range append(l.series.kept, l.main) {
		engine.Discard(c.Conn)
	}
	l.series = series{}
}

// IsLockWait implements engine.Engine.
func (*Locker) IsLockWait(err error) bool {
	return errors.Is(err, ErrBackedOff) || dialect.Is(err, dialect.LockTimeout, dialect.Deadlock)
}

// ExecTransient runs statements whose effect ends with the connection, and which so need no checkpoint.
func (l *Locker) ExecTransient(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := l.Conn.ExecContext(ctx, statement); err != nil {
			return fmt.Errorf("%w (in: %s)", err, engine.Abridge(statement))
		}
	}
	return nil
}
