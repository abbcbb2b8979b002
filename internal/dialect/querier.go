package dialect

import (
	"cmp"
	"context"
	"database/sql"
)

// BasicQuerier is all that may be asked of an application's connection: ent has no QueryRowContext.
type BasicQuerier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// ScanRow reads the first row of a query that has one column. Without a row it returns [sql.ErrNoRows].
func ScanRow[T any](ctx context.Context, db BasicQuerier, into *T, query string, args ...any) error {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	if !rows.Next() {
		return cmp.Or(rows.Err(), sql.ErrNoRows)
	}
	if err := rows.Scan(into); err != nil {
		return err
	}
	return rows.Close() // a commit that fails after the row was sent is reported here
}
