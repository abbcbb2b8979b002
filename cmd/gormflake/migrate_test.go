package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
)

// fillShop creates 2^doublings orders with an item each.
func fillShop(t *testing.T, db *testdb.DB, doublings int) {
	key := map[dialect.Engine]string{
		dialect.SQLite: "INTEGER PRIMARY KEY AUTOINCREMENT", dialect.Postgres: "serial PRIMARY KEY",
	}[db.Engine]
	if db.Engine.MySQLFamily() {
		key = "int AUTO_INCREMENT PRIMARY KEY"
	}
	db.Run(t, "CREATE TABLE orders (id "+key+", n int)", "INSERT INTO orders (n) VALUES (1)",
		"CREATE TABLE items (order_id int, FOREIGN KEY (order_id) REFERENCES orders (id))")
	for range doublings {
		db.Run(t, "INSERT INTO orders (n) SELECT n + 1 FROM orders")
	}
	db.Run(t, "INSERT INTO items SELECT id FROM orders")
}

func runMigrate(t *testing.T, db *testdb.DB, status int, verb string, args ...string) result {
	t.Helper()
	r := execute(t, "y\n", append([]string{"migrate", verb, "--dsn", db.URL}, args...)...)
	require.Equal(t, status, r.status, r.stderr)
	return r
}

func TestMigrateFromPlanToRollback(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		fillShop(t, db, 0)
		plan := runMigrate(t, db, 0, "plan", "orders", "--verbose").stdout
		assert.Regexp(t, `(?s)Warnings.*items.order_id .*foreign key.*Steps.*Locks: `, plan)
		assert.Contains(t, runMigrate(t, db, 1, "apply", "orders").stderr, "add --yes", "a pipe is nobody to ask")
		assert.Regexp(t, `orders +id \S+ +legacy +1 `, runMigrate(t, db, 0, "status").stdout)

		applied := runMigrate(t, db, 0, "apply", "orders", "--yes", "--verbose")
		next := regexp.MustCompile(`(?s)  Next: .*?\n\n`)
		plan, _, _ = strings.Cut(plan, "\nOpen questions") // which follow the run
		assert.Regexp(t, `^`+regexp.QuoteMeta(next.ReplaceAllString(plan, ""))+`Done in `,
			next.ReplaceAllString(applied.stdout, ""))
		assert.Regexp(t, `^(\n|\[\d/\d\] [^\r\x1b]*?\n| +[^\r\x1b]*?\n)+$`, applied.stderr, "plain lines")
		assert.Contains(t, runMigrate(t, db, 0, "apply", "orders").stdout, "Nothing to do.")

		db.Run(t, "DELETE FROM gormflake_space")
		assert.Regexp(t, `(?s)DRIFT orders: .*run\s+apply`, runMigrate(t, db, 1, "status").stdout)
		runMigrate(t, db, 0, "apply", "--all", "--yes")
		assert.Contains(t, runMigrate(t, db, 0, "finish", "orders", "--sql").stdout,
			"-- Remove auto-increment from orders.id")
		runMigrate(t, db, 0, "finish", "orders", "--yes")
		var status []migrate.TableStatus
		require.NoError(t, json.Unmarshal([]byte(runMigrate(t, db, 0, "status", "--json").stdout), &status))
		assert.Equal(t, migrate.StageFinished, status[0].Stage)
		runMigrate(t, db, 0, "rollback", "orders", "--yes")
		db.Run(t, "INSERT INTO orders (n) VALUES (2)")
		assert.EqualValues(t, 2, db.Int(t, "SELECT MAX(id) FROM orders"))
	})
}

func TestMigrateAppliesASavedPlan(t *testing.T) {
	db, file := testdb.New(t, dialect.SQLite), filepath.Join(t.TempDir(), "plan.json")
	fillShop(t, db, 0)
	save := func(text string) { require.NoError(t, os.WriteFile(file, []byte(text), 0o600)) }
	save("{}")
	assert.Contains(t, runMigrate(t, db, 1, "apply", "--plan", file, "--yes").stderr, "is not a plan")
	save(runMigrate(t, db, 0, "plan", "orders", "--json").stdout)
	db.Run(t, "CREATE TABLE notes (order_id int)")
	assert.Contains(t, runMigrate(t, db, 1, "apply", "--plan", file, "--yes").stderr, "the schema has changed")
	save(runMigrate(t, db, 0, "plan", "orders", "--json", "--layout", "jssafe").stdout)
	assert.True(t, json.Valid([]byte(runMigrate(t, db, 0, "apply", "--plan", file, "--yes", "--json").stdout)))
	assert.Contains(t, runMigrate(t, db, 0, "apply", "--plan", file).stdout, "Nothing to do.")
	db.Run(t, "INSERT INTO orders (n) VALUES (2)")
	assert.Less(t, db.Int(t, "SELECT MAX(id) FROM orders"), int64(1<<53))
}

func TestMigrateWithNoTableGathersDatabases(t *testing.T) {
	a, b := testdb.New(t, dialect.SQLite), testdb.New(t, dialect.SQLite)
	runMigrate(t, b, 0, "apply", "--store", a.URL, "--yes")
	fillShop(t, b, 0)
	assert.Regexp(t, "(?s)Next, stop the old writers.*WithGenerator",
		runMigrate(t, b, 0, "apply", "orders", "--no-band", "--store", a.URL, "--yes").stdout)
	assert.Contains(t, execute(t, "", "next", "--dsn", b.URL).stderr, "member")
	assert.Zero(t, execute(t, "", "next", "--dsn", a.URL).status)
}

func TestMigrateRefusesInOneLine(t *testing.T) {
	db, missing := testdb.New(t, dialect.SQLite), filepath.Join(t.TempDir(), "missing.db")
	fillShop(t, db, 0)
	for _, c := range []struct {
		status int
		want   string
		args   []string
	}{
		{1, "does not exist", []string{"apply", "--dsn", missing, "orders", "--yes"}},
		{1, `there is no table "odrers"`, []string{"apply", "--dsn", db.URL, "odrers", "--yes"}},
		{1, "no primary key", []string{"apply", "--dsn", db.URL, "items", "--yes"}},
		{1, "given twice", []string{"apply", "--dsn", db.URL, "--dsn", db.Name, "orders", "--yes"}},
		{2, "say what to do", nil},
		{2, "unknown command", []string{"aply"}},
		{2, "no table is given", []string{"apply", "--dsn", db.URL}},
		{2, "not both", []string{"plan", "--dsn", db.URL, "orders", "--all"}},
		{2, "not both", []string{"plan", "--dsn", db.URL, "orders", "--sql", "--json"}},
		{2, "TABLE.COLUMN=PARENT", []string{"plan", "--dsn", db.URL, "orders", "--ref", "x"}},
		{2, "none of auto", []string{"plan", "--dsn", db.URL, "orders", "--mode", "fast"}},
		{2, "--plan says what to do", []string{"apply", "--dsn", db.URL, "orders", "--plan", missing}},
	} {
		r := execute(t, "", append([]string{"migrate"}, c.args...)...)
		assert.Equal(t, c.status, r.status, c.args)
		assert.Regexp(t, `^gormflake: .*`+c.want+`.*\n(Run .* for usage\.\n)?$`, r.stderr)
		assert.Empty(t, r.stdout)
	}
	assert.NoFileExists(t, missing)
	assert.EqualValues(t, 0, db.Int(t, "SELECT COUNT(*) FROM sqlite_master WHERE name LIKE 'gormflake%'"))
	files, err := filepath.Glob(db.Name + "*")
	require.NoError(t, err)
	assert.Len(t, files, 1)
}

// signalAt runs apply in a process of its own, and signals it when it has printed
// so many lines of progress. It reports whether there were that many.
func signalAt(t *testing.T, db *testdb.DB, lines int, signal syscall.Signal) bool {
	cmd := exec.Command(os.Args[0], "migrate", "apply", "--dsn", db.URL, "orders", "--yes")
	cmd.Env = append(os.Environ(), serveVariable+"=1", "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	_, err := cmd.StdinPipe()
	require.NoError(t, err)
	progress, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	printed := ""
	for scanner := bufio.NewScanner(progress); scanner.Scan(); {
		printed += scanner.Text() + "\n"
		if lines--; lines == 0 {
			time.Sleep(5 * time.Millisecond) // into the step, if the machine allows
			_ = cmd.Process.Signal(signal)   // it may have ended
		}
	}
	if err := cmd.Wait(); lines > 0 {
		require.NoError(t, err, printed)
	} else if cmd.ProcessState.ExitCode() == 1 {
		assert.Contains(t, printed, "Run the same command again")
	}
	return lines <= 0
}

func TestMigrateFinishesAfterKill9AndCtrlC(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		t.Parallel()
		fillShop(t, db, 11)
		const join = "SELECT SUM(n) FROM orders o JOIN items i ON i.order_id = o.id"
		want := db.Int(t, join)
		check := func(when string) {
			runMigrate(t, db, 0, "apply", "orders", "--yes")
			assert.Contains(t, runMigrate(t, db, 0, "status", "orders").stdout, "enabled", when)
			assert.Equal(t, want, db.Int(t, join), when)
			_, err := db.Connect(t, "").ExecContext(t.Context(), "INSERT INTO items VALUES (999999)")
			assert.Regexp(t, "(?i)foreign key", err, when)
			runMigrate(t, db, 0, "rollback", "orders", "--yes")
		}
		for line := 2; signalAt(t, db, line, syscall.SIGKILL); line++ {
			check(fmt.Sprint("killed at line ", line))
		}
		check("not killed")
		// The signal comes during the first copy.
		signalAt(t, db, map[bool]int{true: 5, false: 3}[db.Engine.MySQLFamily()], syscall.SIGINT)
		check("interrupted")
	})
}

func TestProgressIsABarOnlyOnATerminal(t *testing.T) {
	for _, terminal := range []bool{false, true} {
		var out strings.Builder
		r := newReporter(&out, true)
		r.terminal = terminal
		p := migrate.Progress{Step: 1, Steps: 2, Database: "a", Summary: "Copy\x1b"}
		r.report(p)
		for p.Total, p.Done = 100, 10; p.Done <= 130; p.Done += 60 {
			r.report(p)
		}
		r.printHeartbeat()
		r.stop()
		assert.True(t, strings.HasPrefix(out.String(), `[1/2] Copy\x1b (a)`+"\n"), out.String())
		assert.Equal(t, terminal, strings.Contains(out.String(), "\r"))
		if terminal {
			assert.Contains(t, out.String(), "10 of about 100 rows", "the first figures are drawn at once")
		} else {
			assert.Regexp(t, `130 of about 130 rows, \d+ a second, 0s left\n$`, out.String())
		}
	}
}
