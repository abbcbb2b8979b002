package migrate_test

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/migrate/internal/migratetest"
)

// family gives orders a parent as well as a child.
const family = shop + `
CREATE TABLE users (id int PRIMARY KEY);
ALTER TABLE orders ADD user_id int, ADD FOREIGN KEY (user_id) REFERENCES users (id);`

var lastKey atomic.Int64

// insertAsThePluginDoes leaves the key to the database, and gives one if that meets the fence.
func insertAsThePluginDoes(ctx context.Context, tx *sql.Tx) error {
	_, err := tx.ExecContext(ctx, "INSERT INTO orders (note) VALUES ('counted')")
	if dialect.MetFence(err) {
		_, err = tx.ExecContext(ctx, "INSERT INTO orders (id, note) VALUES (?, 'snowflake')", 1<<58+lastKey.Add(1))
	}
	return err
}

func TestATransactionStaysOpenAcrossTheSwitch(t *testing.T) {
	t.Parallel()
	for name, first := range map[string]string{
		"read": "SELECT COUNT(*) FROM orders", "inserted": "INSERT INTO orders (note) VALUES ('first')",
		"wrote a child": "INSERT INTO items VALUES (9, 1)", "wrote a parent": "INSERT INTO users VALUES (1)",
	} {
		t.Run(name, func(t *testing.T) {
			parallel(t, func(t *testing.T, db *testdb.DB) {
				load(t, db, family)
				m := migratorOf(db)
				require.NoError(t, m.Run(t.Context(), preparing(orders)))
				tx, err := db.BeginTx(t.Context(), nil)
				require.NoError(t, err)
				defer tx.Rollback() //nolint:errcheck // it is committed below
				_, err = tx.ExecContext(t.Context(), first)
				require.NoError(t, err)

				fencing, done := make(chan bool, 100), make(chan error, 1)
				m.Progress = func(p migrate.Progress) {
					if p.Summary[:5] == "Fence" && len(fencing) == 0 {
						fencing <- true
					}
				}
				go func() { done <- m.Run(t.Context(), switching(orders)); fencing <- true }()
				<-fencing
				// The insert comes when it does most harm: as soon as the switch waits for a table, if it ever does.
				for end := time.Now().Add(1500 * time.Millisecond); time.Now().Before(end) && migratetest.Waiting(t, db, "") == 0; {
					time.Sleep(3 * time.Millisecond)
				}
				require.NoError(t, insertAsThePluginDoes(t.Context(), tx))
				_, err = tx.ExecContext(t.Context(), "INSERT INTO items VALUES (10, 1)")
				require.NoError(t, err)
				require.NoError(t, tx.Commit())
				require.NoError(t, <-done)
				requireFenced(t, db, "orders")
			}, mysqls...)
		})
	}
}

func TestASwitchGetsThroughASteadyLoad(t *testing.T) {
	for name, c := range map[string]struct {
		writers     int
		pause       time.Duration // the most between transactions
		first, last string
	}{
		"that leaves no gap":        {writers: 8, first: "DO 0", last: "INSERT INTO items SELECT ?, 1 FROM DUAL WHERE SLEEP(0.005) = 0"},
		"that reads a parent first": {writers: 4, first: "SELECT COUNT(*) FROM users", last: "DO ?"},
		"that reads first": {
			writers: 12, pause: time.Millisecond, first: "SELECT SLEEP(0.01) FROM orders LIMIT 1", last: "DO ?",
		},
	} {
		t.Run(name, func(t *testing.T) {
			testdb.Each(t, func(t *testing.T, db *testdb.DB) {
				load(t, db, family)
				require.NoError(t, migratorOf(db).Run(t.Context(), preparing(orders)))
				pool, ctx := db.Connect(t, ""), t.Context()
				pool.SetMaxIdleConns(c.writers)
				transact := func() error {
					tx, err := pool.BeginTx(ctx, nil)
					if err != nil {
						return err
					}
					defer tx.Rollback() //nolint:errcheck // Commit's error is the one that matters
					if _, err := tx.ExecContext(ctx, c.first); err != nil {
						return err
					}
					if err := insertAsThePluginDoes(ctx, tx); err != nil {
						return err
					}
					if _, err := tx.ExecContext(ctx, c.last, 100+lastKey.Add(1)); err != nil {
						return err
					}
					return tx.Commit()
				}
				var writers sync.WaitGroup
				var stop atomic.Bool
				var committed atomic.Int64
				for range c.writers {
					writers.Go(func() {
						for last := false; !last && assert.NoError(t, transact()); time.Sleep(rand.N(c.pause + 1)) {
							committed.Add(1)
							last = stop.Load()
						}
					})
				}
				err := migratorOf(db).Run(ctx, switching(orders))
				stop.Store(true)
				writers.Wait()
				require.NoError(t, err)
				assert.NoError(t, transact())
				assert.Equal(t, 3+committed.Load()+1, db.Int(t, "SELECT COUNT(*) FROM orders"))
				assert.Zero(t, db.Int(t, fmt.Sprint("SELECT COUNT(*) FROM orders WHERE note = 'counted' AND id > ", 1<<32)))
				requireFenced(t, db, "orders")
			}, mysqls...)
		})
	}
}
