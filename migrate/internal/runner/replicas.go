package runner

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
)

// Replica has the fields of migrate.Database.
type Replica struct {
	Name string
	DB   *sql.DB
}

const (
	heartbeatTable = "gormflake_heartbeat"
	// beatEvery is how often the sources are written to and the replicas read.
	beatEvery = 100 * time.Millisecond
	// stoppedAfter is how long a lagging replica must stand still before it is called stopped.
	stoppedAfter = 5 * time.Second
)

// heartbeat measures how far replicas lag: it writes the time into every source, and reads it from
// each replica. That works alike on all servers and through chains of replicas, needs no privilege
// beyond SELECT there, and compares no two clocks.
type heartbeat struct {
	sources  []*engine.Session
	replicas []Replica
	maxLag   time.Duration

	// beats are the times written that some replica has yet to show, in Unix microseconds.
	beats []int64
	first int64
	seen  map[string]sighting
	wait  engine.Wait
	last  time.Time
}

// sighting is the latest beat that a replica has shown, and since when.
type sighting struct {
	beat  int64
	since time.Time
}

// check implements engine.Controls.Replicas.
func (h *heartbeat) check(ctx context.Context) (engine.Wait, error) {
	if time.Since(h.last) < beatEvery {
		return h.wait, nil
	}
	// During a wait one beat is enough, since it is the oldest missing one that counts.
	if h.wait.Cause == "" {
		if err := h.beat(ctx); err != nil {
			return engine.Wait{}, err
		}
	}
	h.wait = engine.Wait{}
	oldest := h.beats[len(h.beats)-1]
	for _, replica := range h.replicas {
		wait := h.read(ctx, replica)
		if h.wait.Cause == "" {
			h.wait = wait
		}
		oldest = min(oldest, h.seen[replica.Name].beat)
	}
	for len(h.beats) > 1 && h.beats[0] <= oldest {
		h.beats = h.beats[1:]
	}
	h.last = time.Now()
	return h.wait, ctx.Err()
}

func (h *heartbeat) beat(ctx context.Context) error {
	first, now := h.seen == nil, time.Now().UnixMicro()
	if first {
		h.seen, h.first = map[string]sighting{}, now
	} else {
		now = max(now, h.beats[len(h.beats)-1]+1)
	}
	h.beats = append(h.beats, now)
	for _, s := range h.sources {
		statements := []string{s.Dialect.Replace(heartbeatTable, []string{"id"}, []string{"beat"}, fmt.Sprint("1, ", now))}
		if first {
			statements = append([]string{"CREATE TABLE IF NOT EXISTS " + heartbeatTable +
				" (id INTEGER NOT NULL PRIMARY KEY, beat BIGINT NOT NULL)" + s.Dialect.Storage().TableOptions}, statements...)
		}
		for _, statement := range statements {
			if _, err := s.Conn.ExecContext(ctx, statement); err != nil {
				return s.Wrap(fmt.Errorf("cannot write %s, by which the replicas' lag is measured: %w", heartbeatTable, err))
			}
		}
	}
	return nil
}

// read returns the wait for one replica. One that cannot be read is waited for too.
func (h *heartbeat) read(ctx context.Context, replica Replica) engine.Wait {
	ctx, cancel := context.WithTimeout(ctx, stoppedAfter)
	defer cancel()
	waiting := "waiting for the replica " + replica.Name
	var beat int64
	err := replica.DB.QueryRowContext(ctx, "SELECT COALESCE(MAX(beat), 0) FROM "+heartbeatTable).Scan(&beat)
	if err != nil && !dialect.Is(err, dialect.MissingTable) {
		return engine.Wait{Cause: replica.Name + " fails", Text: waiting + ", which cannot be read: " + err.Error()}
	}
	if s := h.seen[replica.Name]; beat != s.beat || s.since.IsZero() {
		h.seen[replica.Name] = sighting{beat, time.Now()}
	}
	for _, missing := range h.beats {
		lag := time.Since(time.UnixMicro(missing))
		switch {
		case missing <= beat:
			continue
		case lag <= h.maxLag && beat < h.first: // until it has shown one beat, its lag could be anything
			return engine.Wait{Cause: replica.Name + " is unknown"}
		case lag <= h.maxLag:
			return engine.Wait{}
		case time.Since(h.seen[replica.Name].since) < h.maxLag+stoppedAfter:
			text := fmt.Sprintf("%s, which lags by more than %s", waiting, h.maxLag)
			return engine.Wait{Cause: replica.Name + " lags", Text: text}
		}
		return engine.Wait{Cause: replica.Name + " has stopped", Text: waiting + ", which has stopped, is far behind, " +
			"or does not replicate " + heartbeatTable + " from this database"}
	}
	return engine.Wait{}
}

// remove drops the table. After a kill it stays, and does no harm.
func (h *heartbeat) remove(ctx context.Context) {
	if h == nil || h.seen == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	for _, s := range h.sources {
		_, _ = s.Conn.ExecContext(ctx, "DROP TABLE IF EXISTS "+heartbeatTable)
	}
}
