package main

import (
	"context"
	"encoding/json"
	"net/http"
	"strconv"

	"github.com/gormflake/gormflake"
	"github.com/jinzhu/copier"
	"github.com/redis/go-redis/v9"
	"gorm.io/gorm"
)

type Order struct {
	ID   gormflake.SnowflakeID
	Item string
}

type Payment struct {
	ID      int64
	OrderID int32
}

type OrderView struct {
	ID   int    `json:"id"`
	Item string `json:"item"`
}

type CancelRequest struct {
	IDs []int `json:"ids"`
}

type Shop struct {
	db    *gorm.DB
	cache *redis.Client
}

func (s Shop) Place(w http.ResponseWriter, r *http.Request) {
	order := Order{Item: r.FormValue("item")}
	s.db.Create(&order)
	json.NewEncoder(w).Encode(map[string]any{"id": int64(order.ID)})
}

func (s Shop) Show(w http.ResponseWriter, r *http.Request) {
	id, _ := strconv.ParseInt(r.FormValue("id"), 10, 32)
	var order Order
	s.db.First(&order, id)
	var view OrderView
	copier.Copy(&view, &order)
	json.NewEncoder(w).Encode(view)
}

func (s Shop) Cancel(w http.ResponseWriter, r *http.Request) {
	var request CancelRequest
	json.NewDecoder(r.Body).Decode(&request)
	json.NewEncoder(w).Encode(s.db.Where("id IN ?", request.IDs).Delete(&Order{}).RowsAffected)
}

func (s Shop) Pay(order Order) error {
	return s.db.Create(&Payment{OrderID: int32(order.ID)}).Error
}

func (s Shop) Export(order Order) string {
	return strconv.FormatFloat(float64(order.ID), 'f', 0, 64)
}

func (s Shop) Next(order Order) (next Order) {
	s.db.First(&next, order.ID+1)
	return next
}

func (s Shop) Import(item string) (int64, error) {
	result, err := s.db.ConnPool.ExecContext(context.Background(), "INSERT INTO orders (item) VALUES (?)", item)
	if err != nil {
		return 0, err
	}
	return result.LastInsertId()
}

func (s Shop) Remember(key string, order Order) error {
	return s.cache.Set(context.Background(), key, order.ID, 0).Err()
}
