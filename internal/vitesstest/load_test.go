//go:build vitess

package vitesstest

import (
	"crypto/rand"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake"
)

type Customer struct {
	ID     gormflake.SnowflakeID
	Name   string `gorm:"size:40"`
	Orders []Order
}

type Order struct {
	ID         gormflake.SnowflakeID `gorm:"snowflakeShard:CustomerID"`
	CustomerID gormflake.SnowflakeID `gorm:"uniqueIndex:by_receipt"`
	Receipt    string                `gorm:"size:40;uniqueIndex:by_receipt"`
	Total      int
}

const (
	ordersColumns = "customer_id BIGINT NOT NULL, receipt VARCHAR(40), total BIGINT, UNIQUE KEY (customer_id, receipt)"
	byCustomer    = `"orders": {"column_vindexes": [{"column": "customer_id", "name": "bits"}]}`
	fromSequence  = `"orders": {"column_vindexes": [{"column": "customer_id", "name": "bits"}],
		"auto_increment": {"column": "id", "sequence": "main.orders_seq"}}`
)

var addTotal = clause.OnConflict{DoUpdates: clause.AssignmentColumns([]string{"total"})}

func newOrders(n int) []Order {
	orders := make([]Order, n)
	for i := range orders {
		orders[i] = Order{CustomerID: gormflake.SnowflakeID(i + 1), Receipt: rand.Text()}
	}
	return orders
}

// load is writers that remember what they were told.
type load struct {
	*cluster
	stopped  atomic.Bool
	writers  sync.WaitGroup
	mu       sync.Mutex
	receipts map[int64]string // of the acknowledged rows, by ID
	faults   []string
	failures []error
	rounds   atomic.Int64
}

func (c *cluster) newLoad() *load {
	l := &load{cluster: c, receipts: map[int64]string{}}
	c.Cleanup(l.stop)
	return l
}

// write starts a writer that sends single rows, batches for both shards, and upserts that meet a stored row.
func (l *load) write(app *gorm.DB) {
	l.writers.Go(func() {
		var last []Order
		var highest gormflake.SnowflakeID
		for round := 0; !l.stopped.Load(); round++ {
			orders, db := newOrders(1+round%3*2), app
			upsert := round%3 == 2 && last != nil
			if upsert {
				orders[0].Receipt, db = last[0].Receipt, app.Clauses(addTotal)
			}
			err := db.Create(&orders).Error
			l.mu.Lock()
			if err != nil {
				l.failures, orders = append(l.failures, err), nil
			}
			for i, order := range orders {
				if receipt, taken := l.receipts[int64(order.ID)]; taken != (upsert && i == 0) {
					l.faults = append(l.faults, fmt.Sprintf("%+v has the ID of %q", order, receipt))
				}
				if order.ID <= highest && (!upsert || i > 0) {
					l.faults = append(l.faults, fmt.Sprintf("%+v is below %d", order, highest))
				}
				l.receipts[int64(order.ID)], highest = order.Receipt, max(highest, order.ID)
			}
			l.mu.Unlock()
			if last = orders; err == nil {
				l.rounds.Add(1)
			}
			time.Sleep(20 * time.Millisecond)
		}
	})
}

// progress waits for some more acknowledged writes.
func (l *load) progress() {
	l.Helper()
	goal := l.rounds.Load() + 30
	l.await("the writers get on", func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		if len(l.failures) > 2000 {
			require.NoError(l, l.failures[len(l.failures)-1])
		}
		return l.rounds.Load() >= goal
	})
}

func (l *load) stop() {
	l.stopped.Store(true)
	l.writers.Wait()
}

// check stops the writers, and reads each shard's own MySQL. It counts the acknowledged rows of either kind.
func (l *load) check() (small, snowflakes int) {
	l.Helper()
	l.stop()
	require.Empty(l, l.faults)
	stored := map[int64]string{}
	for _, shard := range []int{lowerShard, upperShard} {
		rows := table(l, l.open(shard, "vt_shop"), "SELECT id, receipt, customer_id FROM orders")
		require.NotEmpty(l, rows)
		for _, row := range rows {
			id, _ := strconv.ParseInt(row[0], 10, 64)
			customer, _ := strconv.ParseInt(row[2], 10, 64)
			require.Empty(l, stored[id], "%d is on both shards", id)
			stored[id] = row[1]
			if id >= firstSnowflake {
				require.Equal(l, customer%16, id%16)
			}
		}
	}
	for id, receipt := range l.receipts {
		require.Equal(l, receipt, stored[id], "the acknowledged row %d", id)
		if id < firstSnowflake {
			small++
		}
	}
	l.Logf("%d rows acknowledged, %d with small keys; %d writes failed", len(l.receipts), small, len(l.failures))
	return small, len(l.receipts) - small
}

func (l *load) failed() []error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.failures
}
