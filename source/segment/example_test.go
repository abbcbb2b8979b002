package segment_test

import (
	"context"
	"fmt"
	"log"

	"gorm.io/driver/sqlite"
	"gorm.io/gorm"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/source/segment"
)

func Example() {
	type Invoice struct {
		ID     gormflake.SnowflakeID
		Number int64 `gorm:"snowflake:invoices"`
	}
	db, err := gorm.Open(sqlite.Open(":memory:"))
	if err != nil {
		log.Panic(err)
	}
	pool, _ := db.DB()
	defer pool.Close()
	pool.SetMaxOpenConns(1) // for a database in memory only
	db.Exec("CREATE TABLE invoices (id bigint PRIMARY KEY, number bigint); INSERT INTO invoices VALUES (1, 4711)")

	numbers, err := segment.New(context.Background(), pool, "invoices", segment.WithCreate(1000), segment.WithAbove("invoices", "number"))
	if err != nil {
		log.Panic(err)
	}
	defer numbers.Close()
	if err := db.Use(gormflake.New(gormflake.WithSource("invoices", numbers))); err != nil {
		log.Panic(err)
	}

	invoices := make([]Invoice, 2)
	db.Create(&invoices)
	fmt.Println(invoices[0].Number, invoices[1].Number)
	// Output: 4712 4713
}
