package snowflake

import (
	"context"
	"errors"
	"time"

	"github.com/gormflake/gormflake/lease"
)

const (
	requestTimeout    = 3 * time.Second
	maxRequestTimeout = 4 * requestTimeout
)

// timedStore gives each of the keeper's requests a deadline of its own, so that
// a dead connection is given up. The timeout doubles when it strikes, so that a
// slow store, or a pool that is always busy, is still served.
type timedStore struct {
	store   lease.Store
	timeout time.Duration
}

func timed[T any](ctx context.Context, s *timedStore, request func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	result, err := request(ctx)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		s.timeout = min(2*s.timeout, maxRequestTimeout)
	}
	return result, err
}

func (s *timedStore) Now(ctx context.Context) (time.Time, error) { return timed(ctx, s, s.store.Now) }

func (s *timedStore) Space(ctx context.Context) (lease.Space, error) {
	return timed(ctx, s, s.store.Space)
}

func (s *timedStore) Workers(ctx context.Context) ([]lease.Worker, error) {
	return timed(ctx, s, s.store.Workers)
}

func (s *timedStore) Worker(ctx context.Context, id int) (lease.Worker, error) {
	return timed(ctx, s, func(ctx context.Context) (lease.Worker, error) { return s.store.Worker(ctx, id) })
}

func (s *timedStore) SwapWorker(ctx context.Context, old int64, next lease.Worker) error {
	_, err := timed(ctx, s, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, s.store.SwapWorker(ctx, old, next)
	})
	return err
}

func (s *timedStore) SwapSpace(ctx context.Context, old int64, next lease.Space) error {
	_, err := timed(ctx, s, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, s.store.SwapSpace(ctx, old, next)
	})
	return err
}
