// This example switches a shop with 300,000 auto-increment orders to snowflake
// IDs, while writers place orders and a poller follows them.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"

	"gorm.io/driver/sqlite"
	"gorm.io/gorm"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/snowflake"
)

// The shop's pages get IDs as JavaScript numbers.
var layout = snowflake.JSSafe()

func run(ctx context.Context, out io.Writer) error {
	dir, err := os.MkdirTemp("", "gormflake-example")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	shop, err := openShop(filepath.Join(dir, "shop.db"))
	if err != nil {
		return err
	}
	defer shop.Close()
	migrator, tables := migrate.New(shop.DB), []string{"orders"}

	fmt.Fprintf(out, "A shop has %d orders. Its old code adds more, and a poller reads id > last.\n\n", oldOrders)
	poller, oldCode := shop.keepRunning(shop.poll), shop.keepRunning(shop.oldCode)
	defer poller.stop()
	defer oldCode.stop()
	oldCode.await()

	fmt.Fprintln(out, "1. gormflake migrate prepare --dsn shop.db orders --layout jssafe")
	if err := migrator.Run(ctx, migrate.Request{Action: migrate.Prepare, Tables: tables, Layout: &layout}); err != nil {
		return err
	}

	fmt.Fprintln(out, "2. Deploy db.Use(gormflake.New()). It lies dormant beside the old code.")
	db, err := gorm.Open(sqlite.New(sqlite.Config{Conn: shop.DB}))
	if err != nil {
		return err
	}
	plugin := gormflake.New()
	if err := db.Use(plugin); err != nil {
		return err
	}
	defer plugin.Close()
	newCode := shop.keepRunning(func() error { return shop.newCode(db) })
	defer newCode.stop()
	newCode.await()

	fmt.Fprintln(out, "3. Retire the old code.")
	oldCode.stop()

	fmt.Fprintln(out, "4. gormflake migrate switch --dsn shop.db orders, while the new code goes on.")
	if err := migrator.Run(ctx, migrate.Request{Action: migrate.Switch, Tables: tables}); err != nil {
		return err
	}
	newCode.await()
	newCode.stop()
	poller.await()
	poller.stop()
	return shop.report(out)
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}
