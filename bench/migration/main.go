// Command migration measures ways to widen the key of a busy order table.
//
//	eval "$(scripts/servers start)"
//	scripts/servers install percona
//	go run -C bench ./migration
//
// Every run gets a fresh database on each server that a GORMFLAKE_TEST_*
// variable names. The methods take turns, in a new order each round.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/gormflake/gormflake/bench/internal/stats"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
)

type settings struct {
	orders, writers, rounds int
	engines, methods        string
	pause                   time.Duration
	readFirst               bool
}

func main() {
	var s settings
	flag.IntVar(&s.orders, "orders", 500_000, "number of orders; each has two items")
	flag.IntVar(&s.writers, "writers", 4, "number of writers")
	flag.DurationVar(&s.pause, "pause", 10*time.Millisecond, "each writer's pause between transactions")
	flag.BoolVar(&s.readFirst, "read-first", false, "begin each transaction with a SELECT")
	flag.IntVar(&s.rounds, "rounds", 3, "runs of each method")
	flag.StringVar(&s.engines, "engines", "mysql,mariadb,postgres", "engines to measure")
	flag.StringVar(&s.methods, "methods", "idle,manual,blocking,online,pt-osc", "methods to measure")
	trace := flag.Bool("trace", false, "log the command's output and each slow transaction, to show where time and stalls go")
	flag.Parse()
	if log.SetFlags(log.Lmicroseconds); !*trace {
		log.SetOutput(io.Discard)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout, s)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "migration:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, s settings) error {
	if min(s.orders, s.writers, s.rounds) < 1 || s.orders < 10*s.writers {
		return errors.New("-orders, -writers and -rounds must be positive, with at least ten orders a writer")
	}
	dir, err := os.MkdirTemp("", "gormflake-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	command := filepath.Join(dir, "gormflake")
	if output, err := exec.Command("go", "build", "-o", command, "github.com/gormflake/gormflake/cmd/gormflake").CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	for name := range strings.SplitSeq(s.engines, ",") {
		engine, variable := dialect.Engine(name), "GORMFLAKE_TEST_"+strings.ToUpper(name)
		if os.Getenv(variable) == "" {
			return fmt.Errorf("%s is not set: start the servers, or leave %s out of -engines", variable, name)
		}
		chosen := slices.DeleteFunc(methods(engine, command), func(m method) bool { return !slices.Contains(strings.Split(s.methods, ","), m.name) })
		results := make([][]result, len(chosen))
		for range s.rounds {
			for _, i := range rand.Perm(len(chosen)) {
				m := chosen[i]
				db, drop, err := testdb.Create(engine, os.Getenv(variable))
				if err != nil {
					return err
				}
				r, err := measure(ctx, db, m, s)
				if err := errors.Join(err, drop()); err != nil {
					return fmt.Errorf("%s, %s: %w", name, m.name, err)
				}
				results[i] = append(results[i], r)
			}
		}
		fmt.Fprintf(out, "%s: %d orders, %d items, %d writers; mean times and median stalls of %d runs, and totals of their errors\n", name, s.orders, 2*s.orders, s.writers, s.rounds)
		if err := report(out, chosen, results); err != nil {
			return err
		}
	}
	return nil
}

type result struct {
	wall   time.Duration
	memory int // the tool's peak, in KiB
	tally
}

func measure(ctx context.Context, db *testdb.DB, m method, s settings) (r result, err error) {
	if err := load(ctx, db, s.orders, !m.withoutKeys); err != nil {
		return r, err
	}
	stop := startWriters(ctx, db, s)
	start := time.Now()
	r.memory, err = m.run(ctx, db)
	r.wall = time.Since(start)
	log.Printf("%s on %s took %v", m.name, db.Engine, r.wall)
	r.tally = stop()
	if err == nil && m.name != "idle" {
		err = execute(ctx, db, "INSERT INTO orders (id, cents) VALUES (847291837461729280, 1)", "INSERT INTO items (order_id, quantity) VALUES (847291837461729280, 1)")
	}
	return r, err
}

func report(out io.Writer, chosen []method, results [][]result) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "\twall s\tfrom\tto\tlongest stall ms\tin the worst run\ttransactions\terrors\tof them deadlocks\tpeak MB\t")
	var examples []string
	for i, runs := range results {
		var walls, stalls []time.Duration
		var total tally
		var memory int
		var spent time.Duration
		for _, r := range runs {
			walls, stalls, memory = append(walls, r.wall), append(stalls, r.stall), max(memory, r.memory)
			total.add(r.tally)
			spent += r.wall
		}
		fmt.Fprintf(table, "%s\t%.2f\t%.2f\t%.2f\t%d\t%d\t%d\t%d\t%d\t%d\t\n", chosen[i].name, spent.Seconds()/float64(len(runs)), slices.Min(walls).Seconds(), slices.Max(walls).Seconds(),
			stats.Median(stalls).Milliseconds(),
			total.stall.Milliseconds(), total.transactions, total.errors, total.deadlocks, memory/1024)
		if total.example != nil {
			examples = append(examples, fmt.Sprintf("  an error under %s: %v\n", chosen[i].name, total.example))
		}
	}
	if err := table.Flush(); err != nil {
		return err
	}
	_, err := fmt.Fprintln(out, strings.Join(examples, ""))
	return err
}
