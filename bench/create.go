package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	bwmarrin "github.com/bwmarrin/snowflake"
	"github.com/google/uuid"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/bench/internal/stats"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
)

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
	controlOrder presetOrder
	serialOrder  struct {
		ID int64
		Payload
	}
	hookedOrder struct {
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
type inserter struct {
	name   string
	create func(n int) (time.Duration, error)
}

func newInserter[Row any](name string, db *gorm.DB, row func() Row) inserter {
	err := db.AutoMigrate(new(Row))
	return inserter{name, func(n int) (time.Duration, error) {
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
	}}
}

func measureCreate(ctx context.Context, out io.Writer, e effort) error {
	dir, err := os.MkdirTemp("", "gormflake-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	for _, engine := range []dialect.Engine{dialect.SQLite, dialect.MySQL, dialect.MariaDB, dialect.Postgres} {
		variable := "GORMFLAKE_TEST_" + strings.ToUpper(string(engine))
		server := os.Getenv(variable)
		if engine == dialect.SQLite {
			server = dir
		}
		if server == "" {
			fmt.Fprintf(out, "\nCreate on %s is left out: %s is not set\n", engine, variable)
			continue
		}
		db, drop, err := testdb.Create(engine, server)
		if err == nil {
			fmt.Fprintf(out, "\nCreate on %s\n", engine)
			err = errors.Join(measureEngine(ctx, out, e, db), drop())
		}
		if err != nil {
			return fmt.Errorf("%s: %w", engine, err)
		}
	}
	return nil
}

func measureEngine(ctx context.Context, out io.Writer, e effort, db *testdb.DB) error {
	// Each contender has a gorm.DB of its own, or those that shared one would find it in the CPU's cache.
	handles := make([]*gorm.DB, 6)
	for i := range handles {
		var err error
		if handles[i], err = gorm.Open(testdb.Dialector(db.Engine, db.DB), &gorm.Config{Logger: logger.Discard}); err != nil {
			return err
		}
	}
	bwmarrin.NodeBits, bwmarrin.StepBits = 10, 12
	node, err := bwmarrin.NewNode(1)
	if err != nil {
		return err
	}
	plugin, plugged := gormflake.New(), handles[1]
	if err := plugged.Use(plugin); err != nil {
		return err
	}
	defer plugin.Close()
	first, err := plugin.Next(ctx)
	if err != nil {
		return err
	}

	payload, preset := Payload{Customer: "customer 1234", Cents: 4999}, int64(first)
	inserters := []inserter{
		newInserter("IDs set beforehand, no plugin", handles[0], func() presetOrder { preset++; return presetOrder{preset, payload} }),
		newInserter("gormflake", plugged, func() filledOrder { return filledOrder{Payload: payload} }),
		newInserter("the preset rows again, as a control", handles[2], func() controlOrder { preset++; return controlOrder{preset, payload} }),
		newInserter("auto-increment", handles[3], func() serialOrder { return serialOrder{Payload: payload} }),
		newInserter("a hook that calls bwmarrin", handles[4], func() hookedOrder { return hookedOrder{Payload: payload, node: node} }),
		newInserter("UUIDv4 as text, set beforehand", handles[5], func() uuidOrder { return uuidOrder{uuid.NewString(), payload} }),
	}
	single, err1 := rates(inserters, 1, e)
	batch, err2 := rates(inserters, 1000, e)
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "\trows/s, single\t× preset\trows/s, 1,000 a batch\t× preset\t")
	for i, in := range inserters {
		fmt.Fprintf(table, "%s\t%.0f\t%.3f\t%.0f\t%.3f\t\n", in.name, single[i].rows, single[i].share, batch[i].rows, batch[i].share)
	}
	if err := table.Flush(); err != nil {
		return err
	}

	without, err1 := allocations(inserters[3])
	with, err2 := allocations(newInserter("", plugged, func() serialOrder { return serialOrder{Payload: payload} }))
	fmt.Fprintf(out, "  A model that did not opt in: %.0f allocations a Create with the plugin, %.0f without\n", with, without)
	return errors.Join(err1, err2)
}

// rate is rows a second, and that as a share of the first contender's.
type rate struct{ rows, share float64 }

// rates compares the contenders within each round. Turns are milliseconds long
// and shuffled, since the machine drifts by more than 1% in a second.
func rates(inserters []inserter, size int, e effort) ([]rate, error) {
	turns := make([][]float64, len(inserters))
	for start := time.Now(); len(turns[0]) < e.rounds || time.Since(start) < 2*time.Duration(e.rounds)*e.span; {
		for _, i := range rand.Perm(len(inserters)) {
			times := make([]float64, max(10/size, 1))
			for j := range times {
				took, err := inserters[i].create(size)
				if err != nil {
					return nil, fmt.Errorf("%s: %w", inserters[i].name, err)
				}
				times[j] = took.Seconds()
			}
			turns[i] = append(turns[i], stats.Median(times))
		}
	}
	result := make([]rate, len(inserters))
	for i, times := range turns {
		result[i] = rate{float64(size) / stats.Median(times), stats.MedianRatio(turns[0], times)}
	}
	return result, nil
}

func allocations(in inserter) (float64, error) {
	counts := make([]float64, 51)
	for i := range counts {
		before := mallocs()
		if _, err := in.create(1); err != nil {
			return 0, err
		}
		counts[i] = float64(mallocs() - before)
	}
	return stats.Median(counts), nil
}
