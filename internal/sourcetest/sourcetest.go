// Package sourcetest is the one conformance suite for the packages under source/.
package sourcetest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"
)

// childVariable holds the address in a process that the suite started.
const childVariable = "GORMFLAKE_SOURCETEST_ADDRESS"

// Source is what all sources share.
type Source interface {
	Next(ctx context.Context) (int64, error)
	Fill(ctx context.Context, ids []int64) error
	Close() error
}

// Subject is a kind of source.
type Subject struct {
	// Create makes a fresh backend, and returns its address and a function
	// that keeps it from answering until resume is called.
	Create func(t *testing.T) (address string, stall func() (resume func()))
	// Open connects as another process would. The suite closes the source.
	Open func(t *testing.T, address string) Source
	// Unordered is set if one source's IDs need not rise.
	Unordered bool
}

// Run checks a subject. No other test may run in parallel with it.
func Run(t *testing.T, subject Subject) {
	if address := os.Getenv(childVariable); address != "" {
		ids, err := draw(t.Context(), subject.open(t, address), 20)
		require.NoError(t, err)
		fmt.Println("drew", strings.Trim(fmt.Sprint(ids), "[]"))
		return
	}
	address, stall := subject.Create(t)
	var all []int64
	for _, c := range []struct {
		name string
		test func(*testing.T) []int64
	}{
		{"Sizes", func(t *testing.T) []int64 { return testSizes(t, subject.open(t, address), subject.Unordered) }},
		{"Goroutines", func(t *testing.T) []int64 {
			return testGoroutines(t, subject.open(t, address), subject.open(t, address))
		}},
		{"Processes", func(t *testing.T) []int64 { return testProcesses(t, address) }},
		{"Deadline", func(t *testing.T) []int64 { return testDeadline(t, subject.open(t, address), stall) }},
		{"GORM", func(t *testing.T) []int64 { return testGORM(t, subject.open(t, address)) }},
		{"Close", func(t *testing.T) []int64 {
			return testClose(t, func() Source { return subject.open(t, address) })
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			all = append(all, c.test(t)...)
			RequireUnique(t, all)
		})
	}
}

func (s Subject) open(t *testing.T, address string) Source {
	source := s.Open(t, address)
	t.Cleanup(func() { assert.NoError(t, source.Close()) })
	return source
}

// RequireUnique checks that there are IDs, all positive and none twice.
func RequireUnique(t testing.TB, ids []int64) {
	t.Helper()
	sorted := slices.Sorted(slices.Values(ids))
	require.NotEmpty(t, sorted)
	require.Positive(t, sorted[0])
	for i := 1; i < len(sorted); i++ {
		if sorted[i] == sorted[i-1] {
			t.Fatalf("the ID %d was issued twice", sorted[i])
		}
	}
}

// Take returns n IDs.
func Take(t testing.TB, source Source, n int) []int64 {
	t.Helper()
	ids := make([]int64, n)
	require.NoError(t, source.Fill(t.Context(), ids))
	return ids
}

// draw mixes single IDs with batches. It returns what it got before an error.
func draw(ctx context.Context, source Source, rounds int) (ids []int64, err error) {
	for round := range rounds {
		id, err := source.Next(ctx)
		if err != nil {
			return ids, err
		}
		ids = append(ids, id)
		batch := make([]int64, round*7%20)
		if err := source.Fill(ctx, batch); err != nil {
			return ids, err
		}
		ids = append(ids, batch...)
	}
	return ids, nil
}

func testSizes(t *testing.T, source Source, unordered bool) (ids []int64) {
	for _, n := range []int{0, 1, 2, 1001, 0, 1} {
		ids = append(ids, Take(t, source, n)...)
	}
	assert.True(t, unordered || slices.IsSorted(ids), "the IDs of one source rise")
	return ids
}

func together(t *testing.T, n int, f func(i int) ([]int64, error)) []int64 {
	results := make([][]int64, n)
	var group errgroup.Group
	for i := range n {
		group.Go(func() (err error) {
			results[i], err = f(i)
			return err
		})
	}
	require.NoError(t, group.Wait())
	return slices.Concat(results...)
}

func testGoroutines(t *testing.T, sources ...Source) []int64 {
	return together(t, 16, func(i int) ([]int64, error) { return draw(t.Context(), sources[i%len(sources)], 15) })
}

// testProcesses runs the test that called Run again, in other processes.
func testProcesses(t *testing.T, address string) []int64 {
	names := strings.Split(t.Name(), "/")
	pattern := "^" + strings.Join(names[:len(names)-1], "$/^") + "$"
	return together(t, 3, func(int) (ids []int64, err error) {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run", pattern)
		child.Env = append(os.Environ(), childVariable+"="+address, "GORACE=atexit_sleep_ms=0")
		output, err := child.CombinedOutput()
		line := regexp.MustCompile(`(?m)^drew ([\d ]+)$`).FindSubmatch(output)
		if err != nil || line == nil {
			return nil, fmt.Errorf("the child ended with %w: %s", err, output)
		}
		for field := range strings.FieldsSeq(string(line[1])) {
			id, err := strconv.ParseInt(field, 10, 64)
			if err != nil {
				return nil, err
			}
			ids = append(ids, id)
		}
		return ids, nil
	})
}

func testDeadline(t *testing.T, source Source, stall func() func()) []int64 {
	resume := stall()
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	start := time.Now()
	ids, err := draw(ctx, source, 100_000) // more than any source has in stock
	waited := time.Since(start)
	resume()
	require.ErrorIs(t, err, context.DeadlineExceeded)
	assert.Less(t, waited, 2900*time.Millisecond,
		"the deadline ended the wait, and not a timeout of three seconds or more")
	return append(ids, Take(t, source, 100)...)
}

func testClose(t *testing.T, open func() Source) []int64 {
	others := []goleak.Option{
		goleak.IgnoreCurrent(),
		// These belong to the pools, which a source only borrows.
		goleak.IgnoreAnyFunction("database/sql.(*DB).connectionOpener"),
		goleak.IgnoreAnyFunction("github.com/go-sql-driver/mysql.(*mysqlConn).startWatcher.func1"),
		goleak.IgnoreAnyFunction(
			"github.com/redis/go-redis/v9/maintnotifications.(*CircuitBreakerManager).cleanupLoop"),
	}
	source := open()
	ids := Take(t, source, 500)
	require.NoError(t, source.Close())
	require.NoError(t, source.Close())
	_, err := source.Next(t.Context())
	assert.ErrorContains(t, err, "closed")
	assert.ErrorContains(t, source.Fill(t.Context(), make([]int64, 2)), "closed")
	goleak.VerifyNone(t, others...)
	return ids
}
