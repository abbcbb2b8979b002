// The migration runs in a command that is built without the race detector, so that would find nothing.

//go:build unix && !race

package proof

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/testdb"
)

var firstSeed = flag.Uint64("seed", 1, "the first seed of TestOnlineMigrationUnderFaults; each round takes the next")

// TestOnlineMigrationUnderFaults widens a shop while clerks write to it, kills the
// command again and again, and compares the database with the clerks' ledgers.
// A seed fixes the writes and the delays, though not how they interleave.
func TestOnlineMigrationUnderFaults(t *testing.T) {
	command := filepath.Join(t.TempDir(), "gormflake")
	output, err := exec.Command("go", "build", "-o", command, module+"/cmd/gormflake").CombinedOutput()
	require.NoError(t, err, "%s", output)
	for round := range uint64(*rounds) {
		seed := *firstSeed + round
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			testdb.Each(t, func(t *testing.T, db *testdb.DB) { migrateBusyShop(t, db, command, seed) }, engines...)
		})
	}
}

func migrateBusyShop(t *testing.T, db *testdb.DB, command string, seed uint64) {
	createShop(t, db)
	staff := make([]*clerk, clerks)
	for i := range staff {
		staff[i] = &clerk{ledger: ledger{rows: map[key]record{}}, number: int64(i), random: rand.New(rand.NewPCG(seed, uint64(i)))}
		staff[i].stock(t, db)
	}
	var group sync.WaitGroup
	var commits, deadlocks atomic.Int64
	open, closeShop := context.WithCancel(t.Context())
	defer group.Wait()
	defer closeShop()
	for _, c := range staff {
		pool := &testdb.DB{DB: db.Connect(t, ""), Engine: db.Engine}
		group.Go(func() {
			for open.Err() == nil && !t.Failed() {
				switch err := c.transact(pool); {
				case err == nil:
					commits.Add(1)
				case strings.Contains(strings.ToLower(err.Error()), "deadlock"):
					deadlocks.Add(1) // InnoDB's gap locks let the clerks cause one by themselves
				default:
					t.Errorf("the application saw an error: %v", err)
				}
				time.Sleep(2 * time.Millisecond)
			}
		})
	}
	kills := migrateWithKills(t, db, command, rand.New(rand.NewPCG(seed, clerks)))
	time.Sleep(100 * time.Millisecond) // for some writes to the new tables
	closeShop()
	group.Wait()
	t.Logf("%d transactions, %d deadlocks, %d kills", commits.Load(), deadlocks.Load(), kills)
	assert.NotZero(t, commits.Load())
	assert.NotZero(t, kills)
	if !db.Engine.MySQLFamily() {
		assert.Zero(t, deadlocks.Load())
	}

	want, got := ledger{rows: map[key]record{}}, readShop(t, db)
	for _, c := range staff {
		maps.Copy(want.rows, c.rows)
		want.audited = append(want.audited, c.audited...)
	}
	for _, k := range slices.Concat(slices.Collect(maps.Keys(want.rows)), slices.Collect(maps.Keys(got.rows))) {
		require.Equal(t, want.rows[k], got.rows[k])
	}
	slices.Sort(want.audited)
	slices.Sort(got.audited)
	assert.True(t, slices.Equal(want.audited, got.audited), "triggers fired %d times for %d writes", len(got.audited), len(want.audited))

	const big, columns = "847291837461729280", " (id, owner, above, amount) VALUES "
	db.Run(t, "INSERT INTO orders"+columns+"("+big+", NULL, "+big+", 0)", "INSERT INTO items"+columns+"(0, "+big+", NULL, 0)", "INSERT INTO notes"+columns+"(0, "+big+", NULL, 0)")
}

// transact makes a few changes, and keeps them in the ledger if they were committed.
func (c *clerk) transact(db *testdb.DB) (err error) {
	before, keep := c.clone(), false
	defer func() {
		if !keep {
			c.ledger = before
		}
	}()
	tx, err := db.Begin()
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it fails after a commit
	for range 1 + c.random.IntN(3) {
		if statement := c.change(); statement != "" {
			if _, err := tx.Exec(statement); err != nil {
				return fmt.Errorf("%s: %w", statement, err)
			}
		}
	}
	orphan := record{table: "items", id: c.pick("items", false), owner: c.pick("orders", false)}
	switch dice := c.random.IntN(12); {
	case dice == 0:
		return nil
	case dice == 1 && orphan.id != 0 && orphan.owner != 0:
		if _, err := tx.Exec(c.insert(orphan)); err == nil {
			return fmt.Errorf("the foreign key let %+v in", orphan)
		} else if !strings.Contains(err.Error(), "foreign key") {
			return err
		}
		return nil
	}
	err = tx.Commit()
	keep = err == nil
	return err
}

// migrateWithKills runs the command until it ends by itself, and gives each run a
// little more time than the last. It returns how many runs it killed.
func migrateWithKills(t *testing.T, db *testdb.DB, command string, random *rand.Rand) (kills int) {
	slowness := time.Duration(8)
	if testing.Short() {
		slowness = 1
	}
	for budget := 150 * time.Millisecond; ; budget += budget / slowness {
		require.Less(t, budget, time.Minute, "the migration does not finish")
		life, cancel := context.WithTimeout(t.Context(), budget/4+time.Duration(random.Int64N(int64(budget))))
		cmd := exec.CommandContext(life, command, "migrate", "apply", "--yes", "--mode", "online", "--max-rate", "5000", "--dsn", db.URL, "orders")
		output, err := cmd.CombinedOutput()
		cancel()
		if cmd.ProcessState != nil && cmd.ProcessState.Exited() {
			require.True(t, cmd.ProcessState.Success(), "after %d kills: %v\n%s", kills, err, output)
			return kills
		}
		kills++
		time.Sleep(30 * time.Millisecond) // the application lives with what was left
	}
}
