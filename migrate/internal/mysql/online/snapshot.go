package online

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gormflake/gormflake/internal/await"
	"github.com/gormflake/gormflake/migrate/internal/engine"
)

// refreshPause is above 100 ms, since the server refreshes innodb_trx only if nobody has read it for that long.
const refreshPause = 110 * time.Millisecond

// waitForOldSnapshots waits for the transactions that began before the shadows had caught up, if the user may
// see them. A shadow's row dates from its copy, so a dump whose snapshot is older, and which reaches the table
// only after the swap, would miss the row without an error. The wait holds nobody up.
func (w *widening) waitForOldSnapshots(ctx context.Context) error {
	if !w.HasGlobal("PROCESS") {
		return nil
	}
	var older oldTransactions
	for checkTimeout := w.Outlast(); ; {
		if err := w.run.CatchUp(ctx); err != nil {
			return err
		}
		var open []string
		var fresh bool
		err := w.Retry(ctx, w.names(), func() (err error) {
			open, fresh, err = w.openTransactions(ctx)
			return err
		})
		blockers := older.narrow(open, fresh)
		if err != nil || len(blockers) == 0 {
			return err
		}
		if err := checkTimeout(blockers); err != nil {
			return err
		}
		if err := await.Sleep(ctx, refreshPause+rand.N(2*refreshPause)); err != nil {
			return err
		}
	}
}

// oldTransactions is those that have been on every fresh list of open transactions. It is nil before the first.
type oldTransactions []string

// narrow takes a list and returns what is still in the way. After a fresh list a stale
// one changes nothing, or it would start the time for --lock-wait again.
func (o *oldTransactions) narrow(open []string, fresh bool) []string {
	switch {
	case fresh:
		*o = slices.DeleteFunc(open, func(tx string) bool { return *o != nil && !slices.Contains(*o, tx) })
	case *o == nil:
		return []string{"a session that reads information_schema.innodb_trx too often for the server to refresh it"}
	}
	return *o
}

// openTransactions describes those that may have a snapshot, except those that have been left idle in another
// database. The server's list is fresh if it shows this very query, which a random number identifies.
func (w *widening) openTransactions(ctx context.Context) (open []string, fresh bool, err error) {
	var mine bool
	var text string
	query := fmt.Sprintf(`SELECT COALESCE(x.trx_query LIKE '%%%x%%', 0),
		CONCAT('connection ', p.id, ' of ', p.user, '@', p.host, ' (since ', x.trx_started, ')')
		FROM information_schema.innodb_trx x JOIN information_schema.processlist p ON p.id = x.trx_mysql_thread_id
		WHERE p.id = CONNECTION_ID() OR x.trx_isolation_level = 'REPEATABLE READ' AND NOT x.trx_autocommit_non_locking
		AND (COALESCE(p.db, DATABASE()) = DATABASE() OR p.command <> 'Sleep' OR p.time < 10)
		ORDER BY x.trx_started`, rand.Uint64())
	err = w.atomically(ctx, func() error {
		// Reading a table puts this transaction on the list.
		if err := w.ExecTransient(ctx, "SELECT 1 FROM "+quote(w.log())+" LIMIT 1"); err != nil {
			return err
		}
		return engine.Query(ctx, w.Conn, query, []any{&mine, &text}, func() {
			fresh = fresh || mine
			if !mine {
				open = append(open, text)
			}
		})
	})
	return open, fresh, err
}
