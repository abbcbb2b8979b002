package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"text/tabwriter"
	"time"

	bwmarrin "github.com/bwmarrin/snowflake"
	"github.com/google/uuid"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/bench/internal/harness"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/snowflake"
)

const batchSize, singlesInTurn = 1000, 10

// Payload is the columns that all contenders share.
type Payload struct {
	Customer string `gorm:"size:40"`
	Cents    int64
}

type (
	filledOrder struct {
		ID gormflake.SnowflakeID
		Payload
	}
	presetOrder struct {
		ID int64 `gorm:"autoIncrement:false"`
		Payload
	}
	controlOrder   presetOrder
	prefilledOrder filledOrder
	serialOrder    struct {
		ID int64
		Payload
	}
	dormantOrder filledOrder
	listedOrder  serialOrder
	hookedOrder  struct {
		ID int64 `gorm:"autoIncrement:false"`
		Payload
		node *bwmarrin.Node
	}
	uuidOrder struct {
		ID string `gorm:"size:36"`
		Payload
	}
)

func (o *hookedOrder) BeforeCreate(*gorm.DB) error {
	o.ID = o.node.Generate().Int64()
	return nil
}

// inserter times one Create of n rows. Making the rows is not timed.
type inserter func(n int) (time.Duration, error)

func newInserter[Row any](db *gorm.DB, row func() Row) inserter {
	var err error
	if !db.Migrator().HasTable(new(Row)) {
		err = db.AutoMigrate(new(Row))
	}
	return func(n int) (time.Duration, error) {
		if err != nil {
			return 0, err
		}
		rows := make([]Row, n)
		for i := range rows {
			rows[i] = row()
		}
		start := time.Now()
		if n == 1 {
			err = db.Create(&rows[0]).Error
		} else {
			err = db.Create(&rows).Error
		}
		return time.Since(start), err
	}
}

var keyKinds = []string{
	"IDs set beforehand, no plugin", "gormflake", "the preset rows again, as a control", "auto-increment",
	"a hook that calls bwmarrin", "UUIDv4 as text, set beforehand", "gormflake's model, IDs set beforehand",
	"dormant, a SnowflakeID key", "dormant, the auto-increment model",
}

// A dormant Create does the work of auto-increment, so these of the keyKinds are compared with that.
const serialKind, dormantKind, listedKind = 3, 7, 8

// createTimes is the seconds that a Create took in each turn, for each of the keyKinds.
type createTimes struct {
	single, batch [][]float64
	// with and without are the allocations of a model that did not opt in.
	with, without float64
}

func measureCreate(b *harness.Bench) error {
	for _, engine := range b.Engines() {
		times := &createTimes{single: make([][]float64, len(keyKinds)), batch: make([][]float64, len(keyKinds))}
		for range b.Rounds {
			if err := times.round(b, engine); err != nil {
				return fmt.Errorf("%s: %w", engine, err)
			}
		}
		if err := times.print(b.Out, engine); err != nil {
			return err
		}
	}
	return nil
}

// round has a database of its own, since two equal tables can differ by a few percent.
func (t *createTimes) round(b *harness.Bench, engine dialect.Engine) (err error) {
	db, drop, err := b.Database(engine)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, drop()) }()
	// Each contender has a gorm.DB of its own, or those that shared one would find it in the CPU's cache.
	handles := make([]*gorm.DB, len(keyKinds))
	for i := range handles {
		handles[i], err = gorm.Open(testdb.Dialector(db.Engine, db.DB), &gorm.Config{Logger: logger.Discard})
		if err != nil {
			return err
		}
	}
	if err := prepareDormant(b.Ctx, handles[dormantKind], db); err != nil {
		return err
	}
	plugin, plugged := gormflake.New(), handles[1]
	defer plugin.Close()
	if err := plugged.Use(plugin); err != nil {
		return err
	}
	node, nodeErr := bwmarrinNode(10, 12)
	dormant := gormflake.New(gormflake.WithGenerator(plugin.Generator()))
	defer dormant.Close()
	listed := gormflake.New(gormflake.WithGenerator(plugin.Generator()), gormflake.WithModels(&listedOrder{}))
	defer listed.Close()
	useErr := errors.Join(handles[6].Use(gormflake.New(gormflake.WithGenerator(plugin.Generator()))),
		handles[dormantKind].Use(dormant), handles[listedKind].Use(listed))
	preset, err := plugin.Next(b.Ctx)
	if err := errors.Join(nodeErr, useErr, err); err != nil {
		return err
	}

	payload := Payload{Customer: "customer 1234", Cents: 4999}
	serial := func() serialOrder { return serialOrder{Payload: payload} }
	inserters := []inserter{
		newInserter(handles[0], func() presetOrder { preset++; return presetOrder{int64(preset), payload} }),
		newInserter(plugged, func() filledOrder { return filledOrder{Payload: payload} }),
		newInserter(handles[2], func() controlOrder { preset++; return controlOrder{int64(preset), payload} }),
		newInserter(handles[serialKind], serial),
		newInserter(handles[4], func() hookedOrder { return hookedOrder{Payload: payload, node: node} }),
		newInserter(handles[5], func() uuidOrder { return uuidOrder{uuid.NewString(), payload} }),
		newInserter(handles[6], func() prefilledOrder { preset++; return prefilledOrder{preset, payload} }),
		newInserter(handles[dormantKind], func() dormantOrder { return dormantOrder{Payload: payload} }),
		newInserter(handles[listedKind], func() listedOrder { return listedOrder{Payload: payload} }),
	}
	err = errors.Join(takeTurns(t.single, inserters, 1, 2*b.Span), takeTurns(t.batch, inserters, batchSize, 2*b.Span))
	if err != nil {
		return err
	}
	t.without, err = allocations(inserters[serialKind])
	if err == nil {
		t.with, err = allocations(newInserter(plugged, serial))
	}
	return err
}

// prepareDormant gives dormantOrder and listedOrder the table that serialOrder has, at the stage prepared.
func prepareDormant(ctx context.Context, handle *gorm.DB, db *testdb.DB) error {
	tables := []string{"dormant_orders", "listed_orders"}
	for _, table := range tables {
		if err := handle.Table(table).AutoMigrate(new(serialOrder)); err != nil {
			return err
		}
	}
	request := migrate.Request{Action: migrate.Prepare, Tables: tables, Layout: new(snowflake.Default())}
	return migrate.New(db.DB).Run(ctx, request)
}

func (t *createTimes) print(out io.Writer, engine dialect.Engine) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintf(table, "\nCreate on %s\n\trows/s, single\t× preset\trows/s, 1,000 a batch\t× preset\t\n", engine)
	for i, name := range keyKinds {
		fmt.Fprintf(table, "%s\t%.0f\t%.3f\t%.0f\t%.3f\t\n", name,
			1/harness.Median(t.single[i]), harness.MedianRatio(t.single[0], t.single[i]),
			batchSize/harness.Median(t.batch[i]), harness.MedianRatio(t.batch[0], t.batch[i]))
	}
	for _, i := range []int{listedKind, dormantKind} {
		fmt.Fprintf(table, "  %s, × auto-increment with no plugin: %.3f single, %.3f in batches\n", keyKinds[i],
			harness.MedianRatio(t.single[serialKind], t.single[i]),
			harness.MedianRatio(t.batch[serialKind], t.batch[i]))
	}
	fmt.Fprintf(table, "  A model that did not opt in: %.1f allocations a Create with the plugin, %.1f without\n",
		t.with, t.without)
	return table.Flush()
}

// takeTurns adds to turns for the length of span. They are milliseconds long
// and shuffled, since the machine drifts by more than 1% in a second.
func takeTurns(turns [][]float64, inserters []inserter, size int, span time.Duration) error {
	for start := time.Now(); ; {
		for _, i := range rand.Perm(len(inserters)) {
			times := make([]float64, max(singlesInTurn/size, 1))
			for j := range times {
				took, err := inserters[i](size)
				if err != nil {
					return fmt.Errorf("%s: %w", keyKinds[i], err)
				}
				times[j] = took.Seconds()
			}
			turns[i] = append(turns[i], harness.Median(times))
		}
		if time.Since(start) >= span {
			return nil
		}
	}
}

// allocations is a mean, since what a transaction's goroutine allocates depends on when it is scheduled.
func allocations(in inserter) (float64, error) {
	const calls = 300
	var before uint64
	for i := -10; i < calls; i++ { // the first calls warm GORM's caches
		if i == 0 {
			before = harness.Mallocs()
		}
		if _, err := in(1); err != nil {
			return 0, err
		}
	}
	return float64(harness.Mallocs()-before) / calls, nil
}
