package store

import (
	"encoding/json"
	"fmt"
	"math/rand"

	"gorm.io/gorm"

	"shop/faults/model"
)

type Repository[T any] struct{ db *gorm.DB }

func (r *Repository[T]) Get(id uint, limit uint) (row T) {
	r.db.Limit(int(limit)).First(&row, id)
	return row
}

type OrderRepository struct{ *Repository[model.Order] }

func Forms(orders OrderRepository, products Repository[model.Product], body []byte) {
	var product struct {
		ID uint `json:"id"`
	}
	var order struct {
		ID uint `json:"id"` // want `arrives in JSON`
	}
	json.Unmarshal(body, &product)
	json.Unmarshal(body, &order)
	products.Get(product.ID, 1)
	orders.Get(order.ID, product.ID)
}

func Highest(db *gorm.DB, order model.Order) string {
	var highest int
	db.Model(&order).Select("max(id)").Row().Scan(&highest)
	_ = rand.Intn(highest)    // want `not consecutive`
	_ = make([]bool, highest) // want `as an index or a length`
	_ = make(map[int]bool, highest)

	db.Create(&order)
	db.Raw("SELECT LAST_INSERT_ID()") // want `reads the counter of orders`
	db.Create(&model.Product{})
	db.Raw("SELECT LAST_INSERT_ID()")

	_ = fmt.Sprintf(`{"total":%d,"id":"%d"}`, order.Total, order.ID)
	return fmt.Sprintf(`{"total":%d,"id":%d}`, order.Total, order.ID) // want `put quotes around it`
}

func Unnamed(db *gorm.DB, order model.Order, product model.Product, subject, target uint64) {
	db.Create(&model.Review{Subject: order.ID})
	db.Find(&model.Review{}, "subject = ?", uint32(subject)) // want `turns Order.ID into uint32`
	db.Create([]model.Entry{{Target: order.ID}, {Target: product.ID}})
	db.Find(&model.Entry{}, "target = ?", uint32(target))
}

func after(id int32) func(*gorm.DB) *gorm.DB { // want `id holds Order.ID`
	return func(db *gorm.DB) *gorm.DB { return db.Where("id > ?", id) }
}

func (s Store) orders() *gorm.DB { return s.DB.Model(&model.Order{}) }

func (s Store) Built(id int32, shipment model.Shipment, carrier model.Carrier) { // want `id holds Order.ID`
	var count int64
	s.orders().Where("id = ?", id).Count(&count)
	s.DB.Scopes(after(1)).Find(&[]model.Order{})
	s.DB.Create(&model.Order{Model: gorm.Model{ID: uint(count + 1)}}) // want `count \+ 1 counts`
	_ = int32(shipment.Key())                                         // want `turns Shipment.ID into int32`
	_ = int32(carrier.Key())
}
