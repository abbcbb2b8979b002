package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"slices"
	"time"

	"github.com/gormflake/gormflake/internal/await"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/sqlscan"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// Traits implements engine.Rewriter.
func (e *Engine) Traits(ctx context.Context, t *schema.Table) (engine.Traits, error) {
	table := dialect.SQLite.Literal(t.Name.Table)
	traits, err := engine.ReadTraits(ctx, e.s.Conn,
		"SELECT 'generated', name FROM pragma_table_xinfo("+table+") WHERE hidden IN (2, 3)",
		"SELECT 'indexed', name FROM pragma_table_xinfo("+table+") WHERE pk = 1",
		"SELECT 'indexed', c.name FROM pragma_index_list("+table+") i, pragma_index_info(i.name) c "+
			"WHERE c.seqno = 0 AND c.name IS NOT NULL")
	if err != nil {
		return nil, err
	}
	var name, ddl string
	query := "SELECT name, sql FROM sqlite_master WHERE type = 'trigger' AND tbl_name = " + table + " COLLATE NOCASE"
	err = engine.Query(ctx, e.s.Conn, query, []any{&name, &ddl}, func() {
		tokens := sqlscan.SQLite.Scan(ddl)
		event := slices.IndexFunc(tokens, func(t sqlscan.Token) bool {
			return t.Is("INSERT") || t.Is("UPDATE") || t.Is("DELETE")
		})
		if event < 0 || tokens[event].Is("UPDATE") {
			traits[engine.Fires] = append(traits[engine.Fires], name)
		}
	})
	return traits, err
}

// Rewrite implements engine.Rewriter. Foreign keys can only be turned off outside a transaction.
func (e *Engine) Rewrite(ctx context.Context, f func(*sql.Tx) error) (err error) {
	conn := e.conn
	if conn == nil {
		if conn, err = e.s.Pool.Conn(ctx); err != nil {
			return err
		}
		defer conn.Close()
	}
	var enforced string
	if err := conn.QueryRowContext(ctx, "PRAGMA foreign_keys").Scan(&enforced); err != nil {
		return err
	}
	defer func() {
		_, restoreErr := conn.ExecContext(context.WithoutCancel(ctx), "PRAGMA foreign_keys = "+enforced)
		err = cmp.Or(err, restoreErr)
	}()
	if _, err := conn.ExecContext(ctx, "PRAGMA foreign_keys = OFF"); err != nil {
		return err
	}
	start := time.Now()
	if err := (&engine.Session{Conn: conn}).Transact(ctx, f); err != nil {
		return err
	}
	// Other writers do not queue for the file, and need a gap to find it free.
	return await.Sleep(ctx, time.Since(start))
}

// Update implements engine.Rewriter. The transaction is the file's only writer.
func (e *Engine) Update(ctx context.Context, tx *sql.Tx, updates []engine.Update) error {
	for _, u := range updates {
		// OR ABORT overrides a constraint's ON CONFLICT REPLACE, which would delete a row.
		if err := engine.Exec(ctx, tx, u.SQL("OR ABORT "+e.Quote(u.Table.Name))); err != nil {
			return err
		}
	}
	return nil
}
