package lock

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
)

const (
	// calmOnMariaDB is how long no exposed transaction must have been seen before a statement queues.
	calmOnMariaDB = time.Second
	// lookOnMariaDB is the time between looks. InnoDB renews its list only if nobody has read it for 100 ms.
	lookOnMariaDB = 120 * time.Millisecond
)

// mariaDBSearch is the search for a Change's moment on MariaDB.
type mariaDBSearch struct {
	*between
	exposedAt, lastingAt, lookedAt time.Time
	transactions                   []string // as of lookedAt
}

// try looks for a gap by asking with a timeout of 0, which is harmless. InnoDB's own
// table locks get none either: a transaction can hold one through a foreign key.
func (b *mariaDBSearch) try(ctx context.Context) (asked bool, err error) {
	defer b.releaseInserts(ctx)
	queue, err := b.mayQueue(ctx)
	if err != nil {
		return true, err
	}
	tables, timeout := b.Tables, 0
	if queue {
		tables, timeout = tables[:1], 1
	}
	const timeouts = "SET SESSION lock_wait_timeout = %d, innodb_lock_wait_timeout = %s"
	if err := b.ExecTransient(ctx, fmt.Sprintf(timeouts, timeout, "0")); err != nil {
		return false, err
	}
	held := false
	if !b.MayLock {
		err = b.runRest(ctx, b.execQueued)
	} else if err = b.execQueued(ctx, ddl.LockTables(tables)); err == nil {
		held, err = true, b.runRestAndUnlock(ctx)
	}
	restoreErr := b.ExecTransient(ctx, fmt.Sprintf(timeouts, 1, "DEFAULT"))
	if b.IsLockWait(err) && !queue && !held {
		return false, restoreErr
	}
	return true, cmp.Or(err, restoreErr)
}

// mayQueue looks at the transactions when that is due. Where readers leave no gap, it holds the inserts up first.
func (b *mariaDBSearch) mayQueue(ctx context.Context) (bool, error) {
	if time.Since(b.lookedAt) < lookOnMariaDB {
		return false, nil
	}
	if time.Since(b.lastingAt) < 2*calmOnMariaDB {
		b.look(ctx)
		return time.Since(b.exposedAt) >= calmOnMariaDB, nil
	}
	if err := b.holdInserts(ctx); err != nil {
		return false, err
	}
	time.Sleep(holdTime)
	b.look(ctx)
	b.lastingAt = b.lookedAt // so that gaps get their turn again
	if b.exposedAt.Equal(b.lookedAt) {
		return false, ErrBackedOff
	}
	return true, nil
}

// look notes exposed transactions. MariaDB does not say which tables one has used,
// so any in this database counts that has changed no row, or that lasts from look to look.
func (b *mariaDBSearch) look(ctx context.Context) {
	var transaction string
	var onlyRead, exposed, lasting bool
	var all []string
	// A transaction has no ID until it writes.
	query := fmt.Sprintf(`SELECT CONCAT_WS(' ', trx_mysql_thread_id, IF(trx_id = 0, p.query_id, trx_id)),
			trx_rows_modified = 0 AND COALESCE(trx_query, '') NOT RLIKE '^(INSERT|REPLACE|UPDATE|DELETE|COMMIT)'
		FROM information_schema.innodb_trx LEFT JOIN information_schema.processlist p ON p.id = trx_mysql_thread_id
		WHERE COALESCE(p.db, DATABASE()) = DATABASE() AND NOT trx_autocommit_non_locking
		AND trx_mysql_thread_id NOT IN (0, %d)`, b.monitor.id)
	err := engine.Query(ctx, b.Conn, query, []any{&transaction, &onlyRead}, func() {
		exposed, lasting = exposed || onlyRead, lasting || slices.Contains(b.transactions, transaction)
		all = append(all, transaction)
	})
	b.transactions, b.lookedAt = all, time.Now()
	if lasting || err != nil { // without the PROCESS privilege only a gap will do
		b.exposedAt, b.lastingAt = b.lookedAt, b.lookedAt
	} else if exposed {
		b.exposedAt = b.lookedAt
	}
}
