package onlinetest_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate/internal/migratetest"
)

func TestMariaDBOnlineNoticesATruncatedSideLog(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop)
		side := func() string {
			return migratetest.Select(t, db, "SHOW TABLES LIKE 'gormflake%side_log'")[0][0]
		}
		err := migratorOf(db).Run(myBefore(t.Context(), "Swap", func() error {
			load(t, db, "LOCK TABLES orders WRITE;\nUPDATE orders SET note = 'late';\nUNLOCK TABLES;")
			require.Positive(t, db.Int(t, "SELECT COUNT(*) FROM "+side()))
			db.Run(t, "TRUNCATE "+side())
			return nil
		}), myOnline)
		assert.ErrorContains(t, err, "starts the copy over")
		assert.EqualValues(t, 3, db.Int(t, "SELECT COUNT(*) FROM orders WHERE note = 'late'"))
	}, dialect.MariaDB)
}

func TestMariaDBOnlineNamesALateWriteInTheSideLog(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, "CREATE TABLE orders (id {key}, note varchar(9));\nINSERT INTO orders VALUES (1, 'a');")
		myStopBefore(t, db, "Drop the old")
		old := myOwn(t, db, "old_0")
		load(t, db, "LOCK TABLES "+old+" WRITE;\nUPDATE "+old+" SET note = 'late';\nUNLOCK TABLES;")
		require.Positive(t, db.Int(t, "SELECT COUNT(*) FROM "+myOwn(t, db, "side_log")))
		assert.ErrorContains(t, migratorOf(db).Run(t.Context(), myOnline), "a write reached orders")
	}, dialect.MariaDB)
}

// The sentry is dropped while the RENAME waits for its locks. To interrupt it then could ruin a file of triggers.
func TestMariaDBOnlineEndsItsRenameAfterCtrlC(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		require.ErrorIs(t, migratorOf(db).Run(myBefore(ctx, "DROP TABLE `", func() error {
			myAwaitWaiting(t, db, "RENAME TABLE")
			cancel()
			return nil
		}), myOnline), context.Canceled)
		assert.Len(t, migratetest.Select(t, db, "SHOW TABLES LIKE 'gormflake%old%'"), 2)
		apply(t, myOnline, db)
	}, dialect.MariaDB)
}

// MariaDB forgets at the next ALTER that such a table was rebuilt, and an old snapshot would then get no error.
func TestMariaDBOnlineReliesOnNoRebuildOfATableWithAVirtualColumn(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop+"\nALTER TABLE items ADD twice int AS (2 * id) VIRTUAL;")
		_, err := migratorOf(myUser(t, db, "SUPER")).Plan(t.Context(), myOnline)
		assert.ErrorContains(t, err, "lacks PROCESS")
	}, dialect.MariaDB)
}
