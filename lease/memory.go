package lease

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// NewMemory returns a store that lives in this process and knows of no other.
// It suits tests, and programs that assign workers by hand: uniqueness between
// processes, and across a restart, then rests on that assignment and the clock.
func NewMemory() Store {
	return &memory{workers: map[int]Worker{}}
}

type memory struct {
	mu      sync.Mutex
	workers map[int]Worker
	space   Space
}

func (m *memory) Now(ctx context.Context) (time.Time, error) {
	return time.Now().Round(0), ctx.Err()
}

func (m *memory) Workers(ctx context.Context) ([]Worker, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	byID := func(a, b Worker) int { return cmp.Compare(a.ID, b.ID) }
	return slices.SortedFunc(maps.Values(m.workers), byID), ctx.Err()
}

func (m *memory) Worker(ctx context.Context, id int) (Worker, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	w := m.workers[id]
	w.ID = id
	return w, ctx.Err()
}

func (m *memory) SwapWorker(ctx context.Context, old int64, next Worker) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.workers[next.ID].Version != old {
		return ErrConflict
	}
	m.workers[next.ID] = next
	return nil
}

func (m *memory) Space(ctx context.Context) (Space, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.space, ctx.Err()
}

func (m *memory) SwapSpace(ctx context.Context, old int64, next Space) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.space.Version != old {
		return ErrConflict
	}
	m.space = next
	return nil
}
