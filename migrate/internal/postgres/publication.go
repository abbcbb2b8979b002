package postgres

import (
	"context"
	"fmt"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/postgres/pgcatalog"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// checkFencesTable refuses to create that table where it would stop a subscriber. Its rows name tables
// and sequences, and a subscriber stops as well at a regclass that it cannot find.
func (e *Engine) checkFencesTable(ctx context.Context) error {
	return dialect.Postgres.CheckCreate(ctx, e.s.Pool, dialect.NewTable{
		Schema: e.Schema, Name: pgcatalog.FencesTable, Definition: pgcatalog.FencesColumns,
		OnSubscribers: "Only on the subscribers, unless they subscribe with binary = true, also run: ALTER TABLE " +
			e.own(pgcatalog.FencesTable) + " ALTER relation TYPE text, ALTER sequence TYPE text;",
	})
}

// checkReplicaIdentity refuses a table of which the server would refuse every update, or those of a partition.
func (e *Engine) checkReplicaIdentity(ctx context.Context, t *schema.Table) error {
	lacking, err := engine.Strings(ctx, e.Conn, fmt.Sprintf(`SELECT c.oid::regclass::text FROM pg_catalog.pg_class c
		WHERE c.oid IN (SELECT relid::oid FROM pg_partition_tree(%[1]d::oid) UNION SELECT %[1]d::oid)
			AND relkind = 'r' AND relreplident <> 'f'
			AND NOT EXISTS (SELECT FROM pg_catalog.pg_index WHERE indrelid = c.oid AND indimmediate
				AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END)
			AND EXISTS (SELECT FROM pg_catalog.pg_publication_tables JOIN pg_catalog.pg_publication USING (pubname)
				JOIN pg_catalog.pg_namespace n ON nspname = schemaname
				JOIN pg_catalog.pg_class listed ON listed.relnamespace = n.oid AND listed.relname = tablename
				WHERE pubupdate
					AND listed.oid IN (SELECT relid::oid FROM pg_partition_ancestors(c.oid) UNION SELECT c.oid))
		ORDER BY 1`, e.Relations[t.Name].OID))
	if len(lacking) > 0 {
		return fmt.Errorf("%s is published without a replica identity, so the server refuses to update it: "+
			"give it a primary key, or run ALTER TABLE %[1]s REPLICA IDENTITY FULL", lacking[0])
	}
	return err
}
