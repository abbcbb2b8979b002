package migrate_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"

	"github.com/gormflake/gormflake/migrate"
)

func Example() {
	ctx := context.Background()
	db, err := sql.Open("sqlite3", ":memory:")
	if err != nil {
		log.Fatal(err)
	}
	db.SetMaxOpenConns(1)
	if _, err := db.Exec("CREATE TABLE orders (id INTEGER PRIMARY KEY AUTOINCREMENT); INSERT INTO orders VALUES (41)"); err != nil {
		log.Fatal(err)
	}

	m := migrate.New(db)
	plan, err := m.Plan(ctx, migrate.Request{Tables: []string{"orders"}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(plan.Steps[len(plan.Steps)-1].Summary)
	if err := m.Apply(ctx, plan); err != nil {
		log.Fatal(err)
	}
	status, err := m.Status(ctx, "orders")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(status[0].Stage, status[0].Highest)
	// Output:
	// Move the counter of orders into the legacy band, to 9000000000000000000
	// enabled 41
}
