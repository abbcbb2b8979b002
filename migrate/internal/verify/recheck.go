package verify

import (
	"context"
	"slices"
	"time"

	"github.com/gormflake/gormflake/internal/await"
	"github.com/gormflake/gormflake/migrate/internal/engine"
)

const (
	// settleTime is how long a suspect has to last. It lets an application finish what takes it
	// two transactions, such as moving a row or writing a child before its parent.
	settleTime = 250 * time.Millisecond
	// beyondDoubt is the count from which a finding's further rows are believed at
	// first sight. As many suspects are gathered before they are looked at again.
	beyondDoubt = 1000
)

type noWritersKey struct{}

// WithoutWriters returns a context in which suspects are looked at again at once. It keeps tests short.
func WithoutWriters(ctx context.Context) context.Context {
	return context.WithValue(ctx, noWritersKey{}, true)
}

// suspect is a row that seems to belong to a finding.
type suspect struct {
	*finding
	Example
}

// look reads a bounded piece of the databases, and can be repeated.
type look func(ctx context.Context) ([]suspect, error)

// rechecks holds suspects back, so that many share one wait.
type rechecks struct {
	waiting []sighting
	count   int
	latest  time.Time
}

type sighting struct {
	suspects []suspect
	again    look
}

// suspect counts those of the suspects that a later look shows too.
func (q *rechecks) suspect(ctx context.Context, suspects []suspect, again look) error {
	var doubtful []suspect
	for _, s := range suspects {
		if s.Count >= beyondDoubt {
			s.add(s.Example)
		} else {
			doubtful = append(doubtful, s)
		}
	}
	if len(doubtful) == 0 {
		return nil
	}
	q.waiting, q.count, q.latest = append(q.waiting, sighting{doubtful, again}), q.count+len(doubtful), time.Now()
	if q.count < beyondDoubt {
		return nil
	}
	return q.settle(ctx)
}

// settle looks at all waiting suspects again.
func (q *rechecks) settle(ctx context.Context) error {
	if len(q.waiting) == 0 {
		return nil
	}
	if err := engine.Checkpoint(ctx, "recheck"); err != nil {
		return err
	}
	wait := settleTime - time.Since(q.latest)
	if ctx.Value(noWritersKey{}) != nil {
		wait = 0
	}
	if err := await.Sleep(ctx, wait); err != nil {
		return err
	}
	type identity struct {
		*finding
		row string
	}
	for _, w := range q.waiting {
		now, err := w.again(ctx)
		if err != nil {
			return err
		}
		lasting := map[identity]bool{}
		for _, s := range now {
			lasting[identity{s.finding, s.Row}] = true
		}
		gone := func(s suspect) bool { return !lasting[identity{s.finding, s.Row}] }
		for _, s := range slices.DeleteFunc(w.suspects, gone) {
			s.add(s.Example)
		}
	}
	*q = rechecks{}
	return nil
}
