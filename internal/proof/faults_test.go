//go:build unix

package proof

import (
	"flag"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
)

var rounds = flag.Int("rounds", 1, "how often each fault strikes")

const pgBouncer = "pgbouncer"

var (
	engines = []dialect.Engine{dialect.MySQL, dialect.MariaDB, dialect.Postgres}
	servers = append([]dialect.Engine{pgBouncer}, engines...)
)

// database is testdb.New that also knows PostgreSQL behind PgBouncer in transaction mode.
func database(t *testing.T, server dialect.Engine) *testdb.DB {
	if server != pgBouncer {
		return testdb.New(t, server)
	}
	db := testdb.On(t, dialect.Postgres, testdb.Env(t, pgBouncer))
	db.Source += "&default_query_exec_mode=simple_protocol"
	db.DB = db.Connect(t, "")
	return db
}

func TestTwentyProcessesStartOnAnEmptyDatabase(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		f := newFleet(t, db, writer{DrawOnly: true})
		f.await(f.start(20)...)
		f.judge()
	})
}

// churn keeps n writers running, and replaces one at random by kill -9, at any
// point from its start on.
func churn(f *fleet, n, kills int) {
	random := rand.New(rand.NewPCG(uint64(n), uint64(kills)))
	running := f.start(n)
	f.await(running...)
	for range kills {
		i := random.IntN(n)
		running[i].kill()
		running[i] = f.start(1)[0]
		time.Sleep(time.Duration(random.IntN(80)) * time.Millisecond)
	}
	f.await(running...)
}

func TestProcessesKilledAtRandom(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		f := newFleet(t, db, writer{DrawOnly: true})
		churn(f, 8, 24**rounds)
		f.judge()
	})
}

func TestTwoProcessesWithOneFixedWorker(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		f := newFleet(t, db, writer{DrawOnly: true, Pool: "fixed"})
		churn(f, 2, 8**rounds)
		f.judge()
	})
}

func TestInsertsUnderFaults(t *testing.T) {
	faults := map[string]func(*testing.T){"kill": testKill, "freeze": testFreeze, "cut": testCut, "restart": testRestart}
	together(t, []string{"kill", "freeze", "cut", "restart"}, func(t *testing.T, name string) { faults[name](t) })
}

func testKill(t *testing.T) {
	for _, server := range append([]dialect.Engine{dialect.SQLite}, servers...) {
		t.Run(string(server), func(t *testing.T) {
			f := newFleet(t, database(t, server), writer{})
			churn(f, 3, 10**rounds)
			assert.Empty(t, f.judge(), "failed inserts")
		})
	}
}

// testFreeze stops a writer until its lease has run out and another has taken
// its worker, and then lets it go on as if nothing had happened.
func testFreeze(t *testing.T) {
	const pastTheLease = 16 * time.Second
	together(t, servers, func(t *testing.T, server dialect.Engine) {
		f := newFleet(t, database(t, server), writer{Pool: "single"})
		holder := f.start(1)[0]
		f.await(holder)
		for range *rounds {
			f.signal(holder, syscall.SIGSTOP)
			lapsed := time.After(pastTheLease)
			successor := f.start(1)[0]
			f.await(successor)
			<-lapsed
			f.signal(holder, syscall.SIGCONT)
			f.await(holder, successor)
			holder.kill()
			holder = successor
		}
		assert.Empty(t, f.judge(), "failed inserts")
	})
}

// testCut breaks every connection, and admits no new one until a renewal has failed.
func testCut(t *testing.T) {
	together(t, servers, func(t *testing.T, server dialect.Engine) {
		db := database(t, server)
		link := newLink(t, db)
		f := newFleet(t, db, writer{Source: link.source})
		writers := f.start(2)
		for range *rounds {
			f.await(writers...)
			link.cut(2500 * time.Millisecond)
		}
		f.await(writers...)
		assert.NotEmpty(t, f.judge(), "the cut must reach the writers")
	})
}

// testRestart crashes the server. Its fixed worker makes the writer that starts
// afterwards depend on the ceiling that the server recovered.
func testRestart(t *testing.T) {
	for _, engine := range engines {
		t.Run(string(engine), func(t *testing.T) {
			server := newServer(t, engine)
			f := newFleet(t, testdb.On(t, engine, server.url), writer{Pool: "fixed"})
			survivor := f.start(1)[0]
			for range *rounds {
				f.await(survivor)
				server.run("crash")
				server.run("start")
				newcomer := f.start(1)[0]
				f.await(survivor, newcomer)
				survivor.kill()
				survivor = newcomer
			}
			assert.NotEmpty(t, f.judge(), "the crash must reach the writers")
		})
	}
}
