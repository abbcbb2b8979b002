//go:build unix

package proof

import (
	"bufio"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/snowflake"
)

// fleet is every writer that ever ran on one database.
type fleet struct {
	t         *testing.T
	db        *testdb.DB
	writer    writer
	processes []*process
}

// process is a running writer. Its slices may be read once done is closed.
type process struct {
	cmd      *exec.Cmd
	input    io.WriteCloser
	done     chan struct{}
	progress atomic.Int64 // the writes that succeeded

	drawn, stored []int64
	receipts      []receipt
	failed, fatal []string
}

func newFleet(t *testing.T, db *testdb.DB, w writer) *fleet {
	db.Run(t, "CREATE TABLE orders (id BIGINT PRIMARY KEY)")
	w.Engine, w.Driver = db.Engine, db.Driver
	if w.Source == "" {
		w.Source = db.Source
	}
	return &fleet{t: t, db: db, writer: w}
}

// start launches n writers, and lets them go together.
func (f *fleet) start(n int) []*process {
	settings, err := json.Marshal(f.writer)
	require.NoError(f.t, err)
	var started []*process
	for range n {
		p := &process{cmd: exec.Command(os.Args[0]), done: make(chan struct{})}
		p.cmd.Env = append(os.Environ(), writerVariable+"="+string(settings), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
		p.input, err = p.cmd.StdinPipe()
		require.NoError(f.t, err)
		output, err := p.cmd.StdoutPipe()
		require.NoError(f.t, err)
		require.NoError(f.t, p.cmd.Start())
		f.t.Cleanup(p.kill)
		go p.listen(output, f.writer.DrawOnly)
		started = append(started, p)
	}
	for _, p := range started {
		_, err := p.input.Write([]byte{'\n'})
		require.NoError(f.t, err)
	}
	f.processes = append(f.processes, started...)
	return started
}

func (p *process) listen(output io.Reader, drawOnly bool) {
	defer close(p.done)
	for lines := bufio.NewScanner(output); lines.Scan(); {
		event, rest, _ := strings.Cut(lines.Text(), " ")
		id, _ := strconv.ParseInt(rest, 10, 64)
		switch event {
		case drawn:
			p.drawn = append(p.drawn, id)
		case stored:
			p.stored = append(p.stored, id)
		case sold:
			var receipts []receipt
			if err := json.Unmarshal([]byte(rest), &receipts); err != nil {
				p.fatal = append(p.fatal, err.Error())
			}
			p.receipts = append(p.receipts, receipts...)
		case failed:
			p.failed = append(p.failed, rest)
		default:
			p.fatal = append(p.fatal, rest)
		}
		if event == stored || event == sold || event == drawn && drawOnly {
			p.progress.Add(1)
		}
	}
	if err := p.cmd.Wait(); err != nil && p.cmd.ProcessState.Exited() {
		p.fatal = append(p.fatal, err.Error())
	}
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have ended already
	<-p.done
}

func (f *fleet) signal(p *process, s syscall.Signal) { require.NoError(f.t, p.cmd.Process.Signal(s)) }

// await returns once each of the writers has succeeded a few more times.
func (f *fleet) await(writers ...*process) {
	f.t.Helper()
	goals := make([]int64, len(writers))
	for i, p := range writers {
		goals[i] = p.progress.Load() + 10
	}
	deadline := time.After(time.Minute)
	for i, p := range writers {
		for p.progress.Load() < goals[i] {
			select {
			case <-p.done:
				require.FailNow(f.t, "a writer ended", "%q", p.fatal)
			case <-deadline:
				p.kill()
				require.FailNow(f.t, "a writer stalled", "its last failures: %q", p.failed[max(len(p.failed)-3, 0):])
			case <-time.After(5 * time.Millisecond):
			}
		}
	}
}

// judge stops the writers, checks what they did, and returns the failed inserts.
func (f *fleet) judge() (failures []string) {
	t := f.t
	for _, p := range f.processes {
		_ = p.input.Close() // closed already if the process has ended
	}
	rows := map[int64]bool{}
	var ids []int64
	var lost, shared int
	// Stronger than unique IDs, which luck could give: a worker's tick has one owner.
	owners := map[snowflake.Parts]*process{}
	for _, p := range f.processes {
		<-p.done
		assert.Empty(t, p.fatal)
		assert.True(t, slices.IsSorted(p.drawn), "a writer's IDs rise")
		ids, failures = append(ids, p.drawn...), append(failures, p.failed...)
		for _, id := range p.stored {
			rows[id] = false
		}
		for _, id := range p.drawn {
			tick, err := snowflake.Default().Decode(id)
			require.NoError(t, err)
			if tick.Sequence = 0; owners[tick] != nil && owners[tick] != p {
				shared++
			}
			owners[tick] = p
		}
	}
	confirmed := len(rows)
	result, err := f.db.Connect(t, "").Query("SELECT id FROM orders") // a crash may have broken the old pool
	require.NoError(t, err)
	defer result.Close()
	for result.Next() {
		var id int64
		require.NoError(t, result.Scan(&id))
		rows[id] = true
	}
	require.NoError(t, result.Err())
	for _, found := range rows {
		if !found {
			lost++
		}
	}
	slices.Sort(ids)
	count := len(ids)
	duplicates := count - len(slices.Compact(ids))
	t.Logf("%d processes, %d IDs, %d duplicates, %d confirmed inserts, %d failed", len(f.processes), count, duplicates, confirmed, len(failures))
	assert.NotZero(t, count)
	assert.Zero(t, duplicates, "duplicate IDs")
	assert.Zero(t, shared, "ticks of one worker that two processes used")
	assert.Zero(t, lost, "confirmed inserts without a row")
	return failures
}

// together runs a subtest for each name at once. They mostly wait, so the limit
// that t.Parallel obeys would only make them slow.
func together[Name ~string](t *testing.T, names []Name, test func(t *testing.T, name Name)) {
	var group sync.WaitGroup
	for _, name := range names {
		group.Go(func() { t.Run(string(name), func(t *testing.T) { test(t, name) }) })
	}
	group.Wait()
}
