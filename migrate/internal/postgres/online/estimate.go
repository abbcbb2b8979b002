package online

import (
	"context"
	"fmt"
	"strings"
	"time"
)

const (
	// sampleRows take a few hundredths of a second. A table below smallTable is not worth a sample.
	sampleRows, smallTable = 20_000, 1000
	// slowdown is the whole widening's time over that of copying and indexing in a temporary table.
	// The rest is the WAL, the comparison and the validation.
	slowdown = 3
	// recordBytes is what the WAL takes for an inserted row beyond the row itself.
	recordBytes = 30
)

// estimate returns the widening's time and WAL, or zeros if a sample cannot be taken, as by a read-only user.
func (w *widening) estimate(ctx context.Context) (duration time.Duration, logBytes int64) {
	for _, t := range w.tables {
		table := w.group.Catalog.Table(t.name)
		if table == nil || table.Rows < smallTable {
			continue
		}
		rows, bytes, took, err := w.sample(ctx, t)
		if err != nil {
			return 0, 0
		}
		scale := float64(table.Rows) / float64(max(rows, 1))
		duration += time.Duration(scale * float64(took) * slowdown)
		logBytes += int64(scale * float64(bytes+rows*recordBytes))
	}
	return duration, logBytes
}

// sample copies and indexes some rows in a temporary table, in a transaction that is rolled back.
func (w *widening) sample(ctx context.Context, t *shadowed) (rows, bytes int64, took time.Duration, err error) {
	const sample = "pg_temp.gormflake_sample"
	tx, err := w.Conn.BeginTx(ctx, nil)
	if err != nil {
		return 0, 0, 0, err
	}
	defer tx.Rollback() //nolint:errcheck // a connection that is lost rolls back too
	_, err = tx.ExecContext(ctx,
		"SET LOCAL lock_timeout = '250ms'; SET LOCAL statement_timeout = '5s'; CREATE TABLE "+sample+" "+t.columnsSQL())
	if err != nil {
		return 0, 0, 0, err
	}
	statements := []string{
		t.insertSQL(sample, fmt.Sprint("true LIMIT ", sampleRows)), "CREATE INDEX ON " + sample + " (" + place + ")",
	}
	for _, x := range t.Indexes {
		statements = append(statements, x.createSQL(x.shadowName(t), sample)...)
	}
	start := time.Now()
	if _, err := tx.ExecContext(ctx, strings.Join(statements, ";\n")); err != nil {
		return 0, 0, 0, err
	}
	took = time.Since(start)
	err = tx.QueryRowContext(ctx, "SELECT count(*), pg_total_relation_size('"+sample+"') FROM "+sample).
		Scan(&rows, &bytes)
	return rows, bytes, took, err
}
