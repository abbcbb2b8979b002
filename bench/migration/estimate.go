package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
)

// cost is what an online widening takes, with the keys of a plan's group.
type cost struct{ Seconds, ExtraBytes, LogBytes float64 }

// estimate returns what the plan expects.
func estimate(ctx context.Context, command string, db *testdb.DB) (c cost, err error) {
	cmd := exec.CommandContext(ctx, command, "migrate", "plan", "--json", "--mode", "online", "orders")
	cmd.Env, cmd.Stderr = append(os.Environ(), "GORMFLAKE_DSN="+db.URL), os.Stderr
	text, err := cmd.Output()
	if err != nil {
		return c, err
	}
	var plan struct{ Databases []struct{ Groups []cost } }
	err = json.Unmarshal(text, &plan)
	for _, d := range plan.Databases {
		for _, g := range d.Groups {
			c = cost{c.Seconds + g.Seconds, max(c.ExtraBytes, g.ExtraBytes), c.LogBytes + g.LogBytes}
		}
	}
	return c, err
}

// usage returns the size of the shop's tables, and how far the whole server's binary log or WAL has come.
func usage(ctx context.Context, db *testdb.DB) (c cost, err error) {
	if db.Engine == dialect.Postgres {
		err = db.QueryRowContext(ctx, `SELECT pg_total_relation_size('orders') + pg_total_relation_size('items'),
			pg_current_wal_lsn() - '0/0'`).Scan(&c.ExtraBytes, &c.LogBytes)
		return c, err
	}
	err = db.QueryRowContext(ctx, `SELECT SUM(clustered_index_size + sum_of_other_index_sizes) * @@innodb_page_size
		FROM mysql.innodb_table_stats
		WHERE database_name = DATABASE() AND table_name IN ('orders', 'items')`).Scan(&c.ExtraBytes)
	if err != nil {
		return c, err
	}
	// A binary log's files expire, so only a counter will do.
	written := `SELECT variable_value FROM information_schema.global_status
		WHERE variable_name = 'BINLOG_BYTES_WRITTEN'`
	if db.Engine == dialect.MySQL {
		written = `SELECT sum_number_of_bytes_write FROM performance_schema.file_summary_by_event_name
			WHERE event_name = 'wait/io/file/sql/binlog'`
	}
	err = db.QueryRowContext(ctx, written).Scan(&c.LogBytes)
	return c, err
}

func reportEstimates(out io.Writer, runs []result) {
	const mb = 1 << 20
	for _, r := range runs {
		fmt.Fprintf(out, "  estimate / actual: %.1f / %.1f s, %.0f / %.0f MB of disk, %.0f / %.0f MB of log\n",
			r.expected.Seconds, r.wall.Seconds(), r.expected.ExtraBytes/mb, r.actual.ExtraBytes/mb,
			r.expected.LogBytes/mb, r.actual.LogBytes/mb)
	}
}
