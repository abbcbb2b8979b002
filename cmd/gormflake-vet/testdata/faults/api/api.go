package api

import (
	"encoding/json"
	"io"
	"reflect"
	"strconv"

	"github.com/jinzhu/copier"

	"shop/faults/model"
	"shop/faults/store"
)

type envelope struct{ Data any }

func reply(w io.Writer, data any) { json.NewEncoder(w).Encode(envelope{Data: data}) }

func Remove(orders store.Orders, body []byte) {
	var request struct {
		Chosen []int // want `Chosen holds Order.ID, and arrives in JSON.*make its elements`
		Page   int
	}
	json.Unmarshal(body, &request)
	orders.Remove(request.Chosen)
}

func number(text string) uint {
	n, _ := strconv.ParseUint(text, 10, 32) // want `parses Order.ID with too few bits`
	return uint(n)
}

func Show(w io.Writer, s store.Store, id, page string) {
	order := s.Order(number(id))
	_ = int32(number(page))
	reply(w, order)
	reply(w, map[string]any{
		"id":    order.ID, // want `order.ID leaves in JSON`
		"total": order.Total,
	})
	reply(w, []uint{order.ID}) // want `leaves in JSON`
	reply(w, s.Product(1))
}

func Loose(s store.Store, body map[string]any) {
	s.Order(uint(body["id"].(float64))) // want `as a JSON number, which has been rounded`
	_ = int32(body["page"].(float64))
}

type Copied struct {
	ID    int `json:"id"` // want `Copied.ID holds Order.ID, and leaves in JSON`
	Total int `json:"total"`
}

type Filled struct {
	Id int // want `Filled.Id holds Order.ID`
}

type ProductView struct {
	ID int `json:"id"`
}

type Named struct {
	OrderID  int64   `json:"order_id"`         // want `Named.OrderID holds Order.ID`
	OrderIDs []int64 `json:"order_ids,string"` // want `make its elements`
	Quoted   uint    `json:"quoted,string"`
	Hidden   uint    `json:"-"`
}

func fill(from, to any) {
	source, target := reflect.ValueOf(from).Elem(), reflect.ValueOf(to).Elem()
	for i := range target.NumField() {
		target.Field(i).Set(source.FieldByName(target.Type().Field(i).Name).Convert(target.Field(i).Type()))
	}
}

func log(a, b any) {}

func Copy(w io.Writer, orders []model.Order, product model.Product) {
	var copied []Copied
	copier.Copy(&copied, &orders)
	var filled Filled
	fill(&orders[0], &filled)
	var view ProductView
	copier.Copy(&view, product)
	log(&view, orders[0])
	reply(w, []any{copied, filled, view, Named{Quoted: orders[0].ID, Hidden: orders[0].ID}})
}
