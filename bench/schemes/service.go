package main

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gormflake/gormflake/bench/internal/stats"
	"github.com/gormflake/gormflake/internal/dialect"
)

const (
	// emptyVariable makes this program a bare server. Its value is the answer, or "-" for none.
	emptyVariable = "GORMFLAKE_BENCH_EMPTY"
	connections   = 32
	// turnsInSpan makes the turns short, so that a busy moment of the machine hits all servers alike.
	turnsInSpan = 10
)

func serveEmpty() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	log.Print("listening on http://", listener.Addr())
	handler := func(http.ResponseWriter, *http.Request) {}
	if answer := os.Getenv(emptyVariable); answer != "-" {
		handler = func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, answer) }
	}
	log.Fatal(http.Serve(listener, http.HandlerFunc(handler)))
}

// process is a server on a free loopback port.
type process struct {
	*exec.Cmd
	address string
}

func (b *bench) start(cmd *exec.Cmd) (*process, error) {
	output, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	p := &process{Cmd: cmd}
	b.later(func() error { p.stop(syscall.SIGKILL); return nil })
	lines, last := bufio.NewScanner(output), ""
	for lines.Scan() {
		last = lines.Text()
		if m := regexp.MustCompile(`http://([\d.:]+)`).FindStringSubmatch(last); m != nil {
			p.address = m[1]
			go func() { _, _ = io.Copy(io.Discard, output) }()
			return p, nil
		}
	}
	return nil, fmt.Errorf("a server did not start: %s", last)
}

func (p *process) stop(signal syscall.Signal) {
	_ = p.Process.Signal(signal)
	_ = p.Wait()
}

// startService runs `gormflake serve`, which it builds at the first use.
func (b *bench) startService(store string, flags ...string) (*process, error) {
	program := filepath.Join(b.folder, "gormflake")
	if _, err := os.Stat(program); err != nil {
		module, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/gormflake/gormflake").Output()
		if err != nil {
			return nil, err
		}
		if output, err := exec.Command("go", "build", "-C", strings.TrimSpace(string(module)), "-o", program, "./cmd/gormflake").CombinedOutput(); err != nil {
			return nil, fmt.Errorf("%w: %s", err, output)
		}
	}
	return b.start(exec.Command(program, append([]string{"serve", "--dsn", store, "--listen", "127.0.0.1:0"}, flags...)...))
}

func (b *bench) measureServe() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	db, err := b.database(dialect.SQLite)
	if err != nil {
		return err
	}
	bare := func(answer string) (*process, error) {
		cmd := exec.Command(self)
		cmd.Env = append(os.Environ(), emptyVariable+"="+answer)
		return b.start(cmd)
	}
	fmt.Fprintf(b.out, "\nLeaf's route, %d keep-alive connections from this machine (target: 0.90 of an empty handler)\n", connections)
	for _, under := range []struct {
		name    string
		connect func(address string) (client, error)
	}{{"a lean client", leanClient}, {"net/http's client", httpClient}} {
		servers := []*contender{
			{name: "an empty handler", start: func() (*process, error) { return bare("-") }},
			{name: "a fixed answer", start: func() (*process, error) { return bare("847291837461729280") }},
			{name: "serve", start: func() (*process, error) { return b.startService(db.URL) }},
			{name: "serve --ordered", start: func() (*process, error) { return b.startService(db.URL, "--ordered") }},
		}
		for range b.rounds {
			if err := b.serveRound(servers, under.connect); err != nil {
				return err
			}
		}
		for _, s := range servers {
			fmt.Fprintf(b.out, "%-18s %-17s %7.0f requests/s  %.3f\n", under.name, s.name, stats.Median(s.rates), stats.MedianRatio(s.rates, servers[0].rates))
		}
	}
	return nil
}

// contender is a kind of server, with the requests a second of its turns.
type contender struct {
	name  string
	start func() (*process, error)
	rates []float64
}

// serveRound starts every server anew, because two processes of one program can differ by a few percent.
func (b *bench) serveRound(servers []*contender, connect func(address string) (client, error)) error {
	clients := make([][]client, len(servers))
	for i, s := range servers {
		p, err := s.start()
		if err != nil {
			return err
		}
		defer p.stop(syscall.SIGTERM)
		for range connections {
			c, err := connect(p.address)
			if err != nil {
				return err
			}
			defer c.close()
			clients[i] = append(clients[i], c)
		}
		if _, err := load(clients[i], b.span/5); err != nil { // until the heap has its size
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	for range turnsInSpan {
		for _, i := range rand.Perm(len(servers)) {
			rate, err := load(clients[i], b.span/turnsInSpan)
			if err != nil {
				return fmt.Errorf("%s: %w", servers[i].name, err)
			}
			servers[i].rates = append(servers[i].rates, rate)
		}
	}
	return nil
}

func (b *bench) measureFailover() error {
	fmt.Fprintln(b.out, "\nFrom the signal to the standby's first ID (target: under 3 s after kill -9)")
	for _, engine := range []dialect.Engine{dialect.SQLite, dialect.MySQL, dialect.Postgres} {
		db, err := b.database(engine)
		if db != nil {
			err = b.failover(db.URL, string(engine))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) failover(store, name string) error {
	active, err := b.startService(store, "--ordered")
	if err != nil {
		return err
	}
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		var times []float64
		for round := range b.rounds {
			standby, err := b.startService(store, "--ordered")
			if err != nil {
				return err
			}
			time.Sleep(b.span * time.Duration(b.rounds+round) / time.Duration(4*b.rounds)) // at various points between renewals
			start := time.Now()
			active.stop(signal)
			for ; ask(http.DefaultClient, standby.address) != nil; time.Sleep(time.Millisecond) {
				if time.Since(start) > time.Minute {
					return fmt.Errorf("%s: the standby did not take over", name)
				}
			}
			times, active = append(times, time.Since(start).Seconds()), standby
		}
		fmt.Fprintf(b.out, "%-9s %-11s median %.3f s, worst %.3f s\n", name, signal, stats.Median(times), slices.Max(times))
	}
	active.stop(syscall.SIGTERM)
	return nil
}
