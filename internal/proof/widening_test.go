//go:build unix

package proof

import (
	"context"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/testdb"
)

// widening is the online migration of one shop, through the command.
type widening struct {
	t       *testing.T
	db      *testdb.DB
	command string
	random  *rand.Rand
	early   bool // the fault comes during the copy
}

func (w *widening) apply(ctx context.Context, flags ...string) *exec.Cmd {
	args := []string{"migrate", "apply", "--yes", "--mode", "online", "--dsn", w.db.URL, "orders"}
	return exec.CommandContext(ctx, w.command, append(args, flags...)...)
}

// touch returns a new file for --pause or --hold-swap.
func (w *widening) touch() string {
	path := filepath.Join(w.t.TempDir(), "control")
	require.NoError(w.t, os.WriteFile(path, nil, 0o600))
	return path
}

// run is one run of the command. Its err may be read once done is closed.
type run struct {
	t    *testing.T
	log  string // the file that takes its standard error
	done chan struct{}
	err  error
}

// patience is how long anything may take on a busy machine.
const patience = 2 * time.Minute

func (w *widening) start(flags ...string) *run {
	r := &run{t: w.t, log: filepath.Join(w.t.TempDir(), "log"), done: make(chan struct{})}
	file, err := os.Create(r.log)
	require.NoError(w.t, err)
	defer file.Close()
	cmd := w.apply(w.t.Context(), flags...)
	cmd.Stderr = file
	require.NoError(w.t, cmd.Start())
	go func() {
		defer close(r.done)
		r.err = cmd.Wait()
	}()
	w.t.Cleanup(func() {
		if <-r.done; w.t.Failed() {
			w.t.Log(r.said())
		}
	})
	return r
}

func (r *run) said() string { return read(r.t, r.log) }

func (r *run) endsWithin(limit time.Duration) bool {
	select {
	case <-r.done:
		return true
	case <-time.After(limit):
		return false
	}
}

func (r *run) saysWithin(pattern string, limit time.Duration) bool {
	text := regexp.MustCompile(pattern)
	for end := time.Now().Add(limit); time.Now().Before(end); {
		if ended := r.endsWithin(10 * time.Millisecond); ended || text.MatchString(r.said()) {
			break
		}
	}
	return text.MatchString(r.said())
}

func (r *run) await(text string) {
	r.t.Helper()
	require.True(r.t, r.saysWithin(text, patience), "it never said %q:\n%s", text, r.said())
}

// wait returns the error of the exit status.
func (r *run) wait() error {
	r.t.Helper()
	require.True(r.t, r.endsWithin(patience), "it does not end:\n%s", r.said())
	return r.err
}
