package online

// Where busy writers lock two tables in both orders, one of them always holds the
// second lock by the time that a try has the first. Waiters get round that.
//
// A waiter is another connection that asks for one of the exclusive locks, and cannot
// get it because we keep a weak lock. New transactions queue behind it, holding no lock.
// One that is under way queues too, which makes a cycle: we wait for it, it waits behind
// the waiter, and the waiter waits for us. The server's deadlock detector breaks such a
// cycle without an error, by moving that transaction up the queue. We set our own
// deadlock_timeout to a millisecond, so old transactions end while no new one begins.

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"sync"

	"github.com/gormflake/gormflake/migrate/internal/engine"
)

const (
	// plainTries is how many tries go without waiters. Those usually succeed, and need no more connections.
	plainTries = 6
	maxWaiters = 32
	// ownConnections are in use already: one runs the steps, and one holds the migration's lock.
	ownConnections = 2
)

// waiters are a connection for each lock of a swap, or none.
type waiters struct {
	conns   []*sql.Conn
	waiting sync.WaitGroup
}

// connectWaiters does nothing where the user, the pool or the server does not allow them all.
func (s *lockTries) connectWaiters(ctx context.Context) {
	n, limit := len(s.locks()), s.s.Pool.Stats().MaxOpenConnections
	if n > 1 && !s.setsDeadlockTimeout {
		s.s.Note("the tables are busy: " +
			"if this goes on, it helps to GRANT SET ON PARAMETER deadlock_timeout to this user")
	}
	if n == 1 || !s.setsDeadlockTimeout || n > maxWaiters || limit > 0 && limit < ownConnections+n {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, roundOfTries)
	defer cancel()
	for range n {
		conn, err := s.s.Pool.Conn(ctx)
		if err != nil {
			s.waiters.release()
			return
		}
		s.waiters.conns = append(s.waiters.conns, conn)
	}
}

// startWaiters returns at once. Each waiter ends by itself, when it times out or the swap commits.
func (s *lockTries) startWaiters(ctx context.Context, tx *sql.Tx) error {
	locks := s.locks()
	locks = locks[:min(len(locks), len(s.waiters.conns))]
	for _, l := range locks {
		if l.Weak != "" {
			if _, err := tx.ExecContext(ctx, l.Weak); err != nil {
				return err
			}
		}
	}
	for i, l := range locks {
		wait := fmt.Sprintf("SET LOCAL lock_timeout = %d; %s; ROLLBACK", s.timeout.Milliseconds(), l.Statement)
		conn := s.waiters.conns[i]
		// A waiter that fails only makes the try less likely to succeed.
		s.waiters.waiting.Go(func() { _, _ = conn.ExecContext(ctx, wait) })
	}
	return nil
}

func (g *waiters) release() {
	g.waiting.Wait()
	for _, conn := range g.conns {
		engine.Discard(conn)
	}
	g.conns = nil
}

// probeSQL asks for each lock first in turn, to move its holders along, until it gets them all.
// Once it holds one, a cycle would be a true deadlock, so it does not look for any.
func (s *lockTries) probeSQL() string {
	locks := s.locks()
	statements := make([]string, len(locks))
	for i, l := range locks {
		statements[i] = literal(l.Statement)
	}
	return "DO " + literal(fmt.Sprintf(`DECLARE locks text[] := ARRAY[%s]; turn int := 0; BEGIN LOOP BEGIN
			FOR i IN 0..%d - 1 LOOP
				PERFORM set_config('deadlock_timeout', CASE i WHEN 0 THEN '1' ELSE '%d' END, true),
					set_config('lock_timeout', '2', true);
				EXECUTE locks[(turn + i) %% %[2]d + 1];
			END LOOP;
			RETURN;
		EXCEPTION WHEN lock_not_available THEN
			IF clock_timestamp() > statement_timestamp() + interval '%[4]d ms' THEN RAISE; END IF;
			turn := turn + 1;
		END; END LOOP; END`,
		strings.Join(statements, ", "), len(locks), s.deadlockTimeout.Milliseconds(), s.timeout.Milliseconds()))
}
