package create

import (
	"context"
	"database/sql"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
)

// sender stands in for the statement's connection, from the building of an intercepted INSERT to
// its sending. So the result is dealt with inside GORM's step, where no other plugin can look.
type sender struct {
	gorm.ConnPool
	in *insert
}

// reported is the result as GORM gets it.
type reported struct {
	sql.Result       // nil after RETURNING
	rows       int64 // the rows that were affected
	hidesID    bool  // GORM must not write the last insert ID to the rows
}

func (r reported) RowsAffected() (int64, error) { return r.rows, nil }

func (r reported) LastInsertId() (int64, error) {
	if r.hidesID {
		return 0, nil
	}
	return r.Result.LastInsertId()
}

// takeOverSending makes GORM hand the INSERT to a sender. Once RETURNING is written
// it is taken off the statement, because GORM would otherwise scan the rows itself.
func (in *insert) takeOverSending() {
	stmt := in.stmt
	if stmt.DryRun {
		return
	}
	stmt.ConnPool = sender{stmt.ConnPool, in}
	if in.returning == nil {
		return
	}
	returning := stmt.Clauses["RETURNING"]
	build := returning.Builder
	returning.Builder = func(c clause.Clause, builder clause.Builder) {
		c.Builder = build
		c.Build(builder)
		delete(stmt.Clauses, "RETURNING")
	}
	stmt.Clauses["RETURNING"] = returning
}

// ExecContext sends the INSERT, and gives the rows their stored IDs.
func (s sender) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	in, db := s.in, s.in.db
	in.stmt.ConnPool = s.ConnPool
	if in.returning != nil {
		returned, err := s.QueryContext(ctx, query, args...) //nolint:rowserrcheck // gorm.Scan checks it
		if err == nil {
			gorm.Scan(returned, db, 0)
			err = returned.Close()
		}
		in.collectReturned()
		if err != nil {
			return nil, err
		}
	} else {
		result, err := s.ConnPool.ExecContext(ctx, query, args...)
		if err != nil {
			return nil, err
		}
		in.result = result
		db.RowsAffected, _ = result.RowsAffected()
		if len(in.left) > 0 && db.RowsAffected > 0 {
			in.lastInsertID, _ = result.LastInsertId() // without it the keys stay empty
		}
	}
	if len(in.left) == 0 || !in.ignoredAll() { // which may mean that the fence stands
		in.resolveOnce()
	}
	hidesID := in.result == nil || in.Fields[0].IsKey() // GORM would give a skipped row the ID of another
	return reported{in.result, db.RowsAffected, hidesID}, nil
}

// QueryContext sends an INSERT whose rows will be scanned, and points the statement at scratch for that.
func (s sender) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	s.in.stmt.ConnPool = s.ConnPool
	s.in.redirectResult()
	return s.ConnPool.QueryContext(ctx, query, args...)
}
