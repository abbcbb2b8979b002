//go:build unix

package proof

import (
	"context"
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/snowflake"
)

var marketTables = []string{"sales", "items", "events"}

// market is the shards that sellers write to, and every seller that ever ran.
type market struct {
	fleet
	shards []*testdb.DB
	stock  []receipt // the rows from before any writer
}

func newMarket(t *testing.T, engine dialect.Engine, shards int) *market {
	m, on := &market{fleet: fleet{t: t}}, switchOn[engine]
	for shard := range shards {
		db := testdb.New(t, engine)
		db.Source += on.option
		db.DB = db.Connect(t, "")
		db.Run(t, "CREATE TABLE shelves (name VARCHAR(10))")
		for _, table := range marketTables {
			reference := ""
			if table == "items" {
				reference = ", sale_id INT NOT NULL, FOREIGN KEY (sale_id) REFERENCES sales (id)"
			}
			db.Run(t, fmt.Sprintf("CREATE TABLE %s (id %s, note VARCHAR(40) NOT NULL, arrived %s%s)",
				table, on.key, on.arrived, reference))
			if on.trigger != "" {
				db.Run(t, fmt.Sprintf(on.trigger, table))
			}
		}
		stocker := till{shard: shard, engine: engine, pool: db.DB}
		for range 20 {
			receipts, err := stocker.sellTheOldWay()
			require.NoError(t, err)
			m.stock = append(m.stock, receipts...)
		}
		m.shards = append(m.shards, db)
	}
	return m
}

// hire starts a writer for each role.
func (m *market) hire(roles ...role) (hired []*process) {
	for _, r := range roles {
		m.writer = writer{Engine: m.shards[0].Engine, Driver: m.shards[0].Driver, Role: r}
		for _, db := range m.shards {
			source := db.Source
			if r == oldCode {
				source += switchOn[db.Engine].oldOption
			}
			m.writer.Shards = append(m.writer.Shards, source)
		}
		hired = append(hired, m.start(1)...)
	}
	return hired
}

// retire lets the writers end by themselves.
func retire(writers ...*process) {
	for _, p := range writers {
		_ = p.input.Close() // closed already if the process has ended
	}
	for _, p := range writers {
		<-p.done
	}
}

// poll follows each shard's events by id > last. Its result reads to the end, and returns how many it saw.
func (m *market) poll() (stop func() int64) {
	last, seen := make([]int64, len(m.shards)), int64(0)
	look := func() {
		for i, db := range m.shards {
			var n int64
			query := fmt.Sprintf("SELECT COUNT(*), COALESCE(MAX(id), %d) FROM events WHERE id > %[1]d", last[i])
			assert.NoError(m.t, db.QueryRow(query).Scan(&n, &last[i]))
			seen += n
		}
	}
	running, cancel := context.WithCancel(m.t.Context())
	var poller sync.WaitGroup
	m.t.Cleanup(poller.Wait)
	poller.Go(func() {
		for ; running.Err() == nil; time.Sleep(15 * time.Millisecond) {
			look()
		}
	})
	return func() int64 {
		cancel()
		poller.Wait()
		look()
		return seen
	}
}

// rows returns a table in the order of insertion.
func (m *market) rows(shard int, table string) (all []receipt) {
	saleID := "0"
	if table == "items" {
		saleID = "sale_id"
	}
	rows, err := m.shards[shard].Query("SELECT note, id, " + saleID + " FROM " + table + " ORDER BY arrived")
	require.NoError(m.t, err)
	defer rows.Close()
	for r := (receipt{Shard: shard, Table: table}); rows.Next(); all = append(all, r) {
		require.NoError(m.t, rows.Scan(&r.Note, &r.ID, &r.SaleID))
	}
	require.NoError(m.t, rows.Err())
	return all
}

// audit stops the writers, and checks that no insert failed and that the tables equal their receipts.
func (m *market) audit() {
	t := m.t
	retire(m.processes...)
	unconfirmed := map[string]receipt{}
	for shard := range m.shards {
		for _, table := range marketTables {
			for _, r := range m.rows(shard, table) {
				_, twice := unconfirmed[r.Note]
				require.False(t, twice, "%+v was stored twice", r)
				unconfirmed[r.Note] = r
			}
		}
	}
	receipts, killed := m.stock, map[string]bool{}
	for _, p := range m.processes {
		assert.Empty(t, p.fatal)
		assert.Zero(t, len(p.failed), "failed inserts, such as %q", p.failed[:min(len(p.failed), 3)])
		receipts = append(receipts, p.receipts...)
		if !p.cmd.ProcessState.Exited() {
			killed[fmt.Sprint(p.cmd.Process.Pid)] = true
		}
	}
	given := map[receipt]bool{}
	for _, r := range receipts {
		if r.Hooks != nil {
			require.Equal(t, hooks{1, 1, 1}, *r.Hooks, "the hooks of %+v", r)
			id := receipt{Table: r.Table, ID: r.ID}
			require.False(t, given[id], "two shards gave the ID of %+v", r)
			given[id], r.Hooks = true, nil
		}
		require.Equal(t, r, unconfirmed[r.Note], "a receipt and its row")
		delete(unconfirmed, r.Note)
	}
	for note, r := range unconfirmed {
		require.True(t, killed[strings.Fields(note)[0]], "%+v has no receipt", r)
	}
	t.Logf("%d processes, %d of them killed, %d confirmed rows", len(m.processes), len(killed), len(receipts))
}

// requireCleanCut checks that each table has counter rows, then snowflakes, and nothing else.
func (m *market) requireCleanCut() {
	band, _ := snowflake.Default().Band()
	for shard := range m.shards {
		for _, table := range marketTables {
			var counted, snowflakes int
			for _, r := range m.rows(shard, table) {
				require.Less(m.t, r.ID, band, "%+v is in the legacy band", r)
				if r.ID > math.MaxInt32 {
					snowflakes++
					continue
				}
				require.Zero(m.t, snowflakes, "the counter row %+v follows snowflakes", r)
				counted++
			}
			assert.NotZero(m.t, counted, "counter rows in %s of shard %d", table, shard)
			assert.NotZero(m.t, snowflakes, "snowflakes in %s of shard %d", table, shard)
		}
	}
}
