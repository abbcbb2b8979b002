// Package harness is what the benchmark programs share: their flags, fresh databases, a built gormflake command,
// and the timing of contenders that take turns. It uses the servers that the GORMFLAKE_TEST_* variables name.
package harness

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
)

// Bench is one run of a benchmark program.
type Bench struct {
	Ctx    context.Context
	Out    io.Writer
	Rounds int           // how many turns each contender gets
	Span   time.Duration // the length of a turn

	folder   string
	cleanups []func() error
}

// Part is one of a program's measurements.
type Part struct {
	Name    string
	Measure func(*Bench) error
}

// Main reads the flags and runs a program's parts.
func Main(rounds int, parts ...Part) {
	b := &Bench{Out: os.Stdout}
	b.Ctx, _ = signal.NotifyContext(context.Background(), os.Interrupt)
	flag.IntVar(&b.Rounds, "rounds", rounds, "turns for each contender")
	flag.DurationVar(&b.Span, "span", time.Second, "length of a turn, where it is a matter of choice")
	only := flag.String("only", "", "measure only `PART`; go doc lists the parts")
	flag.Parse()
	parts = slices.DeleteFunc(parts, func(p Part) bool { return *only != "" && p.Name != *only })
	if err := b.Run(parts...); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// Run measures the parts in order, and then cleans up.
func (b *Bench) Run(parts ...Part) (err error) {
	if b.Rounds < 1 || b.Span <= 0 || len(parts) == 0 {
		return errors.New("-rounds and -span must be positive, and -only must name a part that go doc lists")
	}
	b.folder, err = os.MkdirTemp("", "gormflake-bench")
	fmt.Fprintf(b.Out, "%s, %s/%s, %d cores; medians of %d turns\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), b.Rounds)
	for i := 0; i < len(parts) && err == nil; i++ {
		err = parts[i].Measure(b)
	}
	for _, cleanup := range slices.Backward(b.cleanups) {
		err = errors.Join(err, cleanup())
	}
	return errors.Join(err, os.RemoveAll(b.folder))
}

// Cleanup registers a function for the end of the run.
func (b *Bench) Cleanup(cleanup func() error) { b.cleanups = append(b.cleanups, cleanup) }

// Server returns the variable GORMFLAKE_TEST_<name>.
func Server(name string) string { return os.Getenv("GORMFLAKE_TEST_" + strings.ToUpper(name)) }

// Engines returns SQLite and the engines whose server is given, and prints which are left out.
func (b *Bench) Engines() []dialect.Engine {
	engines := []dialect.Engine{dialect.SQLite}
	for _, engine := range []dialect.Engine{dialect.MySQL, dialect.MariaDB, dialect.Postgres} {
		if Server(string(engine)) == "" {
			fmt.Fprintf(b.Out, "%s is left out: its GORMFLAKE_TEST_* variable is not set\n", engine)
			continue
		}
		engines = append(engines, engine)
	}
	return engines
}

// Database creates an empty database: on the engine's server, or in a new folder for an engine that has none.
// It is dropped at the end of the run, unless the caller drops it sooner.
func (b *Bench) Database(engine dialect.Engine) (db *testdb.DB, drop func() error, err error) {
	folder, err := os.MkdirTemp(b.folder, "database")
	if err := errors.Join(err, b.Ctx.Err()); err != nil {
		return nil, nil, err
	}
	db, drop, err = testdb.Create(engine, cmp.Or(Server(string(engine)), folder))
	if err == nil {
		b.Cleanup(drop)
	}
	return db, drop, err
}

// Command returns the path of the gormflake command, which it builds at the first use.
func (b *Bench) Command() (string, error) {
	program := filepath.Join(b.folder, "gormflake")
	if _, err := os.Stat(program); err == nil {
		return program, nil
	}
	build := exec.Command("go", "build", "-o", program, "github.com/gormflake/gormflake/cmd/gormflake")
	build.Stderr = os.Stderr
	return program, build.Run()
}
