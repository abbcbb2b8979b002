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
	var older []string
	for wait := w.s.Outlast(); ; {
		if err := w.catchUp(ctx); err != nil {
			return err
		}
		open, fresh, err := w.snapshots(ctx)
		if err != nil {
			return err
		}
		blockers := []string{"a session that reads information_schema.innodb_trx too often for the server to refresh it"}
		if fresh {
			older = slices.DeleteFunc(open, func(tx string) bool { return older != nil && !slices.Contains(older, tx) })
			blockers = older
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
