package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
)

const foreignKey = "CONSTRAINT item_order FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE"

// shopSQL is what differs between the engines.
type shopSQL struct {
	serial, lastID    string
	afterLoad, manual []string
	percona           bool // whether pt-online-schema-change works on the engine
}

const mysqlKey, mysqlReference = "id BIGINT NOT NULL AUTO_INCREMENT", "order_id BIGINT NOT NULL"

var mysqlShop = shopSQL{
	serial: "INT AUTO_INCREMENT", lastID: "LAST_INSERT_ID()", percona: true,
	afterLoad: []string{"ANALYZE TABLE orders, items"},
	manual: []string{"LOCK TABLES orders WRITE, items WRITE", "SET foreign_key_checks = 0",
		"ALTER TABLE items DROP FOREIGN KEY item_order",
		"ALTER TABLE orders MODIFY " + mysqlKey, "ALTER TABLE items MODIFY " + mysqlReference,
		"ALTER TABLE items ADD " + foreignKey, "SET foreign_key_checks = 1", "UNLOCK TABLES"},
}

var shopOn = map[dialect.Engine]shopSQL{dialect.MySQL: mysqlShop, dialect.MariaDB: mysqlShop, dialect.Postgres: {
	serial: "SERIAL", lastID: "currval('orders_id_seq')",
	afterLoad: []string{"SELECT setval('orders_id_seq', MAX(id)) FROM orders", "VACUUM ANALYZE", "CHECKPOINT"},
	manual: []string{"BEGIN", "LOCK TABLE orders, items", "ALTER TABLE items DROP CONSTRAINT item_order",
		"ALTER TABLE orders ALTER id TYPE bigint", "ALTER SEQUENCE orders_id_seq AS bigint",
		"ALTER TABLE items ALTER order_id TYPE bigint", "ALTER TABLE items ADD " + foreignKey, "COMMIT"},
}}

func execute(ctx context.Context, db dialect.Querier, statements ...string) error {
	for _, statement := range statements {
		if _, err := db.ExecContext(ctx, statement); err != nil {
			return fmt.Errorf("%s: %w", statement, err)
		}
	}
	return nil
}

func load(ctx context.Context, db *testdb.DB, orders int, withKeys bool) error {
	key := "id " + shopOn[db.Engine].serial + " PRIMARY KEY"
	statements := []string{
		"CREATE TABLE orders (" + key + ", customer INT, cents BIGINT NOT NULL, note VARCHAR(60), " +
			"placed TIMESTAMP DEFAULT CURRENT_TIMESTAMP)",
		"CREATE TABLE items (" + key + ", order_id INT NOT NULL, product INT, quantity INT NOT NULL)",
		"CREATE INDEX orders_customer ON orders (customer)",
		"CREATE INDEX items_order ON items (order_id)",
		"INSERT INTO orders (id, customer, cents, note) VALUES (1, 1, 100, 'leave it at the door, ring twice')",
	}
	for n := 1; n < orders; n *= 2 {
		statements = append(statements, fmt.Sprintf("INSERT INTO orders (id, customer, cents, note) "+
			"SELECT id + %[1]d, (id + %[1]d) %% 49999, cents + 1, note FROM orders WHERE id <= %d ORDER BY id",
			n, orders-n))
	}
	statements = append(statements, "INSERT INTO items (order_id, product, quantity) "+
		"SELECT id, id % 997, n FROM orders CROSS JOIN (SELECT 1 AS n UNION ALL SELECT 2) AS two ORDER BY id, n")
	if withKeys {
		statements = append(statements, "ALTER TABLE items ADD "+foreignKey)
	}
	return execute(ctx, db, append(statements, shopOn[db.Engine].afterLoad...)...)
}

// tally is what writers went through.
type tally struct {
	stall                           time.Duration // the longest transaction
	transactions, errors, deadlocks int
	example                         error
}

func (t *tally) add(other tally) {
	t.stall, t.transactions = max(t.stall, other.stall), t.transactions+other.transactions
	t.errors, t.deadlocks = t.errors+other.errors, t.deadlocks+other.deadlocks
	if other.example != nil {
		t.example = other.example
	}
}

// startWriters returns once the writers have warmed up.
func startWriters(ctx context.Context, db *testdb.DB, s *settings, place placer) (stop func() tally) {
	const warmUp, coolDown, slow = time.Second, 200 * time.Millisecond, 20 * time.Millisecond
	db.SetMaxIdleConns(s.writers + 1)
	running, cancel := context.WithCancel(ctx)
	tallies, counted := make([]tally, s.writers), time.Now().Add(warmUp)
	var group sync.WaitGroup
	for i := range tallies {
		group.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(i)))
			for ; running.Err() == nil; time.Sleep(s.pause) {
				start := time.Now()
				old := 1 + i + s.writers*random.IntN(s.orders/s.writers)
				err := write(ctx, db, place, s.readFirst, random.IntN(10), old)
				one := tally{stall: time.Since(start), transactions: 1, example: err}
				if err != nil {
					one.errors = 1
				}
				if dialect.Is(err, dialect.Deadlock) {
					one.deadlocks = 1
				}
				if err != nil || one.stall > slow {
					log.Printf("  a transaction took %v, with the error %v", one.stall, err)
				}
				if time.Now().After(counted) {
					tallies[i].add(one)
				}
			}
		})
	}
	time.Sleep(warmUp)
	return func() (total tally) {
		time.Sleep(coolDown) // errors right after a swap count too
		cancel()
		group.Wait()
		for _, t := range tallies {
			total.add(t)
		}
		return total
	}
}

// write places an order with two items, changes an old order and its items, or deletes one.
func write(ctx context.Context, db *testdb.DB, place placer, readFirst bool, dice, old int) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it fails after a commit
	if readFirst {
		if err := execute(ctx, tx, fmt.Sprint("SELECT cents FROM orders WHERE id = ", old)); err != nil {
			return err
		}
	}
	switch {
	case dice < 6:
		err = place(ctx, tx)
	case dice < 9:
		err = execute(ctx, tx, fmt.Sprint("UPDATE orders SET cents = cents + 1 WHERE id = ", old),
			fmt.Sprint("UPDATE items SET quantity = quantity + 1 WHERE order_id = ", old))
	default:
		err = execute(ctx, tx, fmt.Sprint("DELETE FROM orders WHERE id = ", old))
	}
	if err != nil {
		return err
	}
	return tx.Commit()
}
