// This example inserts a row with a snowflake key through database/sql, without GORM.
package main

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"log"
	"os"

	_ "github.com/mattn/go-sqlite3"

	"github.com/gormflake/gormflake/lease/sqllease"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/sqlid"
)

func run(ctx context.Context, out io.Writer) error {
	db, err := sql.Open("sqlite3", ":memory:") // or MySQL, MariaDB or PostgreSQL
	if err != nil {
		return err
	}
	defer db.Close()
	if _, err := db.ExecContext(ctx, "CREATE TABLE orders (id BIGINT PRIMARY KEY, item TEXT)"); err != nil {
		return err
	}

	store, err := sqllease.New(ctx, db)
	if err != nil {
		return err
	}
	gen, err := snowflake.New(ctx, store) // one is enough for a process
	if err != nil {
		return err
	}
	defer gen.Close()

	keys, err := sqlid.New(ctx, db, gen)
	if err != nil {
		return err
	}
	defer keys.Close()

	// Between `gormflake migrate prepare` and `switch`, this would return the database's own key.
	id, err := keys.Insert(ctx, db, "orders", sqlid.Row{"item": "green tea"})
	if err != nil {
		return err
	}
	parts, err := gen.Layout().Decode(id)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "order %d was made at %v by worker %d\n", id, parts.Time, parts.Worker)
	return nil
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}
