// Package failover tries servers in turn until one answers.
package failover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gormflake/gormflake/internal/await"
)

const (
	// AttemptTimeout is how long one server may take.
	AttemptTimeout = 3 * time.Second
	// patience is how long new rounds are begun. It outlasts a change of turn
	// among ordered servers.
	patience = 5 * time.Second
	pause    = 50 * time.Millisecond
	// rest is how long a rotation leaves out a server that failed.
	rest = 10 * time.Second
)

// Refusal is a server's failure that asking again will not cure.
type Refusal struct{ error }

func (r Refusal) Unwrap() error { return r.error }

// Refusef formats a [Refusal].
func Refusef(format string, args ...any) error { return Refusal{fmt.Errorf(format, args...)} }

// Set remembers which servers failed lately. It is safe for concurrent use.
type Set struct {
	names  []string
	rotate bool

	mu     sync.Mutex
	first  int
	failed []time.Time
}

// New returns a set that stays with the server that answers, or, with rotate,
// goes round all that do.
func New(names []string, rotate bool) *Set {
	return &Set{names: names, rotate: rotate, failed: make([]time.Time, len(names))}
}

// Try calls ask with one server's index after another, round after round, until
// it succeeds, all have refused, ctx ends or its patience does.
func (s *Set) Try(ctx context.Context, ask func(ctx context.Context, server int) error) error {
	failures := make([]error, len(s.names))
	refused := func(i int) bool { return errors.As(failures[i], new(Refusal)) }
	for start := time.Now(); ; {
		round := slices.DeleteFunc(s.order(), refused)
		for n, i := range round {
			timeout := AttemptTimeout
			if deadline, ok := ctx.Deadline(); ok { // a silent server must leave time for the others
				timeout = min(timeout, time.Until(deadline)/time.Duration(len(round)-n))
			}
			attempt, cancel := context.WithTimeout(ctx, timeout)
			err := ask(attempt, i)
			cancel()
			if err != nil && ctx.Err() != nil {
				return fmt.Errorf("%w%s", ctx.Err(), s.describe(failures))
			}
			if s.note(i, err); err == nil {
				return nil
			}
			failures[i] = err
		}
		if len(slices.DeleteFunc(round, refused)) == 0 || time.Since(start) >= patience {
			return fmt.Errorf("no server gave IDs%s", s.describe(failures))
		}
		if err := await.Sleep(ctx, pause); err != nil {
			return fmt.Errorf("%w%s", err, s.describe(failures))
		}
	}
}

// order lists the servers, with the one that failed last at the end.
func (s *Set) order() []int {
	s.mu.Lock()
	defer s.mu.Unlock()
	order := make([]int, len(s.names))
	for i := range order {
		order[i] = (s.first + i) % len(order)
		if s.rotate && time.Since(s.failed[i]) > rest {
			s.failed[i] = time.Time{}
		}
	}
	if s.rotate {
		s.first = (s.first + 1) % len(order)
	}
	slices.SortStableFunc(order, func(a, b int) int { return s.failed[a].Compare(s.failed[b]) })
	return order
}

func (s *Set) note(server int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failed[server] = time.Time{}
	if err != nil {
		s.failed[server] = time.Now()
	}
}

func (s *Set) describe(failures []error) string {
	var b strings.Builder
	for i, err := range failures {
		if err != nil {
			fmt.Fprintf(&b, "; %s: %v", s.names[i], err)
		}
	}
	return b.String()
}
