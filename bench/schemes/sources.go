package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/google/uuid"
	"github.com/redis/go-redis/v9"

	"github.com/gormflake/gormflake/bench/internal/stats"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/source/redisid"
	"github.com/gormflake/gormflake/source/remote"
	"github.com/gormflake/gormflake/source/segment"
	"github.com/gormflake/gormflake/source/ticket"
)

type source interface {
	Next(ctx context.Context) (int64, error)
	Fill(ctx context.Context, ids []int64) error
	Close() error
}

// scheme opens a source. A nil one means that its server was not given.
type scheme struct {
	name string
	open func() (source, error)
}

func (b *bench) schemes() []scheme {
	schemes := []scheme{
		{"UUID v4", func() (source, error) { return oneByOne(func() error { _, err := uuid.NewRandom(); return err }), nil }},
		{"UUID v7", func() (source, error) { return oneByOne(func() error { _, err := uuid.NewV7(); return err }), nil }},
		{"snowflake", func() (source, error) { return snowflake.New(b.ctx, lease.NewMemory()) }},
	}
	onSQL := func(name string, engine dialect.Engine, open func(*sql.DB) (source, error)) {
		schemes = append(schemes, scheme{name + " on " + string(engine), func() (source, error) {
			db, err := b.database(engine)
			if db == nil {
				return nil, err
			}
			return open(db.DB)
		}})
	}
	for _, engine := range []dialect.Engine{dialect.SQLite, dialect.MySQL, dialect.MariaDB, dialect.Postgres} {
		onSQL("segment", engine, func(db *sql.DB) (source, error) { return segment.New(b.ctx, db, "bench", segment.WithCreate(1000)) })
	}
	onSQL("ticket, InnoDB", dialect.MySQL, b.tickets("InnoDB"))
	onSQL("ticket, MyISAM", dialect.MySQL, b.tickets("MyISAM"))
	return append(schemes,
		scheme{"Redis counter", b.onRedis(func(client *redis.Client) (source, error) {
			key := "gormflake_bench_" + rand.Text()
			b.later(func() error { return client.Del(b.ctx, key).Err() })
			return redisid.NewCounter(b.ctx, client, key, redisid.WithFloor(0))
		})},
		scheme{"Redis timed", b.onRedis(func(client *redis.Client) (source, error) { return redisid.NewTimed(b.ctx, client, 4095) })},
		scheme{"remote", b.remote()},
		scheme{"remote, ordered", b.remote("--ordered")},
	)
}

func server(name string) string { return os.Getenv("GORMFLAKE_TEST_" + strings.ToUpper(name)) }

// database returns nil if the engine has no server.
func (b *bench) database(engine dialect.Engine) (db *testdb.DB, err error) {
	place := server(string(engine))
	if engine == dialect.SQLite {
		place, err = os.MkdirTemp(b.folder, "sqlite")
	}
	if place == "" {
		return nil, err
	}
	db, drop, err := testdb.Create(engine, place)
	if err == nil {
		b.later(drop)
	}
	return db, err
}

func (b *bench) tickets(storage string) func(*sql.DB) (source, error) {
	return func(db *sql.DB) (source, error) {
		if _, err := db.Exec("CREATE TABLE Tickets64 (id bigint unsigned AUTO_INCREMENT PRIMARY KEY, stub char(1) NOT NULL UNIQUE) ENGINE=" + storage); err != nil {
			return nil, err
		}
		return ticket.New(b.ctx, []*sql.DB{db})
	}
}

func (b *bench) onRedis(open func(*redis.Client) (source, error)) func() (source, error) {
	return func() (source, error) {
		if server("redis") == "" {
			return nil, nil
		}
		options, err := redis.ParseURL(server("redis"))
		if err != nil {
			return nil, err
		}
		client := redis.NewClient(options)
		b.later(client.Close)
		return open(client)
	}
}

func (b *bench) remote(flags ...string) func() (source, error) {
	return func() (source, error) {
		db, err := b.database(dialect.SQLite)
		if err != nil {
			return nil, err
		}
		service, err := b.startService(db.URL, flags...)
		if err != nil {
			return nil, err
		}
		return remote.New([]string{service.address})
	}
}

// oneByOne is a scheme without batches.
type oneByOne func() error

func (f oneByOne) Next(context.Context) (int64, error) { return 0, f() }
func (f oneByOne) Close() error                        { return nil }

func (f oneByOne) Fill(_ context.Context, ids []int64) (err error) {
	for range ids {
		err = errors.Join(err, f())
	}
	return err
}

func (b *bench) measureSources() error {
	fmt.Fprintln(b.out, "\nOne goroutine, sustained, refills included (target for segment: 15 ns, no allocation)")
	table := tabwriter.NewWriter(b.out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\tNext: ns/ID\tallocations/ID\tFill of 1,000: ns/ID")
	for _, scheme := range b.schemes() {
		s, err := scheme.open()
		if err != nil {
			return fmt.Errorf("%s: %w", scheme.name, err)
		}
		if s == nil {
			continue
		}
		ids := make([]int64, 1000)
		next, allocations, nextErr := b.time(func(n int) error {
			for range n {
				if _, err := s.Next(b.ctx); err != nil {
					return err
				}
			}
			return nil
		})
		fill, _, fillErr := b.time(func(n int) (err error) {
			for range n {
				err = errors.Join(err, s.Fill(b.ctx, ids))
			}
			return err
		})
		if err := errors.Join(nextErr, fillErr, s.Close()); err != nil {
			return fmt.Errorf("%s: %w", scheme.name, err)
		}
		fmt.Fprintf(table, "%s\t%.1f\t%.2f\t%.1f\n", scheme.name, next, allocations, fill/float64(len(ids)))
	}
	return table.Flush()
}

// time returns the nanoseconds and allocations of each of repeat's n calls.
func (b *bench) time(repeat func(n int) error) (nanoseconds, allocations float64, err error) {
	var times, counts []float64
	var before, after runtime.MemStats
	for range b.rounds {
		runtime.ReadMemStats(&before)
		start, calls := time.Now(), 0
		for n := 1; time.Since(start) < b.span/4; n = min(n+n/8+1, 100_000) {
			if err := repeat(n); err != nil {
				return 0, 0, err
			}
			calls += n
		}
		times = append(times, float64(time.Since(start))/float64(calls))
		runtime.ReadMemStats(&after)
		counts = append(counts, float64(after.Mallocs-before.Mallocs)/float64(calls))
	}
	return stats.Median(times), stats.Median(counts), nil
}
