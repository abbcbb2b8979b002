package main

import (
	"context"
	"fmt"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/snowflake"
)

// Four shard bits serve any power of two up to 16 shards.
const (
	layoutText = "epoch=2024-01-01,time=41,worker=8,sequence=10,shard=4"
	maxShards  = 1 << 4
)

// Order is stored on its customer's shard, which its ID carries too.
type Order struct {
	ID         gormflake.SnowflakeID `gorm:"snowflakeShard:CustomerID"`
	CustomerID gormflake.SnowflakeID
	Items      []Item `gorm:"constraint:OnDelete:CASCADE"`
}

// Item follows the customer and not the order, because an old order's ID says nothing of its shard.
type Item struct {
	ID         gormflake.SnowflakeID `gorm:"snowflakeShard:CustomerID"`
	CustomerID gormflake.SnowflakeID
	OrderID    gormflake.SnowflakeID
}

// shop has its first database as the home of the ID space: the leases are there.
type shop struct {
	ids    *gormflake.Plugin
	shards []*gorm.DB
}

func newShop() (*shop, error) {
	layout, err := snowflake.ParseLayout(layoutText)
	if err != nil {
		return nil, err
	}
	return &shop{ids: gormflake.New(gormflake.WithLayout(layout))}, nil
}

// shardOf takes a customer's ID, or any ID that carries its shard.
func (s *shop) shardOf(key gormflake.SnowflakeID) *gorm.DB {
	return s.shards[key%gormflake.SnowflakeID(len(s.shards))]
}

// find returns an order, and how many shards it asked.
func (s *shop) find(ctx context.Context, id gormflake.SnowflakeID) (order Order, asked int, err error) {
	candidates := s.shards // an ID from before the migration may be on any of them
	if s.ids.CarriesShard(id) {
		candidates = []*gorm.DB{s.shardOf(id)}
	}
	for i, db := range candidates {
		result := db.WithContext(ctx).Preload("Items").Find(&order, id)
		if result.Error != nil || result.RowsAffected > 0 {
			return order, i + 1, result.Error
		}
	}
	return order, len(candidates), fmt.Errorf("order %d: %w", id, gorm.ErrRecordNotFound)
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

// split adds databases, and moves the first one's orders to their customers' shards, IDs
// unchanged. A real shop would pause writes, or copy in the background.
func (s *shop) split(ctx context.Context, databases []gorm.Dialector) error {
	for _, database := range databases {
		if err := s.addShard(database); err != nil {
			return err
		}
	}
	first := s.shards[0]
	var orders []Order
	if err := first.WithContext(ctx).Preload("Items").Find(&orders).Error; err != nil {
		return err
	}
	for _, order := range orders {
		shard := s.shardOf(order.CustomerID)
		if shard == first {
			continue
		}
		if err := shard.WithContext(ctx).Create(&order).Error; err != nil {
			return err
		}
		if err := first.WithContext(ctx).Select("Items").Delete(&order).Error; err != nil {
			return err
		}
	}
	return nil
}

func (s *shop) close() {
	_ = s.ids.Close()
	for _, db := range s.shards {
		if pool, err := db.DB(); err == nil {
			_ = pool.Close()
		}
	}
}
