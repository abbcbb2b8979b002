// Package clean has IDs, and code that only resembles a fault.
package clean

import (
	"database/sql"
	"encoding/json"
	"log"
	"slices"
	"strconv"

	"github.com/gormflake/gormflake"
	"gorm.io/gorm"
)

type Order struct {
	gormflake.Model
	CustomerID      int32 `json:"customer_id"`
	ExternalOrderID int32 `json:"external_order_id"`
	Quantity        int   `json:"quantity"`
}

type Model struct{ ID gormflake.SnowflakeID }

type Car struct {
	Model
	ModelID int32
}

type Customer struct {
	ID  int32 `json:"id"`
	Age int
}

type Line struct {
	ID      uint  `json:"id"`
	OrderID int64 `json:"order_id,string" gorm:"type:bigint"`
}

type Filter struct {
	OrderID int64 `form:"order_id"`
}

type Token int64

func (t Token) MarshalText() ([]byte, error) { return strconv.AppendInt(nil, int64(t), 36), nil }

func larger(a, b int64) int64 { return max(a, b) }

func Clean(db *gorm.DB, raw *sql.DB, orders []Order, customer Customer, page string) {
	order := orders[0]
	id := int64(order.ID)
	_ = int32(id % 16)
	_ = uint32(id) % 16
	_ = int32(id >> 22 & 1023)
	_ = float64(order.Quantity) + 1
	_ = larger(id, 0)
	_ = int32(larger(int64(order.Quantity), 1))
	_ = int32(len([]int64{id}))
	var shards int32 = 4
	shard := order.ID % gormflake.SnowflakeID(shards)
	_, _ = int32(shard), orders[order.ID&3]
	n, _ := strconv.ParseInt(page, 10, 32)
	db.Where("id >= ? AND quantity > ?", id+1, int32(n)).Limit(int(n) + 1).Find(&orders)
	db.Model(&order).Update("quantity", gorm.Expr("quantity + ?", int32(1)))
	db.Where("id = ?", order.CustomerID).First(&customer)
	db.First(&customer, customer.ID+1)
	slices.SortFunc(orders, func(a, b Order) int { return int(a.ID - b.ID) })
	json.Marshal(map[string]any{"order": order, "id": order.ID, "token": Token(id), "by": map[int64]int{id: 1}})
	json.Marshal([]any{customer, strconv.FormatInt(id, 10), order.Quantity})

	raw.Exec("INSERT INTO orders (id, quantity) VALUES (?, ?)", id, int32(n))
	raw.Exec("INSERT INTO orders SELECT * FROM old_orders")
	raw.Exec("UPDATE orders SET quantity = quantity + 1 WHERE id = ?", id)
	result, _ := raw.Exec("INSERT INTO lines (order_id) VALUES (?)", id)
	result.LastInsertId()
	var count int32
	raw.QueryRow("SELECT COUNT(id) FROM orders").Scan(&count)
	log.Println("INSERT INTO orders (quantity) failed", id)
}

func OtherTables(db *gorm.DB, order Order, table, query string, id int32) {
	var customers []Customer
	db.Model(&order).Association("Customers").Find(&customers)
	db.Model(&order).Joins("JOIN customers c ON c.id = customer_id").Select("c.*").Scan(&customers)
	db.Table(table).Where("id = ?", id).Find(&customers)
	db.Raw(query).Scan(&customers)
	db.First(&order)
}
