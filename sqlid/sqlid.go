// Package sqlid inserts rows with snowflake keys through database/sql, as the plugin does through GORM.
//
// While a table is prepared (gormflake migrate prepare), its keys are left to the database.
// From gormflake migrate switch on they come from the generator, with no restart and no failed
// insert. A table that was never migrated gets snowflakes at once.
package sqlid

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/tablestate"
	"github.com/gormflake/gormflake/snowflake"
)

// Querier is a *sql.DB, a *sql.Tx or a *sql.Conn, or a type that embeds one, as those of sqlx do.
type Querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// Row holds a row's values, other than its key, by the names of their columns.
// The names are quoted, and the values are sent as arguments.
type Row map[string]any

// Keys gives keys to the new rows of one database. It is safe for concurrent use.
type Keys struct {
	engine    dialect.Engine
	generator *snowflake.Generator
	database  *tablestate.Database
	tables    sync.Map // name to *table, once it has passed its check
}

// New joins db to the ID space of gen, which may lease from db or from another store.
// ctx covers the start only.
func New(ctx context.Context, db *sql.DB, gen *snowflake.Generator) (*Keys, error) {
	if db == nil || gen == nil {
		return nil, errors.New("sqlid: New needs a database from sql.Open and a generator from snowflake.New")
	}
	ctx, cancel := context.WithTimeout(ctx, tablestate.JoinTimeout)
	defer cancel()
	engine, err := dialect.Detect(ctx, db)
	if err == nil {
		err = tablestate.Join(ctx, gen, db)
	}
	if err != nil {
		return nil, fmt.Errorf("sqlid: %w", err)
	}
	k := &Keys{engine: engine, generator: gen, database: tablestate.NewDatabase(db, gen)}
	k.database.Start(ctx, db, engine)
	return k, nil
}

// Insert stores a row in a table, named as TABLE or SCHEMA.TABLE, and returns the key that it was
// stored under. The table's primary key must be one 64-bit integer. Every statement runs on q,
// which must lead to the database that [New] was given. A table's stage is remembered by its name, so
// reach another schema by naming it, and not with USE or search_path. An error wraps the driver's.
func (k *Keys) Insert(ctx context.Context, q Querier, table string, row Row) (int64, error) {
	var id int64
	t, err := k.open(ctx, q, table)
	if err == nil {
		id, err = t.insert(ctx, k.on(q, table), row)
	}
	if err != nil {
		return 0, fmt.Errorf("sqlid: cannot insert into %s: %w", table, err)
	}
	return id, nil
}

// Close stops telling a migration which rows are this process's. Call it before the generator's Close.
func (k *Keys) Close() { k.database.Close() }
