package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"

	"github.com/99designs/gqlgen/graphql/handler"
	"github.com/99designs/gqlgen/graphql/handler/transport"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/compat/models"
)

type resolver struct{}

func (r resolver) Query() QueryResolver       { return r }
func (r resolver) Mutation() MutationResolver { return r }

func (resolver) Order(_ context.Context, id gormflake.SnowflakeID) (*models.Order, error) {
	return &models.Order{ID: id, Code: "found"}, nil
}

func (resolver) Repeat(_ context.Context, input NewRepeat) (*Repeat, error) {
	return &Repeat{Like: input.Like, Items: input.Items}, nil
}

func main() {
	server := handler.New(NewExecutableSchema(Config{Resolvers: resolver{}}))
	server.AddTransport(transport.POST{})
	for _, body := range os.Args[1:] {
		request, reply := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)), httptest.NewRecorder()
		request.Header.Set("Content-Type", "application/json")
		server.ServeHTTP(reply, request)
		fmt.Println(reply.Body)
	}
}
