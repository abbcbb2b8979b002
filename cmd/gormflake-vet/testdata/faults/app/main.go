package main

import (
	"github.com/gormflake/gormflake"

	_ "shop/faults/api"
	"shop/faults/model"
)

func main() {
	models := []any{&model.Order{}}
	gormflake.New(gormflake.WithModels(models...), gormflake.WithModels(model.Shipment{}))
}
