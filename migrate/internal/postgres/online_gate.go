package postgres

// Where busy writers take two tables in both orders, one of them always holds
// the second lock by the time that a try has the first. Gates get round that.
//
// A gate is another connection that asks for one of the exclusive locks and cannot
// get it, because of a weak lock that we keep. New transactions queue
// behind the gates with no lock in hand. One that is under way queues too, and
// that closes a circle: we wait for it, it waits behind a gate, and the gate for
// us. The server opens such a circle, with no error, by moving that transaction
// up the queue. It looks for one after deadlock_timeout, which we set to a
// millisecond for ourselves. So the old transactions end while no new one begins.

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"sync"

	"github.com/gormflake/gormflake/migrate/internal/engine"
)

const (
	// plainTries come first, since they usually do and need no more connections.
	plainTries = 6
	maxGates   = 32
	// ownConnections are the steps' and the migration lock's.
	ownConnections = 2
)

// gates are a connection for each lock of a swap, or none.
type gates struct {
	conns   []*sql.Conn
	waiting sync.WaitGroup
}

// connectGates does nothing where the user, the pool or the server does not allow them all.
func (s *lockTries) connectGates(ctx context.Context) {
	n, limit := len(s.locks()), s.s.Pool.Stats().MaxOpenConnections
	if n > 1 && !s.detects {
		s.s.Note("the tables are busy: if this goes on, it helps to GRANT SET ON PARAMETER deadlock_timeout to this user")
	}
	if n == 1 || !s.detects || n > maxGates || limit > 0 && limit < ownConnections+n {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, roundOfTries)
	defer cancel()
	for range n {
		conn, err := s.s.Pool.Conn(ctx)
		if err != nil {
			s.gates.release()
			return
		}
		s.gates.conns = append(s.gates.conns, conn)
	}
}

// shutGates does not wait for them. They open by themselves, when their wait times out or the swap commits.
func (s *lockTries) shutGates(ctx context.Context, tx *sql.Tx) error {
	locks := s.locks()
	locks = locks[:min(len(locks), len(s.gates.conns))]
	for _, l := range locks {
		if l.Weak != "" {
			if _, err := tx.ExecContext(ctx, l.Weak); err != nil {
				return err
			}
		}
	}
	for i, l := range locks {
		conn, wait := s.gates.conns[i], fmt.Sprintf("SET LOCAL lock_timeout = %d; %s; ROLLBACK", s.patience.Milliseconds(), l.Statement)
		s.gates.waiting.Go(func() { _, _ = conn.ExecContext(ctx, wait) }) // a gate that fails only makes the try less likely to succeed
	}
	return nil
}

func (g *gates) release() {
	g.waiting.Wait()
	for _, conn := range g.conns {
		engine.Discard(conn)
	}
	g.conns = nil
}

// probeSQL asks for each lock first in turn, to move its holders along, until it gets them all.
// Once it holds one, a circle would be a true deadlock, so it does not look for any.
func (s *lockTries) probeSQL() string {
	locks := s.locks()
	statements := make([]string, len(locks))
	for i, l := range locks {
		statements[i] = literal(l.Statement)
	}
	return "DO " + literal(fmt.Sprintf(`DECLARE locks text[] := ARRAY[%s]; turn int := 0; BEGIN LOOP BEGIN
			FOR i IN 0..%d - 1 LOOP
				PERFORM set_config('deadlock_timeout', CASE i WHEN 0 THEN '1' ELSE '%d' END, true), set_config('lock_timeout', '2', true);
				EXECUTE locks[(turn + i) %% %[2]d + 1];
			END LOOP;
			RETURN;
		EXCEPTION WHEN lock_not_available THEN
			IF clock_timestamp() > statement_timestamp() + interval '%[4]d ms' THEN RAISE; END IF;
			turn := turn + 1;
		END; END LOOP; END`, strings.Join(statements, ", "), len(locks), s.deadlock.Milliseconds(), s.patience.Milliseconds()))
}
