package postgres

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// Traits implements engine.Rewriter. In tgtype, 16 means UPDATE. A row that changes
// its partition is deleted and inserted, so there the triggers for those (4 and 8) count too.
func (e *Engine) Traits(ctx context.Context, t *schema.Table) (engine.Traits, error) {
	if err := e.checkReplicaIdentity(ctx, t); err != nil {
		return nil, err
	}
	return engine.ReadTraits(ctx, e.Conn, fmt.Sprintf(`
		SELECT 'indexed', attname::text FROM pg_catalog.pg_index JOIN pg_catalog.pg_attribute
			ON attrelid = indrelid AND attnum = indkey[0] WHERE indrelid = %[1]d AND indisvalid
		UNION ALL SELECT 'fires', tgname::text FROM pg_catalog.pg_trigger JOIN pg_catalog.pg_class c ON c.oid = tgrelid
			WHERE tgrelid = %[1]d AND NOT tgisinternal AND tgenabled IN ('O', 'A')
			AND tgtype::int & CASE WHEN relispartition THEN 28 ELSE 16 END <> 0
		UNION ALL SELECT 'fires', rulename::text FROM pg_catalog.pg_rewrite WHERE ev_class = %[1]d AND ev_type = '2'`,
		e.Relations[t.Name].OID))
}

// Rewrite implements engine.Rewriter. It gives up on a lock before the server would look for a deadlock,
// and fails where row security would hide a row.
func (e *Engine) Rewrite(ctx context.Context, f func(*sql.Tx) error) error {
	return e.s.Transact(ctx, func(tx *sql.Tx) error {
		err := engine.Exec(ctx, tx, "SET TRANSACTION ISOLATION LEVEL READ COMMITTED",
			"SET LOCAL lock_timeout = 500", "SET LOCAL row_security = off")
		if err != nil {
			return err
		}
		return f(tx)
	})
}

// Update implements engine.Rewriter. Foreign keys act at the end of a statement, so all updates go into one.
// The locks come first, so that the statement sees every child that was added before they were granted.
func (e *Engine) Update(ctx context.Context, tx *sql.Tx, updates []engine.Update) error {
	var statements, parts []string
	for i, u := range updates {
		table := e.Quote(u.Table.Name)
		if !u.Table.Partitioned { // tables that inherit from it have updates of their own
			table = "ONLY " + table
		}
		statements = append(statements, "SELECT FROM "+table+" WHERE "+u.Where+" FOR UPDATE")
		parts = append(parts, fmt.Sprintf("gormflake_%d AS (%s)", i, u.SQL(table)))
	}
	return engine.Exec(ctx, tx, append(statements, "WITH "+strings.Join(parts, ", ")+" SELECT")...)
}
