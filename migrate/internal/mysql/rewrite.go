package mysql

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// Traits implements engine.Rewriter. The server hides triggers from a user who may not create them.
func (e *Engine) Traits(ctx context.Context, t *schema.Table) (engine.Traits, error) {
	if e.primaries {
		return nil, errClusterRekey
	}
	missing, err := e.lacks(ctx, []schema.Name{t.Name}, "SELECT", "UPDATE", "TRIGGER")
	if err != nil {
		return nil, err
	}
	if len(missing) > 0 {
		return nil, fmt.Errorf("this user lacks %s, to update %s and to see its triggers: "+
			"grant that, or connect as another user", engine.List(missing), t.Name)
	}
	database, table := ddl.Literal(cmp.Or(t.Name.Schema, e.Database)), ddl.Literal(t.Name.Table)
	where := " WHERE table_schema = " + database + " AND table_name = " + table
	return engine.ReadTraits(ctx, e.Conn,
		"SELECT 'indexed', column_name FROM information_schema.statistics"+where+
			" AND seq_in_index = 1 AND column_name IS NOT NULL",
		"SELECT 'stamped', column_name FROM information_schema.columns"+where+" AND LOWER(extra) LIKE '%on update%'",
		"SELECT 'versioned', table_name FROM information_schema.tables"+where+" AND table_type = 'SYSTEM VERSIONED'",
		"SELECT 'no transaction', engine FROM information_schema.tables"+where+
			" AND engine NOT IN (SELECT engine FROM information_schema.engines WHERE transactions = 'YES')",
		"SELECT 'fires', trigger_name FROM information_schema.triggers WHERE event_manipulation = 'UPDATE'"+
			" AND event_object_schema = "+database+" AND event_object_table = "+table)
}

// Rewrite implements engine.Rewriter. The settings end with the session's connection.
func (e *Engine) Rewrite(ctx context.Context, f func(*sql.Tx) error) error {
	err := e.ExecTransient(ctx, "SET SESSION foreign_key_checks = 0, innodb_lock_wait_timeout = 1")
	if err != nil {
		return err
	}
	return e.Transact(ctx, f)
}

// Update implements engine.Rewriter. The update of a parent waits for the sessions that are
// adding children to it, so that of the children, which reads the latest rows, finds those too.
func (e *Engine) Update(ctx context.Context, tx *sql.Tx, updates []engine.Update) error {
	for _, u := range updates {
		if err := engine.Exec(ctx, tx, u.SQL(e.Quote(u.Table.Name))); err != nil {
			return err
		}
	}
	return nil
}
