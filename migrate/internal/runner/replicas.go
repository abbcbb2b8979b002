package runner

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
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
	waiting        = "waiting for a replica"
	// beatEvery is how often the sources are written to and the replicas read.
	beatEvery = 100 * time.Millisecond
	// stoppedAfter is how long a lagging replica must stand still before it is called stopped.
	stoppedAfter = 5 * time.Second
)

func defineHeartbeat(e dialect.Engine) dialect.NewTable {
	const columns = "(id INTEGER NOT NULL PRIMARY KEY, beat BIGINT NOT NULL)"
	return dialect.NewTable{Name: heartbeatTable, Definition: columns + e.Storage().TableOptions}
}

// CheckReplicas refuses a replica that is a source's own server, where it would never seem to lag.
// A server that does not say who it is, is left to the heartbeat.
func (r *Runner) CheckReplicas(ctx context.Context) error {
	for _, replica := range r.Replicas {
		for _, s := range r.Sessions {
			if err := s.Dialect.CheckCreate(ctx, s.Pool, defineHeartbeat(s.Dialect)); err != nil {
				return s.Wrap(err)
			}
			source, err := s.Dialect.Server(ctx, s.Conn)
			if err != nil {
				continue
			}
			if other, _ := s.Dialect.Server(ctx, replica.DB); other == source {
				return fmt.Errorf("the replica %s is the same server as %s, so it can never lag: "+
					"give the replica's own address", replica.Name, s.Name)
			}
		}
	}
	return nil
}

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
	if err := h.beat(ctx); err != nil {
		return engine.Wait{}, cmp.Or(ctx.Err(), err)
	}
	h.wait = engine.Wait{}
	oldest := h.beats[len(h.beats)-1]
	for _, replica := range h.replicas {
		wait := h.read(ctx, replica)
		if h.wait.Text == "" && wait.Phase != "" {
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
	now := time.Now().UnixMicro()
	if h.seen == nil {
		h.seen, h.first = map[string]sighting{}, now
	} else {
		now = max(now, h.beats[len(h.beats)-1]+1)
	}
	h.beats = append(h.beats, now)
	for _, s := range h.sources {
		var err error
		if now == h.first {
			_, err = s.Conn.ExecContext(ctx, defineHeartbeat(s.Dialect).Create(s.Dialect))
		}
		if err == nil {
			_, err = s.Conn.ExecContext(ctx,
				s.Dialect.Replace(heartbeatTable, []string{"id"}, []string{"beat"}, fmt.Sprint("1, ", now)))
		}
		if err != nil && (now == h.first || !s.Engine.IsLockWait(err)) { // a backup may lock it for a while
			return s.Wrap(fmt.Errorf("cannot write %s, by which the replicas' lag is measured: %w", heartbeatTable, err))
		}
	}
	return nil
}

// read returns the wait for one replica. One that cannot be read is waited for too.
func (h *heartbeat) read(ctx context.Context, replica Replica) engine.Wait {
	ctx, cancel := context.WithTimeout(ctx, stoppedAfter)
	defer cancel()
	wait := func(why string) engine.Wait {
		return engine.Wait{Phase: waiting, Text: "waiting for the replica " + replica.Name + ", which " + why}
	}
	// A beat from the future is a killed run's, from a host with another clock.
	latest := h.beats[len(h.beats)-1]
	query := fmt.Sprint("SELECT COALESCE(MAX(beat), 0) FROM ", heartbeatTable, " WHERE beat <= ", latest)
	var beat int64
	if err := replica.DB.QueryRowContext(ctx, query).Scan(&beat); err != nil && !dialect.Is(err, dialect.MissingTable) {
		return wait("cannot be read: " + err.Error())
	}
	if s := h.seen[replica.Name]; beat != s.beat || s.since.IsZero() {
		h.seen[replica.Name] = sighting{beat, time.Now()}
	}
	missing, _ := slices.BinarySearch(h.beats, beat+1)
	if missing == len(h.beats) {
		return engine.Wait{}
	}
	switch lag := time.Since(time.UnixMicro(h.beats[missing])); {
	case lag <= h.maxLag && beat < h.first: // until it has shown one beat, its lag could be anything
		return engine.Wait{Phase: waiting}
	case lag <= h.maxLag:
		return engine.Wait{}
	case min(lag, time.Since(h.seen[replica.Name].since)) < h.maxLag+stoppedAfter:
		return wait("lags by more than " + h.maxLag.String())
	}
	return wait("has stopped, is far behind, or does not replicate " + heartbeatTable + " from this database")
}

// remove drops the table, also one that a killed run has left. If that fails, it stays and does no harm.
func (h *heartbeat) remove(ctx context.Context) {
	interrupted := ctx.Err() != nil
	if interrupted && h.seen == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	for _, s := range h.sources {
		conn := s.Conn
		if interrupted { // which may have ended the session's connection
			conn = s.Pool
		}
		if found, _ := s.Dialect.HasTable(ctx, conn, heartbeatTable); found {
			_, _ = conn.ExecContext(ctx, "DROP TABLE "+heartbeatTable)
		}
	}
}
