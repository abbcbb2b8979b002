// This example serves orders under tokens, so that their IDs never leave the
// service. It calls itself once and prints what a customer would see.
package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"

	"gorm.io/driver/sqlite"
	"gorm.io/gorm"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/publicid"
)

// Order is a row of the shop.
type Order struct {
	ID   gormflake.SnowflakeID
	Item string
}

func routes(db *gorm.DB, tokens *publicid.Codec[gormflake.SnowflakeID]) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /orders/{token}", func(w http.ResponseWriter, r *http.Request) {
		id, err := tokens.Decode(r.PathValue("token"))
		var order Order
		if err == nil {
			order, err = gorm.G[Order](db).Where("id = ?", id).First(r.Context())
		}
		switch {
		case errors.Is(err, publicid.ErrInvalid), errors.Is(err, gorm.ErrRecordNotFound):
			http.NotFound(w, r) // one answer for both, so that a guess teaches nothing
		case err != nil:
			http.Error(w, "try again later", http.StatusInternalServerError)
		default:
			w.Header().Set("Content-Type", "text/plain; charset=utf-8")
			fmt.Fprintln(w, order.Item)
		}
	})
	return mux
}

func run(out io.Writer) error {
	db, err := gorm.Open(sqlite.Open(":memory:"))
	if err != nil {
		return err
	}
	ids := gormflake.New()
	defer ids.Close()
	order := Order{Item: "green tea"}
	if err := errors.Join(db.Use(ids), db.AutoMigrate(&Order{}), db.Create(&order).Error); err != nil {
		return err
	}
	// A real service loads its key from a secret store, so that links outlive a restart.
	tokens, err := publicid.New[gormflake.SnowflakeID]("order", []byte(rand.Text()))
	if err != nil {
		return err
	}
	for _, path := range []string{"/orders/" + tokens.Encode(order.ID), fmt.Sprint("/orders/", order.ID)} {
		reply := httptest.NewRecorder()
		routes(db, tokens).ServeHTTP(reply, httptest.NewRequest(http.MethodGet, path, nil))
		fmt.Fprintf(out, "GET %s: %d %s", path, reply.Code, reply.Body)
	}
	return nil
}

func main() {
	if err := run(os.Stdout); err != nil {
		log.Fatal(err)
	}
}
