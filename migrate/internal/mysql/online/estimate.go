package online

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

const (
	// The tables share a sample of at most these rows and bytes. One whose share is too small to time is left out.
	sampleRows, sampleBytes = 10_000, 4 << 20
	smallestShare           = 100
	// A real table takes this many times as long to fill as a temporary one, which has no redo log and no binary log.
	realToTemporary = 2.0
	// twoConnections is how much faster the work goes with a second half.
	twoConnections = 1.5
	// fixedTime is about what the shadows' creation and the swap take.
	fixedTime = time.Second
)

// cost is what some rows take.
type cost struct{ copySeconds, compareSeconds, logBytes float64 }

// estimate sets a proposal's Duration and LogBytes, unless no sample can be taken.
// It counts an unfinished copy in full.
func (w *widening) estimate(ctx context.Context, l layout, p *engine.Proposal) {
	var rows, bytes int64
	for _, name := range l.names() {
		t := w.group.Catalog.Table(name)
		rows, bytes = rows+t.Rows, bytes+t.Bytes
	}
	share := min(1, sampleRows/float64(max(rows, 1)), sampleBytes/float64(max(bytes, 1)))
	var total cost
	for _, t := range l.Tables {
		table := w.group.Catalog.Table(named(t.Name))
		size := int64(share * float64(table.Rows))
		if size < smallestShare && table.Bytes < max(bytes/10, sampleBytes) { // unless its rows are few but large
			continue
		}
		row, err := w.sample(ctx, l, t, max(size, 1))
		if err != nil {
			return
		}
		n := float64(table.Rows)
		total = cost{total.copySeconds + n*row.copySeconds, total.compareSeconds + n*row.compareSeconds,
			total.logBytes + n*row.logBytes}
	}
	if total.compareSeconds == 0 {
		return
	}
	switch {
	case w.RowsPerSecond > 0:
		total.copySeconds = max(total.copySeconds, float64(rows)/float64(w.RowsPerSecond))
	case w.insertsOverlap(ctx):
		total.copySeconds /= twoConnections
		fallthrough
	default:
		total.compareSeconds /= twoConnections
	}
	if w.phase == copied {
		total.copySeconds, total.logBytes = 0, 0
	}
	p.Duration = fixedTime + time.Duration((total.copySeconds+total.compareSeconds)*float64(time.Second))
	if logged, _ := w.anyRow(ctx, "SELECT 1 FROM DUAL WHERE @@log_bin"); logged {
		p.LogBytes = int64(total.logBytes)
	}
}

// sample copies a table's first rows into a temporary table, and returns the cost of one.
func (w *widening) sample(ctx context.Context, l layout, t shadowed, size int64) (row cost, err error) {
	table, temporary := w.group.Catalog.Table(named(t.Name)), quote(l.Prefix+"sample")
	d, err := w.Definitions.Get(ctx, table.Name)
	if err != nil {
		return row, err
	}
	if err := w.ExecTransient(ctx, "CREATE TEMPORARY TABLE "+temporary+" "+d.TemporaryBody(nil)); err != nil {
		return row, err
	}
	defer func() { err = errors.Join(err, w.ExecTransient(ctx, "DROP TEMPORARY TABLE "+temporary)) }()
	tx, err := w.Conn.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted}) // which reads without locks
	if err != nil {
		return row, err
	}
	defer tx.Commit() //nolint:errcheck // the rows are of no use, and a rollback would only take longer
	var seconds [3]float64
	for i, statement := range []string{
		"DO 0", // a round trip, which the copy has only once in many rows
		t.copyStatement(temporary, fmt.Sprint("TRUE LIMIT ", size)),
		"SELECT " + inUTC + " sum FROM " + t.checksum(temporary, "TRUE") + " a",
	} {
		start := time.Now()
		if _, err := tx.ExecContext(ctx, statement); err != nil {
			return row, err
		}
		took := time.Since(start).Seconds()
		seconds[i] = max(took-seconds[0], took/10)
	}
	var rows float64
	lengths := ddl.Join(t.Columns, " + ", func(name string) string { return w.loggedLength(table.Column(name)) })
	query := "SELECT GREATEST(COUNT(*), 1), IFNULL(AVG(" + lengths + "), 0) FROM " + temporary
	err = tx.QueryRowContext(ctx, query).Scan(&rows, &row.logBytes)
	row.copySeconds, row.compareSeconds = realToTemporary*seconds[1]/rows, 2*seconds[2]/rows
	return row, err
}

// loggedLength returns SQL for about how many bytes a column's value takes in the binary log.
func (w *widening) loggedLength(c *schema.Column) string {
	switch {
	case w.group.Changes(c):
		return "8"
	case c.Kind == schema.Integer:
		return "5"
	}
	return "IFNULL(OCTET_LENGTH(" + quote(c.Name) + ") + 1, 0)"
}
