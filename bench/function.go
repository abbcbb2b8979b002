package main

import (
	"fmt"
	"time"

	"github.com/gormflake/gormflake/bench/internal/harness"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/snowflake"
)

// counters is each server's own ways to count. MySQL has no sequences.
var counters = map[dialect.Engine]struct{ key, nextval string }{
	dialect.MySQL:    {key: "bigint AUTO_INCREMENT"},
	dialect.MariaDB:  {key: "bigint AUTO_INCREMENT", nextval: "SELECT nextval(numbers)"},
	dialect.Postgres: {key: "bigserial", nextval: "SELECT nextval('numbers')"},
}

// measureFunction times gormflake_next(), one ID to a statement and a transaction.
func measureFunction(b *harness.Bench) error {
	for _, engine := range b.Engines() {
		if _, found := counters[engine]; !found {
			continue
		}
		if err := compareFunction(b, engine); err != nil {
			return fmt.Errorf("%s: %w", engine, err)
		}
	}
	return nil
}

func compareFunction(b *harness.Bench, engine dialect.Engine) error {
	db, err := switchedDatabase(b, engine)
	if err != nil {
		return err
	}
	db.SetMaxIdleConns(8)
	statement := func(name, text string) harness.Contender {
		return harness.OneByOne(name, func() error { _, err := db.ExecContext(b.Ctx, text); return err })
	}
	contenders := []harness.Contender{
		statement("gormflake_next()", "SELECT gormflake_next()"),
		statement("an insert with gormflake_next()", "INSERT INTO switched VALUES (gormflake_next(), 1)"),
		statement("an auto-increment insert", "INSERT INTO counted (cents) VALUES (1)"),
	}
	if nextval := counters[engine].nextval; nextval != "" {
		contenders = append(contenders, statement("nextval", nextval))
	}
	for _, sessions := range []int{1, 8} {
		title := fmt.Sprintf("IDs from SQL on %s, sessions: %d", engine, sessions)
		// In short runs, which only show that this works, eight chunks of each contender would take too long.
		if sessions > 1 && b.Span < 10*time.Millisecond {
			break
		}
		idle := func(harness.Contender) (int64, error) { return 0, nil }
		if err := b.Compare(title, idle, harness.ForSpan(b.Span, sessions), contenders...); err != nil {
			return err
		}
	}
	return nil
}

func switchedDatabase(b *harness.Bench, engine dialect.Engine) (*testdb.DB, error) {
	db, _, err := b.Database(engine)
	columns := " (id " + counters[engine].key + " PRIMARY KEY, cents int)"
	statements := []string{"CREATE TABLE switched" + columns, "CREATE TABLE counted" + columns}
	if counters[engine].nextval != "" {
		statements = append(statements, "CREATE SEQUENCE numbers")
	}
	for _, statement := range statements {
		if err == nil {
			_, err = db.ExecContext(b.Ctx, statement)
		}
	}
	tables := []string{"switched"}
	for _, request := range []migrate.Request{
		{Action: migrate.Prepare, Tables: tables, Layout: new(snowflake.Default())},
		{Action: migrate.Switch, Tables: tables, Force: true},
	} {
		if err == nil {
			err = migrate.New(db.DB).Run(b.Ctx, request)
		}
	}
	return db, err
}
