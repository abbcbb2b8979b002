package gormflake_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"time"

	"gorm.io/driver/sqlite"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// open returns an empty database with the plugin.
func open(plugin *gormflake.Plugin, models ...any) *gorm.DB {
	db, err := gorm.Open(sqlite.Open(":memory:"))
	check(err)
	check(db.Use(plugin))
	check(db.AutoMigrate(models...))
	return db
}

func Example() {
	type Line struct {
		ID     gormflake.SnowflakeID // a primary key: filled
		CartID gormflake.SnowflakeID // a reference: left to GORM
	}
	type Cart struct {
		ID    gormflake.SnowflakeID
		Lines []Line
	}
	db, err := gorm.Open(sqlite.Open(":memory:"))
	check(err)
	ids := gormflake.New()
	check(db.Use(ids))
	defer ids.Close()
	check(db.AutoMigrate(&Cart{}, &Line{}))

	cart := Cart{Lines: make([]Line, 2)}
	check(db.Create(&cart).Error)
	fmt.Println(cart.ID > 1<<53, cart.Lines[0].CartID == cart.ID, cart.Lines[1].ID > cart.Lines[0].ID)
	// Output: true true true
}

// A row that meets a stored one ends with the stored ID.
func Example_upsert() {
	type Tag struct {
		ID   gormflake.SnowflakeID
		Name string `gorm:"unique"`
	}
	ids := gormflake.New()
	defer ids.Close()
	db := open(ids, &Tag{})

	stored, tags := Tag{Name: "go"}, []Tag{{Name: "go"}, {Name: "sql"}}
	check(db.Create(&stored).Error)
	result := db.Clauses(clause.OnConflict{DoNothing: true}).Create(&tags)
	fmt.Println(result.RowsAffected, tags[0].ID == stored.ID, tags[1].ID > stored.ID)
	// Output: 1 true true
}

func ExampleWithModels() {
	type User struct {
		gorm.Model
		Name string
	}
	ids := gormflake.New(gormflake.WithModels(&User{}))
	defer ids.Close()
	db := open(ids, &User{})

	user := User{Name: "Ann"}
	check(db.Create(&user).Error)
	fmt.Println(uint64(user.ID) > 1<<53)
	// Output: true
}

func ExampleWithSource() {
	type Invoice struct {
		ID     gormflake.SnowflakeID
		Number int64 `gorm:"snowflake:invoices;unique"`
	}
	// A service takes a source from the packages under source/.
	ids := gormflake.New(gormflake.WithSource("invoices", &counter{}))
	defer ids.Close()
	db := open(ids, &Invoice{})

	invoices := make([]Invoice, 2)
	check(db.Create(&invoices).Error)
	fmt.Println(invoices[0].Number, invoices[1].Number)
	// Output: 1 2
}

func ExampleWithGenerator() {
	home := gormflake.New()
	defer home.Close()
	first := open(home, &Order{})
	second := open(gormflake.New(gormflake.WithGenerator(home.Generator())), &Order{})

	var a, b Order
	check(first.Create(&a).Error)
	check(second.Create(&b).Error)
	fmt.Println(b.ID > a.ID)
	// Output: true
}

func ExamplePlugin_Next() {
	ids := gormflake.New()
	defer ids.Close()
	db := open(ids, &Order{})

	id, err := ids.Next(context.Background())
	check(err)
	order := Order{ID: id, Note: "receipt-" + id.String() + ".pdf"}
	check(db.Create(&order).Error)
	fmt.Println(order.ID == id)
	// Output: true
}

func ExamplePlugin_CreatedBetween() {
	ids := gormflake.New()
	defer ids.Close()
	db := open(ids, &Order{})
	check(db.Create([]Order{{ID: 1, Code: "legacy"}, {Code: "new"}}).Error)

	var codes []string
	lastHour := ids.CreatedBetween(time.Now().Add(-time.Hour), time.Time{})
	check(db.Model(&Order{}).Scopes(lastHour).Order("id").Pluck("code", &codes).Error)
	fmt.Println(codes)
	// Output: [new]
}

func ExampleSnowflakeID_UnmarshalJSON() {
	var ids []gormflake.SnowflakeID
	check(json.Unmarshal([]byte(`["847230500160961395", 42]`), &ids))
	text, _ := json.Marshal(ids)
	fmt.Println(string(text))
	fmt.Println(json.Unmarshal([]byte(`[8.4723E+17]`), &ids))
	// Output:
	// ["847230500160961395","42"]
	// gormflake: 8.4723E+17 is a floating-point number, so its last digits may be lost: fetch the ID again, and keep it as text in spreadsheets and JavaScript
}
