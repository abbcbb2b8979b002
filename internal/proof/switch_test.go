//go:build unix

package proof

import (
	"bufio"
	"fmt"
	"math"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
)

// TestSwitchUnderFaults follows the runbook while writers and the command are killed at random.
func TestSwitchUnderFaults(t *testing.T) {
	command := build(t, module+"/cmd/gormflake")
	together(t, append([]dialect.Engine{dialect.SQLite}, engines...), func(t *testing.T, engine dialect.Engine) {
		scenario := func(name string, shards int, test func(*operator)) {
			t.Run(name, func(t *testing.T) { test(newOperator(newMarket(t, engine, shards), command)) })
		}
		for range *rounds {
			if *rounds > 1 { // two shards do all that one does
				scenario("one database", 1, testSwitch)
			}
			scenario("two shards", 2, testSwitch)
			scenario("the way back", 1, testWayBack)
		}
	})
}

func testSwitch(o *operator) {
	old := o.hire(oldCode, oldCode)
	o.await(old...)
	o.victim, o.victimRole = old[1], oldCode
	o.migrateWithKills(5, "prepare", "--layout", "default")

	old[1] = o.victim
	polled := o.poll()
	deployed := o.hire(seller, sqlSeller, announcer)
	o.victim, o.victimRole = o.hire(seller)[0], seller
	o.await(slices.Concat(old, deployed)...)
	retire(old...)

	late := o.hire(straggler)[0]
	require.Eventually(o.t, func() bool { return late.progress.Load() == 2 }, time.Minute, 5*time.Millisecond,
		"the straggler begins its transaction")
	o.migrateWithKills(3, "switch")
	retire(late)
	for range 3 { // enough for each table of each shard to get snowflakes
		o.await(append(deployed, o.victim)...)
	}

	o.audit()
	o.requireCleanCut()
	require.Len(o.t, late.receipts, 3)
	assert.Greater(o.t, late.receipts[1].ID, int64(math.MaxInt32), "the straggler got a snowflake")
	assert.EqualValues(o.t, len(deployed[2].receipts), polled(), "events that the poller saw")
	o.requireStage("switched")
}

// testWayBack returns from the stage switched to the old code, and no insert may fail.
func testWayBack(o *operator) {
	o.migrate("prepare", "--layout", "default")
	deployed := o.hire(seller, sqlSeller, announcer)
	o.await(deployed...)
	o.migrate("switch")
	o.await(deployed...)
	o.requireCleanCut()

	o.migrate("apply")
	old := o.hire(oldCode, oldCode)
	o.await(slices.Concat(old, deployed)...)
	retire(deployed...)
	o.migrate("rollback")
	o.await(old...)
	o.audit()
	o.requireStage("legacy")
}

// operator runs the command on all tables and shards of a market.
type operator struct {
	*market
	command string
	// victim, if set, is a writer that is killed and replaced again and again while the command runs.
	victim     *process
	victimRole role
	transcript strings.Builder // of every run, with times, to show during which step an insert failed
}

func newOperator(m *market, command string) *operator {
	o := &operator{market: m, command: command}
	m.t.Cleanup(func() {
		if m.t.Failed() {
			m.t.Log(&o.transcript)
		}
	})
	return o
}

func (o *operator) newCommand(args ...string) *exec.Cmd {
	args = append([]string{"migrate"}, args...)
	for _, db := range o.shards {
		args = append(args, "--dsn", db.URL)
	}
	return exec.CommandContext(o.t.Context(), o.command, args...)
}

func (o *operator) requireStage(stage string) {
	output, err := o.newCommand("status").CombinedOutput()
	require.NoError(o.t, err, "%s", output)
	atStage := strings.Count(string(output), " "+stage+" ")
	require.GreaterOrEqual(o.t, atStage, len(marketTables)*len(o.shards), "%s", output)
}

func (o *operator) migrate(args ...string) { o.attempt(args, never) }

// migrateWithKills tries to kill the command so many times, and then lets it finish. The steps take
// a small part of its time, so all kills but the first are aimed at them.
func (o *operator) migrateWithKills(tries int, args ...string) {
	kills := 0
	for moment := early; kills < tries && o.attempt(args, moment); moment = inAStep {
		kills++
	}
	o.migrate(args...)
	o.t.Logf("%s was killed %d times", args[0], kills)
}

// moment is when a command is killed.
type moment int

const (
	never moment = iota
	early
	inAStep
)

// attempt reports whether the command was killed. If it ends by itself, it must succeed.
func (o *operator) attempt(args []string, kill moment) (killed bool) {
	cmd := o.newCommand(slices.Concat(args, marketTables, []string{"--yes"})...)
	pipe, err := cmd.StdoutPipe()
	require.NoError(o.t, err)
	cmd.Stderr = cmd.Stdout
	require.NoError(o.t, cmd.Start())
	killWithin := func(d time.Duration) {
		time.AfterFunc(rand.N(d), func() { _ = cmd.Process.Kill() }) // it may have ended already
	}
	if kill == early {
		killWithin(100 * time.Millisecond)
	}
	ended := make(chan error, 1)
	go func() {
		for lines := bufio.NewScanner(pipe); lines.Scan(); {
			fmt.Fprintln(&o.transcript, time.Now().Format(time.StampMilli), lines.Text())
			var step, steps int
			_, err := fmt.Sscanf(lines.Text(), "[%d/%d]", &step, &steps)
			if err == nil && kill == inAStep && rand.IntN(steps-step+1) == 0 { // each step is as likely as any other
				killWithin(10 * time.Millisecond)
			}
		}
		ended <- cmd.Wait()
	}()
	for {
		select {
		case err := <-ended:
			killed = kill != never && !cmd.ProcessState.Exited()
			require.True(o.t, err == nil || killed, "%s: %v", args[0], err)
			return killed
		case <-time.After(rand.N(1500 * time.Millisecond)):
			if o.victim != nil {
				o.victim.kill()
				o.victim = o.hire(o.victimRole)[0]
			}
		}
	}
}
