package dialect

import (
	"context"
	"fmt"
	"strings"
)

// NewTable is a table of gormflake's that is about to be created, unless it exists.
type NewTable struct {
	// Schema is empty for the connection's own.
	Schema, Name string
	// Definition is what follows the name in CREATE TABLE.
	Definition string
	// Later means that the table is not needed yet. A refusal lists it too, to save a second one.
	Later bool
	// OnSubscribers is what else to do there, if anything.
	OnSubscribers string
}

// Create returns the statement that creates the table.
func (t NewTable) Create(e Engine) string {
	return "CREATE TABLE IF NOT EXISTS " + e.Quote(t.Schema, t.Name) + " " + t.Definition
}

// CheckCreate refuses to create tables that a PostgreSQL publication would take in by itself. A subscriber stops
// at the first row of a table that it lacks, and only an unlogged table, which a crash empties, would stay out.
// Tables that exist are the user's word that the subscribers have them. db must not be a transaction.
func (e Engine) CheckCreate(ctx context.Context, db Querier, tables ...NewTable) error {
	if e != Postgres {
		return nil
	}
	var first, statements string
	var notes []string
	for _, t := range tables {
		publications, err := wouldPublish(ctx, db, &t)
		if err != nil {
			return fmt.Errorf("cannot read the publications: %w", err)
		}
		if publications == "" {
			continue
		}
		statements += "\n  " + t.Create(e) + ";"
		if t.OnSubscribers != "" {
			notes = append(notes, "\n"+t.OnSubscribers)
		}
		if first == "" && !t.Later {
			first = t.Name + " would join the publication " + publications
		}
	}
	if first == "" {
		return nil
	}
	return fmt.Errorf("the new table %s, and stop each subscriber that lacks it. "+
		"Run this on every subscriber, and after that in this database, as this user:%s%s\n"+
		"Then run ALTER SUBSCRIPTION ... REFRESH PUBLICATION on the subscribers, and try again",
		first, statements, strings.Join(notes, ""))
}

// wouldPublish fills in the table's schema, and names the publications that it would join if it is missing.
// Without a slot there is no subscriber, unless one reads from a standby, which has a physical slot here.
func wouldPublish(ctx context.Context, db Querier, t *NewTable) (publications string, err error) {
	const query = `SELECT n.nspname, COALESCE((SELECT string_agg(pubname::text, ', ' ORDER BY pubname)
		FROM pg_catalog.pg_publication p WHERE (puballtables%s)
			AND NOT EXISTS (SELECT FROM pg_catalog.pg_class WHERE relnamespace = n.oid AND relname = $2)
			AND current_setting('wal_level') = 'logical' AND EXISTS (SELECT FROM pg_catalog.pg_replication_slots
				WHERE database = current_database() AND plugin = 'pgoutput' OR slot_type = 'physical')), '')
		FROM pg_catalog.pg_namespace n WHERE n.nspname = COALESCE(NULLIF($1, ''), current_schema())`
	var version int
	if err := db.QueryRowContext(ctx, "SELECT current_setting('server_version_num')::int").Scan(&version); err != nil {
		return "", err
	}
	bySchema := ""
	switch {
	case version < 100000:
		return "", nil
	case version >= 150000:
		bySchema = " OR p.oid IN (SELECT pnpubid FROM pg_catalog.pg_publication_namespace WHERE pnnspid = n.oid)"
	}
	err = db.QueryRowContext(ctx, fmt.Sprintf(query, bySchema), t.Schema, t.Name).Scan(&t.Schema, &publications)
	return publications, err
}
