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
	"regexp"
	"slices"
	"syscall"
	"time"

	"github.com/gormflake/gormflake/bench/internal/harness"
	"github.com/gormflake/gormflake/internal/dialect"
)

const (
	// emptyVariable makes this program a bare server. Its value is the answer, or "-" for none.
	emptyVariable = "GORMFLAKE_BENCH_EMPTY"
	connections   = 32
	// turnsInSpan makes the turns short, so that a busy moment of the machine hits all servers alike.
	turnsInSpan = 10
)

// serveEmptyIfAsked does not return in a process that was started as a bare server.
func serveEmptyIfAsked() {
	answer := os.Getenv(emptyVariable)
	if answer == "" {
		return
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	log.Print("listening on http://", listener.Addr())
	handler := func(http.ResponseWriter, *http.Request) {}
	if answer != "-" {
		handler = func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, answer) }
	}
	log.Fatal(http.Serve(listener, http.HandlerFunc(handler)))
}

// process is a server on a free loopback port.
type process struct {
	*exec.Cmd
	address string
}

func start(b *harness.Bench, cmd *exec.Cmd) (*process, error) {
	output, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	p := &process{Cmd: cmd}
	b.Cleanup(func() error { p.stop(syscall.SIGKILL); return nil })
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

// startService runs `gormflake serve`.
func startService(b *harness.Bench, store string, flags ...string) (*process, error) {
	program, err := b.Command()
	if err != nil {
		return nil, err
	}
	args := append([]string{"serve", "--dsn", store, "--listen", "127.0.0.1:0"}, flags...)
	return start(b, exec.Command(program, args...))
}

func measureServe(b *harness.Bench) error {
	db, _, err := b.Database(dialect.SQLite)
	if err != nil {
		return err
	}
	bare := func(answer string) (*process, error) {
		cmd := exec.Command(os.Args[0])
		cmd.Env = append(os.Environ(), emptyVariable+"="+answer)
		return start(b, cmd)
	}
	fmt.Fprintf(b.Out, "\nLeaf's route, %d keep-alive connections (target: 0.85 of an empty handler)\n", connections)
	for _, under := range []struct {
		name    string
		connect func(address string) (client, error)
	}{{"a lean client", leanClient}, {"net/http's client", httpClient}} {
		servers := []*contender{
			{name: "an empty handler", start: func() (*process, error) { return bare("-") }},
			{name: "a fixed answer", start: func() (*process, error) { return bare("847291837461729280") }},
			{name: "serve", start: func() (*process, error) { return startService(b, db.URL) }},
			{name: "serve --ordered", start: func() (*process, error) { return startService(b, db.URL, "--ordered") }},
		}
		for range b.Rounds {
			if err := serveRound(b, servers, under.connect); err != nil {
				return err
			}
		}
		for _, s := range servers {
			fmt.Fprintf(b.Out, "%-18s %-17s %7.0f requests/s  %.3f\n",
				under.name, s.name, harness.Median(s.rates), harness.MedianRatio(s.rates, servers[0].rates))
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
func serveRound(b *harness.Bench, servers []*contender, connect func(address string) (client, error)) error {
	clients := make([][]func() error, len(servers))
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
			clients[i] = append(clients[i], c.ask)
		}
		if _, err := harness.Repeat(b.Span/5, clients[i]...); err != nil { // until the heap has its size
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	for range turnsInSpan {
		for _, i := range rand.Perm(len(servers)) {
			began := time.Now()
			answers, err := harness.Repeat(b.Span/turnsInSpan, clients[i]...)
			if err != nil {
				return fmt.Errorf("%s: %w", servers[i].name, err)
			}
			servers[i].rates = append(servers[i].rates, float64(answers)/time.Since(began).Seconds())
		}
	}
	return nil
}

func measureFailover(b *harness.Bench) error {
	fmt.Fprintln(b.Out, "\nFrom the signal to the standby's first ID (target: under 3 s after kill -9)")
	for _, engine := range b.Engines() {
		if err := failover(b, engine); err != nil {
			return err
		}
	}
	return nil
}

func failover(b *harness.Bench, engine dialect.Engine) error {
	db, _, err := b.Database(engine)
	if err != nil {
		return err
	}
	active, err := startService(b, db.URL, "--ordered")
	if err != nil {
		return err
	}
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		var times []float64
		for round := range b.Rounds {
			standby, err := startService(b, db.URL, "--ordered")
			if err != nil {
				return err
			}
			// Each round stops the active server at another point between its renewals.
			time.Sleep(b.Span * time.Duration(b.Rounds+round) / time.Duration(4*b.Rounds))
			stopped := time.Now()
			active.stop(signal)
			for ; ask(http.DefaultClient, standby.address) != nil; time.Sleep(time.Millisecond) {
				if time.Since(stopped) > time.Minute {
					return fmt.Errorf("%s: the standby did not take over", engine)
				}
			}
			times, active = append(times, time.Since(stopped).Seconds()), standby
		}
		fmt.Fprintf(b.Out, "%-9s %-11s median %.3f s, worst %.3f s\n",
			engine, signal, harness.Median(times), slices.Max(times))
	}
	active.stop(syscall.SIGTERM)
	return nil
}
