package store

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"gorm.io/gorm"

	"shop/faults/model"
)

type Orders interface{ Remove(ids []int) error }

type Store struct{ DB *gorm.DB }

func New(db *gorm.DB) Orders { return Store{db} }

func (s Store) Remove(ids []int) error {
	return s.DB.Where("total > ? AND id IN ?", 0, ids).Delete(&model.Order{}).Error
}

func (s Store) Order(id uint) (order model.Order) {
	s.DB.First(&order, id)
	return order
}

func (s Store) Product(id int32) (product model.Product) {
	s.DB.First(&product, id)
	return product
}

func (s Store) Steps(id int32, total int32) (orders []model.Order) { // want `id holds Order.ID, and has the type int32`
	query := s.DB.Where("total = ?", total)
	query = query.Where("id > ?", id)
	query.Find(&orders)
	return orders
}

func (s Store) Generic(ctx context.Context, id float64) { // want `id holds Order.ID, and has the type float64`
	gorm.G[model.Order](s.DB).Where(map[string]any{"id": id}).First(ctx)
}

func (s Store) Plucked() {
	var ids []int32 // want `ids holds Order.ID`
	var totals []int32
	s.DB.Model(&model.Order{}).Pluck("id", &ids)
	s.DB.Model(&model.Order{}).Pluck("total", &totals)
	var rows []struct {
		ID    int32
		Order int32 // want `the field Order holds Order.ID`
	}
	s.DB.Table("products p").Joins("JOIN orders AS o ON o.total = p.stock").Select("p.id, o.id AS `order`").Scan(&rows)
}

func same[T any](v T) T { return v }

func ID(order *model.Order) uint { return order.Model.ID }

func Flows(order model.Order, product model.Product, others []model.Order) {
	_ = int32(same(order.ID)) // want `turns Order.ID into int32`
	_ = int32(same(product.ID))
	_ = float64(ID(&order)) // want `into float64`
	byID, ids := map[uint]int{}, []uint(nil)
	for _, other := range others {
		byID[other.ID] = other.Total
		ids = append(ids, other.ID)
	}
	for id, total := range byID {
		_ = uint32(id) // want `into uint32`
		_ = uint32(total)
	}
	_ = float32(slices.Max(ids)) // want `into float32`
	queue := make(chan uint, 1)
	queue <- order.ID
	func(id uint) {
		_ = int32(id) // want `into int32`
	}(<-queue)
}

func (s Store) Counting(first, last model.Order, seen []bool) {
	s.Order(last.ID + 1)                      // want `last.ID \+ 1 counts with Order.ID`
	_ = last.ID - first.ID                    // want `not consecutive`
	for id := first.ID; id <= last.ID; id++ { // want `id\+\+ counts`
		seen[id] = true // want `as an index`
	}
	s.DB.Raw("SELECT COALESCE(MAX(id), 0) + 1 FROM orders") // want `not consecutive`
}

const insertOrder = "INSERT INTO `orders` (total) VALUES (?)"

func exec(db *sql.DB, query string, args ...any) sql.Result {
	result, _ := db.Exec(query, args...)
	return result
}

func (s Store) Raw(db *sql.DB) {
	result := exec(db, insertOrder, 1) // want `INSERT INTO orders leaves out the key id`
	result.LastInsertId()              // want `reads the counter of orders`
	exec(db, "INSERT INTO products (stock) VALUES (1)").LastInsertId()
	s.DB.Exec(fmt.Sprintf("insert into %s values (NULL)", "help_desk")) // want `help_desk leaves out the key no`
	statement, _ := db.Prepare("INSERT INTO orders (id, total) VALUES (?, ?)")
	keyed, _ := statement.Exec(1, 2)
	keyed.LastInsertId() // want `reads the counter of orders`
	var total int32
	var id int32 // want `id holds Order.ID`
	db.QueryRow("SELECT total, id FROM orders").Scan(&total, &id)
}
