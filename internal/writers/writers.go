// Package writers finds out which of a prepared table's new rows came through gormflake.
//
// No server records who inserted a row, so the processes are asked. Each one that
// leaves keys to the database remembers the last few seconds' IDs, and looks at the
// table gormflake_writers once a second. A migration that has seen new rows puts a
// question there, and the processes answer with their IDs. Nothing is written
// while nobody asks, apart from one last answer when a process closes.
package writers

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/dialect"
)

// Table holds the latest question, under the empty process name, and the answers.
const Table = "gormflake_writers"

// pollEvery is how often a process looks for a question.
const pollEvery = time.Second

// inserts is what one process has lately inserted into one table.
type inserts struct {
	IDs []int64 `json:"ids"`
	// Unknown counts further rows, whose IDs the process did not learn or could not keep.
	Unknown int `json:"unknown"`
}

// tableKey makes a model's spelling of a table's name and the catalog's the same.
func tableKey(name string) string { return strings.ToLower(name[strings.LastIndex(name, ".")+1:]) }

// board is the table in one database. SQLite's is in the file of the leases,
// because a background statement on the main file can fail the application's commit.
type board struct {
	*dialect.Pool
	schema string
	beside bool
}

// openBoard returns nil for a database in memory, and for a missing file of leases unless create is set.
func openBoard(ctx context.Context, db *sql.DB, create bool) (*board, error) {
	pool, err := dialect.NewPool(ctx, db)
	if err != nil {
		return nil, err
	}
	if !pool.Engine.Storage().Embedded {
		schema, err := pool.Locate(ctx, Table, true)
		return &board{Pool: pool, schema: schema}, err
	}
	var path string
	if err := db.QueryRowContext(ctx, dialect.SQLiteFileQuery).Scan(&path); err != nil || path == "" {
		return nil, err
	}
	path, err = filepath.EvalSymlinks(path)
	if err == nil && !create {
		_, err = os.Stat(dialect.SQLiteSideFile(path))
	}
	if err != nil {
		return nil, nil //nolint:nilerr // a database in memory may have a name, and has no file
	}
	pool.DB = dialect.OpenBeside(db, dialect.SQLiteURI(dialect.SQLiteSideFile(path)))
	b := &board{Pool: pool, beside: true}
	if _, err := b.DB.ExecContext(ctx, "PRAGMA busy_timeout = 1000"); err != nil {
		b.close()
		return nil, err
	}
	return b, nil
}

func (b *board) close() {
	if b != nil && b.beside {
		_ = b.DB.Close() // every write was committed
	}
}

// exists is false on Vitess before a prepare, since a sequence gives keys there even without one.
func (b *board) exists(ctx context.Context) bool {
	if !b.Vitess {
		return true
	}
	found, _ := b.HasTable(ctx, b.schema, Table)
	return found
}

func (b *board) name() string { return b.Engine.Quote(b.schema, Table) }

func (b *board) row(process string) dialect.Rows {
	return dialect.Rows{Table: b.name(), Clause: "WHERE process = " + b.Engine.Literal(process)}
}

// question returns the number of the latest question, which is 0 before the first.
func (b *board) question(ctx context.Context) (n int64, err error) {
	err = b.ReadRows(ctx, b.row(""), func(q dialect.Querier) error {
		query := "SELECT COALESCE(MAX(question), 0) FROM " + b.name() + " WHERE process = ''"
		return q.QueryRowContext(ctx, query).Scan(&n)
	})
	return n, err
}

// put stores a row. Unlike REPLACE, this needs no privilege to delete.
func (b *board) put(ctx context.Context, process string, worker int, question int64, detail string) error {
	storage := b.Engine.Storage()
	insert := "(worker, question, detail, process) VALUES (?, ?, ?, ?)" + storage.DoNothing
	update := "SET worker = ?, question = ?, detail = ? WHERE process = ?"
	values := []any{worker, question, detail, process}
	row := b.row(process)
	added, err := b.WriteRows(ctx, storage.InsertIgnore, row, insert, values...)
	if err == nil && added == 0 {
		_, err = b.WriteRows(ctx, "UPDATE", row, update, values...)
	}
	return err
}

// Exists reports whether a database has the table, or needs none.
func Exists(ctx context.Context, db *sql.DB) (bool, error) {
	b, err := openBoard(ctx, db, false)
	if err != nil {
		return false, err
	}
	if b == nil {
		var path string
		err := db.QueryRowContext(ctx, dialect.SQLiteFileQuery).Scan(&path)
		_, noFile := os.Stat(path)
		return noFile != nil, err
	}
	defer b.close()
	return b.HasTable(ctx, b.schema, Table)
}

// Create creates the table, unless it exists.
func Create(ctx context.Context, db *sql.DB) error {
	b, err := openBoard(ctx, db, true)
	if b == nil || err != nil {
		return err
	}
	defer b.close()
	_, err = b.Write(ctx, Define(b.Engine, b.schema).Create(b.Engine))
	return err
}

// Define returns the table's definition.
func Define(engine dialect.Engine, schema string) dialect.NewTable {
	text, options := engine.ExactText()
	return dialect.NewTable{Schema: schema, Name: Table, Definition: fmt.Sprintf("(process VARCHAR(64) NOT NULL "+
		"PRIMARY KEY, worker INTEGER NOT NULL, question BIGINT NOT NULL, detail %s NOT NULL)%s", text, options)}
}
