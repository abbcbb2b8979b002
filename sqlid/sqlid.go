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
	on := k.on(q, table)
	t, err := k.open(ctx, on)
	if err != nil {
		return 0, cannotInsert(table, err)
	}
	insert, err := t.rowInsert(ctx, on, row)
	if err != nil {
		return 0, cannotInsert(table, err)
	}
	return t.insert(ctx, on, 0, statement{run: insert, plain: true})
}

// InsertFunc stores one row under the key id, or leaves the key to the database if id is zero.
// It returns the key that the row was stored under, which after an upsert need not be id, or zero
// if it stored no row. It should return that key even if something after the INSERT failed.
type InsertFunc func(id int64) (stored int64, err error)

// InsertWith is [Keys.Insert] for a row that another library writes, such as bun or ent.
// insert must run one INSERT into the table, on q. If the switch has just closed the table's
// counter, that INSERT stores nothing, and insert is called a second time, with a snowflake.
//
// An error wraps that of insert. If insert returns neither a key nor an error, as after an INSERT
// that ignored a conflict, the error wraps [sql.ErrNoRows].
func (k *Keys) InsertWith(ctx context.Context, q Querier, table string, insert InsertFunc) (int64, error) {
	on := k.on(q, table)
	t, err := k.open(ctx, on)
	if err != nil {
		return 0, cannotInsert(table, err)
	}
	return t.insert(ctx, on, 0, statement{run: insert})
}

func cannotInsert(table string, err error) error {
	return fmt.Errorf("sqlid: cannot insert into %s: %w", table, err)
}

// Close stops telling a migration which rows are this process's. Call it before the generator's Close.
func (k *Keys) Close() { k.database.Close() }
