package online

import (
	"context"
	"errors"
	"fmt"

	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
	shared "github.com/gormflake/gormflake/migrate/internal/online"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// errUnseen calls for another comparison, as errUnproven does.
var errUnseen = errors.New("some table of the server was altered, truncated or flushed, and to see which needs PROCESS")

// Tables are small below the size at which the mode auto stops copying them under locks.
const smallRows, smallBytes = 100_000, 64 << 20

type largeKey struct{}

// WithLargeTables returns a context in which no table is small. It is for tests, which it spares the rows.
func WithLargeTables(ctx context.Context) context.Context {
	return context.WithValue(ctx, largeKey{}, true)
}

// areSmall reports whether the swap may go through all rows of the tables under its lock.
func (s Server) areSmall(ctx context.Context, c *schema.Catalog, tables []shadowed) (bool, error) {
	var rows, bytes int64
	if ctx.Value(largeKey{}) != nil {
		return len(tables) == 0, nil
	}
	for _, t := range tables {
		var n int64
		if err := s.Conn.QueryRowContext(ctx, countUpTo(t.Name, smallRows-rows)).Scan(&n); err != nil {
			return false, err
		}
		rows, bytes = rows+n, bytes+c.Table(named(t.Name)).Bytes
	}
	return rows < smallRows && bytes < smallBytes, nil
}

func countUpTo(table string, most int64) string {
	return fmt.Sprintf("SELECT COUNT(*) FROM (SELECT 1 FROM %s LIMIT %d) head", quote(table), most)
}

// proveNotReplaced shows, under the lock, that no table has got other rows without firing its triggers.
func (w *widening) proveNotReplaced(ctx context.Context) error {
	err := stillThe(ctx, w.proof.ids, w.tableIDs)
	switch {
	case w.HasGlobal("PROCESS"), err != nil && !errors.Is(err, errUnproven), err == nil && !w.OnMariaDB():
		return err
	case !w.proof.small:
		return errUnseen
	}
	for _, t := range w.Tables {
		differ, err := w.anyRow(ctx, "SELECT "+inUTC+" 1 FROM "+t.checksum(quote(t.Name), "TRUE")+" a, "+
			t.checksum(quote(t.Shadow), "TRUE")+" b WHERE NOT (a.n = b.n AND a.sum <=> b.sum)")
		if err != nil {
			return err
		}
		if differ {
			return fmt.Errorf("%s was truncated or replaced during the copy: %w", t.Name, shared.ErrStartOver)
		}
	}
	return nil
}

// witness is a prepared statement that names the tables and the log, and reads nothing.
const witness = "gormflake_witness"

func (w *widening) prepareWitness(ctx context.Context) error {
	if w.OnMariaDB() {
		return nil
	}
	query := ddl.Join(w.watched(), " UNION ALL ", func(t schema.Name) string {
		return "SELECT 1 FROM " + quote(t.Table) + " WHERE FALSE"
	})
	return w.ExecTransient(ctx, "PREPARE "+witness+" FROM "+ddl.Literal(query))
}

// counters stands in for InnoDB's IDs on MySQL, and needs no privilege. After a TRUNCATE or an EXCHANGE PARTITION
// the server prepares the witness again. An IMPORT TABLESPACE shows only among the ALTERs of all other sessions.
func (w *widening) counters(ctx context.Context) ([]string, error) {
	if w.OnMariaDB() {
		return nil, nil
	}
	err := w.ExecTransient(ctx, "EXECUTE "+witness)
	status := func(scope, name string) (n int64) {
		if err == nil {
			err = w.Conn.QueryRowContext(ctx, "SHOW "+scope+" STATUS LIKE '"+name+"'").Scan(new(string), &n)
		}
		return n
	}
	prepared := status("SESSION", "Com_stmt_reprepare")
	altered := status("GLOBAL", "Com_alter_table") - status("SESSION", "Com_alter_table")
	return []string{fmt.Sprint(prepared, altered)}, err
}
