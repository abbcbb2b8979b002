// Command bench measures gormflake beside its peers. The contenders of each
// table take turns, so that a busy moment of the machine hits them all.
//
//	go run -C bench .
//
// It measures Create on SQLite, and on each server that a GORMFLAKE_TEST_*
// variable names; scripts/servers starts them.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"time"
)

// effort is how long the measurements take.
type effort struct {
	rounds int
	span   time.Duration // of one contender's turn
}

func main() {
	var e effort
	flag.IntVar(&e.rounds, "rounds", 7, "turns for each contender")
	flag.DurationVar(&e.span, "span", time.Second, "length of a turn")
	only := flag.String("only", "", "measure only `PART`: generator or create")
	flag.Parse()
	if err := run(context.Background(), os.Stdout, e, *only); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, e effort, only string) error {
	if e.rounds < 1 || e.span <= 0 || !slices.Contains([]string{"", "generator", "create"}, only) {
		return errors.New("-rounds and -span must be positive, and -only must be generator or create")
	}
	fmt.Fprintf(out, "%s, %s/%s, %d cores; medians of %d turns\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), e.rounds)
	if only != "create" {
		if err := measureGenerators(ctx, out, e); err != nil {
			return err
		}
	}
	if only != "generator" {
		return measureCreate(ctx, out, e)
	}
	return nil
}

func mallocs() uint64 {
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return memory.Mallocs
}
