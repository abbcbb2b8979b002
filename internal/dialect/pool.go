package dialect

import (
	"context"
	"database/sql"
	"fmt"
)

// Pool runs statements on connections of its own, so that a read reaches the
// primary and a write is committed when it returns.
type Pool struct {
	DB     *sql.DB
	Engine Engine
	// ManualCommit is set if the DSN or the server turned autocommit off.
	ManualCommit bool
}

// NewPool asks the database what it is.
func NewPool(ctx context.Context, db *sql.DB) (*Pool, error) {
	engine, err := Detect(ctx, db)
	if err != nil {
		return nil, err
	}
	p := &Pool{DB: db, Engine: engine}
	if engine.MySQLFamily() {
		if err := db.QueryRowContext(ctx, "SELECT @@autocommit = 0").Scan(&p.ManualCommit); err != nil {
			return nil, fmt.Errorf("cannot query the database: %w", err)
		}
	}
	return p, nil
}

// Read runs f in a transaction, which proxies that split reads from writes
// send to the primary.
func (p *Pool) Read(ctx context.Context, f func(Querier) error) error {
	if p.Engine == SQLite {
		return f(p.DB) // BEGIN may be set to take the write lock
	}
	return p.transact(ctx, f)
}

// Write runs one statement and returns how many rows it changed. It opens a
// transaction only if it must, because a frozen process would keep its locks.
func (p *Pool) Write(ctx context.Context, statement string, args ...any) (changed int64, err error) {
	write := func(q Querier) error {
		result, err := q.ExecContext(ctx, statement, args...)
		if err == nil {
			changed, err = result.RowsAffected()
		}
		return err
	}
	if p.ManualCommit {
		err = p.transact(ctx, write)
	} else {
		err = write(p.DB)
	}
	return changed, err
}

func (p *Pool) transact(ctx context.Context, f func(Querier) error) error {
	tx, err := p.DB.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := f(tx); err != nil {
		_ = tx.Rollback() // f's error is the one that matters
		return err
	}
	return tx.Commit()
}
