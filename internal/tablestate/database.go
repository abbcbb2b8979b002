package tablestate

import (
	"context"
	"database/sql"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gormflake/gormflake/internal/await"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/dialect/catalog"
	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/internal/writers"
	"github.com/gormflake/gormflake/snowflake"
)

// overtakeWait bounds the wait, beyond one tick, for the generator to pass an ID that
// the database made. Only a wrong clock puts them that far apart.
const overtakeWait = 5 * time.Second

// Database is what one process knows about the tables of one database.
type Database struct {
	prepared  []string // the tables that were at that stage when Start ran
	pool      *sql.DB
	proxy     atomic.Pointer[proxy]
	generator *snowflake.Generator
	reporter  *writers.Reporter
	watches   sync.Map     // place and table name to *Watch
	made      atomic.Int64 // the highest snowflake that a column's default has given this process
}

// NewDatabase sends no query.
func NewDatabase(pool *sql.DB, generator *snowflake.Generator) *Database {
	return &Database{pool: pool, generator: generator, reporter: writers.NewReporter(pool, generator)}
}

// Start lets a migration see the process even before its first insert. It takes a connection from the pool.
func (d *Database) Start(ctx context.Context, pool *sql.DB, engine dialect.Engine) {
	d.Place(ctx, Table{Table: catalog.Table{DB: pool, Engine: engine}})
	d.reporter.Start(ctx)
	rows, _ := journal.Read(ctx, pool, engine) // the first insert reads it again, and reports a failure
	for _, row := range rows {
		if row.Kind == journal.KindTable && row.Stage == journal.Prepared {
			d.prepared = append(d.prepared, strings.TrimPrefix(row.Schema+"."+row.Name, "."))
		}
	}
}

// HadPrepared reports whether the database had a prepared table when Start ran.
func (d *Database) HadPrepared() bool { return len(d.prepared) > 0 }

// Close must come before the generator's.
func (d *Database) Close() { d.reporter.Close() }

// Watch returns the one Watch of a table. place is where the connection leads, or empty if it never moves.
func (d *Database) Watch(t Table, place string) *Watch {
	layout := d.generator.Layout()
	w := &Watch{Database: d, name: t.Name, engine: t.Engine}
	w.present, _ = layout.Range(time.Now(), layout.End())
	w.band, _ = layout.Band()
	if place == "" && slices.Contains(d.prepared, t.Name) { // even if a rollback has come before the first insert
		w.mode.Store(dormant)
		w.prepared.Store(true)
	}
	first, _ := d.watches.LoadOrStore([2]string{place, t.Name}, w)
	return first.(*Watch)
}

// Fill draws IDs above every snowflake that the database has made for this process. Those
// come from another worker, so within one tick the generator's own could sort below them.
func (d *Database) Fill(ctx context.Context, ids []int64) error {
	if err := d.overtake(ctx); err != nil {
		return err
	}
	return d.generator.Fill(ctx, ids)
}

// FillFor is Fill for IDs that carry the shards of keys.
func (d *Database) FillFor(ctx context.Context, ids, keys []int64) error {
	if err := d.overtake(ctx); err != nil {
		return err
	}
	return d.generator.FillFor(ctx, ids, keys)
}

func (d *Database) overtake(ctx context.Context) error {
	const pause = 2 * time.Millisecond
	made := d.made.Load()
	for waited := time.Duration(0); made != 0; waited += pause {
		id, err := d.generator.Next(ctx)
		if err != nil {
			return err
		}
		if id > made || waited >= d.generator.Layout().Tick+overtakeWait {
			d.made.CompareAndSwap(made, 0)
			break
		}
		if err := await.Sleep(ctx, pause); err != nil {
			return err
		}
	}
	return nil
}

func (d *Database) noteMade(id int64) {
	for made := d.made.Load(); made < id && !d.made.CompareAndSwap(made, id); {
		made = d.made.Load()
	}
}
