package online

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
	"github.com/gormflake/gormflake/migrate/internal/mysql/lock"
	shared "github.com/gormflake/gormflake/migrate/internal/online"
)

// logEntry is a row of the log without its id.
type logEntry struct {
	scope  int
	values string
}

// replayBatch is how many entries one batch takes.
const replayBatch = 1000

// Replay implements shared.Shadows.
func (w *widening) Replay(ctx context.Context) (shared.Replayed, error) {
	var taken, logged int64
	err := w.atomically(ctx, func() (err error) {
		taken, logged, err = w.replay(ctx)
		if err == nil {
			err = w.noteReplay(ctx, taken)
		}
		return err
	})
	switch {
	case taken == replayBatch:
		return shared.Full, err
	case taken < replayBatch/10 && logged == 0:
		return shared.Few, err
	}
	return shared.Some, err
}

// Backlog implements shared.Shadows. The count stops where it would begin to cost time.
func (w *widening) Backlog(ctx context.Context) (entries int64, err error) {
	counts := ddl.Join(w.logs(), " + ", func(log string) string { return "(" + countUpTo(log, 2000000) + ")" })
	err = w.Conn.QueryRowContext(ctx, "SELECT "+counts).Scan(&entries)
	return entries, err
}

// atomically runs f in a transaction that, unlike one from BEGIN, keeps table locks.
func (w *widening) atomically(ctx context.Context, f func() error) error {
	err := w.ExecTransient(ctx, "SET autocommit = 0")
	if err == nil {
		err = f()
	}
	if err == nil {
		return w.ExecTransient(ctx, "SET autocommit = 1") // which commits
	}
	rollbackErr := w.ExecTransient(ctx, "ROLLBACK AND NO CHAIN NO RELEASE", "SET autocommit = 1")
	if rollbackErr != nil {
		w.Close() // or a later statement could commit the half that was done
	}
	return err
}

// replay takes a batch of entries off the log, and reports how many new ones it logged. It needs a transaction.
func (w *widening) replay(ctx context.Context) (taken, logged int64, err error) {
	if err := w.moveSideLog(ctx); err != nil {
		return 0, 0, err
	}
	var id string
	var entry logEntry
	var null bool
	var ids []string
	log, entries := quote(w.log()), map[logEntry]bool{}
	query := fmt.Sprintf("SELECT id, scope, COALESCE(entry, ''), entry IS NULL FROM %s ORDER BY id LIMIT %d",
		log, replayBatch)
	err = engine.Query(ctx, w.Conn, query, []any{&id, &entry.scope, &entry.values, &null}, func() {
		ids = append(ids, id)
		if !null {
			entries[entry] = true
		}
	})
	if err != nil || len(ids) == 0 {
		return 0, 0, err
	}
	keys := map[int][]key{}
	for entry := range entries {
		if entry.scope < 0 || entry.scope >= len(w.Scopes) {
			return 0, 0, fmt.Errorf("%s is damaged: %w", w.log(), shared.ErrStartOver)
		}
		k, err := w.Scopes[entry.scope].parse(entry.values)
		if err != nil {
			return 0, 0, err
		}
		keys[entry.scope] = append(keys[entry.scope], k)
	}
	for _, i := range slices.Sorted(maps.Keys(keys)) {
		apply := w.logRowsOfBoth
		if i < len(w.Tables) { // the scope is a primary key
			apply = w.recopy
		}
		n, err := apply(ctx, w.Scopes[i].Table, w.Scopes[i].among(keys[i]))
		if err != nil {
			return 0, 0, err
		}
		logged += n
	}
	_, err = w.write(ctx, "DELETE "+log+fromEntries(log, ids))
	return int64(len(ids)), logged, err
}

// fromEntries names the index, without which a scan would wait for the entries that are not committed yet.
func fromEntries(log string, ids []string) string {
	return " FROM " + log + " FORCE INDEX (PRIMARY) WHERE id IN (" + strings.Join(ids, ", ") + ")"
}

// logRowsOfBoth logs the primary keys of the rows that meet a condition, in a table or its shadow.
func (w *widening) logRowsOfBoth(ctx context.Context, table int, where string) (int64, error) {
	stale, err := w.logRows(ctx, table, quote(w.Tables[table].Shadow), where)
	if err != nil {
		return 0, err
	}
	fresh, err := w.logRows(ctx, table, quote(w.Tables[table].Name), where)
	return stale + fresh, err
}

// logRows logs the primary keys of some rows. Under the swap's lock it backs off from a large number.
func (w *widening) logRows(ctx context.Context, table int, from, where string) (int64, error) {
	statement := fmt.Sprintf("INSERT INTO %s SELECT UUID_SHORT(), %d, %s FROM %s WHERE %s",
		quote(w.log()), table, entryOf("", w.Scopes[table].names()), from, where)
	if !w.HoldsTables() {
		return w.write(ctx, statement)
	}
	n, err := w.write(ctx, fmt.Sprint(statement, " LIMIT ", replayBatch))
	if n == replayBatch {
		return 0, lock.ErrBackedOff
	}
	return n, err
}

// recopy makes some rows of a shadow equal to the table's, and reports how many entries it logged.
func (w *widening) recopy(ctx context.Context, table int, where string) (int64, error) {
	before, err := w.chainedEntries(ctx, table, where)
	if err != nil {
		return 0, err
	}
	if _, err := w.write(ctx, "DELETE FROM "+quote(w.Tables[table].Shadow)+" WHERE "+where); err != nil {
		return 0, err
	}
	_, logged, err := w.copyRows(ctx, table, where)
	if err != nil {
		return 0, err
	}
	after, err := w.chainedEntries(ctx, table, where)
	if err != nil {
		return 0, err
	}
	// Values that appear count too: after a kill during the swap, the server's own
	// cascades can have run through stale rows of the shadows.
	var rows []string
	for _, entry := range slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after)) {
		if before[entry] != after[entry] {
			rows = append(rows, fmt.Sprintf("(UUID_SHORT(), %d, %s)", entry.scope, ddl.Literal(entry.values)))
		}
	}
	if len(rows) > 0 {
		if _, err := w.write(ctx, "INSERT INTO "+quote(w.log())+" VALUES "+strings.Join(rows, ", ")); err != nil {
			return 0, err
		}
	}
	var waiting int64
	if !w.HoldsTables() { // under the lock, no cascade can come before the log is empty
		waiting, err = w.logRowsWithoutParent(ctx, table, where)
	}
	return logged + int64(len(rows)) + waiting, err
}

// write runs a statement, after a checkpoint, and returns how many rows it changed.
func (w *widening) write(ctx context.Context, statement string) (int64, error) {
	if err := engine.Checkpoint(ctx, statement); err != nil {
		return 0, err
	}
	result, err := w.Conn.ExecContext(ctx, statement)
	if err != nil {
		return 0, fmt.Errorf("%w (in: %s)", err, engine.Abridge(statement))
	}
	return result.RowsAffected()
}
