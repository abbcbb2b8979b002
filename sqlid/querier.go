package sqlid

import (
	"context"
	"database/sql"
	"reflect"
)

// Querier is a *sql.DB, a *sql.Tx or a *sql.Conn, or its counterpart in sqlx or bun.
// With ent's feature sql/execquery, it is also a client, a transaction or a mutation of ent.
type Querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// unwrapBun returns the handle that a DB, Tx or Conn of bun embeds, because bun writes arguments into
// the SQL itself and drops those of $1. Other wrappers are kept, since they may be what picks the transaction.
func unwrapBun(q Querier) Querier {
	v := reflect.Indirect(reflect.ValueOf(q))
	if v.Kind() != reflect.Struct || v.Type().PkgPath() != "github.com/uptrace/bun" {
		return q
	}
	handle := v.FieldByName(v.Type().Name())
	if !handle.IsValid() {
		return q
	}
	return handle.Interface().(Querier)
}
