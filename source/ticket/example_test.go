package ticket_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"

	"github.com/gormflake/gormflake/source/ticket"
)

func Example() {
	ctx := context.Background()
	var servers []*sql.DB
	for _, host := range []string{"tickets1.example.com", "tickets2.example.com"} {
		db, err := sql.Open("mysql", "app@tcp("+host+")/tickets")
		if err != nil {
			log.Fatal(err)
		}
		servers = append(servers, db)
	}
	tickets, err := ticket.New(ctx, servers)
	if err != nil {
		log.Fatal(err)
	}
	defer tickets.Close()
	fmt.Println(tickets.Next(ctx))
}
