// This program prepares and switches a shop, uses it as a browser would, and prints what works.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"time"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/redis/go-redis/v9"
	"gorm.io/driver/sqlite"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"
)

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// browse reads every number of the reply as a float, as JavaScript does.
func browse(handler http.HandlerFunc, query string, body any) (reply any) {
	sent, _ := json.Marshal(body)
	w := httptest.NewRecorder()
	handler(w, httptest.NewRequest("POST", "/?"+query, bytes.NewReader(sent)))
	must(json.Unmarshal(w.Body.Bytes(), &reply))
	return reply
}

func idOf(reply any) any { return reply.(map[string]any)["id"] }

func main() {
	ctx, layout, tables := context.Background(), snowflake.Default(), []string{"orders"}
	db, err := gorm.Open(sqlite.Open(os.Args[1]), &gorm.Config{Logger: logger.Discard})
	must(err)
	must(db.Exec(`CREATE TABLE orders (id INTEGER PRIMARY KEY AUTOINCREMENT, item TEXT);
		CREATE TABLE payments (id INTEGER PRIMARY KEY AUTOINCREMENT, order_id INTEGER)`).Error)
	pool, err := db.DB()
	must(err)
	must(migrate.New(pool).Run(ctx, migrate.Request{Action: migrate.Prepare, Tables: tables, Layout: &layout}))
	must(db.Use(gormflake.New()))
	must(migrate.New(pool).Run(ctx, migrate.Request{Action: migrate.Switch, Tables: tables}))
	shop := Shop{db: db}

	placed := idOf(browse(shop.Place, "item=tea", nil))
	time.Sleep(5 * time.Millisecond) // IDs of one tick are consecutive.
	browse(shop.Place, "item=cups", nil)
	var tea Order
	must(db.First(&tea).Error)
	id := tea.ID.String()
	fmt.Println("snowflake", len(id) > 17)
	fmt.Println("place", placed == id)
	fmt.Println("show", idOf(browse(shop.Show, "id="+id, nil)) == id)
	must(shop.Pay(tea))
	fmt.Println("pay", db.First(&Payment{}, "order_id = ?", id).Error == nil)
	fmt.Println("export", shop.Export(Order{ID: tea.ID | 1}) == (tea.ID|1).String())
	fmt.Println("next", shop.Next(tea).Item == "cups")
	imported, err := shop.Import("kettle")
	fmt.Println("import", err == nil && db.First(&Order{}, imported).Error == nil)
	fmt.Println("cancel", browse(shop.Cancel, "", map[string]any{"ids": []string{id}}) == 1.0)

	if address := os.Getenv("GORMFLAKE_TEST_REDIS"); address != "" {
		options, err := redis.ParseURL(address)
		must(err)
		shop.cache = redis.NewClient(options)
		key := "gormflake-vet:" + id
		fmt.Println("remember", shop.Remember(key, tea) == nil && shop.cache.GetDel(ctx, key).Val() == id)
	}
}
