// This example grows one database of orders into several, routed by id % n. It
// uses three SQLite files in a temporary folder, or the empty MySQL databases
// that its arguments name:
//
//	go run ./examples/shards 'user:pass@tcp(host)/shop0' 'user:pass@tcp(host)/shop1'
package main

import (
	"context"
	"errors"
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

// Order is stored in the shard that its ID picks, and its items with it.
type Order struct {
	ID    gormflake.SnowflakeID
	Items []Item `gorm:"constraint:OnDelete:CASCADE"`
}

// Item's ID is unique across all shards, so it can move without renumbering.
type Item struct {
	ID      gormflake.SnowflakeID
	OrderID gormflake.SnowflakeID
}

// shop has its first database as the home of the ID space: the leases are there.
type shop struct {
	ids    *gormflake.Plugin
	shards []*gorm.DB
}

func (s *shop) addShard(dialector gorm.Dialector) error {
	db, err := gorm.Open(dialector)
	if err != nil {
		return err
	}
	plugin := s.ids
	if len(s.shards) > 0 {
		plugin = gormflake.New(gormflake.WithGenerator(s.ids.Generator()))
	}
	s.shards = append(s.shards, db)
	if err := db.Use(plugin); err != nil {
		return err
	}
	return db.AutoMigrate(&Order{}, &Item{})
}

func (s *shop) close() {
	_ = s.ids.Close()
	for _, db := range s.shards {
		if pool, err := db.DB(); err == nil {
			_ = pool.Close()
		}
	}
}

func (s *shop) shardOf(id gormflake.SnowflakeID) *gorm.DB {
	return s.shards[int(id%gormflake.SnowflakeID(len(s.shards)))]
}

// placeOrders draws each ID first, since the ID chooses the database.
func (s *shop) placeOrders(ctx context.Context, n int) error {
	for range n {
		id, err := s.ids.Next(ctx)
		if err != nil {
			return err
		}
		if err := s.shardOf(id).WithContext(ctx).Create(&Order{ID: id, Items: make([]Item, 2)}).Error; err != nil {
			return err
		}
	}
	return nil
}

// spread moves the first database's orders to their shards, IDs unchanged. A
// real shop would pause writes, or copy in the background.
func (s *shop) spread() error {
	first := s.shards[0]
	var orders []Order
	if err := first.Preload("Items").Find(&orders).Error; err != nil {
		return err
	}
	for _, order := range orders {
		if shard := s.shardOf(order.ID); shard != first {
			if err := shard.Create(&order).Error; err != nil {
				return err
			}
			if err := first.Select("Items").Delete(&order).Error; err != nil {
				return err
			}
		}
	}
	return nil
}

// report checks that every order is where its ID says, and every ID unique.
func (s *shop) report(out io.Writer) error {
	ids, rows := map[gormflake.SnowflakeID]bool{}, 0
	for i, db := range s.shards {
		var orders []Order
		if err := db.Preload("Items").Find(&orders).Error; err != nil {
			return err
		}
		for _, order := range orders {
			if s.shardOf(order.ID) != db {
				return fmt.Errorf("order %d is in the wrong shard", order.ID)
			}
			ids[order.ID], rows = true, rows+1+len(order.Items)
			for _, item := range order.Items {
				ids[item.ID] = true
			}
		}
		fmt.Fprintf(out, "  shard %d: %d orders\n", i, len(orders))
	}
	fmt.Fprintf(out, "  %d rows with %d distinct IDs\n", rows, len(ids))
	return nil
}

func grow(ctx context.Context, out io.Writer, databases []gorm.Dialector) error {
	const orders = 60
	s := &shop{ids: gormflake.New()}
	defer s.close()

	fmt.Fprintln(out, "One database:")
	if err := s.addShard(databases[0]); err != nil {
		return err
	}
	if err := errors.Join(s.placeOrders(ctx, orders), s.report(out)); err != nil {
		return err
	}

	fmt.Fprintf(out, "Spread over %d, with as many orders again:\n", len(databases))
	for _, database := range databases[1:] {
		if err := s.addShard(database); err != nil {
			return err
		}
	}
	if err := s.spread(); err != nil {
		return err
	}
	return errors.Join(s.placeOrders(ctx, orders), s.report(out))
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
		for _, name := range []string{"shop0.db", "shop1.db", "shop2.db"} {
			databases = append(databases, sqlite.Open(filepath.Join(dir, name)))
		}
	}
	return grow(ctx, out, databases)
}

func main() {
	if err := run(context.Background(), os.Stdout, os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}
