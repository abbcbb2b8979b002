package server_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/server"
	"github.com/gormflake/gormflake/snowflake"
)

func Example() {
	// A service passes the store from sqllease.New, which other processes share.
	ids, err := server.New(context.Background(), lease.NewMemory(), server.WithLayout(snowflake.Twitter()))
	if err != nil {
		log.Fatal(err)
	}
	defer ids.Close()
	mux := http.NewServeMux()
	mux.Handle("/ids/", http.StripPrefix("/ids", ids))

	response := httptest.NewRecorder()
	mux.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/ids/v1/decode/1050118621198921728", nil))
	fmt.Print(response.Body)
	// Output: {"id":"1050118621198921728","time":"2018-10-10T20:19:24.211Z","worker":347,"sequence":0}
}
