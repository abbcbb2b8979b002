package main

import (
	"context"
	"database/sql"
	"errors"
	"log"
	"sync/atomic"
	"time"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake"
)

const oldOrders = 300_000

const legacySchema = `
CREATE TABLE orders (id INTEGER PRIMARY KEY AUTOINCREMENT, writer TEXT NOT NULL);
CREATE TABLE items (id INTEGER PRIMARY KEY AUTOINCREMENT,
	order_id INTEGER NOT NULL REFERENCES orders (id), product TEXT NOT NULL);
WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)
	INSERT INTO orders (writer) SELECT 'years of sales' FROM n;
INSERT INTO items (order_id, product) SELECT id, 'tea no. ' || id FROM orders;`

// shop is the database, and what its programs have counted.
type shop struct {
	*sql.DB
	failures, repeatedHooks, polled atomic.Int64
	lastPolled                      int64
}

func openShop(path string) (*shop, error) {
	db, err := sql.Open("sqlite3", path+"?_foreign_keys=1&_journal_mode=WAL&_busy_timeout=30000&_txlock=immediate")
	if err != nil {
		return nil, err
	}
	//gormflake:ignore these orders are older than the switch
	if _, err := db.Exec(legacySchema, oldOrders); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &shop{DB: db, lastPolled: oldOrders}, nil
}

// oldCode inserts as it always has, and lets the database choose the ID.
func (s *shop) oldCode() error {
	tx, err := s.Begin()
	if err != nil {
		return err
	}
	//gormflake:ignore this writer is retired before the switch
	_, err = tx.Exec(`INSERT INTO orders (writer) VALUES ('old code');
		INSERT INTO items (order_id, product) VALUES (last_insert_rowid(), 'black tea')`)
	if err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}

// Order is the new code's model. Its SnowflakeID key is all that marks it.
type Order struct {
	ID     gormflake.SnowflakeID
	Writer string
	Items  []Item
	hooks  int64
}

// BeforeCreate stands for a hook that must not run twice, such as one that reserves stock.
func (o *Order) BeforeCreate(*gorm.DB) error { //nolint:unparam // GORM sets the signature
	o.hooks++
	return nil
}

// Item keeps its auto-increment key, which so records the order of insertion.
type Item struct {
	ID      int64
	OrderID gormflake.SnowflakeID
	Product string
}

// newCode is the same before and after the switch.
func (s *shop) newCode(db *gorm.DB) error {
	order := Order{Writer: "new code", Items: []Item{{Product: "green tea"}}}
	err := db.Create(&order).Error
	if order.hooks > 1 {
		s.repeatedHooks.Add(1)
	}
	return err
}

// poll counts the orders above the last that it saw, as an export would read them.
func (s *shop) poll() error {
	var n int64
	err := s.QueryRow("SELECT COUNT(*), COALESCE(MAX(id), ?1) FROM orders WHERE id > ?1", s.lastPolled).
		Scan(&n, &s.lastPolled)
	s.polled.Add(n)
	return err
}

// program stands for a process of the shop.
type program struct {
	turns chan struct{} // offers each turn that ends, and is closed after the last
	quit  func()
}

func (s *shop) keepRunning(turn func() error) program {
	running, quit := context.WithCancel(context.Background())
	p := program{make(chan struct{}), quit}
	go func() {
		defer close(p.turns)
		for ; running.Err() == nil; time.Sleep(3 * time.Millisecond) {
			if err := turn(); err != nil {
				s.failures.Add(1)
				log.Print(err)
			}
			select {
			case p.turns <- struct{}{}:
			default:
			}
		}
	}()
	return p
}

// await lets the program take a hundred more turns.
func (p program) await() {
	for range 100 {
		<-p.turns
	}
}

func (p program) stop() {
	p.quit()
	for open := true; open; {
		_, open = <-p.turns
	}
}
