// Package sqlite migrates SQLite. Its integers are 64 bits wide already, so no
// table is ever rebuilt.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// Engine is SQLite.
type Engine struct {
	s      *engine.Session
	path   string    // empty in memory
	conn   *sql.Conn // nil where the steps run on the pool
	unlock func()
}

// New returns the engine of a session.
func New(s *engine.Session) *Engine { return &Engine{s: s, unlock: func() {}} }

// Connect implements engine.Engine.
func (e *Engine) Connect(ctx context.Context) ([]string, error) {
	e.s.Conn = e.s.Pool
	err := e.s.Pool.QueryRowContext(ctx, dialect.SQLiteFileQuery).Scan(&e.path)
	e.path, _ = filepath.EvalSymlinks(e.path) // a database in memory may have a name, but has no file
	if e.path == "." {
		e.path = ""
	}
	// A connection of our own would be another database in memory, or the pool's only one.
	if err != nil || e.path == "" || e.s.Pool.Stats().MaxOpenConnections == 1 {
		return nil, err
	}
	if e.conn, err = e.s.Pool.Conn(ctx); err != nil {
		return nil, err
	}
	e.s.Conn = e.conn
	// The wait is short, because a commit that waits for one reader keeps all others out.
	_, err = e.conn.ExecContext(ctx, "PRAGMA busy_timeout = 250")
	return nil, err
}

// Lock holds a transaction on an empty file beside the database. The operating
// system ends that with the process.
func (e *Engine) Lock(ctx context.Context) error {
	if e.path == "" {
		return nil
	}
	path := e.path + "-gormflake-lock"
	// The timeout is in the URI too, because a driver may read the file as it connects.
	db := dialect.OpenBeside(e.s.Pool, dialect.SQLiteURI(path)+"?_busy_timeout=0")
	_, err := db.ExecContext(ctx, "PRAGMA busy_timeout = 0")
	opened, _ := os.Stat(path)
	if err == nil {
		_, err = db.ExecContext(ctx, "PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE")
	}
	locked, _ := os.Stat(path)
	if err == nil && os.SameFile(opened, locked) { // else the last holder has just removed it
		e.unlock = func() {
			_ = os.Remove(path) // an empty file that stays does no harm
			_ = db.Close()
		}
		return nil
	}
	_ = db.Close()
	if err == nil || e.IsLockWait(err) {
		return fmt.Errorf("%w (the process that has %s open)", engine.ErrBusy, path)
	}
	return fmt.Errorf("cannot create %s: the database's folder must be writable: %w", path, err)
}

// CheckLock implements engine.Engine. A lock on a file cannot be lost.
func (*Engine) CheckLock(context.Context) error { return nil }

// Interrupt implements engine.Engine. There is no server.
func (*Engine) Interrupt(context.Context) {}

// Close implements engine.Engine.
func (e *Engine) Close() {
	engine.Discard(e.conn)
	e.unlock()
}

// IsLockWait implements engine.Engine.
func (*Engine) IsLockWait(err error) bool { return dialect.Is(err, dialect.LockTimeout) }

// Blockers implements engine.Engine.
func (e *Engine) Blockers(context.Context, []schema.Name) []string {
	return []string{
		"a connection with an open transaction on " + e.path + " (SQLite does not say whose; fuser or lsof can)",
	}
}

// Quote implements engine.Engine.
func (*Engine) Quote(table schema.Name) string { return dialect.SQLite.Quote(table.Table) }

// Missing implements engine.Engine. It does not open the file, since closing
// that would end this process's locks on it.
func (e *Engine) Missing(context.Context, []schema.Name) ([]string, error) {
	if info, err := os.Stat(e.path); err == nil && info.Mode().Perm()&0o222 == 0 {
		return []string{"write permission on " + e.path}, nil
	}
	return nil, nil
}

// WideType implements engine.Engine.
func (*Engine) WideType(c *schema.Column) string { return c.Type }

// Bounds implements engine.Engine.
func (*Engine) Bounds(string) (lo, hi int64) { return math.MinInt64, math.MaxInt64 }

// TiesWidths implements engine.Engine.
func (*Engine) TiesWidths() bool { return false }

// PlanBlocking implements engine.Engine. No column is narrow, so no plan has a group.
func (*Engine) PlanBlocking(context.Context, *engine.Group) (*engine.Proposal, error) {
	return nil, errors.New("SQLite cannot change a column's type")
}

func guardName(table string) string { return "gormflake_guard_" + table }

// PlanKey implements engine.Engine. Only a rebuild could stop SQLite from filling
// a key, so a trigger stands in for that, and is the fence too.
func (e *Engine) PlanKey(_ context.Context, change engine.KeyChange) (engine.Step, error) {
	key, table := change.Column, change.Column.Table
	step := engine.Step{Atomic: true, Locks: "other writers of the file, for a moment"}
	guard, name := dialect.SQLite.Quote(guardName(table.Name.Table)), dialect.SQLite.Literal(table.Name.Table)
	switch guarded := (change.Guard || change.Fence) && key.Counter != nil; {
	case guarded && !table.Guarded:
		// Before an insert, a key that SQLite has yet to choose reads as -1.
		step.SQL = append(step.SQL,
			fmt.Sprintf("CREATE TRIGGER %s BEFORE INSERT ON %s WHEN NEW.%s = -1 BEGIN SELECT RAISE(ABORT, %s); END",
				guard, e.Quote(table.Name), dialect.SQLite.Quote(key.Name),
				dialect.SQLite.Literal(dialect.FenceMessage+" for "+key.String()+", which takes only snowflakes now")))
	case !guarded && table.Guarded:
		step.SQL = append(step.SQL, "DROP TRIGGER "+guard)
	}
	if change.Next != 0 {
		step.SQL = append(step.SQL,
			"DELETE FROM sqlite_sequence WHERE name = "+name,
			fmt.Sprintf("INSERT INTO sqlite_sequence (name, seq) SELECT %s, MAX(%d, COALESCE(MAX(%s), 0)) FROM %s",
				name, change.Next-1, dialect.SQLite.Quote(key.Name), e.Quote(table.Name)))
	}
	return step, nil
}
