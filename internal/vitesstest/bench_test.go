//go:build vitess

package vitesstest

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
)

// counted is Order for a writer without the plugin.
type counted struct {
	ID, CustomerID int64
	Receipt        string
	Total          int
}

// BenchmarkInserts lets a sequence and the plugin take turns, insert by insert, on two tables of one shape.
// It reports the median time of each, and their ratio.
func BenchmarkInserts(b *testing.B) {
	c := newCluster(b)
	c.sequence(1)
	c.vschema("", fromSequence+`, "flakes": {"column_vindexes": [{"column": "customer_id", "name": "bits"}]}`)
	c.shop.Run(b, "CREATE TABLE orders (id BIGINT PRIMARY KEY, "+ordersColumns+")",
		"CREATE TABLE flakes (id BIGINT PRIMARY KEY, "+ordersColumns+")")
	shop := c.open(0, "shop", "interpolateParams=true")
	plain, app := openGORM(b, shop), start(b, shop, withLayout(b))
	for _, size := range []int{1, 100} {
		b.Run(fmt.Sprint("rows=", size), func(b *testing.B) {
			var times [2][]time.Duration
			for round := 0; b.Loop(); round++ {
				orders, rows := newOrders(size), make([]counted, size)
				for i, order := range orders {
					rows[i] = counted{CustomerID: int64(order.CustomerID), Receipt: order.Receipt}
				}
				inserts := []func() *gorm.DB{
					func() *gorm.DB { return plain.Table("orders").Create(&rows) },
					func() *gorm.DB { return app.Table("flakes").Create(&orders) },
				}
				for _, i := range []int{round % 2, 1 - round%2} {
					began := time.Now()
					err := inserts[i]().Error
					times[i] = append(times[i], time.Since(began))
					require.NoError(b, err)
				}
			}
			median := func(all []time.Duration) float64 {
				slices.Sort(all)
				return float64(all[len(all)/2].Microseconds())
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(times[0]), "µs/sequence")
			b.ReportMetric(median(times[1]), "µs/gormflake")
			b.ReportMetric(median(times[1])/median(times[0]), "ratio")
		})
	}
}
