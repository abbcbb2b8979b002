// This example moves a shop with 300,000 auto-increment orders onto snowflake
// IDs, and then lets its old code and its new code insert side by side.
package main

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"
	"gorm.io/driver/sqlite"
	"gorm.io/gorm"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/migrate"
)

const (
	oldOrders   = 300_000
	eachInserts = 1000
)

// Order is the new code's model. Its SnowflakeID key is all that marks it.
type Order struct {
	ID     gormflake.SnowflakeID
	Writer string
	Items  []Item
}

// Item keeps its auto-increment key, and refers to an order.
type Item struct {
	ID      int64
	OrderID gormflake.SnowflakeID
	Product string
}

// oldCode inserts as it always has, and lets the database choose the ID.
func oldCode(db *sql.DB) error {
	result, err := db.Exec("INSERT INTO orders (writer) VALUES ('old code')")
	if err != nil {
		return err
	}
	id, err := result.LastInsertId()
	if err == nil {
		_, err = db.Exec("INSERT INTO items (order_id, product) VALUES (?, 'black tea')", id)
	}
	return err
}

// newCode gets its ID from the plugin.
func newCode(db *gorm.DB) error {
	return db.Create(&Order{Writer: "new code", Items: []Item{{Product: "green tea"}}}).Error
}

func run(ctx context.Context, out io.Writer) error {
	dir, err := os.MkdirTemp("", "gormflake-example")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	pool, err := openShop(filepath.Join(dir, "shop.db"))
	if err != nil {
		return err
	}
	defer pool.Close()
	fmt.Fprintln(out, "Before: a shop whose orders have an auto-increment key")
	before, err := printOrders(out, pool)
	if err != nil {
		return err
	}

	start := time.Now()
	if err := migrate.New(pool).Run(ctx, migrate.Request{Tables: []string{"orders"}}); err != nil {
		return err
	}
	fmt.Fprintf(out, "1. Migrated in %s, as `gormflake migrate apply --dsn shop.db orders` does.\n",
		time.Since(start).Round(time.Millisecond))

	db, err := gorm.Open(sqlite.New(sqlite.Config{Conn: pool}))
	if err != nil {
		return err
	}
	plugin := gormflake.New()
	if err := db.Use(plugin); err != nil {
		return err
	}
	defer plugin.Close()
	fmt.Fprintln(out, "2. Added one line to the new code: db.Use(gormflake.New())")

	if err := sideBySide(func() error { return oldCode(pool) }, func() error { return newCode(db) }); err != nil {
		return err
	}
	fmt.Fprintf(out, "3. Old code and new code inserted %d orders each, at the same time.\n\nAfter\n", eachInserts)
	after, err := printOrders(out, pool)
	if err != nil {
		return err
	}
	return check(out, pool, before, after)
}

func sideBySide(inserts ...func() error) error {
	var writers errgroup.Group
	for _, insert := range inserts {
		writers.Go(func() (err error) {
			for n := 0; n < eachInserts && err == nil; n++ {
				err = insert()
			}
			return err
		})
	}
	return writers.Wait()
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}
