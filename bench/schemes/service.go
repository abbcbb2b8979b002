package main

import (
	"bufio"
	"errors"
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
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gormflake/gormflake/bench/internal/stats"
	"github.com/gormflake/gormflake/internal/dialect"
)

const (
	// emptyVariable makes this program a bare server. Its value is the answer, or "-" for none.
	emptyVariable = "GORMFLAKE_BENCH_EMPTY"
	leafRoute     = "/api/snowflake/get/key"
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
	empty, emptyErr := bare("-")
	fixed, fixedErr := bare("847291837461729280")
	plain, plainErr := b.startService(db.URL)
	ordered, orderedErr := b.startService(db.URL, "--ordered")
	if err := errors.Join(emptyErr, fixedErr, plainErr, orderedErr); err != nil {
		return err
	}
	names, servers := []string{"an empty handler", "a fixed answer", "serve", "serve --ordered"}, []*process{empty, fixed, plain, ordered}
	clients, rates := make([][]*http.Client, len(servers)), make([][]float64, len(servers))
	for i := range clients {
		for range connections {
			client := &http.Client{Transport: &http.Transport{}}
			defer client.CloseIdleConnections()
			clients[i] = append(clients[i], client)
		}
	}
	for range turnsInSpan * b.rounds {
		for _, i := range rand.Perm(len(servers)) {
			rate, err := load(clients[i], servers[i].address, b.span/turnsInSpan)
			if err != nil {
				return fmt.Errorf("%s: %w", names[i], err)
			}
			rates[i] = append(rates[i], rate)
		}
	}
	fmt.Fprintf(b.out, "\nLeaf's route, %d keep-alive connections from this machine (target: 0.90 of an empty handler)\n", connections)
	for i, name := range names {
		fmt.Fprintf(b.out, "%-17s %7.0f requests/s  %.3f\n", name, stats.Median(rates[i]), stats.MedianRatio(rates[i], rates[0]))
	}
	return nil
}

// load returns the requests a second that an address answers.
func load(clients []*http.Client, address string, span time.Duration) (float64, error) {
	var answered atomic.Int64
	var group errgroup.Group
	start := time.Now()
	for _, client := range clients {
		group.Go(func() error {
			for time.Since(start) < span {
				if err := ask(client, address); err != nil {
					return err
				}
				answered.Add(1)
			}
			return nil
		})
	}
	err := group.Wait()
	return float64(answered.Load()) / time.Since(start).Seconds(), err
}

func ask(client *http.Client, address string) error {
	response, err := client.Get("http://" + address + leafRoute)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if _, err = io.Copy(io.Discard, response.Body); response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	return err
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
