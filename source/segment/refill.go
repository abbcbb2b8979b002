package segment

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/gormflake/gormflake/internal/await"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/failover"
)

const (
	// attemptTimeout ends an attempt on a connection that has gone silent.
	attemptTimeout = 10 * time.Second
	firstRetry     = 5 * time.Millisecond
	lastRetry      = time.Second
)

// refill is the fetching of one range. It goes on after its callers have given
// up, so that it succeeds as soon as a transaction that blocks it has ended.
type refill struct {
	awaited atomic.Bool
	failure atomic.Pointer[error] // of the latest attempt, or nil
	done    chan struct{}
}

// startRefill fetches a spare range of at least need IDs. The caller holds mu.
func (s *Source) startRefill(need int64) {
	r := &refill{done: make(chan struct{})}
	s.refill = r
	s.tasks.Go(func() {
		defer close(r.done)
		spare := s.fetch(r, need)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.spare, s.refill = spare, nil
	})
}

func (s *Source) fetch(r *refill, need int64) span {
	for s.tag.blocksWriters() && !s.tag.atSafeMoment() && !r.awaited.Load() {
		if await.Sleep(s.life, firstRetry) != nil {
			return span{}
		}
	}
	for delay := firstRetry; ; delay = min(2*delay, lastRetry) {
		ctx, cancel := context.WithTimeout(s.life, attemptTimeout)
		got, err := s.tag.reserve(ctx, need, r.awaited.Load)
		cancel()
		if err == nil || s.life.Err() != nil {
			r.failure.Store(nil)
			s.warned = false
			return got
		}
		r.failure.Store(&err)
		if dialect.Closed(s.tag.pool.DB) {
			return span{}
		}
		if !s.warned {
			s.warned = true
			s.logger.Warn("gormflake: the next range of IDs was not reserved", "tag", s.tag.name, "error", err)
		}
		if errors.As(err, new(failover.Refusal)) || await.Sleep(s.life, delay) != nil {
			return span{}
		}
	}
}

// await waits for r to end, and returns why it brought no range.
func (s *Source) await(ctx context.Context, r *refill) error {
	var cause error
	select {
	case <-r.done:
		if failure := r.failure.Load(); failure != nil {
			return fmt.Errorf("segment: %w", *failure)
		}
		return nil
	case <-s.life.Done():
		return errClosed
	case <-ctx.Done():
		cause = ctx.Err()
	case <-time.After(s.wait):
		cause = fmt.Errorf("waited %v", s.wait)
	}
	if failure := r.failure.Load(); failure != nil {
		cause = fmt.Errorf("%w, after: %w", cause, *failure)
	}
	return fmt.Errorf("segment: %w for the tag %q (%w): %s", ErrUnavailable, s.tag.name, cause, s.tag.advice())
}

// blocksWriters reports whether a write of ours can harm the application. On
// SQLite, a second connection's write fails every transaction that has read
// and then writes, so a prefetch waits until the pool is idle.
func (t *tag) blocksWriters() bool {
	return t.pool.Engine.SingleWriter() && t.pool.DB.Stats().MaxOpenConnections != 1
}

// atSafeMoment reports whether such a write is harmless at this moment. The
// caller who finds that out waits for it, and so starts no transaction meanwhile.
func (t *tag) atSafeMoment() bool { return t.blocksWriters() && t.pool.DB.Stats().InUse == 0 }

// advice names the likely reason for a refill that does not end.
func (t *tag) advice() string {
	const remedy = "; a range is never reserved inside a transaction, " +
		"so end it and try again, draw its IDs before it begins, or raise the tag's step"
	switch stats := t.pool.DB.Stats(); {
	case stats.MaxOpenConnections > 0 && stats.InUse >= stats.MaxOpenConnections:
		return "every connection of the pool is in use, perhaps by the caller's transaction" + remedy
	case t.pool.Engine.SingleWriter():
		return "SQLite has one writer at a time, perhaps the caller's transaction" + remedy
	}
	return "check that the database is up, and that no transaction has locked the tag's row"
}
