package mysql

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gormflake/gormflake/internal/await"
	"github.com/gormflake/gormflake/migrate/internal/engine"
)

// A shadow's row dates from its copy. A dump whose snapshot is older, and which
// reaches the table only after the swap, would miss the row without an error.

// snapshotsPause is above 100 ms, since the server refreshes its list of transactions only after such a rest.
const snapshotsPause = 110 * time.Millisecond

// outlastSnapshots waits for the transactions that began before the shadows had
// caught up, if the user may see them. It holds nobody up.
func (w *widening) outlastSnapshots(ctx context.Context) error {
	if !w.grants.global("PROCESS") {
		return nil
	}
	var older elders
	for wait := w.s.Outlast(); ; {
		if err := w.catchUp(ctx); err != nil {
			return err
		}
		var blockers []string
		err := w.s.Retry(ctx, w.names(), func() error {
			open, fresh, err := w.snapshots(ctx)
			if err == nil {
				blockers = older.narrow(open, fresh)
			}
			return err
		})
		if err != nil {
			return err
		}
		if len(blockers) == 0 {
			return nil
		}
		if err := wait(blockers); err != nil {
			return err
		}
		if err := await.Sleep(ctx, snapshotsPause+rand.N(2*snapshotsPause)); err != nil {
			return err
		}
	}
}

// elders is the transactions that have been on every fresh list, and nil before the first.
type elders []string

// narrow takes a list and returns what is still in the way. After a fresh list a stale
// one changes nothing, or it would start the time for --lock-wait again.
func (e *elders) narrow(open []string, fresh bool) []string {
	switch {
	case fresh:
		*e = slices.DeleteFunc(open, func(tx string) bool { return *e != nil && !slices.Contains(*e, tx) })
	case *e == nil:
		return []string{"a session that reads information_schema.innodb_trx too often for the server to refresh it"}
	}
	return *e
}

// snapshots describes the transactions that may have one, but for those that have been left
// idle in another database. The server's list is fresh if it shows this very query.
func (w *widening) snapshots(ctx context.Context) (open []string, fresh bool, err error) {
	var mine bool
	var text string
	query := fmt.Sprintf(`SELECT COALESCE(x.trx_query LIKE '%%%x%%', 0), CONCAT('connection ', p.id, ' of ', p.user, '@', p.host, ' (since ', x.trx_started, ')')
		FROM information_schema.innodb_trx x JOIN information_schema.processlist p ON p.id = x.trx_mysql_thread_id
		WHERE p.id = CONNECTION_ID() OR x.trx_isolation_level = 'REPEATABLE READ' AND NOT x.trx_autocommit_non_locking
		AND (COALESCE(p.db, DATABASE()) = DATABASE() OR p.command <> 'Sleep' OR p.time < 10) ORDER BY x.trx_started`, rand.Uint64())
	err = w.atomically(ctx, func() error {
		if err := w.quietly(ctx, "SELECT 1 FROM "+quote(w.log())+" LIMIT 1"); err != nil { // which puts this transaction on the list
			return err
		}
		return engine.Query(ctx, w.conn, query, []any{&mine, &text}, func() {
			if fresh = fresh || mine; !mine {
				open = append(open, text)
			}
		})
	})
	return open, fresh, err
}
