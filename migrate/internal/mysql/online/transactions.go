package online

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/await"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
)

// refreshPause is above 100 ms, since the server refreshes innodb_trx only if nobody has read it for that long.
const refreshPause = 110 * time.Millisecond

// waitForOldSnapshots waits for the transactions that began before the shadows had caught up, if the user may
// see them. The wait holds nobody up.
func (w *widening) waitForOldSnapshots(ctx context.Context) error {
	g := &w.snapshots
	defer func() { g.waitedAt = time.Now() }()
	if !w.HasGlobal("PROCESS") {
		return nil
	}
	var older oldTransactions
	var replays int
	all := len(g.unmarked) > 0 && !g.small
	for checkTimeout := w.Outlast(); ; {
		if err := w.run.CatchUp(ctx); err != nil {
			return err
		}
		var open []string
		var fresh bool
		err := w.Retry(ctx, w.names(), func() (err error) {
			open, fresh, err = w.openTransactions(ctx, all)
			return err
		})
		if err != nil {
			return err
		}
		if older == nil {
			replays = g.replays
		}
		blockers := older.narrow(open, fresh)
		if len(blockers) == 0 {
			if all {
				g.replaysWaitedFor = replays
			}
			return nil
		}
		if err := checkTimeout(blockers); err != nil {
			return err
		}
		if err := await.Sleep(ctx, refreshPause+rand.N(2*refreshPause)); err != nil {
			return err
		}
	}
}

// noneIsOlder reports whether it is certain that every snapshot on the server is younger than the last replay.
// It runs under the lock. A second look gives short transactions on other tables the time to end.
func (w *widening) noneIsOlder(ctx context.Context) (bool, error) {
	g := &w.snapshots
	if !w.HasGlobal("PROCESS") {
		return false, nil
	}
	if g.replaysWaitedFor == g.replays {
		return true, nil
	}
	var older oldTransactions
	for last := g.small; ; last = true {
		open, fresh, err := w.openTransactions(ctx, true)
		if none := len(older.narrow(open, fresh)) == 0; none || last || g.blocked || err != nil {
			return none && err == nil, err
		}
		time.Sleep(refreshPause)
	}
}

// oldTransactions is those that have been on every fresh list of open transactions. It is nil before the first.
type oldTransactions []string

// narrow takes a list and returns what is still in the way. After a fresh list a stale
// one changes nothing, or it would start the time for --lock-wait again.
func (o *oldTransactions) narrow(open []string, fresh bool) []string {
	switch {
	case fresh:
		*o = slices.DeleteFunc(open, func(tx string) bool {
			// A description gains an ID at its end when the transaction first writes.
			return *o != nil && !slices.ContainsFunc(*o, func(old string) bool { return strings.HasPrefix(tx, old) })
		})
	case *o == nil:
		return []string{"a session that reads information_schema.innodb_trx too often for the server to refresh it, " +
			"or whose statement has a character that the server cannot show there"}
	}
	return *o
}

// openTransactions describes those that may have a snapshot: all, or only those that are not idle in another database.
// The server's list is fresh if it shows this very query, which a random number identifies.
func (w *widening) openTransactions(ctx context.Context, all bool) (open []string, fresh bool, err error) {
	defer func() { w.snapshots.lookedAt = time.Now() }()
	var mine, waits bool
	var text string
	w.snapshots.blocked = false
	query := fmt.Sprintf(`SELECT COALESCE(x.trx_query LIKE '%%%x%%', 0), p.state <=> 'Waiting for table metadata lock',
		CONCAT('connection ', p.id, ' of ', p.user, '@', p.host, ' (since ', x.trx_started, ')',
			IF(x.trx_id BETWEEN 1 AND (1 << 48) - 1, CONCAT(' [', x.trx_id, ']'), ''))
		FROM information_schema.innodb_trx x JOIN information_schema.processlist p ON p.id = x.trx_mysql_thread_id
		WHERE p.id = CONNECTION_ID() OR x.trx_isolation_level = 'REPEATABLE READ' AND NOT x.trx_autocommit_non_locking
		AND (%t OR COALESCE(p.db, DATABASE()) = DATABASE() OR p.command <> 'Sleep' OR p.time < 10)
		ORDER BY x.trx_started`, rand.Uint64(), all)
	err = w.atomically(ctx, func() error {
		// Reading a table puts this transaction on the list.
		if err := w.ExecTransient(ctx, "SELECT 1 FROM "+quote(w.log())+" LIMIT 1"); err != nil {
			return err
		}
		return engine.Query(ctx, w.Conn, query, []any{&mine, &waits, &text}, func() {
			fresh, w.snapshots.blocked = fresh || mine, w.snapshots.blocked || waits
			if !mine {
				open = append(open, text)
			}
		})
	})
	// MySQL 9.6 gives no list while any session's statement has a character outside utf8mb3, such as an emoji.
	if dialect.Is(err, dialect.UnconvertibleText) {
		return nil, false, nil
	}
	return open, fresh, err
}
