package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"

	"github.com/google/uuid"
	"github.com/redis/go-redis/v9"

	"github.com/gormflake/gormflake/bench/internal/harness"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/source/redisid"
	"github.com/gormflake/gormflake/source/remote"
	"github.com/gormflake/gormflake/source/segment"
	"github.com/gormflake/gormflake/source/ticket"
)

func measureSources(b *harness.Bench) error {
	nexts := []harness.Contender{
		harness.OneByOne("UUID v4", func() error { _, err := uuid.NewRandom(); return err }),
		harness.OneByOne("UUID v7", func() error { _, err := uuid.NewV7(); return err }),
	}
	var fills []harness.Contender
	var failed error
	add := func(name string, source harness.Source, err error) {
		if err != nil {
			failed = errors.Join(failed, fmt.Errorf("%s: %w", name, err))
			return
		}
		next, fill := b.NextAndFill(name, source)
		nexts, fills = append(nexts, next), append(fills, fill)
	}
	addOnDatabase := func(name string, engine dialect.Engine, open opener) {
		var source harness.Source
		db, _, err := b.Database(engine)
		if err == nil {
			source, err = open(b, db)
		}
		add(name, source, err)
	}
	generator, err := snowflake.New(b.Ctx, lease.NewMemory())
	add("snowflake", generator, err)
	for _, engine := range b.Engines() {
		addOnDatabase("segment on "+string(engine), engine, openSegment)
	}
	if harness.Server("mysql") != "" {
		addOnDatabase("ticket, InnoDB", dialect.MySQL, ticketsIn("InnoDB"))
		addOnDatabase("ticket, MyISAM", dialect.MySQL, ticketsIn("MyISAM"))
	}
	if address := harness.Server("redis"); address != "" {
		options, err := redis.ParseURL(address)
		if err != nil {
			return err
		}
		client, key := redis.NewClient(options), "gormflake_bench_"+rand.Text()
		b.Cleanup(func() error { return errors.Join(client.Del(context.Background(), key).Err(), client.Close()) })
		counter, err := redisid.NewCounter(b.Ctx, client, key, redisid.WithFloor(0))
		add("Redis counter", counter, err)
		timed, err := redisid.NewTimed(b.Ctx, client, 4095)
		add("Redis timed", timed, err)
	}
	addOnDatabase("remote", dialect.SQLite, remoteWith())
	addOnDatabase("remote, ordered", dialect.SQLite, remoteWith("--ordered"))
	if failed != nil {
		return failed
	}
	// Each turn runs twice. The first, untimed, spends what a source has fetched ahead or may borrow.
	turn := harness.ForSpan(b.Span/4, 1)
	return errors.Join(
		b.Compare("Next, one goroutine, sustained (target for segment: 15 ns, no allocation)", turn, turn, nexts...),
		b.Compare("Fill of 1,000, one goroutine, sustained", turn, turn, fills...),
	)
}

// opener opens a source on an empty database.
type opener func(b *harness.Bench, db *testdb.DB) (harness.Source, error)

func openSegment(b *harness.Bench, db *testdb.DB) (harness.Source, error) {
	return segment.New(b.Ctx, db.DB, "bench", segment.WithCreate(1000))
}

func ticketsIn(storage string) opener {
	return func(b *harness.Bench, db *testdb.DB) (harness.Source, error) {
		const columns = "id bigint unsigned AUTO_INCREMENT PRIMARY KEY, stub char(1) NOT NULL UNIQUE"
		if _, err := db.Exec("CREATE TABLE Tickets64 (" + columns + ") ENGINE=" + storage); err != nil {
			return nil, err
		}
		return ticket.New(b.Ctx, []*sql.DB{db.DB})
	}
}

func remoteWith(flags ...string) opener {
	return func(b *harness.Bench, db *testdb.DB) (harness.Source, error) {
		service, err := startService(b, db.URL, flags...)
		if err != nil {
			return nil, err
		}
		return remote.New([]string{service.address})
	}
}
