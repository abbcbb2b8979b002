package engine

import (
	"context"
	"time"

	"github.com/gormflake/gormflake/migrate/internal/schema"
)

const firstChunk, maxChunk = 500, 50_000

// Chunk works on the next rows of a table, at most size of them, and reports how
// many it took and whether they were the last. One that fails has changed nothing.
type Chunk func(size int) (rows int64, last bool, err error)

// Pace calls chunk until its last. It sizes chunks so that each, and with it the
// wait of a writer behind its row locks, takes about the target time. It backs
// off under lock waits and keeps to RowsPerSecond.
func (s *Session) Pace(ctx context.Context, table schema.Name, target time.Duration, chunk Chunk) error {
	limit := maxChunk
	if s.RowsPerSecond > 0 {
		limit = min(limit, max(s.RowsPerSecond/10, 1)) // an even trickle, not bursts
	}
	size, patience := min(firstChunk, limit), 0
	for last := false; !last; {
		var rows int64
		var start time.Time
		err := s.Retry(ctx, []schema.Name{table}, func() (err error) {
			// A row lock is usually gone in a moment, so the first tries skip Retry's long pauses.
			for ; ; patience++ {
				start = time.Now()
				if rows, last, err = chunk(size); err == nil || !s.Engine.IsLockWait(err) {
					return err
				}
				if size = max(size/2, 1); patience >= quickTries || Sleep(ctx, time.Millisecond<<(patience/2)) != nil {
					return err
				}
			}
		})
		if err != nil {
			return err
		}
		size, patience = min(resize(size, time.Since(start), target), limit), 0
		if err := s.Throttle(ctx, rows, start); err != nil {
			return err
		}
	}
	return nil
}

const quickTries = 12

// resize moves halfway to the size that would have taken the target time, and at most doubles.
func resize(size int, took, target time.Duration) int {
	ideal := float64(size) * float64(target) / float64(max(took, time.Microsecond))
	return max(min(int((float64(size)+ideal)/2)+1, 2*size), 1)
}
