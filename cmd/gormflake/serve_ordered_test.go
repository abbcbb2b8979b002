//go:build unix

package main

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
)

// oracleModel is a register that only rises.
var oracleModel = porcupine.Model{
	Init: func() any { return int64(0) },
	Step: func(last, _, id any) (bool, any) { return id.(int64) > last.(int64), id },
}

// recorder has two clients ask each server without pause.
type recorder struct {
	start   time.Time
	clients sync.WaitGroup
	latest  atomic.Pointer[service] // the one that answered last

	mu      sync.Mutex
	history []porcupine.Operation
}

func (r *recorder) follow(ctx context.Context, s *service) {
	for range 2 {
		r.clients.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
				call := time.Since(r.start)
				id, err := strconv.ParseInt(s.get("/api/snowflake/get/x", ""), 10, 64)
				if err != nil {
					continue // a request that failed returned no ID
				}
				r.mu.Lock()
				r.history = append(r.history,
					porcupine.Operation{Call: int64(call), Output: id, Return: int64(time.Since(r.start))})
				r.mu.Unlock()
				r.latest.Store(s)
			}
		})
	}
}

// successor waits for another server than old to answer, and lets it work a little.
func (r *recorder) successor(t *testing.T, old *service) *service {
	t.Helper()
	require.Eventually(t, func() bool { return r.latest.Load() != old }, time.Minute, time.Millisecond,
		"no server took over")
	time.Sleep(100 * time.Millisecond)
	return r.latest.Load()
}

func testOrderedHistory(t *testing.T, store string) {
	t.Parallel()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	r := &recorder{start: time.Now()}
	add := func() { r.follow(ctx, startService(t, "--dsn", store, "--ordered")) }
	add()
	add()
	active := r.successor(t, nil)
	for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL, syscall.SIGSTOP, syscall.SIGTERM} {
		old := active
		require.NoError(t, old.Process.Signal(signal))
		active = r.successor(t, old)
		if signal == syscall.SIGSTOP {
			// New requests queue up, and the old server finds them when it wakes.
			r.follow(ctx, old)
			time.Sleep(50 * time.Millisecond)
			require.NoError(t, old.Process.Signal(syscall.SIGCONT))
			time.Sleep(300 * time.Millisecond)
		} else {
			add()
		}
	}
	stop()
	r.clients.Wait()
	assert.Equal(t, porcupine.Ok, porcupine.CheckOperationsTimeout(oracleModel, r.history, time.Minute))

	first, last := &r.history[0], &r.history[len(r.history)-1]
	first.Output, last.Output = last.Output, first.Output
	assert.False(t, porcupine.CheckOperations(oracleModel, r.history), "the check notices IDs out of order")
}

func TestOrderedHistoriesUnderKillsAndPauses(t *testing.T) {
	eachRemoteStore(t, testOrderedHistory)
	testdb.Each(t, func(t *testing.T, db *testdb.DB) { testOrderedHistory(t, db.URL) }, dialect.MySQL, dialect.Postgres)
}
