package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/await"
	"github.com/gormflake/gormflake/migrate/internal/engine"
)

// Progress has the fields of migrate.Progress.
type Progress struct {
	Step, Steps       int
	Database, Summary string
	Done, Total       int64
	Note              string
	Phase             string
	Backlog           int64
}

func (r *Runner) report(done, total int64, note string) {
	if r.Report != nil {
		p := r.current
		p.Done, p.Total, p.Note = done, total, note
		r.Report(p)
	}
}

func (r *Runner) reportPhase(phase string, backlog int64) {
	r.current.Phase, r.current.Backlog = phase, backlog
	r.report(0, 0, "")
}

// Lock takes every database's migration lock, until Close.
func (r *Runner) Lock(ctx context.Context) error {
	for _, s := range r.Sessions {
		if err := lock(ctx, s); err != nil {
			return s.Wrap(err)
		}
	}
	return nil
}

// lock waits, because the holder may be a killed run whose last statement is still ending.
func lock(ctx context.Context, s *engine.Session) error {
	start := time.Now()
	for try := 0; ; try++ {
		err := s.Engine.Lock(ctx)
		switch {
		case !errors.Is(err, engine.ErrBusy):
			return err
		case time.Since(start) >= s.LockWait:
			return fmt.Errorf("%w, so nothing was done: wait for it to end, or end it if its host is gone, "+
				"and check that no database is given twice under different names", err)
		case try == 3:
			s.Note("waiting: " + err.Error())
		}
		if err := await.Sleep(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
}

// Run runs the steps in order, and stops at the first that fails.
func (r *Runner) Run(ctx context.Context, steps []engine.Step) error {
	h := &heartbeat{sources: r.Sessions, replicas: r.Replicas, maxLag: cmp.Or(r.MaxLag, time.Second)}
	defer h.remove(ctx)
	if len(r.Replicas) > 0 {
		for _, s := range r.Sessions {
			s.Controls.Replicas = h.check
		}
	}
	for i, step := range steps {
		r.current = Progress{Step: i + 1, Steps: len(steps), Summary: step.Summary}
		if step.Session != nil {
			r.current.Database = step.Session.Name
		}
		r.report(0, 0, "")
		if err := runStep(ctx, step); err != nil {
			verb, when := "failed", ", once the cause is gone"
			if ctx.Err() != nil {
				verb, when = "was interrupted", ""
			}
			first, _, _ := strings.Cut(step.Summary, ", and ")
			first, _, _ = strings.Cut(first, ": ")
			return fmt.Errorf("step %d of %d (%s) %s: %w\nNo row is lost. "+
				"Run the same command again to finish the job%s", i+1, len(steps), first, verb, err, when)
		}
	}
	return nil
}

func runStep(ctx context.Context, step engine.Step) error {
	if err := engine.Checkpoint(ctx, step.Summary); err != nil {
		return err
	}
	s := step.Session
	if s == nil {
		return step.Run(ctx)
	}
	err := s.Engine.CheckLock(ctx)
	if err == nil {
		err = s.Run(ctx, step)
	}
	if ctx.Err() != nil {
		brief, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		s.Engine.Interrupt(brief)
	}
	return s.Wrap(err)
}
