package engine_test

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

var errLocked = errors.New("locked")

// distant is as much of a server as Pace itself uses.
type distant struct {
	engine.Engine
	engine.Conn
	latency time.Duration
}

func (d distant) ExecContext(context.Context, string, ...any) (sql.Result, error) {
	time.Sleep(d.latency)
	return nil, nil
}

func (distant) IsLockWait(err error) bool { return errors.Is(err, errLocked) }

func (distant) Blockers(context.Context, []schema.Name) []string { return []string{"process 7"} }

// paced is a copy of 100 chunks with a target of 10 ms, on a clock that only sleeping moves.
type paced struct {
	latency, overhead, perRow time.Duration
	rate                      int
	// try can make the n-th try find fewer rows, or fail.
	try func(n, size int) (int, error)
}

func (p paced) run(t *testing.T) (sizes []int, took time.Duration, err error) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		server := distant{latency: p.latency}
		s := engine.Session{Engine: server, Conn: server, LockWait: time.Minute, RowsPerSecond: p.rate, Note: func(string) {}}
		start, done := time.Now(), 0
		err = s.Pace(t.Context(), schema.Name{}, 10*time.Millisecond, nil, func(size int) (_ int64, _ bool, err error) {
			if sizes = append(sizes, size); p.try != nil {
				if size, err = p.try(len(sizes), size); err != nil {
					return 0, false, err
				}
			}
			time.Sleep(p.overhead + time.Duration(size)*p.perRow)
			done++
			return int64(size), done == 100, nil
		})
		took = time.Since(start)
	})
	return sizes, took, err
}

func TestPaceSettles(t *testing.T) {
	for name, c := range map[string]struct {
		paced
		size int
	}{
		"quick rows":       {paced{perRow: time.Microsecond}, 10_000},
		"slow rows":        {paced{perRow: 100 * time.Microsecond}, 100},
		"free rows":        {paced{}, 50_000},
		"a slow server":    {paced{overhead: time.Second}, 50},
		"a distant server": {paced{latency: 20 * time.Millisecond, overhead: 100 * time.Millisecond, perRow: 10 * time.Microsecond}, 10_000},
		"stretches with no rows": {paced{perRow: 10 * time.Microsecond, try: func(n, size int) (int, error) {
			return size * min(n%20/10, 1), nil
		}}, 1000},
	} {
		t.Run(name, func(t *testing.T) {
			sizes, _, err := c.run(t)
			require.NoError(t, err)
			assert.InEpsilon(t, c.size, sizes[len(sizes)-1], 0.02)
			assert.LessOrEqual(t, slices.Max(sizes), max(c.size, sizes[0]))
		})
	}
}

func TestPaceKeepsToTheRate(t *testing.T) {
	sizes, took, err := paced{perRow: time.Microsecond, rate: 1000}.run(t)
	require.NoError(t, err)
	assert.Equal(t, 100, slices.Max(sizes))
	assert.Equal(t, 10*time.Second, took)
}

func TestPaceBacksOffAndRecovers(t *testing.T) {
	sizes, _, err := paced{perRow: 10 * time.Microsecond, try: func(n, size int) (int, error) {
		if n <= 20 {
			return 0, errLocked
		}
		return size, nil
	}}.run(t)
	require.NoError(t, err)
	assert.Equal(t, []int{500, 250, 125}, sizes[:3])
	assert.Equal(t, []int{1, 2, 4}, sizes[20:23])
	assert.InEpsilon(t, 1000, sizes[len(sizes)-1], 0.02)
}

func TestPaceGivesUp(t *testing.T) {
	_, took, err := paced{try: func(int, int) (int, error) { return 0, errLocked }}.run(t)
	require.ErrorContains(t, err, "process 7")
	assert.InDelta(t, time.Minute, took, float64(3*time.Second))

	sizes, _, err := paced{try: func(int, int) (int, error) { return 0, assert.AnError }}.run(t)
	require.ErrorIs(t, err, assert.AnError)
	assert.Len(t, sizes, 1)
}
