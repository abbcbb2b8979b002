//go:build unix

package proof

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
)

var firstSeed = flag.Uint64("seed", 1, "the first seed of TestOnlineMigrationUnderFaults; each round takes the next")

// TestOnlineMigrationUnderFaults widens a shop while clerks write to it, throws a
// fault at the command, and compares the database with the clerks' ledgers.
// A seed fixes the writes and the delays, though not how they interleave. With an odd
// one, DDL and TRUNCATE come after the comparison, and with an even one during the copy.
func TestOnlineMigrationUnderFaults(t *testing.T) {
	command := build(t, module+"/cmd/gormflake")
	for round := range uint64(*rounds) {
		seed := *firstSeed + round
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			together(t, engines, func(t *testing.T, engine dialect.Engine) {
				try := func(t *testing.T, db *testdb.DB, rest time.Duration, fault func(*widening)) ledger {
					w := &widening{t: t, db: db, command: command, early: seed%2 == 0}
					w.random = rand.New(rand.NewPCG(seed, clerks))
					return migrateBusyShop(t, db, seed, rest, func() { fault(w) })
				}
				t.Run("kills", func(t *testing.T) { try(t, testdb.New(t, engine), busy, (*widening).killAgainAndAgain) })
				for _, d := range disturbances {
					t.Run(d.name, func(t *testing.T) { try(t, testdb.New(t, engine), calm, d.strike) })
				}
				t.Run("replica and dumps", func(t *testing.T) {
					source, replica := newReplicated(t, engine)
					want := try(t, source, calm, func(w *widening) { w.lagAndDump(replica) })
					awaitReplica(t, source, replica)
					requireShop(t, want, replica)
					if engine == dialect.MariaDB {
						(&widening{t: t, db: source, command: command}).rebuildOnlyOnReplica(replica)
					}
				})
			})
		})
	}
}

// How long a clerk rests between transactions.
const busy, calm = 2 * time.Millisecond, 40 * time.Millisecond

// migrateBusyShop calls migrate while the clerks work, checks the outcome, and returns what the shop must hold.
func migrateBusyShop(t *testing.T, db *testdb.DB, seed uint64, rest time.Duration, migrate func()) ledger {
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
				time.Sleep(rest)
			}
		})
	}
	migrate()
	time.Sleep(100 * time.Millisecond) // for some writes to the new tables
	closeShop()
	group.Wait()
	t.Logf("%d transactions, %d deadlocks", commits.Load(), deadlocks.Load())
	assert.NotZero(t, commits.Load())
	if !db.Engine.MySQLFamily() {
		assert.Zero(t, deadlocks.Load())
	}

	want := ledger{rows: map[key]record{}}
	for _, c := range staff {
		maps.Copy(want.rows, c.rows)
		want.audited = append(want.audited, c.audited...)
	}
	requireShop(t, want, db)

	const big = 847291837461729280
	db.Run(t, want.insert(record{table: "orders", id: big, above: big}),
		want.insert(record{table: "items", id: -1, owner: big}), want.insert(record{table: "notes", id: -1, owner: big}))
	return want
}

func requireShop(t *testing.T, want ledger, db *testdb.DB) {
	got := readShop(t, db)
	for _, k := range slices.Concat(slices.Collect(maps.Keys(want.rows)), slices.Collect(maps.Keys(got.rows))) {
		require.Equal(t, want.rows[k], got.rows[k])
	}
	slices.Sort(want.audited)
	slices.Sort(got.audited)
	assert.True(t, slices.Equal(want.audited, got.audited),
		"triggers fired %d times for %d writes", len(got.audited), len(want.audited))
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

// killAgainAndAgain runs the command until it ends by itself, and gives each run a little more time than the last.
func (w *widening) killAgainAndAgain() {
	t, kills, slowness := w.t, 0, time.Duration(8)
	if testing.Short() {
		slowness = 1
	}
	for budget := 150 * time.Millisecond; ; budget += budget / slowness {
		require.Less(t, budget, time.Minute, "the migration does not finish")
		life, cancel := context.WithTimeout(t.Context(), budget/4+time.Duration(w.random.Int64N(int64(budget))))
		cmd := w.apply(life, "--max-rate", "5000")
		output, err := cmd.CombinedOutput()
		cancel()
		if cmd.ProcessState != nil && cmd.ProcessState.Exited() {
			require.True(t, cmd.ProcessState.Success(), "after %d kills: %v\n%s", kills, err, output)
			assert.NotZero(t, kills)
			t.Log(kills, "kills")
			return
		}
		kills++
		time.Sleep(30 * time.Millisecond) // the application lives with what was left
	}
}
