// This example gives a GORM model snowflake keys.
package main

import (
	"encoding/json"
	"io"
	"log"
	"os"

	"gorm.io/driver/sqlite"
	"gorm.io/gorm"

	"github.com/gormflake/gormflake"
)

// Order gets its ID from the plugin, because its primary key is a SnowflakeID.
type Order struct {
	ID   gormflake.SnowflakeID `json:"id"`
	Item string                `json:"item"`
}

func run(out io.Writer) error {
	db, err := gorm.Open(sqlite.Open(":memory:")) // or MySQL, MariaDB or PostgreSQL
	if err != nil {
		return err
	}
	if err := db.Use(gormflake.New()); err != nil {
		return err
	}
	if err := db.AutoMigrate(&Order{}); err != nil {
		return err
	}
	order := Order{Item: "green tea"}
	if err := db.Create(&order).Error; err != nil {
		return err
	}
	return json.NewEncoder(out).Encode(order)
}

func main() {
	if err := run(os.Stdout); err != nil {
		log.Fatal(err)
	}
}
