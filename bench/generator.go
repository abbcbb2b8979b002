package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"syscall"
	"text/tabwriter"
	"time"

	bwmarrin "github.com/bwmarrin/snowflake"
	"github.com/google/uuid"
	"github.com/sony/sonyflake"

	"github.com/gormflake/gormflake/bench/internal/stats"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/snowflake"
)

// contender draws n IDs.
type contender struct {
	name string
	draw func(n int) error
}

// workload drives a contender for one turn, and returns how many IDs it drew.
type workload struct {
	// prepare runs untimed before each turn.
	prepare, run func(c contender) (int, error)
}

func measureGenerators(ctx context.Context, out io.Writer, e effort) error {
	roomy := snowflake.Default()
	roomy.DatacenterBits, roomy.MachineBits, roomy.SequenceBits = 0, 1, 21
	standard, err1 := snowflake.New(ctx, lease.NewMemory())
	wide, err2 := snowflake.New(ctx, lease.NewMemory(), snowflake.WithLayout(roomy))
	standardPeer, err3 := bwmarrinNode(10, 12)
	widePeer, err4 := bwmarrinNode(1, 21)
	sony, err5 := sonyflake.New(sonyflake.Settings{MachineID: func() (uint16, error) { return 1, nil }})
	if err := errors.Join(err1, err2, err3, err4, err5); err != nil {
		return err
	}
	defer standard.Close()
	defer wide.Close()

	sonyflakes := repeat("sonyflake", func() error { _, err := sony.NextID(); return err })
	uuids := repeat("UUIDv7", func() error { _, err := uuid.NewV7(); return err })
	origin := time.Now()
	clock := repeat("a monotonic clock read", func() error { _ = time.Since(origin); return nil })
	idle := func(contender) (int, error) { time.Sleep(e.span / 3); return 0, nil }
	// Ours may borrow a quarter of a second, which is spent first so that it does not count.
	saturate := forSpan(e.span/4, 1)

	for _, table := range []struct {
		title      string
		workload   workload
		contenders []contender
	}{
		{"Sustained Next, default layout (limit: 4,096,000 IDs/s)", workload{saturate, forSpan(e.span, 1)},
			[]contender{next(ctx, standard), standardPeer, sonyflakes}},
		{"A burst of 100,000 Next calls, default layout", workload{idle, func(c contender) (int, error) { return 100_000, c.draw(100_000) }},
			[]contender{next(ctx, standard), standardPeer}},
		{"Next with 21 sequence bits, 1 goroutine", workload{idle, forSpan(e.span/4, 1)},
			[]contender{next(ctx, wide), widePeer, uuids, clock}},
		{"Next with 21 sequence bits, 16 goroutines", workload{idle, forSpan(e.span/4, 16)},
			[]contender{next(ctx, wide), widePeer, uuids}},
		{"Fill of 1,000 with 21 sequence bits", workload{idle, forSpan(e.span/4, 1)},
			[]contender{fill(ctx, wide), widePeer}},
	} {
		fmt.Fprintf(out, "\n%s\n", table.title)
		if err := compare(out, e.rounds, table.workload, table.contenders); err != nil {
			return err
		}
	}
	return nil
}

func next(ctx context.Context, gen *snowflake.Generator) contender {
	return contender{"gormflake", func(n int) error {
		for range n {
			if _, err := gen.Next(ctx); err != nil {
				return err
			}
		}
		return nil
	}}
}

func fill(ctx context.Context, gen *snowflake.Generator) contender {
	ids := make([]int64, chunk)
	return contender{"gormflake", func(n int) error { return gen.Fill(ctx, ids[:n]) }}
}

func bwmarrinNode(nodeBits, stepBits uint8) (contender, error) {
	bwmarrin.NodeBits, bwmarrin.StepBits = nodeBits, stepBits // NewNode copies them
	node, err := bwmarrin.NewNode(1)
	return contender{"bwmarrin", func(n int) error {
		for range n {
			node.Generate()
		}
		return nil
	}}, err
}

func repeat(name string, one func() error) contender {
	return contender{name, func(n int) (err error) {
		for i := 0; i < n && err == nil; i++ {
			err = one()
		}
		return err
	}}
}

// chunk is how many IDs are drawn between looks at the clock.
const chunk = 1000

func forSpan(span time.Duration, goroutines int) func(contender) (int, error) {
	return func(c contender) (total int, _ error) {
		var group sync.WaitGroup
		counts, errs := make([]int, goroutines), make([]error, goroutines)
		start := time.Now()
		for i := range goroutines {
			group.Go(func() {
				for errs[i] == nil && (counts[i] == 0 || time.Since(start) < span) {
					errs[i] = c.draw(chunk)
					counts[i] += chunk
				}
			})
		}
		group.Wait()
		for _, n := range counts {
			total += n
		}
		return total, errors.Join(errs...)
	}
}

// compare prints each contender's medians, and their ratios to the first's.
func compare(out io.Writer, rounds int, w workload, contenders []contender) error {
	turns := make([]struct{ wall, cpu, allocations []float64 }, len(contenders))
	for range rounds {
		for i, c := range contenders {
			if _, err := w.prepare(c); err != nil {
				return err
			}
			allocated, cpu, start := mallocs(), cpuTime(), time.Now()
			n, err := w.run(c)
			if err != nil {
				return err
			}
			t, count := &turns[i], float64(n)
			t.wall = append(t.wall, float64(time.Since(start))/count)
			t.cpu = append(t.cpu, float64(cpuTime()-cpu)/count)
			t.allocations = append(t.allocations, float64(mallocs()-allocated)/count)
		}
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "\tIDs/s\tns/ID\t× ours\tCPU ns/ID\t× ours\tallocs/ID\t")
	for i, t := range turns {
		wall, cpu := stats.Median(t.wall), stats.Median(t.cpu)
		fmt.Fprintf(table, "%s\t%.0f\t%.1f\t%.2f\t%.1f\t%.2f\t%.2f\t\n", contenders[i].name,
			1e9/wall, wall, wall/stats.Median(turns[0].wall), cpu, cpu/stats.Median(turns[0].cpu), stats.Median(t.allocations))
	}
	return table.Flush()
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only on a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
