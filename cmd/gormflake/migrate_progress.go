package main

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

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
	// working is the phase in which rows were last counted, and left is when another took its place.
	working string
	left    time.Time
	bar     *progressbar.ProgressBar
	drawn   time.Time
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
		fmt.Fprint(r.out, wrapperFor(r.out)(fmt.Sprintf("[%d/%d] ", p.Step, p.Steps), "        ", p.Summary))
		r.timer = time.AfterFunc(heartbeat, r.printHeartbeat)
	}
	if p.Note != "" {
		if r.bar != nil {
			_ = r.bar.Clear() // here and below: a broken standard error must not stop a migration
		}
		r.note(p.Note)
	}
	r.enter(p.Phase)
	r.last.Backlog = p.Backlog
	if p.Total == 0 && p.Done == 0 {
		if r.bar != nil {
			r.draw()
		}
		return
	}
	if r.counted.IsZero() || p.Done < r.last.Done {
		r.counted, r.first = time.Now(), p.Done
	}
	r.last.Done, r.last.Total, r.working = p.Done, max(p.Total, p.Done), p.Phase
	if r.terminal {
		r.draw()
	}
}

func (r *reporter) note(text string) {
	fmt.Fprint(r.out, wrapperFor(r.out)("      ", "        ", text))
}

// enter takes a long wait out of the rate. Short ones, as for a replica that only just keeps up, are part of the pace.
func (r *reporter) enter(phase string) {
	switch away := time.Since(r.left); {
	case phase == r.last.Phase || r.counted.IsZero():
	case r.last.Phase == r.working:
		r.left = time.Now()
	case phase == r.working && away > heartbeat:
		r.counted = r.counted.Add(away)
	}
	r.last.Phase = phase
}

// narrow reports whether the bar with all its figures could wrap, which would leave a line behind at each redraw.
func (r *reporter) narrow() bool {
	const longestLine = 130
	file, ok := r.out.(*os.File)
	if !ok {
		return false
	}
	width, _, _ := term.GetSize(int(file.Fd()))
	return width < longestLine
}

// draw limits its own rate, because the bar's throttle can drop the first figures, and a step may stall after them.
func (r *reporter) draw() {
	if r.bar != nil && time.Since(r.drawn) < 100*time.Millisecond {
		return
	}
	r.drawn = time.Now()
	if r.bar == nil {
		r.bar = progressbar.NewOptions64(r.last.Total+1, progressbar.OptionSetWriter(r.out),
			progressbar.OptionSetWidth(20), progressbar.OptionSetPredictTime(false),
			progressbar.OptionSetElapsedTime(false), progressbar.OptionShowDescriptionAtLineEnd())
	}
	r.bar.ChangeMax64(r.last.Total + 1) // the total is an estimate, and a full bar would draw no more
	r.bar.Describe(r.rows(r.narrow()))
	_ = r.bar.Set64(r.last.Done)
}

// rows gives the phase, the rows done, their rate, the time left and the backlog. In brief it gives one of the figures.
func (r *reporter) rows(brief bool) string {
	text := fmt.Sprintf("%d of about %d rows", r.last.Done, r.last.Total)
	if brief {
		text = fmt.Sprintf("%d rows", r.last.Done)
	}
	if done := r.last.Done - r.first; done > 0 && r.last.Phase == r.working {
		rate := float64(done) / time.Since(r.counted).Seconds()
		left := fmt.Sprint(time.Duration(float64(r.last.Total-r.last.Done)/rate)*time.Second, " left")
		text += fmt.Sprintf(", %.0f a second, %s", rate, left)
		if brief {
			text = left
		}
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
		r.note(r.rows(false))
	default:
		r.note(r.inPhase("still running after " + time.Since(r.started).Round(time.Second).String()))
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
