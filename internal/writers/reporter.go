package writers

import (
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gormflake/gormflake/internal/await"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/snowflake"
)

const (
	// An ID is remembered for between one and two generations, each of this many polls.
	pollsPerGeneration = 8
	// maxIDs bounds a generation's memory and an answer's size, for each table.
	maxIDs = 50_000
)

// Reporter answers for one process in one database. A failure only costs the
// migration its evidence, so none is reported.
type Reporter struct {
	db        *sql.DB
	generator *snowflake.Generator
	process   string

	mu                sync.Mutex
	current, previous map[string]inserts
	// running counts the inserts that have begun since the last answer, and have not ended.
	running *atomic.Int64
	// awaited holds the earlier counts that no answer has yet seen at zero.
	awaited []*atomic.Int64
	polling bool
	// barred says that there will be no polling: the Reporter is closed, or nobody can ask.
	barred bool
	cancel context.CancelFunc
	polls  sync.WaitGroup
}

// NewReporter returns a Reporter that answers from its first insert on, for as long as the
// database has a prepared table. It sends no query.
func NewReporter(db *sql.DB, generator *snowflake.Generator) *Reporter {
	return &Reporter{
		db: db, generator: generator, process: rand.Text(), current: map[string]inserts{}, running: new(atomic.Int64),
	}
}

// Start makes the Reporter answer at once, or a process that inserts nothing would seem silent.
func (r *Reporter) Start(ctx context.Context) {
	b, err := openBoard(ctx, r.db, false)
	found := false
	if b != nil && err == nil {
		found, _ = b.HasTable(ctx, b.schema, Table)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.barred = r.barred || b == nil && err == nil // a second connection to a database in memory would be another
	if !found || !r.startPolling(b) {
		b.close()
	}
}

// startPolling needs the lock. Given no board it opens one in the background, because
// the caller may hold the pool's only connection.
func (r *Reporter) startPolling(b *board) bool {
	if r.polling || r.barred {
		return false
	}
	ctx, cancel := context.WithCancel(context.Background())
	r.polling, r.cancel = true, cancel
	r.polls.Go(func() {
		defer cancel()
		var err error
		if b == nil {
			b, err = openBoard(ctx, r.db, false)
		}
		defer b.close()
		if b != nil && err == nil && b.exists(ctx) {
			r.poll(ctx, b)
		} else {
			_ = await.Sleep(ctx, pollEvery) // the next insert after that tries again
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.polling = false
	})
	return true
}

// Insert is an insert that is under way.
type Insert struct {
	reporter *Reporter
	running  *atomic.Int64
}

// Begin must come before an insert that leaves the key to the database, and End after it, even if it fails.
func (r *Reporter) Begin() Insert {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.startPolling(nil)
	r.running.Add(1)
	return Insert{r, r.running}
}

// End records the IDs of the rows that may have been stored, and counts those whose IDs are unknown.
func (i Insert) End(table string, ids []int64, unknown int) {
	r := i.reporter
	if r == nil {
		return
	}
	defer i.running.Add(-1)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.barred {
		return
	}
	in := r.current[table]
	kept := min(len(ids), maxIDs-len(in.IDs))
	r.current[table] = inserts{append(in.IDs, ids[:kept]...), in.Unknown + unknown + len(ids) - kept}
}

// Close leaves a last answer, so that the rows of a process that has just ended are not taken for a stranger's.
func (r *Reporter) Close() {
	r.mu.Lock()
	r.barred = true
	if r.polling {
		r.cancel()
	}
	r.mu.Unlock()
	r.polls.Wait()
}

func (r *Reporter) poll(ctx context.Context, b *board) {
	var answered int64
	for polls := 1; await.Sleep(ctx, pollEvery) == nil; polls++ {
		if dialect.Closed(r.db) {
			return
		}
		question, err := b.question(ctx)
		if err == nil && question > answered && r.answer(ctx, b, question) == nil {
			answered = question
		}
		if polls%pollsPerGeneration != 0 {
			continue
		}
		r.mu.Lock()
		idle := len(r.current) == 0
		r.current, r.previous = map[string]inserts{}, r.current
		r.mu.Unlock()
		if idle && !b.beside && !anyPrepared(ctx, b) {
			return
		}
	}
	if len(r.recent()) > 0 {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), pollEvery)
		defer cancel()
		if question, err := b.question(ctx); err == nil {
			_ = r.answer(ctx, b, question+1)
		}
	}
}

// anyPrepared is true also if the journal cannot be read at the moment.
func anyPrepared(ctx context.Context, b *board) bool {
	var rows []journal.Row
	err := b.ReadRows(ctx, dialect.Rows{Table: journal.Table}, func(q dialect.Querier) (err error) {
		rows, err = journal.Read(ctx, q, b.Engine)
		return err
	})
	return err != nil || slices.ContainsFunc(rows, func(row journal.Row) bool { return row.Stage == journal.Prepared })
}

// answer first waits for the inserts that are under way, since the asker may have seen their rows already.
func (r *Reporter) answer(ctx context.Context, b *board, question int64) error {
	r.mu.Lock()
	r.awaited, r.running = append(r.awaited, r.running), new(atomic.Int64)
	r.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, 2*pollEvery)
	defer cancel()
	for r.insertsAwaited() {
		if err := await.Sleep(ctx, 5*time.Millisecond); err != nil {
			return err
		}
	}
	detail, _ := json.Marshal(r.recent()) // plain data
	return b.put(ctx, r.process, r.generator.Stats().Worker, question, string(detail))
}

func (r *Reporter) insertsAwaited() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.awaited = slices.DeleteFunc(r.awaited, func(running *atomic.Int64) bool { return running.Load() == 0 })
	return len(r.awaited) > 0
}

func (r *Reporter) recent() map[string]inserts {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := map[string]inserts{}
	for _, generation := range []map[string]inserts{r.previous, r.current} {
		for table, in := range generation {
			sum := all[tableKey(table)]
			all[tableKey(table)] = inserts{append(sum.IDs, in.IDs...), sum.Unknown + in.Unknown}
		}
	}
	return all
}
