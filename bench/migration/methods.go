package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
)

// action changes the shop, and returns its peak memory in KiB.
type action func(ctx context.Context, db *testdb.DB) (int, error)

// method is an action that is measured. Afterwards orders.id and items.order_id are wide.
type method struct {
	name        string
	withoutKeys bool
	// before, if set, takes the shop to a later stage, in which the writers have the plugin.
	before []action
	run    action
	// estimate, if set, returns what the plan expects of run.
	estimate func(ctx context.Context, db *testdb.DB) (cost, error)
}

func methods(engine dialect.Engine, command string) []method {
	ours := func(verb string, flags ...string) action {
		return func(ctx context.Context, db *testdb.DB) (int, error) {
			cmd := exec.CommandContext(ctx, command, "migrate", verb, "--yes", "orders")
			cmd.Args = append(cmd.Args, flags...)
			cmd.Env = append(os.Environ(), "GORMFLAKE_DSN="+db.URL)
			return watch(cmd)
		}
	}
	blocking := ours("apply", "--mode", "blocking")
	prepare := ours("prepare", "--mode", "blocking", "--layout", "default")
	plan := func(ctx context.Context, db *testdb.DB) (cost, error) { return estimate(ctx, command, db) }
	all := []method{
		{name: "idle", run: idle}, {name: "manual", run: manual},
		{name: "blocking", run: blocking},
		{name: "online", run: ours("apply", "--mode", "online"), estimate: plan},
		{name: "switch", before: []action{prepare}, run: ours("switch")},
		{name: "finish", before: []action{prepare, ours("switch", "--force")}, run: ours("finish")},
		{name: "finish-band", before: []action{blocking}, run: ours("finish")},
	}
	if shopOn[engine].percona {
		// It changes one table at a time, and neither end of a foreign key can be widened alone.
		all = append(all, method{name: "pt-osc", withoutKeys: true, run: percona})
	}
	return all
}

// idle shows the stalls and errors that the writers have with no migration.
func idle(context.Context, *testdb.DB) (int, error) {
	time.Sleep(10 * time.Second)
	return 0, nil
}

// manual is the locked ALTERs that a careful person would write.
func manual(ctx context.Context, db *testdb.DB) (int, error) {
	conn, err := db.Conn(ctx)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	return 0, execute(ctx, conn, shopOn[db.Engine].manual...)
}

func percona(ctx context.Context, db *testdb.DB) (peak int, err error) {
	config, err := mysql.ParseDSN(db.Source)
	if err != nil {
		return 0, err
	}
	host, port, err := net.SplitHostPort(config.Addr)
	if err != nil {
		return 0, err
	}
	for _, c := range []struct{ table, column string }{{"orders", mysqlKey}, {"items", mysqlReference}} {
		target := fmt.Sprintf("h=%s,P=%s,u=%s,D=%s,t=%s", host, port, config.User, db.Name, c.table)
		// Without --no-version-check it contacts Percona's servers.
		cmd := exec.CommandContext(ctx, "pt-online-schema-change", "--execute", "--no-version-check",
			"--recursion-method=none", "--alter", "MODIFY "+c.column, target)
		cmd.Env = append(os.Environ(), "MYSQL_PWD="+config.Passwd)
		memory, err := watch(cmd)
		if err != nil {
			return 0, err
		}
		peak = max(peak, memory)
	}
	return peak, nil
}

// transcript keeps a command's output, and traces it.
type transcript struct{ text strings.Builder }

func (t *transcript) Write(p []byte) (int, error) {
	log.Printf("%.120s", p)
	return t.text.Write(p)
}

// watch runs a command and returns its peak memory, on Linux. The figure that
// wait returns would include this program's own.
func watch(cmd *exec.Cmd) (peak int, err error) {
	var output transcript
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	done := make(chan error)
	go func() { done <- cmd.Wait() }()
	for {
		select {
		case err := <-done:
			if err != nil {
				err = fmt.Errorf("%w\n%s", err, output.text.String())
			}
			return peak, err
		case <-time.After(100 * time.Millisecond):
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
			if _, rest, found := strings.Cut(string(status), "VmHWM:"); found {
				_, _ = fmt.Sscan(rest, &peak)
			}
		}
	}
}
