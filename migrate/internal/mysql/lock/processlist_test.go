package lock_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/mysql/lock"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

func TestTheProcessListIsReadBesideAStatementWithAnEmoji(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		ctx := t.Context()
		db.Run(t, "CREATE TABLE orders (id int)")
		l := &lock.Locker{Session: &engine.Session{Pool: db.DB, Dialect: db.Engine}}
		_, err := l.Connect(ctx)
		require.NoError(t, err)
		defer l.Close()
		connect := func() (c lock.Connection, id int64) {
			c, err := l.Open(ctx)
			require.NoError(t, err)
			t.Cleanup(func() { engine.Discard(c.Conn) })
			require.NoError(t, c.QueryRowContext(ctx, "SELECT CONNECTION_ID()").Scan(&id))
			return c, id
		}
		holder, holderID := connect()
		waiter, waiterID := connect()
		_, err = holder.ExecContext(ctx, "LOCK TABLES orders WRITE")
		require.NoError(t, err)
		_, err = waiter.ExecContext(ctx, "SET lock_wait_timeout = 60")
		require.NoError(t, err)
		var waiting sync.WaitGroup
		defer waiting.Wait()
		defer holder.ExecContext(context.Background(), "UNLOCK TABLES") //nolint:errcheck // the waiter reports that
		waiting.Go(func() {
			_, err := waiter.ExecContext(ctx, "SELECT '😀' FROM orders")
			assert.NoError(t, err)
		})

		require.EventuallyWithT(t, func(t *assert.CollectT) {
			list, err := lock.ProcessList(ctx, db, waiterID)
			require.NoError(t, err)
			require.Len(t, list, 1)
			assert.Equal(t, db.Name, list[0].Database)
			assert.True(t, list[0].WaitsFor("table metadata lock"))
		}, 20*time.Second, time.Millisecond)
		if db.Engine == dialect.MySQL { // MariaDB does not say who holds a table
			blockers := l.Blockers(ctx, []schema.Name{{Table: "orders"}})
			require.Len(t, blockers, 1)
			assert.Regexp(t, fmt.Sprintf(`^connection %d of \S+@\S+ \(Sleep for \d+ s\)$`, holderID), blockers[0])
		}
	}, dialect.MySQL, dialect.MariaDB)
}
