package online

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/gormflake/gormflake/internal/dialect"
	shared "github.com/gormflake/gormflake/migrate/internal/online"
)

const (
	// fewEntries are replayed in a few milliseconds.
	fullBatch, fewEntries = 10_000, 100
	// byIndex keeps a replay from reading a whole table, whose statistics may be missing or old.
	byIndex = "SET LOCAL enable_seqscan = off; SET LOCAL jit = off"
	// wholeLog is a condition that leads past the dead entries, through the log's index.
	wholeLog = "writer >= '0'"
)

// triggerFunction runs as the migrating user, so that writers need no privilege on the log or the shadow.
func triggerFunction(name, settings, body string) []string {
	return []string{
		"CREATE FUNCTION " + name + "() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER " +
			"SET search_path = pg_catalog, pg_temp" + settings + " AS " + literal(body),
		"REVOKE ALL ON FUNCTION " + name + "() FROM PUBLIC",
	}
}

// triggerSQL begins the log. The trigger does nothing on a table restored from a dump, or without its log.
func (t *shadowed) triggerSQL() []string {
	body := fmt.Sprintf(`BEGIN
  IF TG_RELID <> %d OR to_regclass(%s) IS NULL THEN RETURN NULL;
  ELSIF TG_OP = 'INSERT' THEN INSERT INTO %[3]s (came) VALUES (NEW.ctid);
  ELSIF TG_OP = 'DELETE' THEN INSERT INTO %[3]s (gone) VALUES (OLD.ctid);
  ELSE INSERT INTO %[3]s (gone, came) VALUES (OLD.ctid, NEW.ctid);
  END IF;
  RETURN NULL;
END`, t.OID, literal(t.log), t.log)
	return append(triggerFunction(t.log, "", body),
		"CREATE TRIGGER "+t.own("log")+" AFTER INSERT OR UPDATE OR DELETE ON "+t.sql+
			" FOR EACH ROW EXECUTE FUNCTION "+t.log+"()",
		"ALTER TABLE "+t.sql+" ENABLE ALWAYS TRIGGER "+t.own("log")) // whatever the session_replication_role
}

// replaySQL starts a statement that takes entries off the log and copies their rows again, in one snapshot.
// Counting the removed rows puts their removal first, which the unique indexes need.
func (t *shadowed) replaySQL(entries string) string {
	const places = "ANY (ARRAY(SELECT unnest(ARRAY[gone, came]) FROM gormflake_taken))"
	return fmt.Sprintf(`WITH gormflake_taken AS (DELETE FROM %s WHERE %s RETURNING gone, came),
  gormflake_removed AS (DELETE FROM %s WHERE %s = %s RETURNING %[4]s),
  gormflake_added AS (%[6]s) `, t.log, entries, t.shadow, place, places,
		t.insertSQL(t.shadow, "ctid = "+places+" AND (SELECT count(*) FROM gormflake_removed) >= 0"))
}

// Replay implements shared.Shadows.
func (w *widening) Replay(ctx context.Context) (shared.Replayed, error) {
	outcome := shared.Few
	for _, t := range w.tables {
		if err := w.takeBack(ctx, t); err != nil {
			return outcome, err
		}
		oldest := fmt.Sprintf("ctid = ANY (ARRAY(SELECT ctid FROM %s ORDER BY writer LIMIT %d))", t.log, fullBatch)
		entries, err := w.replay(ctx, t, oldest)
		if dialect.Is(err, dialect.DuplicateKey, dialect.ExclusionViolation) {
			// The row in the way is removed by a later entry. Only the whole log is sure to fit.
			entries, err = w.replay(ctx, t, wholeLog)
		}
		switch {
		case err != nil:
			return outcome, err
		case entries >= fullBatch:
			outcome = shared.Full
		case entries > fewEntries:
			outcome = max(outcome, shared.Some)
		}
	}
	return outcome, nil
}

func (w *widening) replay(ctx context.Context, t *shadowed, entries string) (count int64, err error) {
	err = w.working(ctx, byIndex, func(tx *sql.Tx) error {
		return tx.QueryRowContext(ctx, t.replaySQL(entries)+"SELECT count(*) FROM gormflake_taken").Scan(&count)
	})
	return count, err
}

// vacuumSQL never takes the lock that would hold up writers. FREEZE makes it wait for a page that is in use.
func (t *shadowed) vacuumSQL() string {
	return "VACUUM (FREEZE, TRUNCATE false, INDEX_CLEANUP true) " + t.log
}

// Backlog implements shared.Shadows.
func (w *widening) Backlog(ctx context.Context) (entries int64, err error) {
	query := "SELECT 0"
	for _, t := range w.tables {
		query += " + (SELECT count(*) FROM " + t.log + ")"
	}
	err = w.looking(ctx, func(tx *sql.Tx) error { return tx.QueryRowContext(ctx, query).Scan(&entries) })
	return entries, err
}
