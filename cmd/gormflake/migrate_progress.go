package main

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/gormflake/gormflake/migrate"
)

// heartbeat is how often a long step says, in a plain line, that it is alive.
const heartbeat = 5 * time.Second

// reporter shows a migration's progress: a line for each step and, while one
// runs, a bar on a terminal and now and then a line elsewhere.
type reporter struct {
	out               io.Writer
	terminal, sharded bool

	mu      sync.Mutex
	last    migrate.Progress
	started time.Time
	// counted and first are when, and at which row, the step began to count.
	counted time.Time
	first   int64
	bar     *progressbar.ProgressBar
	timer   *time.Timer
}

func newReporter(out io.Writer, sharded bool) *reporter {
	return &reporter{out: out, terminal: isTerminal(out), sharded: sharded}
}

func (r *reporter) report(p migrate.Progress) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if p.Step != r.last.Step {
		r.endStep()
		r.last, r.started = p, time.Now()
		if r.sharded && p.Database != "" {
			p.Summary += " (" + p.Database + ")"
		}
		fmt.Fprintf(r.out, "[%d/%d] %s\n", p.Step, p.Steps, printable(p.Summary))
		r.timer = time.AfterFunc(heartbeat, r.printHeartbeat)
	}
	if p.Note != "" {
		if r.bar != nil {
			_ = r.bar.Clear() // here and below: a broken standard error must not stop a migration
		}
		fmt.Fprintln(r.out, "      "+printable(p.Note))
	}
	r.last.Phase, r.last.Backlog = p.Phase, p.Backlog
	if p.Total == 0 && p.Done == 0 {
		if r.bar != nil {
			r.draw()
		}
		return
	}
	if r.counted.IsZero() || p.Done < r.last.Done {
		r.counted, r.first = time.Now(), p.Done
	}
	r.last.Done, r.last.Total = p.Done, max(p.Total, p.Done)
	if r.terminal {
		r.draw()
	}
}

func (r *reporter) draw() {
	if r.bar == nil {
		r.bar = progressbar.NewOptions64(r.last.Total+1, progressbar.OptionSetWriter(r.out),
			progressbar.OptionSetWidth(30), progressbar.OptionSetPredictTime(false),
			progressbar.OptionSetElapsedTime(false), progressbar.OptionShowDescriptionAtLineEnd(),
			progressbar.OptionThrottle(100*time.Millisecond))
	}
	r.bar.ChangeMax64(r.last.Total + 1) // the total is an estimate, and a full bar would draw no more
	r.bar.Describe(r.rows())
	_ = r.bar.Set64(r.last.Done)
}

// rows gives the phase, the rows done, their rate, the time left and the backlog.
func (r *reporter) rows() string {
	text := fmt.Sprintf("%d of about %d rows", r.last.Done, r.last.Total)
	if done := r.last.Done - r.first; done > 0 {
		rate := float64(done) / time.Since(r.counted).Seconds()
		left := time.Duration(float64(r.last.Total-r.last.Done)/rate) * time.Second
		text += fmt.Sprintf(", %.0f a second, %s left", rate, left)
	}
	return r.inPhase(text)
}

func (r *reporter) inPhase(text string) string {
	if r.last.Phase == "" {
		return text
	}
	return fmt.Sprintf("%s: %s; backlog %d", r.last.Phase, text, r.last.Backlog)
}

func (r *reporter) printHeartbeat() {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.timer == nil || r.bar != nil:
		return
	case r.last.Total > 0:
		fmt.Fprintln(r.out, "      "+r.rows())
	default:
		fmt.Fprintln(r.out, "      "+r.inPhase("still running after "+time.Since(r.started).Round(time.Second).String()))
	}
	r.timer.Reset(min(max(heartbeat, time.Since(r.started)/4), time.Minute))
}

func (r *reporter) endStep() {
	if r.timer != nil {
		r.timer.Stop()
	}
	if r.bar != nil {
		_ = r.bar.Clear()
	}
	r.timer, r.bar, r.counted = nil, nil, time.Time{}
}

// stop ends the last step's output. It may be called again.
func (r *reporter) stop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.endStep()
	r.last = migrate.Progress{}
}
