package onlinetest_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate/internal/migratetest"
)

// myManyOrders has enough rows for a sample, and for chunks with a second half.
const myManyOrders = `
CREATE TABLE orders (id {key}, code int, UNIQUE (code));
CREATE TABLE digits (n int PRIMARY KEY);
INSERT INTO digits VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
INSERT INTO orders SELECT n, n FROM (SELECT 1 + a.n + 10 * b.n + 100 * c.n + 1000 * d.n AS n FROM digits a, digits b, digits c, digits d WHERE d.n < 3) x;
ANALYZE TABLE orders;`

// A unique value moves from a row that is copied to rows of either half of the next chunk.
func TestMySQLOnlineCopiesAndComparesOnTwoConnections(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		twin := myTwins(t, db, myManyOrders)
		moves := []string{"UPDATE orders SET code = -id WHERE id <= 100", "UPDATE orders SET code = id / 30 WHERE id % 30 = 0"}
		myStopBefore(t, db, "WHERE (`id` > ")
		db.Run(t, moves...)
		twin.Run(t, moves...)
		myStopBefore(t, db, "Compare")
		shadow := migratetest.Select(t, db, "SHOW TABLES LIKE 'gormflake%new_0'")[0][0]
		db.Run(t, fmt.Sprintf("UPDATE %s SET code = NULL WHERE id = 2999", shadow))
		require.ErrorContains(t, migratorOf(db).Run(t.Context(), myOnline), "(`id` > 2998) AND (`id` <= 2999)")

		apply(t, myOnline, db)
		apply(t, myBlocking, twin)
		myAlike(t, twin, db)
	}, mysqls...)
}

func TestMySQLOnlinePlanEstimates(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, myManyOrders)
		tables := migratetest.Tables(t, db)
		group := planOf(t, myOnline, db).Databases[0].Groups[0]
		assert.Positive(t, group.Seconds)
		if db.Int(t, "SELECT @@log_bin") == 1 {
			assert.InEpsilon(t, 3000*13, group.LogBytes, 0.5)
		}
		assert.Equal(t, tables, migratetest.Tables(t, db))

		slow := migratorOf(db)
		slow.RowsPerSecond = 1
		plan, err := slow.Plan(t.Context(), myOnline)
		require.NoError(t, err)
		assert.Greater(t, plan.Databases[0].Groups[0].Seconds, float64(group.Rows))

		if db.Engine == dialect.MySQL { // where a temporary table cannot be compressed
			db.Run(t, "ALTER TABLE orders ROW_FORMAT = COMPRESSED", "ANALYZE TABLE orders")
			assert.Zero(t, planOf(t, myOnline, db).Databases[0].Groups[0].Seconds)
		}
	}, mysqls...)
}
