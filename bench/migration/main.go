// Command migration measures ways to widen the key of a busy order table, and the steps that follow.
//
//	eval "$(scripts/servers start)"
//	scripts/servers install percona
//	go run -C bench ./migration
//
// Every run gets a fresh database on each server that a GORMFLAKE_TEST_*
// variable names. The methods take turns, in a new order each round.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/bench/internal/harness"
	"github.com/gormflake/gormflake/internal/dialect"
)

type settings struct {
	orders, writers  int
	engines, methods string
	pause            time.Duration
	readFirst, trace bool
}

func main() {
	var s settings
	flag.IntVar(&s.orders, "orders", 500_000, "number of orders; each has two items")
	flag.IntVar(&s.writers, "writers", 4, "number of writers")
	flag.DurationVar(&s.pause, "pause", 10*time.Millisecond, "each writer's pause between transactions")
	flag.BoolVar(&s.readFirst, "read-first", false, "begin each transaction with a SELECT")
	flag.StringVar(&s.engines, "engines", "mysql,mariadb,postgres", "engines to measure")
	flag.StringVar(&s.methods, "methods", "idle,manual,blocking,online,pt-osc,switch,finish,finish-band",
		"methods to measure")
	flag.BoolVar(&s.trace, "trace", false, "log the command's output and each slow transaction, with their times")
	harness.Main(3, harness.Part{Name: "migration", Measure: s.compare})
}

func (s *settings) compare(b *harness.Bench) error {
	if s.writers < 1 || s.orders < 10*s.writers {
		return errors.New("-writers must be positive, and -orders at least ten for each writer")
	}
	log.SetFlags(log.Lmicroseconds)
	if !s.trace {
		log.SetOutput(io.Discard)
	}
	command, err := b.Command()
	if err != nil {
		return err
	}
	unwanted := func(m method) bool { return !slices.Contains(strings.Split(s.methods, ","), m.name) }
	for name := range strings.SplitSeq(s.engines, ",") {
		if harness.Server(name) == "" {
			return fmt.Errorf("no GORMFLAKE_TEST_* variable names %s: start the servers, or change -engines", name)
		}
		chosen := slices.DeleteFunc(methods(dialect.Engine(name), command), unwanted)
		results := make([][]result, len(chosen))
		for range b.Rounds {
			for _, i := range rand.Perm(len(chosen)) {
				r, err := s.measure(b, dialect.Engine(name), chosen[i])
				if err != nil {
					return fmt.Errorf("%s, %s: %w", name, chosen[i].name, err)
				}
				results[i] = append(results[i], r)
			}
		}
		fmt.Fprintf(b.Out, "\n%s: %d orders, %d items, %d writers; mean times, median stalls and total errors\n",
			name, s.orders, 2*s.orders, s.writers)
		if err := report(b.Out, chosen, results); err != nil {
			return err
		}
	}
	return nil
}

type result struct {
	wall   time.Duration
	memory int // the tool's peak, in KiB
	tally
	expected, actual cost // of an online widening
}

func (s *settings) measure(b *harness.Bench, engine dialect.Engine, m method) (r result, err error) {
	db, drop, err := b.Database(engine)
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, drop()) }()
	if err := load(b.Ctx, db, s.orders, !m.withoutKeys); err != nil {
		return r, err
	}
	for _, step := range m.before {
		if _, err := step(b.Ctx, db); err != nil {
			return r, err
		}
	}
	place := placeWithCounter(db.Engine)
	if m.before != nil {
		plugin := gormflake.New()
		defer plugin.Close()
		if place, err = placeWithPlugin(db, plugin); err != nil {
			return r, err
		}
	}
	var before cost
	if m.estimate != nil {
		if r.expected, err = m.estimate(b.Ctx, db); err != nil {
			return r, err
		}
		if before, err = usage(b.Ctx, db); err != nil {
			return r, err
		}
	}
	stop := startWriters(b.Ctx, db, s, place)
	start := time.Now()
	r.memory, err = m.run(b.Ctx, db)
	r.wall = time.Since(start)
	log.Printf("%s on %s took %v", m.name, db.Engine, r.wall)
	r.tally = stop()
	if err == nil && m.estimate != nil {
		r.actual, err = usage(b.Ctx, db)
		r.actual.LogBytes -= before.LogBytes
	}
	if err == nil && m.name != "idle" {
		err = execute(b.Ctx, db, "INSERT INTO orders (id, cents) VALUES (847291837461729280, 1)",
			"INSERT INTO items (order_id, quantity) VALUES (847291837461729280, 1)")
	}
	return r, err
}

func report(out io.Writer, chosen []method, results [][]result) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "\twall s\tfrom\tto\tstall ms\tworst stall\ttransactions\terrors\tof them deadlocks\tpeak MB\t")
	examples := ""
	for i, runs := range results {
		var walls, stalls []time.Duration
		var total tally
		memory, spent := 0, time.Duration(0)
		for _, r := range runs {
			walls, stalls, memory = append(walls, r.wall), append(stalls, r.stall), max(memory, r.memory)
			total.add(r.tally)
			spent += r.wall
		}
		fmt.Fprintf(table, "%s\t%.2f\t%.2f\t%.2f\t%d\t%d\t%d\t%d\t%d\t%d\t\n", chosen[i].name,
			spent.Seconds()/float64(len(runs)), slices.Min(walls).Seconds(), slices.Max(walls).Seconds(),
			harness.Median(stalls).Milliseconds(), total.stall.Milliseconds(),
			total.transactions, total.errors, total.deadlocks, memory/1024)
		if total.example != nil {
			examples += fmt.Sprintf("  an error under %s: %v\n", chosen[i].name, total.example)
		}
	}
	fmt.Fprint(table, examples)
	for i, m := range chosen {
		if m.estimate != nil {
			reportEstimates(table, results[i])
		}
	}
	return table.Flush()
}
