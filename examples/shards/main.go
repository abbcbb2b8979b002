// This example grows one database of orders into several, routed by customer, and finds
// each order again from its ID alone. It uses four SQLite files in a temporary folder, or
// the 2, 4, 8 or 16 empty MySQL databases that its arguments name:
//
//	go run ./examples/shards 'user:pass@tcp(host)/shop0' 'user:pass@tcp(host)/shop1'
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"

	"gorm.io/driver/mysql"
	"gorm.io/driver/sqlite"
	"gorm.io/gorm"

	"github.com/gormflake/gormflake"
)

var customers = []gormflake.SnowflakeID{101, 102, 103, 104, 105, 106, 107, 108}

// oldOrders stand in for the years before the migration, when a counter gave the keys.
var oldOrders = []Order{
	{ID: 1, CustomerID: 104}, {ID: 2, CustomerID: 101}, {ID: 3, CustomerID: 106}, {ID: 4, CustomerID: 103},
}

// placeOrders gives each customer an order, and returns their IDs.
func placeOrders(ctx context.Context, s *shop) (ids []gormflake.SnowflakeID, err error) {
	for _, customer := range customers {
		order := Order{CustomerID: customer, Items: []Item{{CustomerID: customer}, {CustomerID: customer}}}
		if err := s.shardOf(customer).WithContext(ctx).Create(&order).Error; err != nil {
			return nil, err
		}
		ids = append(ids, order.ID)
	}
	return ids, nil
}

func addOldOrders(ctx context.Context, s *shop) (ids []gormflake.SnowflakeID, err error) {
	for _, order := range oldOrders {
		ids = append(ids, order.ID)
	}
	return ids, s.shards[0].WithContext(ctx).Create(oldOrders).Error
}

// findAll looks orders up, and prints what that took.
func findAll(ctx context.Context, out io.Writer, s *shop, kind string, ids []gormflake.SnowflakeID) error {
	queries, items := 0, 0
	for _, id := range ids {
		order, asked, err := s.find(ctx, id)
		if err != nil {
			return err
		}
		queries, items = queries+asked, items+len(order.Items)
	}
	fmt.Fprintf(out, "Found %d %s orders with %d items by asking a shard %d times.\n", len(ids), kind, items, queries)
	return nil
}

func grow(ctx context.Context, out io.Writer, databases []gorm.Dialector) error {
	s, err := newShop()
	if err != nil {
		return err
	}
	defer s.close()
	if err := s.addShard(databases[0]); err != nil {
		return err
	}
	old, err := addOldOrders(ctx, s)
	if err != nil {
		return err
	}
	before, err := placeOrders(ctx, s)
	if err != nil {
		return err
	}

	if err := s.split(ctx, databases[1:]); err != nil {
		return err
	}
	after, err := placeOrders(ctx, s)
	if err != nil {
		return err
	}
	for i, db := range s.shards {
		var orders int64
		if err := db.WithContext(ctx).Model(&Order{}).Count(&orders).Error; err != nil {
			return err
		}
		fmt.Fprintf(out, "Shard %d has %d orders.\n", i, orders)
	}
	if err := findAll(ctx, out, s, "new", append(before, after...)); err != nil {
		return err
	}
	return findAll(ctx, out, s, "old", old)
}

func run(ctx context.Context, out io.Writer, dsns []string) error {
	var databases []gorm.Dialector
	for _, dsn := range dsns {
		databases = append(databases, mysql.Open(dsn))
	}
	if len(dsns) == 0 {
		dir, err := os.MkdirTemp("", "gormflake-shards")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		for i := range 4 {
			databases = append(databases, sqlite.Open(filepath.Join(dir, fmt.Sprintf("shop%d.db", i))))
		}
	}
	if maxShards%len(databases) != 0 {
		return fmt.Errorf("IDs cannot be routed to %d databases: name 2, 4, 8 or 16", len(databases))
	}
	return grow(ctx, out, databases)
}

func main() {
	if err := run(context.Background(), os.Stdout, os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}
