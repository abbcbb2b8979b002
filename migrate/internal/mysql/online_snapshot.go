package mysql

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gormflake/gormflake/internal/await"
	"github.com/gormflake/gormflake/migrate/internal/engine"
)

// A shadow's row dates from its copy. A dump whose snapshot is older, and which
// reaches the table only after the swap, would miss the row without an error.

// snapshotsQuery leaves out the transactions that have locked rows in another database.
const snapshotsQuery = `SELECT CONCAT('connection ', p.id, ' of ', p.user, '@', p.host, ' (since ', x.trx_started, ')')
	FROM information_schema.innodb_trx x JOIN information_schema.processlist p ON p.id = x.trx_mysql_thread_id
	WHERE p.id <> CONNECTION_ID() AND x.trx_isolation_level = 'REPEATABLE READ' AND NOT x.trx_autocommit_non_locking
	AND (COALESCE(p.db, DATABASE()) = DATABASE() OR x.trx_weight = 0) ORDER BY x.trx_started`

// snapshotsPause is above 100 ms, since the server refreshes its list only after such a rest.
const snapshotsPause = 110 * time.Millisecond

// outlastSnapshots waits for the transactions that began before the shadows had
// caught up, if the user may see them. It holds nobody up.
func (w *widening) outlastSnapshots(ctx context.Context) error {
	if !w.grants.global("PROCESS") {
		return nil
	}
	var older []string
	wait := w.s.Outlast()
	for first := true; ; first = false {
		if err := w.catchUp(ctx); err != nil {
			return err
		}
		open, err := engine.Strings(ctx, w.conn, snapshotsQuery)
		older = slices.DeleteFunc(open, func(tx string) bool { return !first && !slices.Contains(older, tx) })
		if err != nil || len(older) == 0 {
			return err
		}
		if err := wait(older); err != nil {
			return err
		}
		if err := await.Sleep(ctx, snapshotsPause+rand.N(2*snapshotsPause)); err != nil {
			return err
		}
	}
}
