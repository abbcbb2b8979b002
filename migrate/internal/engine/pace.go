package engine

import (
	"context"
	"time"

	"github.com/gormflake/gormflake/internal/await"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

const (
	firstChunk, maxChunk = 500, 50_000
	// Below smallChunk a chunk's time is its overhead, so only lock waits go lower.
	smallChunk = 50
	quickTries = 12
	// roundTrips is about twice what a chunk needs.
	roundTrips = 10
)

// Chunk works on the next rows of a table, at most size of them, and reports how
// many it took and whether they were the last. One that fails has changed nothing.
type Chunk func(size int) (rows int64, last bool, err error)

// Pace calls chunk until its last. It sizes chunks so that each, and with it the
// wait of a writer behind its row locks, takes about the target time, or longer
// where the server is far away. It backs off under lock waits and keeps to RowsPerSecond.
// yield, if set, is called before each chunk, and may wait.
func (s *Session) Pace(ctx context.Context, table schema.Name, target time.Duration,
	yield func(context.Context) error, chunk Chunk) error {
	latency, err := s.latency(ctx)
	if err != nil {
		return err
	}
	target = max(target, roundTrips*latency)
	limit := maxChunk
	if s.RowsPerSecond > 0 {
		limit = min(limit, max(s.RowsPerSecond/10, 1)) // an even trickle, not bursts
	}
	size := min(firstChunk, limit)
	for last := false; !last; {
		if yield != nil {
			if err := yield(ctx); err != nil {
				return err
			}
		}
		var rows int64
		var start time.Time
		waits := 0
		err := s.Retry(ctx, []schema.Name{table}, func() (err error) {
			// A row lock is usually gone in a moment, so the first tries skip Retry's long pauses.
			for ; ; waits++ {
				start = time.Now()
				rows, last, err = chunk(size)
				if err == nil || !s.Engine.IsLockWait(err) {
					return err
				}
				size = max(size/2, 1)
				if waits >= quickTries || await.Sleep(ctx, time.Millisecond<<(waits/2)) != nil {
					return err
				}
			}
		})
		if err != nil {
			return err
		}
		size = min(resize(size, rows, time.Since(start), target), limit)
		if err := s.Throttle(ctx, rows, start); err != nil {
			return err
		}
	}
	return nil
}

// latency returns the quickest of a few round trips.
func (s *Session) latency(ctx context.Context) (time.Duration, error) {
	quickest := time.Hour
	for range 5 {
		start := time.Now()
		if _, err := s.Conn.ExecContext(ctx, "SELECT 1"); err != nil {
			return 0, err
		}
		quickest = min(quickest, time.Since(start))
	}
	return quickest, nil
}

// resize moves halfway to the size that would have taken the target time, and at most doubles.
// A chunk that found few rows says nothing of a full one, and leaves the size as it is.
func resize(size int, rows int64, took, target time.Duration) int {
	if rows < int64(size)*3/4 {
		return size
	}
	ideal := float64(rows) * float64(target) / float64(max(took, time.Microsecond))
	return min(max(int((float64(size)+ideal)/2), smallChunk), 2*size)
}
