package segment_test

import (
	"database/sql"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/sourcetest"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/source/segment"
)

// createInvoices creates n invoices one by one, in a transaction that ends with result.
func createInvoices(db *gorm.DB, n int, result error) (numbers []int64, err error) {
	err = db.Transaction(func(tx *gorm.DB) error {
		for range n {
			var invoice sourcetest.Invoice
			if err := tx.Create(&invoice).Error; err != nil {
				return err
			}
			numbers = append(numbers, invoice.Number)
		}
		return result
	})
	return numbers, err
}

func TestARollbackHandsNoRangeBack(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		undo := errors.New("undo")
		numbers, err := createInvoices(sourcetest.Invoices(t, db.Engine, db.DB, open(t, db.DB, segment.WithCreate(2))), 20, undo)
		require.ErrorIs(t, err, undo)
		assert.Greater(t, sourcetest.Take(t, open(t, db.DB), 1)[0], numbers[19])
	}, dialect.MySQL, dialect.MariaDB, dialect.Postgres)
}

func TestATransactionThatBlocksTheRefillGetsAnError(t *testing.T) {
	check := func(t *testing.T, db *testdb.DB, cause string) {
		orm := sourcetest.Invoices(t, db.Engine, db.DB, open(t, db.DB, segment.WithCreate(10), segment.WithWait(200*time.Millisecond)))
		numbers, err := createInvoices(orm, 11, nil)
		assert.Len(t, numbers, 10)
		assert.ErrorIs(t, err, segment.ErrUnavailable)
		assert.ErrorContains(t, err, cause)

		awaitMaxID(t, db, 21)
		numbers, err = createInvoices(orm, 10, nil)
		require.NoError(t, err, "the range arrived when the transaction ended")
		assert.EqualValues(t, 11, numbers[0])
	}
	t.Run("a SQLite file", func(t *testing.T) { check(t, testdb.New(t, dialect.SQLite), "SQLite has one writer") })
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		db.SetMaxOpenConns(1)
		check(t, db, "every connection of the pool is in use")
	})
}

func TestPlainCreatesNeedOnlyOneConnection(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		db.SetMaxOpenConns(1)
		orm := sourcetest.Invoices(t, db.Engine, db.DB, open(t, db.DB, segment.WithCreate(1)))
		for _, n := range []int{1, 1, 1, 500, 1} {
			require.NoError(t, orm.Create(make([]sourcetest.Invoice, n)).Error)
		}
		assert.EqualValues(t, 504, db.Int(t, "SELECT MAX(number) FROM invoices"))
	})
}

func TestAPrefetchLeavesASQLiteTransactionAlone(t *testing.T) {
	for _, mode := range []string{"DELETE", "WAL"} {
		db := testdb.New(t, dialect.SQLite)
		pool := db.Connect(t, "_journal_mode="+mode)
		source := open(t, pool, segment.WithCreate(10))
		tx, err := pool.Begin()
		require.NoError(t, err)
		require.NoError(t, tx.QueryRow(maxID).Scan(new(int64)))
		sourcetest.Take(t, source, 5)
		time.Sleep(100 * time.Millisecond) // a prefetch would now have taken the lock
		_, err = tx.Exec("CREATE TABLE written (id int)")
		require.NoError(t, err, mode)
		require.NoError(t, tx.Commit())
		awaitMaxID(t, db, 21)
	}
}

func TestInMemorySQLiteNeedsOneConnection(t *testing.T) {
	db, err := sql.Open("sqlite3", ":memory:")
	require.NoError(t, err)
	defer db.Close()
	_, err = segment.New(t.Context(), db, "orders", segment.WithCreate(1))
	assert.ErrorContains(t, err, "SetMaxOpenConns(1)")
}
