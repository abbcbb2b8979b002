package sqlid_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/snowflake"
)

func TestADraggedCountersKeyIsRefused(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		t.Parallel()
		key := "bigint AUTO_INCREMENT PRIMARY KEY"
		if db.Engine == dialect.SQLite {
			key = "integer PRIMARY KEY"
		}
		db.Run(t, "CREATE TABLE orders (id "+key+")")
		keys, m := start(t, db), migrate.New(db.DB)
		require.NoError(t, m.Run(t.Context(), migrate.Request{Action: migrate.Prepare, All: true}))
		moved, _ := snowflake.Default().Range(time.Now().Add(-time.Hour), time.Now())
		db.Run(t, fmt.Sprintf("INSERT INTO orders VALUES (%d)", moved))

		_, err := keys.Insert(t.Context(), db.DB, "orders", nil)
		require.ErrorContains(t, err, "has dragged its counter")
		_, err = keys.InsertWith(t.Context(), db.DB, "orders", func(int64) (int64, error) {
			t.Error("an insert was sent after the refusal")
			return 0, nil
		})
		require.ErrorContains(t, err, "gormflake migrate switch --dsn DSN orders")
		_, err = start(t, db).InsertWith(t.Context(), db.DB, "orders", func(int64) (int64, error) { return moved, nil })
		require.ErrorContains(t, err, "stays unless", "an upsert's row is never deleted")
		require.EqualValues(t, moved, db.Int(t, "SELECT SUM(id) FROM orders"))

		require.NoError(t, m.Run(t.Context(), migrate.Request{Action: migrate.Switch, All: true, Force: true}))
		id, err := keys.Insert(t.Context(), db.DB, "orders", nil)
		require.NoError(t, err)
		require.Greater(t, id, moved+100)
	}, dialect.SQLite, dialect.MySQL, dialect.MariaDB)
}
