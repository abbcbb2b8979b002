package verify

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// chunkRows is how many rows one statement goes through, and the most that it returns.
const chunkRows = 20_000

// rowTest finds a table's faulty rows. The server does the sifting, so that sound rows are not sent.
type rowTest struct {
	// join and where are SQL in which the table is called c.
	join, where string
	// columns are those that judge needs. The primary key follows them in each row.
	columns []*schema.Column
	judge   func(ctx context.Context, rows []row) ([]suspect, error)
}

// row is some columns of a row.
type row struct {
	in      *database
	columns []*schema.Column
	values  []sql.NullString
}

// as makes the row a suspect, which is shown with its primary key first.
func (r row) as(f *finding) suspect {
	var key, others []string
	for i, c := range r.columns {
		switch text := c.Name + " = " + r.literal(i); {
		case slices.Contains(c.Table.PrimaryKey, c.Name):
			key = append(key, text)
		case slices.Contains(f.Columns, c.Name):
			others = append(others, text)
		}
	}
	return suspect{f, Example{[]string{r.in.Name}, strings.Join(append(key, others...), ", ")}}
}

// literal returns a value as SQL. That is exact for a column that hasLiterals.
func (r row) literal(i int) string { return literal(r.in.Dialect, r.columns[i], r.values[i]) }

func literal(d dialect.Engine, c *schema.Column, value sql.NullString) string {
	if c.Kind == schema.Integer && value.Valid {
		if k, err := parseKey(value.String); err == nil {
			return k.String()
		}
	}
	switch {
	case !value.Valid:
		return "NULL"
	case isBinary(c) || !utf8.ValidString(value.String):
		return fmt.Sprintf("X'%x'", value.String)
	}
	return d.Literal(value.String)
}

func isBinary(c *schema.Column) bool {
	return strings.HasPrefix(c.Type, "binary(") || strings.HasPrefix(c.Type, "varbinary(")
}

// hasLiterals reports whether a column's values can be read and written into SQL without any change.
func hasLiterals(c *schema.Column) bool {
	return c.Kind == schema.Integer || c.Kind == schema.Text || c.Type == "uuid" || isBinary(c)
}

// everyRow returns a judge that puts all rows into one finding.
func everyRow(f *finding) func(context.Context, []row) ([]suspect, error) {
	return func(_ context.Context, rows []row) (suspects []suspect, err error) {
		for _, row := range rows {
			suspects = append(suspects, row.as(f))
		}
		return suspects, nil
	}
}

// errHiddenRows keeps a table whose rows cannot all be seen from passing as sound.
var errHiddenRows = errors.New("row-level security may hide rows from this user: connect as one with BYPASSRLS")

func isUnreadable(err error) bool {
	return errors.Is(err, errHiddenRows) || dialect.Is(err, dialect.MissingPrivilege)
}

// reading calls read until it no longer waits for a lock on the table, and names the table in an error.
func (d *database) reading(ctx context.Context, t *schema.Table, read func() error) error {
	d.busy.Lock()
	defer d.busy.Unlock()
	if err := d.Retry(ctx, []schema.Name{t.Name}, read); err != nil {
		return d.Wrap(fmt.Errorf("cannot read %s: %w", t.Name, err))
	}
	return nil
}

func (d *database) checkVisible(ctx context.Context, t *schema.Table) error {
	return d.reading(ctx, t, func() error {
		var hidden bool
		err := dialect.ScanRow(ctx, d.Conn, &hidden, "SELECT "+d.Dialect.HidesRows(d.Engine.Quote(t.Name)))
		if err == nil && hidden {
			return errHiddenRows
		}
		return err
	})
}

// column returns a column of the table that is called c, as SQL.
func (d *database) column(c *schema.Column) string { return "c." + d.Dialect.Quote(c.Name) }

func (d *database) list(columns []*schema.Column) string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = d.column(c)
	}
	return strings.Join(names, ", ")
}

// selectRows selects columns of one table, which the rest of the statement calls c.
func (d *database) selectRows(ctx context.Context, columns []*schema.Column, rest string) (rows []row, err error) {
	t := columns[0].Table
	query := "SELECT " + d.list(columns) + " FROM " + d.Engine.Quote(t.Name) + " c " + rest
	values, targets := make([]sql.NullString, len(columns)), make([]any, len(columns))
	for i := range values {
		targets[i] = &values[i]
	}
	err = d.reading(ctx, t, func() error {
		rows = nil
		return engine.Query(ctx, d.Conn, query, targets, func() {
			rows = append(rows, row{d, columns, slices.Clone(values)})
		})
	})
	return rows, err
}

// scan makes the tests on one chunk of the table after another.
func (r *run) scan(ctx context.Context, d *database, t *schema.Table, tests []rowTest) error {
	if len(tests) == 0 {
		return nil
	}
	if err := d.checkVisible(ctx, t); err != nil {
		return err
	}
	done := 0
	return d.eachChunk(ctx, t, func(chunk string) error {
		d.Note(fmt.Sprintf("checking the rows of %s: %d read", d.label(t.Name), done))
		done += chunkRows
		for _, test := range tests {
			if err := r.testChunk(ctx, d, t, test, chunk); err != nil {
				return err
			}
		}
		return nil
	})
}

// testChunk takes the faulty rows a page at a time, because a table without a usable key is one chunk.
func (r *run) testChunk(ctx context.Context, d *database, t *schema.Table, test rowTest, chunk string) error {
	var columns []*schema.Column
	for _, name := range t.PrimaryKey {
		if c := t.Column(name); !slices.Contains(test.columns, c) {
			columns = append(columns, c)
		}
	}
	columns = slices.Concat(test.columns, columns)
	const page = chunkRows + 1
	for offset := 0; ; offset += page {
		rest := fmt.Sprintf("%s WHERE %s AND (%s) ORDER BY %s LIMIT %d OFFSET %d",
			test.join, chunk, test.where, d.list(columns), page, offset)
		var full bool
		look := func(ctx context.Context) ([]suspect, error) {
			rows, err := d.selectRows(ctx, columns, rest)
			full = len(rows) == page
			if err != nil || len(rows) == 0 {
				return nil, err
			}
			return test.judge(ctx, rows)
		}
		suspects, err := look(ctx)
		more := full
		if err == nil {
			err = r.suspect(ctx, suspects, look)
		}
		if err != nil || !more {
			return err
		}
	}
}
