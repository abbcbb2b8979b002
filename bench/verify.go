package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/gormflake/gormflake/bench/internal/harness"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate"
)

// verifyCase is two shards to verify, and the plain scans that read the same keys.
type verifyCase struct {
	name string
	// shard1 is added to the second shard's keys. The first has the even numbers.
	shard1    int
	shardKeys []string
	// stride is how many orders lie between those of two neighbouring items.
	stride int
	scans  []string
}

var bothTables = []string{"SELECT id, buyer FROM orders", "SELECT id, order_id FROM items"}

var verifyCases = []verifyCase{
	{name: "keys", shard1: 1, scans: []string{"SELECT id FROM orders"}},
	{name: "keys that overlap", scans: []string{"SELECT id FROM orders"}},
	{name: "keys and a reference", shard1: 1, stride: 1, scans: bothTables},
	{
		name: "the same, scattered, and a shard key", shard1: 1, stride: 7919, scans: bothTables,
		shardKeys: []string{"orders.buyer"},
	},
}

// measureVerify times verify on two shards beside plain scans. -span sets the rows: 2^19 a table for a second.
func measureVerify(b *harness.Bench) error {
	engines, rows := b.Engines(), 1
	for rows < int(b.Span/(2*time.Microsecond)) {
		rows *= 2
	}
	fmt.Fprintf(b.Out, "\nverify on two shards, with %d rows in each table\n", rows)
	fmt.Fprintln(b.Out, "| Engine | Checked | Scan | verify | Ratio |")
	for _, engine := range engines {
		for _, c := range verifyCases {
			if err := c.measure(b, engine, rows); err != nil {
				return fmt.Errorf("%s, %s: %w", engine, c.name, err)
			}
		}
	}
	return nil
}

func (c verifyCase) measure(b *harness.Bench, engine dialect.Engine, rows int) (err error) {
	m := new(migrate.Migrator)
	for shard := range 2 {
		db, drop, createErr := b.Database(engine)
		if createErr != nil {
			return createErr
		}
		defer func() { err = errors.Join(err, drop()) }()
		for _, statement := range c.fill(engine, shard*c.shard1, rows) {
			if _, err := db.ExecContext(b.Ctx, statement); err != nil {
				return err
			}
		}
		m.Databases = append(m.Databases, migrate.Database{DB: db.DB})
	}
	var scans, verifies []time.Duration
	for range b.Rounds {
		start := time.Now()
		if err := c.scan(b, m.Databases); err != nil {
			return err
		}
		scans, start = append(scans, time.Since(start)), time.Now()
		report, err := m.Verify(b.Ctx, migrate.VerifyRequest{ShardKeys: c.shardKeys})
		if err != nil {
			return err
		}
		if verifies = append(verifies, time.Since(start)); report.Clean != (c.shard1 != 0) {
			return fmt.Errorf("the report is wrong: %s", report)
		}
	}
	fmt.Fprintf(b.Out, "| %s | %s | %.2f s | %.2f s | %.1f |\n", engine, c.name,
		harness.Median(scans).Seconds(), harness.Median(verifies).Seconds(), harness.MedianRatio(verifies, scans))
	return nil
}

// fill returns the SQL that makes one shard.
func (c verifyCase) fill(engine dialect.Engine, first, rows int) []string {
	key := "bigint"
	if engine == dialect.SQLite {
		key = "INTEGER"
	}
	statements := []string{
		"CREATE TABLE orders (id " + key + " PRIMARY KEY, buyer int, note varchar(40))",
		fmt.Sprintf("INSERT INTO orders VALUES (%d, %d, 'a note of thirty characters...')", 2+first, first),
	}
	for n := 1; n < rows; n *= 2 {
		statements = append(statements, fmt.Sprintf("INSERT INTO orders SELECT id + %d, buyer, note FROM orders", 2*n))
	}
	tables := []string{"orders"}
	if c.stride > 0 {
		tables = append(tables, "items")
		statements = append(statements, "CREATE TABLE items (id "+key+" PRIMARY KEY, order_id bigint)",
			fmt.Sprintf("INSERT INTO items SELECT id, (id - %d) * %d %% %d + %d FROM orders",
				first, c.stride, 2*rows, 2+first))
	}
	if engine == dialect.Postgres {
		statements = append(statements, "VACUUM ANALYZE "+strings.Join(tables, ", "))
	}
	return statements
}

func (c verifyCase) scan(b *harness.Bench, shards []migrate.Database) error {
	for _, shard := range shards {
		for _, query := range c.scans {
			rows, err := shard.DB.QueryContext(b.Ctx, query)
			if err != nil {
				return err
			}
			targets := []any{new(int64), new(int64)}[:1+strings.Count(query, ",")]
			for err == nil && rows.Next() {
				err = rows.Scan(targets...)
			}
			if err := errors.Join(err, rows.Err(), rows.Close()); err != nil {
				return err
			}
		}
	}
	return nil
}
