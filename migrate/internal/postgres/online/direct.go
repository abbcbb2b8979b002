package online

// A transaction keeps its snapshot through the swap, and reads the shadow with it. It would miss, without
// an error, each write that it sees as committed but that was replayed later. So for the last stretch
// the writers replay their own entries as they commit, and the swap waits for the snapshots from before that.

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gormflake/gormflake/internal/await"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// directSQL replays the rest of the log and hands the work over to the writers, in the transaction xid.
//
// A writer whose replay fails leaves its entries in the log, where the swap finds them. But one whose snapshot
// is too old to see the last replay has to try again: under steady writes there is one at every handover.
func (w *widening) directSQL(t *shadowed, xid string) []string {
	replay := t.replaySQL("writer = pg_current_xact_id()")
	for _, x := range t.Indexes {
		if x.Timing != "" { // a check at the commit would come after the handler, and fail the writer
			replay = "SET CONSTRAINTS " + w.Quote(t.beside(x.shadowName(t))) + " IMMEDIATE; " + replay
		}
	}
	body := fmt.Sprintf(`#variable_conflict use_column
DECLARE gormflake_missed boolean;
BEGIN
  IF current_setting('gormflake.behind', true) = 'on' OR NOT EXISTS (SELECT FROM %s WHERE ctid = NEW.ctid) THEN
    RETURN NULL;
  END IF;
  BEGIN
    %sSELECT EXISTS (SELECT gone FROM gormflake_taken WHERE gone IS NOT NULL
      EXCEPT SELECT came FROM gormflake_taken EXCEPT TABLE gormflake_removed) INTO gormflake_missed;
    IF gormflake_missed THEN RAISE no_data_found; END IF;
  EXCEPTION WHEN OTHERS THEN
    IF %[3]s < pg_current_xact_id() AND NOT pg_visible_in_snapshot(%[3]s, pg_current_snapshot()) THEN
      RAISE serialization_failure USING MESSAGE = 'could not serialize access due to an online migration';
    END IF;
    PERFORM set_config('gormflake.behind', 'on', true);
  END;
  RETURN NULL;
END`, t.log, replay, literal(xid)+"::xid8")
	return slices.Concat([]string{byIndex, t.replaySQL(wholeLog) + "SELECT"},
		triggerFunction(t.replayer, " SET enable_seqscan = off SET jit = off SET row_security = off", body),
		[]string{
			"CREATE CONSTRAINT TRIGGER gormflake_replay AFTER INSERT ON " + t.log +
				" INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION " + t.replayer + "()",
			"ALTER TABLE " + t.log + " ENABLE ALWAYS TRIGGER gormflake_replay",
		})
}

// lockingLog runs statements while no open transaction has an entry in a table's log. It holds up only writers.
func (w *widening) lockingLog(ctx context.Context, t *shadowed, statements func(*sql.Tx) ([]string, error)) error {
	log, tries := t.beside(t.own("log")), w.newLockTries()
	return w.withoutDDL(ctx, []schema.Name{t.name, log}, func(tx *sql.Tx) error {
		var oid int64
		if err := tx.QueryRowContext(ctx, "SELECT $1::text::regclass::oid::int8", t.log).Scan(&oid); err != nil {
			return err
		}
		tries.others = []lock{{OID: oid, Statement: "LOCK TABLE " + t.log + " IN SHARE ROW EXCLUSIVE MODE"}}
		if t.Direct { // dropping a trigger takes more than creating one
			tries.others = []lock{w.lockOf(oid, log)}
		}
		all, err := statements(tx)
		if err != nil {
			return err
		}
		return tries.runLocked(ctx, tx, all)
	})
}

// handOver has the writers replay their own entries from now on, and returns the transaction that did it.
func (w *widening) handOver(ctx context.Context, t *shadowed) (xid string, err error) {
	err = w.lockingLog(ctx, t, func(tx *sql.Tx) ([]string, error) {
		if err := tx.QueryRowContext(ctx, "SELECT pg_current_xact_id()::text").Scan(&xid); err != nil {
			return nil, err
		}
		// The log grows while the lock is waited for, and must be short when that is granted.
		_, err := tx.ExecContext(ctx, byIndex+"; "+t.replaySQL(wholeLog)+"SELECT")
		return w.directSQL(t, xid), err
	})
	t.Direct = err == nil
	return xid, err
}

// takeBack ends the writers' replay, since theirs and the migration's would undo each other.
func (w *widening) takeBack(ctx context.Context, t *shadowed) error {
	if !t.Direct {
		return nil
	}
	err := w.lockingLog(ctx, t, func(*sql.Tx) ([]string, error) {
		return []string{"DROP FUNCTION " + t.replayer + "() CASCADE"}, nil
	})
	t.Direct = err != nil
	return err
}

// olderSnapshots lists who may have a snapshot that does not see the transaction $1, here or on a standby.
// A vacuum reads no table but its own. Where a standby may not tell of its snapshots, the list is strict:
// it has all that would keep a vacuum from removing what $1 has deleted.
const olderSnapshots = `SELECT concat(pid, ' ', (SELECT min(virtualtransaction) FROM pg_catalog.pg_locks l
			WHERE l.pid = a.pid AND locktype = 'virtualxid')),
		'process ' || pid || ' of ' || usename || COALESCE(' (since ' || date_trunc('second', xact_start) || ')', ''),
		blind
	FROM pg_catalog.pg_stat_activity a,
		(SELECT EXISTS (SELECT FROM pg_catalog.pg_stat_replication WHERE backend_xmin IS NULL)) s (blind)
	WHERE usename IS NOT NULL AND pid <> pg_backend_pid()
		AND pid NOT IN (SELECT pid FROM pg_catalog.pg_stat_progress_vacuum)
		AND (COALESCE(datname = current_database(), true) AND age(backend_xmin) >= age($1::text::xid8::xid)
			OR blind AND age(backend_xid) >= age($1::text::xid8::xid))
	UNION ALL SELECT slot_name, 'the standby on the slot ' || slot_name, true FROM pg_catalog.pg_replication_slots
		WHERE slot_type = 'physical' AND age(xmin) >= age($1::text::xid8::xid)`

// outlastSnapshots waits for the end of the snapshots that are older than a transaction's commit.
func (w *widening) outlastSnapshots(ctx context.Context, xid string) error {
	var left map[string]string
	wait := w.s.Outlast()
	for pause := time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		var key, holder string
		var strict bool
		now := map[string]string{}
		err := engine.Query(ctx, w.Conn, olderSnapshots, []any{&key, &holder, &strict}, func() {
			// A later transaction can have as low an xmin, while any older writer is at work.
			if strict || left == nil || left[key] != "" {
				now[key] = holder
			}
		}, xid)
		if err != nil || len(now) == 0 {
			return err
		}
		left = now
		if err := wait(slices.Sorted(maps.Values(left))); err != nil {
			return err
		}
		if err := await.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}
