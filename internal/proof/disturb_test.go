//go:build unix

package proof

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
)

const parcels = 600

// createParcels adds a child of orders that the clerks leave alone, so that a fault knows what it must hold.
func createParcels(t *testing.T, db *testdb.DB) {
	db.Run(t, "CREATE TABLE parcels (id INT PRIMARY KEY, order_id INT, weight INT, "+
		"FOREIGN KEY (order_id) REFERENCES orders (id))", fillParcels(1))
}

// fillParcels inserts every so many parcels, with the first and the last.
func fillParcels(every int) string {
	var values []string
	for id := 1; id < parcels; id += every {
		values = append(values, fmt.Sprintf("(%d, %[1]d)", id))
	}
	return fmt.Sprintf("INSERT INTO parcels (id, weight) VALUES %s, (%d, %[2]d)", strings.Join(values, ", "), parcels)
}

// disturbance is something that no trigger logs, and a check that it has outlived the migration.
type disturbance struct {
	name       string
	statements []string
	check      func(t *testing.T, db *testdb.DB)
}

var disturbances = []disturbance{{
	"new column",
	[]string{"ALTER TABLE parcels ADD COLUMN size INT DEFAULT 7", "UPDATE parcels SET size = 8 WHERE id = 1"},
	func(t *testing.T, db *testdb.DB) {
		assert.EqualValues(t, 7*parcels+1, db.Int(t, "SELECT SUM(size) FROM parcels"))
	},
}, {
	"new index",
	[]string{"CREATE UNIQUE INDEX parcel_weight ON parcels (weight)"},
	func(t *testing.T, db *testdb.DB) {
		_, err := db.Exec("INSERT INTO parcels (id, weight) VALUES (0, 1)")
		assert.ErrorContains(t, err, "parcel_weight")
	},
}, {
	"new child",
	[]string{"CREATE TABLE refunds (id INT PRIMARY KEY, order_id INT, FOREIGN KEY (order_id) REFERENCES orders (id))"},
	func(t *testing.T, db *testdb.DB) {
		tx, err := db.Begin()
		require.NoError(t, err)
		defer tx.Rollback() //nolint:errcheck // the ledgers know nothing of this order
		_, err = tx.Exec("INSERT INTO orders (id, amount) VALUES (5000000000, 0)")
		require.NoError(t, err)
		_, err = tx.Exec("INSERT INTO refunds VALUES (1, 5000000000)")
		require.NoError(t, err)
		_, err = tx.Exec("INSERT INTO refunds VALUES (2, 5000000001)")
		assert.ErrorContains(t, err, "foreign key")
	},
}, {
	"truncate and refill",
	[]string{"TRUNCATE parcels", fillParcels(2)},
	func(t *testing.T, db *testdb.DB) {
		assert.EqualValues(t, parcels/2+1, db.Int(t, "SELECT COUNT(*) FROM parcels"))
	},
}}

// strike lets the command either cope, or stop with the cause and get through when it is run again.
func (d disturbance) strike(w *widening) {
	t, hold := w.t, w.touch()
	createParcels(t, w.db)
	var r *run
	if w.early {
		r = w.start("--hold-swap", hold, "--max-rate", "5000")
		r.await("] Copy ")
		time.Sleep(time.Duration(w.random.Int64N(int64(1200 * time.Millisecond))))
	} else {
		r = w.start("--hold-swap", hold)
		r.await("holding the swap")
	}
	for _, statement := range d.statements {
		_, err := w.db.Exec(statement)
		for dialect.Is(err, dialect.Deadlock) {
			_, err = w.db.Exec(statement)
		}
		require.NoError(t, err, r.said())
	}
	require.NoError(t, os.Remove(hold))
	if r.wait() != nil {
		_, refusal, _ := strings.Cut(r.said(), "gormflake: ")
		t.Log(refusal)
		assert.Regexp(t, "changed|altered|truncated|differ|foreign key", refusal, "it must name the cause")
		again := w.start()
		require.NoError(t, again.wait(), again.said())
	}
	d.check(t, w.db)
}
