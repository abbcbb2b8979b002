//go:build unix

package proof

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"testing"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/lease/sqllease"
	"github.com/gormflake/gormflake/snowflake"
)

const writerVariable = "GORMFLAKE_PROOF_WRITER"

// TestMain doubles as the application that the tests start and kill.
func TestMain(m *testing.M) {
	settings := os.Getenv(writerVariable)
	if settings == "" {
		os.Exit(m.Run())
	}
	var w writer
	if err := errors.Join(json.Unmarshal([]byte(settings), &w), w.run(context.Background())); err != nil {
		fmt.Println(fatal, err)
		os.Exit(1)
	}
}

// A writer prints a line for each event: one of these words, and an ID or an error.
const (
	drawn  = "drawn"
	stored = "stored"
	sold   = "sold"   // followed by receipts, as JSON
	failed = "failed" // the database did not confirm an insert
	fatal  = "fatal"  // anything that no fault excuses
)

// writer is an application that inserts orders through GORM until its input ends.
type writer struct {
	Engine         dialect.Engine
	Driver, Source string
	// Pool is "fixed" for worker (2,3), "single" for a pool of one, or empty for no configuration.
	Pool string
	// DrawOnly takes IDs without inserting, which allows a much higher rate.
	DrawOnly bool
	// Role, if set, makes it a writer of the tests of the switch, with Shards in place of Source.
	Role   role
	Shards []string
}

type order struct{ ID gormflake.SnowflakeID }

// BeforeCreate reports the ID first, so that it counts even if the process dies inserting it.
func (o *order) BeforeCreate(*gorm.DB) error {
	_, err := fmt.Println(drawn, int64(o.ID))
	return err
}

func (w *writer) run(ctx context.Context) error {
	// The first byte is the starting gun, and the end of the input the signal to stop.
	if _, err := os.Stdin.Read(make([]byte, 1)); err != nil {
		return err
	}
	stop := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		close(stop)
	}()
	if w.Role != "" {
		return w.sell(ctx, stop)
	}

	pool, err := sql.Open(w.Driver, w.Source)
	if err != nil {
		return err
	}
	db, err := gorm.Open(testdb.Dialector(w.Engine, pool), &gorm.Config{Logger: logger.Discard, TranslateError: true})
	if err != nil {
		return err
	}
	plugin := gormflake.New()
	if w.Pool != "" {
		gen, err := w.generator(ctx, pool)
		if err != nil {
			return err
		}
		defer gen.Close()
		plugin = gormflake.New(gormflake.WithGenerator(gen))
	}
	if err := db.Use(plugin); err != nil {
		return err
	}
	defer plugin.Close()

	pause := 10 * time.Millisecond
	if w.DrawOnly {
		pause = time.Millisecond
	}
	for {
		if err := w.write(ctx, db, plugin); err != nil {
			return err
		}
		select {
		case <-stop:
			return nil
		case <-time.After(pause):
		}
	}
}

func (w *writer) generator(ctx context.Context, pool *sql.DB) (*snowflake.Generator, error) {
	store, err := sqllease.New(ctx, pool)
	if err != nil {
		return nil, err
	}
	return snowflake.New(ctx, store, map[string][]snowflake.Option{
		"fixed": {snowflake.WithWorker(2, 3)}, "single": {snowflake.WithWorkers(7, 7)},
	}[w.Pool]...)
}

func (w *writer) write(ctx context.Context, db *gorm.DB, plugin *gormflake.Plugin) error {
	if w.DrawOnly {
		id, err := plugin.Next(ctx)
		if err == nil {
			fmt.Println(drawn, int64(id))
		}
		return err
	}
	var o order
	switch err := db.Create(&o).Error; {
	case errors.Is(err, gorm.ErrDuplicatedKey), errors.Is(err, snowflake.ErrUnavailable):
		return err
	case err != nil:
		fmt.Printf("%s %q\n", failed, err)
	default:
		fmt.Println(stored, int64(o.ID))
	}
	return nil
}
