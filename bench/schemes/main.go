// Command schemes measures the ID schemes and the service.
//
//	go run -C bench ./schemes
//
// It uses SQLite, and each server that a GORMFLAKE_TEST_* variable names;
// scripts/servers starts them.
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

// bench is one run.
type bench struct {
	ctx      context.Context
	out      io.Writer
	rounds   int
	span     time.Duration
	folder   string
	cleanups []func() error
}

func main() {
	if os.Getenv(emptyVariable) != "" {
		serveEmpty()
	}
	b := &bench{ctx: context.Background(), out: os.Stdout}
	flag.IntVar(&b.rounds, "rounds", 7, "turns for each contender, and failovers of each kind")
	flag.DurationVar(&b.span, "span", time.Second, "length of a turn")
	only := flag.String("only", "", "measure only `PART`: sources, serve or failover")
	flag.Parse()
	if err := b.run(*only); err != nil {
		fmt.Fprintln(os.Stderr, "schemes:", err)
		os.Exit(1)
	}
}

func (b *bench) run(only string) (err error) {
	if b.rounds < 1 || b.span <= 0 || !slices.Contains([]string{"", "sources", "serve", "failover"}, only) {
		return errors.New("-rounds and -span must be positive, and -only must be sources, serve or failover")
	}
	if b.folder, err = os.MkdirTemp("", "gormflake-bench"); err != nil {
		return err
	}
	b.later(func() error { return os.RemoveAll(b.folder) })
	defer func() {
		for _, cleanup := range slices.Backward(b.cleanups) {
			err = errors.Join(err, cleanup())
		}
	}()
	fmt.Fprintf(b.out, "%s, %s/%s, %d cores; medians of %d turns\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), b.rounds)
	for _, part := range []struct {
		name    string
		measure func() error
	}{{"sources", b.measureSources}, {"serve", b.measureServe}, {"failover", b.measureFailover}} {
		if only == "" || only == part.name {
			if err := part.measure(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *bench) later(cleanup func() error) { b.cleanups = append(b.cleanups, cleanup) }
