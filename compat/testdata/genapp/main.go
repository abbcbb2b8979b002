package main

import (
	"errors"
	"fmt"
	"log"

	"github.com/glebarez/sqlite"
	"gorm.io/gen/field"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/compat/models"
)

func main() {
	db, err := gorm.Open(sqlite.Open(":memory:"))
	if err != nil {
		log.Fatal(err)
	}
	q := Use(db)
	first := models.Order{Code: "a", Items: make([]models.Item, 2)}
	again, saved := models.Order{Code: "a"}, models.Order{Code: "b"}
	refund := models.Refund{OrderID: &first.ID, Reason: "cold"}
	err = errors.Join(
		db.Use(gormflake.New()),
		db.AutoMigrate(&models.Order{}, &models.Item{}, &models.Refund{}),
		q.Order.Create(&first),
		q.Order.Clauses(clause.OnConflict{DoNothing: true}).Create(&again),
		q.Order.Save(&saved),
		q.Refund.Create(&refund, &models.Refund{OrderID: &saved.ID}),
	)
	found, findErr := q.Order.Preload(q.Order.Items).Where(q.Order.ID.Eq(first.ID)).First()
	later, countErr := q.Item.Where(q.Item.ID.Gt(first.Items[0].ID)).Count()
	converted, convertedErr := q.Order.Where(field.Int64(q.Order.ID).Between(int64(first.ID), int64(saved.ID))).Count()
	refunds, refundsErr := q.Refund.Where(
		q.Refund.ID.Between(int64(refund.ID), int64(refund.ID)),
		q.Refund.OrderID.Mod(1000).Eq(int64(first.ID%1000)),
		q.Refund.Reason.Like("c%"),
	).Count()
	if err := errors.Join(err, findErr, countErr, convertedErr, refundsErr); err != nil {
		log.Fatal(err)
	}
	fmt.Println("snowflakes:", first.ID > 1<<53 && saved.ID > first.ID)
	fmt.Println("upsert:", again.ID == first.ID)
	fmt.Println("found:", found.Code, "with", len(found.Items), "items")
	fmt.Println("later items:", later)
	fmt.Println("converted:", converted)
	fmt.Println("as integers:", refunds)
}
