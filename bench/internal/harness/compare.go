package harness

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"syscall"
	"text/tabwriter"
	"time"

	"golang.org/x/sync/errgroup"
)

// Chunk is how many IDs a contender draws between looks at the clock.
const Chunk = 1000

// Contender is a way to draw IDs. Draw draws one Chunk of them.
type Contender struct {
	Name string
	Draw func() error
}

// OneByOne is a contender that calls one for each ID.
func OneByOne(name string, one func() error) Contender {
	return Contender{name, func() (err error) {
		for i := 0; i < Chunk && err == nil; i++ {
			err = one()
		}
		return err
	}}
}

// Source is what the generator and the other sources of IDs share.
type Source interface {
	Next(ctx context.Context) (int64, error)
	Fill(ctx context.Context, ids []int64) error
	Close() error
}

// NextAndFill returns a contender for each of a source's two methods. The source is closed at the end of the run.
func (b *Bench) NextAndFill(name string, s Source) (next, fill Contender) {
	b.Cleanup(s.Close)
	ids := make([]int64, Chunk)
	next = Contender{name, func() (err error) { // OneByOne's extra call would weigh on a source that takes 5 ns
		for i := 0; i < Chunk && err == nil; i++ {
			_, err = s.Next(b.Ctx)
		}
		return err
	}}
	return next, Contender{name, func() error { return s.Fill(b.Ctx, ids) }}
}

// Repeat calls each function on a goroutine of its own, at least once and until span is over. It counts the calls.
func Repeat(span time.Duration, functions ...func() error) (int64, error) {
	var calls atomic.Int64
	var group errgroup.Group
	start := time.Now()
	for _, call := range functions {
		group.Go(func() error {
			n, err := int64(1), call()
			for ; err == nil && time.Since(start) < span; n++ {
				err = call()
			}
			calls.Add(n)
			return err
		})
	}
	err := group.Wait()
	return calls.Load(), err
}

// Workload drives a contender, and returns how many chunks it drew.
type Workload func(Contender) (int64, error)

// ForSpan draws without a pause.
func ForSpan(span time.Duration, goroutines int) Workload {
	return func(c Contender) (int64, error) {
		return Repeat(span, slices.Repeat([]func() error{c.Draw}, goroutines)...)
	}
}

// Compare prints each contender's medians, and their ratios to the first's. Before each turn, prepare runs untimed.
func (b *Bench) Compare(title string, prepare, run Workload, contenders ...Contender) error {
	turns := make([]struct{ wall, cpu, allocations []float64 }, len(contenders))
	for range b.Rounds {
		for i, c := range contenders {
			_, prepareErr := prepare(c)
			allocated, cpu, start := Mallocs(), cpuTime(), time.Now()
			chunks, err := run(c)
			if err := errors.Join(prepareErr, err, b.Ctx.Err()); err != nil {
				return fmt.Errorf("%s: %w", c.Name, err)
			}
			t, count := &turns[i], float64(chunks*Chunk)
			t.wall = append(t.wall, float64(time.Since(start))/count)
			t.cpu = append(t.cpu, float64(cpuTime()-cpu)/count)
			t.allocations = append(t.allocations, float64(Mallocs()-allocated)/count)
		}
	}
	table := tabwriter.NewWriter(b.Out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintf(table, "\n%s\n\tIDs/s\tns/ID\t× first\tCPU ns/ID\t× first\tallocs/ID\t\n", title)
	for i, t := range turns {
		wall, cpu := Median(t.wall), Median(t.cpu)
		fmt.Fprintf(table, "%s\t%.0f\t%.1f\t%.2f\t%.1f\t%.2f\t%.2f\t\n", contenders[i].Name,
			1e9/wall, wall, wall/Median(turns[0].wall), cpu, cpu/Median(turns[0].cpu), Median(t.allocations))
	}
	return table.Flush()
}

// Median returns the middle value, or the mean of the two in the middle.
func Median[N ~int64 | ~float64](values []N) N {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

// MedianRatio compares two contenders within each round, so that the machine's drift cancels out.
func MedianRatio[N ~int64 | ~float64](a, b []N) float64 {
	ratios := make([]float64, len(a))
	for round := range ratios {
		ratios[round] = float64(a[round]) / float64(b[round])
	}
	return Median(ratios)
}

// Mallocs returns how many allocations the process has made.
func Mallocs() uint64 {
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return memory.Mallocs
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only on a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
