package online

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/gormflake/gormflake/internal/await"
	"github.com/gormflake/gormflake/migrate/internal/engine"
)

// The phases, as progress names them.
const (
	copying   = "copying"
	comparing = "comparing"
	holding   = "holding the swap"
	swapping  = "swapping"
)

const (
	// lookEvery is how often the backlog is counted, and the migration lock checked.
	lookEvery = 2 * time.Second
	// retellAfter keeps a replica that falls behind every few seconds from flooding the user's log.
	retellAfter = 15 * time.Second
	// outrunAfter is at how many looks in a row a replay must be above its lowest backlog, before the user is told.
	outrunAfter = 3
)

// backlog follows the size of the log.
type backlog struct {
	phase     string
	entries   int64
	nextLook  time.Time
	replaying bool  // full batches have followed one another since the last look
	lowest    int64 // the least that this replay has had left
	behind    int   // looks since then
}

func (b *backlog) caughtUp() { b.replaying, b.lowest, b.behind = false, 0, 0 }

// outrun takes a new count, and reports the moment at which the replay has clearly fallen behind.
// Writes come in bursts, so a backlog that runs away still shrinks between some looks.
func (b *backlog) outrun(entries int64) bool {
	b.entries = entries
	if !b.replaying || b.lowest == 0 || entries <= b.lowest {
		b.lowest, b.behind = entries, 0
		return false
	}
	b.behind++
	return b.behind == outrunAfter
}

// begin starts a phase, and returns a function that tells the user how far it has come through the tables.
func (r *Run) begin(phase string) (advance func(rows int64)) {
	r.backlog.phase = phase
	r.Session.Phase(phase, r.backlog.entries)
	var done, total int64
	for _, name := range r.Shadows.Names() {
		if t := r.Catalog.Table(name); t != nil {
			total += t.Rows
		}
	}
	return func(rows int64) {
		done += rows
		r.Session.Progress(done, max(done, total))
	}
}

// Yield waits while the user has paused the work or a replica lags, and says why.
// Call it between pieces of work, and never inside a transaction or under a lock.
func (r *Run) Yield(ctx context.Context) error {
	if r.swapping { // the replicas had caught up when it began
		if err := r.HeldBack(); err != nil {
			return err
		}
		return r.look(ctx, r.backlog.phase)
	}
	for last, told := (engine.Wait{}), false; ; {
		wait, err := r.Session.Controls.Wait(ctx)
		if err != nil {
			return err
		}
		phase := cmp.Or(wait.Phase, r.backlog.phase)
		if wait != last {
			r.backlog.caughtUp() // the log grows meanwhile through no fault of the replay
			r.Session.Phase(phase, r.backlog.entries)
			told, last = r.tell(wait) || told, wait
		}
		if wait.Phase == "" && told {
			r.Session.Note("going on")
		}
		if err := r.look(ctx, phase); err != nil || wait.Phase == "" {
			return err
		}
		if err := await.Sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
}

// tell says why the work waits, unless that is no news. A pause always is.
func (r *Run) tell(wait engine.Wait) bool {
	if wait.Text == "" || time.Since(r.told[wait]) < retellAfter && !r.Session.Controls.Paused() {
		return false
	}
	if r.told == nil {
		r.told = map[engine.Wait]time.Time{}
	}
	r.told[wait] = time.Now()
	r.Session.Note(wait.Text)
	return true
}

// look also keeps the connections from going idle during a long wait.
func (r *Run) look(ctx context.Context, phase string) error {
	start := time.Now()
	if start.Before(r.backlog.nextLook) {
		return nil
	}
	if err := r.Session.Engine.CheckLock(ctx); err != nil {
		return err
	}
	entries, err := r.Shadows.Backlog(ctx)
	// Counting a long log must not take the time that is needed to replay it.
	r.backlog.nextLook = time.Now().Add(min(max(lookEvery, 10*time.Since(start)), time.Minute))
	switch {
	case err != nil && r.Session.Engine.IsLockWait(err):
		return nil
	case err != nil:
		return err
	case r.backlog.outrun(entries):
		r.Session.Note(fmt.Sprintf("the application writes faster than the log is replayed, and %d entries "+
			"are waiting. The swap cannot come until that eases: leave this running into a quieter time, "+
			"or stop a bulk job", entries))
	}
	r.Session.Phase(phase, entries)
	return nil
}
