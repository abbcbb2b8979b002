package catalog

import (
	"context"
	"database/sql"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
)

// HoldDefaults reports whether a column of a PostgreSQL table has the default that switch gives to a key.
// The answer holds until the transaction ends, because planning an INSERT takes that statement's lock. Unlike the
// catalog's tables, a plan shows the present whatever the snapshot, and needs no right but that to insert.
func (t Table) HoldDefaults(ctx context.Context) (switched bool, err error) {
	plan, err := t.query(ctx, "EXPLAIN (VERBOSE, COSTS OFF) INSERT INTO "+t.SQL+" DEFAULT VALUES")
	callsKeyFunction := func(line map[string]string) bool {
		return strings.Contains(line["query plan"], dialect.KeyFunction+"(")
	}
	return slices.ContainsFunc(plan, callsKeyFunction), err
}

// MayBeInTransaction asks the server if the handle's type does not tell. Only PostgreSQL's answer is certain.
func (t Table) MayBeInTransaction(ctx context.Context) bool {
	_, pool := t.DB.(*sql.DB)
	_, transaction := t.DB.(interface{ Commit() error })
	if pool || transaction || t.Engine != dialect.Postgres {
		return !pool
	}
	_, err := t.DB.ExecContext(ctx, "LOCK TABLE "+t.SQL+" IN ROW EXCLUSIVE MODE")
	return !dialect.Is(err, dialect.NoTransaction) // the next statement reports any other failure
}
