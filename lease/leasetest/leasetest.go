// Package leasetest is the conformance suite for implementations of lease.Store.
package leasetest

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gormflake/gormflake/lease"
)

// Run checks a store. For each subtest, create makes an empty store and returns
// a function that connects to it; every call should give a separate client, as
// another process would have.
func Run(t *testing.T, create func(t *testing.T) (connect func() lease.Store)) {
	t.Helper()
	for _, c := range []struct {
		name string
		test func(*testing.T, func() lease.Store)
	}{
		{"Empty", testEmpty},
		{"Clock", testClock},
		{"WorkerSwap", testWorkerSwap},
		{"SpaceSwap", testSpaceSwap},
		{"List", testList},
		{"OneWinner", testOneWinner},
		{"Cancelled", testCancelled},
	} {
		t.Run(c.name, func(t *testing.T) { c.test(t, create(t)) })
	}
}

func want[T comparable](t *testing.T, what string, expected T) func(T, error) {
	return func(got T, err error) {
		t.Helper()
		if err != nil || got != expected {
			t.Fatalf("%s: got %+v and error %v, want %+v", what, got, err, expected)
		}
	}
}

func wantError(t *testing.T, what string, err, expected error) {
	t.Helper()
	if !errors.Is(err, expected) {
		t.Fatalf("%s: got error %v, want %v", what, err, expected)
	}
}

func testEmpty(t *testing.T, connect func() lease.Store) {
	s := connect()
	want(t, "absent space", lease.Space{})(s.Space(t.Context()))
	want(t, "absent worker", lease.Worker{ID: 7})(s.Worker(t.Context(), 7))
	workers, err := s.Workers(t.Context())
	want(t, "number of workers", 0)(len(workers), err)
}

func testClock(t *testing.T, connect func() lease.Store) {
	s := connect()
	first, err := s.Now(t.Context())
	// Time zones differ by 15 minutes at least.
	want(t, "clock "+first.String()+" is near ours", true)(time.Since(first).Abs() < 10*time.Minute, err)
	time.Sleep(20 * time.Millisecond)
	second, err := s.Now(t.Context())
	want(t, "clock counts milliseconds", true)(second.After(first), err)
}

// testSwap writes records through one client and reads them through another.
func testSwap[T comparable](t *testing.T, records [3]T, versions [3]int64,
	swap func(int64, T) error, read func() (T, error)) {
	wantError(t, "update of an absent record", swap(versions[0], records[1]), lease.ErrConflict)
	var old int64
	for i, record := range records {
		wantError(t, "swap", swap(old, record), nil)
		want(t, "record after a swap", record)(read())
		wantError(t, "the same swap again", swap(old, record), lease.ErrConflict)
		wantError(t, "second creation", swap(0, records[2]), lease.ErrConflict)
		if i < 2 {
			wantError(t, "swap from a later version", swap(versions[i]+1, records[2]), lease.ErrConflict)
		}
		want(t, "record after refused swaps", record)(read())
		old = versions[i]
	}
}

// Versions can skip, and pass the integers that a float64 holds.
var versions = [3]int64{1, 1<<53 + 1, 1<<53 + 5}

const awkward = `it's "订单" \ ? $1 %s; -- 😀 `

func testWorkerSwap(t *testing.T, connect func() lease.Store) {
	writer, reader := connect(), connect()
	testSwap(t, [3]lease.Worker{
		{Ceiling: 1_800_000_000_000, Holder: awkward, Version: versions[0]},
		{Ceiling: math.MaxInt64, Holder: strings.Repeat("h", 200), Version: versions[1]},
		{Ceiling: 5, Version: versions[2]},
	}, versions,
		func(old int64, w lease.Worker) error { return writer.SwapWorker(t.Context(), old, w) },
		func() (lease.Worker, error) { return reader.Worker(t.Context(), 0) })
}

func testSpaceSwap(t *testing.T, connect func() lease.Store) {
	writer, reader := connect(), connect()
	testSwap(t, [3]lease.Space{
		{Format: 1, ID: "A", Layout: "default", Role: lease.Home, Version: versions[0]},
		{
			Format: 2, ID: "B", Merged: "A C", Layout: strings.Repeat("l", 255), Floor: math.MaxInt64 - 1, Sealed: true,
			Role: lease.Leaving, Home: awkward, Slice: 3, Slices: 1024, Version: versions[1],
		},
		{Format: 1, ID: "B", Role: lease.Member, Version: versions[2]},
	}, versions,
		func(old int64, s lease.Space) error { return writer.SwapSpace(t.Context(), old, s) },
		func() (lease.Space, error) { return reader.Space(t.Context()) })
}

func testList(t *testing.T, connect func() lease.Store) {
	s := connect()
	ids := []int{10, math.MaxInt32, 0, 9, 1023}
	for _, id := range ids {
		w := lease.Worker{ID: id, Ceiling: int64(id), Holder: "h", Version: 1}
		wantError(t, "swap", s.SwapWorker(t.Context(), 0, w), nil)
	}
	slices.Sort(ids)
	workers, err := connect().Workers(t.Context())
	want(t, "number of workers", len(ids))(len(workers), err)
	for i, id := range ids {
		want(t, "listed worker", lease.Worker{ID: id, Ceiling: int64(id), Holder: "h", Version: 1})(workers[i], nil)
	}
}

// testOneWinner races twenty clients, first on a store that was never written.
func testOneWinner(t *testing.T, connect func() lease.Store) {
	clients := make([]lease.Store, 20)
	for i := range clients {
		clients[i] = connect()
	}
	race := func(what string, swap func(lease.Store, int64) error, read func() (int64, error)) {
		var wins, winner atomic.Int64
		var wg sync.WaitGroup
		for i, s := range clients {
			wg.Go(func() {
				if err := swap(s, int64(i)); err == nil {
					wins.Add(1)
					winner.Store(int64(i))
				} else if !errors.Is(err, lease.ErrConflict) {
					t.Errorf("%s: a loser got %v, want ErrConflict", what, err)
				}
			})
		}
		wg.Wait()
		want(t, what+": winners", int64(1))(wins.Load(), nil)
		want(t, what+": stored value", winner.Load())(read())
	}
	ctx := t.Context()
	for old := range int64(3) {
		race("worker", func(s lease.Store, n int64) error {
			return s.SwapWorker(ctx, old, lease.Worker{ID: 3, Ceiling: n, Version: old + 1})
		}, func() (int64, error) { w, err := clients[0].Worker(ctx, 3); return w.Ceiling, err })
		race("space", func(s lease.Store, n int64) error {
			return s.SwapSpace(ctx, old, lease.Space{Floor: n, Version: old + 1})
		}, func() (int64, error) { s, err := clients[0].Space(ctx); return s.Floor, err })
	}
}

func testCancelled(t *testing.T, connect func() lease.Store) {
	s := connect()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := s.Now(ctx)
	wantError(t, "Now", err, context.Canceled)
	_, err = s.Workers(ctx)
	wantError(t, "Workers", err, context.Canceled)
	_, err = s.Worker(ctx, 1)
	wantError(t, "Worker", err, context.Canceled)
	_, err = s.Space(ctx)
	wantError(t, "Space", err, context.Canceled)
	wantError(t, "SwapWorker", s.SwapWorker(ctx, 0, lease.Worker{ID: 1, Version: 1}), context.Canceled)
	wantError(t, "SwapSpace", s.SwapSpace(ctx, 0, lease.Space{Version: 1}), context.Canceled)
}
