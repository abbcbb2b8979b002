// Package segment issues short, dense IDs from ranges that it reserves in SQL,
// as the segment mode of Meituan's Leaf does. It can share a leaf_alloc table
// with running Leaf servers, on MySQL, MariaDB, PostgreSQL or SQLite.
//
// IDs rise within a Source. Several Sources interleave their ranges, and what is
// left of a range when its process ends is never issued.
//
// A range is reserved and committed on a connection of its own, because a
// caller's rollback would hand it out a second time. The next one is fetched
// once a tenth of the current one is used. Ranges start at the tag's step, and
// grow or shrink so that each lasts 15 to 30 minutes.
package segment

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

var (
	// ErrUnknownTag means that the table has no row for the tag.
	ErrUnknownTag = errors.New("unknown tag")
	// ErrUnavailable means that the ranges are spent and no other could be reserved in time.
	ErrUnavailable = errors.New("no range of IDs could be reserved")

	errClosed = errors.New("segment: the source is closed")
)

const startTimeout = 10 * time.Second

// Option configures a Source.
type Option func(*config)

type config struct {
	table  string
	step   *int
	above  [][2]string
	logger *slog.Logger
	wait   time.Duration // bounds a call's wait for one range
}

// WithTable names the table of tags. The default is leaf_alloc.
func WithTable(name string) Option { return func(c *config) { c.table = name } }

// WithCreate creates the table and the tag where they are missing. A new tag
// starts at 1, with ranges of at least step IDs. Without this option a missing
// tag is [ErrUnknownTag], so that a typing mistake cannot count from 1 again.
func WithCreate(step int) Option { return func(c *config) { c.step = &step } }

// WithAbove makes the tag skip past the highest value that an integer column of
// the same database holds when [New] runs. It can be given several times.
func WithAbove(table, column string) Option {
	return func(c *config) { c.above = append(c.above, [2]string{table, column}) }
}

// WithLogger sets where failures in the background go. The default is [slog.Default].
func WithLogger(logger *slog.Logger) Option {
	return func(c *config) {
		if logger != nil {
			c.logger = logger
		}
	}
}

// Source issues the IDs of one tag. It is safe for concurrent use.
type Source struct {
	// IDs from next up to limit are taken without the lock. Both only rise
	// until Close, so a compare-and-swap on next cannot be fooled.
	next, limit atomic.Int64

	tag    *tag
	logger *slog.Logger
	wait   time.Duration
	life   context.Context // ends with Close
	stop   context.CancelFunc
	tasks  sync.WaitGroup
	warned bool // of a failure since the last range; only the refill under way uses it

	mu             sync.Mutex
	current, spare span
	refill         *refill // the one under way
}

// span is the IDs from <= id < to.
type span struct{ from, to int64 }

// New reserves the tag's first range, within ten seconds. The Source borrows
// connections from db, which must reach the primary.
func New(ctx context.Context, db *sql.DB, tag string, options ...Option) (*Source, error) {
	c := config{table: "leaf_alloc", logger: slog.Default(), wait: 5 * time.Second}
	for _, option := range options {
		option(&c)
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	t, err := openTag(ctx, db, tag, &c)
	var first span
	if err == nil {
		first, err = t.reserve(ctx, 1, func() bool { return true })
	}
	if err != nil {
		return nil, fmt.Errorf("segment: %w", err)
	}
	s := &Source{tag: t, logger: c.logger, wait: c.wait}
	s.life, s.stop = context.WithCancel(context.Background())
	s.use(first)
	return s, nil
}

// Next returns an ID above every one that the Source returned before.
//
// It waits only if the next range has not arrived: until ctx ends, and five
// seconds at most. That wait ends in [ErrUnavailable] if the database is down,
// or if the caller's own transaction keeps the range from being reserved.
func (s *Source) Next(ctx context.Context) (int64, error) {
	if id := s.next.Load(); id < s.limit.Load() && s.next.CompareAndSwap(id, id+1) {
		return id, nil
	}
	got, err := s.take(ctx, 1)
	return got.from, err
}

// Fill sets ids to rising IDs, as calls of [Source.Next] would.
// After an error, use none of them.
func (s *Source) Fill(ctx context.Context, ids []int64) error {
	for len(ids) > 0 {
		got, err := s.take(ctx, int64(len(ids)))
		if err != nil {
			return err
		}
		for i := range got.to - got.from {
			ids[i] = got.from + i
		}
		ids = ids[got.to-got.from:]
	}
	return nil
}

// Close stops the Source and waits for its work in the background. It leaves
// the database open, and is safe to repeat.
func (s *Source) Close() error {
	s.mu.Lock()
	s.stop()
	s.limit.Store(0)
	s.mu.Unlock()
	s.tasks.Wait()
	return nil
}

// spend takes up to n IDs below limit.
func (s *Source) spend(n, limit int64) (got span, ok bool) {
	for {
		id := s.next.Load()
		if id >= limit {
			return span{}, false
		}
		got = span{id, id + min(n, limit-id)}
		if s.next.CompareAndSwap(id, got.to) {
			return got, true
		}
	}
}

// take issues between 1 and n consecutive IDs, waiting if it must.
func (s *Source) take(ctx context.Context, n int64) (span, error) {
	if got, ok := s.spend(n, s.limit.Load()); ok {
		return got, nil
	}
	for {
		got, awaited, err := s.advance(n)
		if awaited != nil {
			err = s.await(ctx, awaited)
		}
		if got != (span{}) {
			return got, nil // a failed prefetch is tried again when its range is needed
		}
		if err != nil {
			return span{}, err
		}
	}
}

// advance issues what it can, moves on to the spare range, and starts the
// refill that is due. It returns a refill if the caller should wait for it.
func (s *Source) advance(n int64) (got span, awaited *refill, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() != nil {
		return span{}, nil, errClosed
	}
	got, ok := s.spend(n, s.current.to)
	if !ok && s.spare != (span{}) {
		s.use(s.spare)
		s.spare = span{}
		got, ok = s.spend(n, s.current.to)
	}
	if limit := s.limit.Load(); ok && (got.to <= limit || limit == s.current.to) {
		return got, nil, nil
	}
	s.limit.Store(s.current.to)
	if s.refill == nil && s.spare == (span{}) {
		s.startRefill(n - (got.to - got.from))
	}
	if s.refill == nil || ok && !s.tag.atSafeMoment() {
		return got, nil, nil
	}
	s.refill.awaited.Store(true)
	return got, s.refill, nil
}

// use makes r the current range. Its limit is where the next one is fetched.
func (s *Source) use(r span) {
	s.current = r
	s.next.Store(r.from)
	s.limit.Store(r.from + (r.to-r.from)/10)
}
