package sqlid_test

import (
	"context"
	"database/sql"
	"fmt"

	_ "github.com/mattn/go-sqlite3"

	"github.com/gormflake/gormflake/lease/sqllease"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/sqlid"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func Example() {
	ctx := context.Background()
	db, err := sql.Open("sqlite3", ":memory:") // or MySQL, MariaDB or PostgreSQL
	check(err)
	defer db.Close()
	_, err = db.ExecContext(ctx, "CREATE TABLE orders (id BIGINT PRIMARY KEY, item TEXT)")
	check(err)

	store, err := sqllease.New(ctx, db)
	check(err)
	gen, err := snowflake.New(ctx, store)
	check(err)
	defer gen.Close()
	keys, err := sqlid.New(ctx, db, gen)
	check(err)
	defer keys.Close()

	id, err := keys.Insert(ctx, db, "orders", sqlid.Row{"item": "green tea"}) // or a *sql.Tx in place of db
	check(err)
	var item string
	check(db.QueryRowContext(ctx, "SELECT item FROM orders WHERE id = ?", id).Scan(&item))
	fmt.Println(item)
	// Output: green tea
}
