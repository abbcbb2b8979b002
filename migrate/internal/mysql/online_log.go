package mysql

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/engine"
)

// logEntry is a row of the log without its id.
type logEntry struct {
	scope  int
	values string
}

// logTrigger is a trigger that writes the log.
type logTrigger struct{ name, table, create string }

func (l *layout) createLogTriggers() []string {
	return mapped(l.logTriggers(), func(t logTrigger) string { return t.create })
}

// logTriggers returns the triggers of the shadowed tables and of the parents whose cascades reach them.
//
// Each also mentions all tables that the swap locks, in code that never runs. The server
// then locks them for a transaction at its first write, where it can back off silently.
// Taken one by one, they could end in a deadlock with the swap that the application loses.
func (l *layout) logTriggers() (all []logTrigger) {
	tables := l.locked()
	for i, table := range tables {
		var claims string
		for _, other := range tables {
			if other != table {
				claims += "DO (SELECT 1 FROM " + quote(other.Table) + " FOR UPDATE); "
			}
		}
		if claims != "" {
			claims = "IF FALSE THEN " + claims + "END IF; "
		}
		for _, event := range []string{"INSERT", "UPDATE", "DELETE"} {
			if body := l.logStatements(table.Table, event); body != "" {
				name := fmt.Sprint(l.Prefix, strings.ToLower(event), "_", i)
				all = append(all, logTrigger{name, table.Table,
					fmt.Sprintf("CREATE TRIGGER %s AFTER %s ON %s FOR EACH ROW BEGIN %s%sEND", quote(name), event, quote(table.Table), body, claims)})
			}
		}
	}
	return all
}

func (l *layout) logStatements(table, event string) string {
	var body strings.Builder
	add := func(w watch, always bool) {
		before, after := entryOf("OLD.", w.Columns), entryOf("NEW.", w.Columns)
		log := func(entry string) string {
			return fmt.Sprintf("INSERT INTO %s VALUES (UUID_SHORT(), %d, %s); ", quote(l.log()), w.Scope, entry)
		}
		changed := "IF NOT (" + before + " <=> " + after + ") THEN "
		switch {
		case event == "INSERT" && (always || w.Deep):
			body.WriteString(log(after))
		case event == "DELETE" && (always || w.OnDelete):
			body.WriteString(log(before))
		case event == "UPDATE" && always:
			body.WriteString(log(after) + changed + log(before) + "END IF; ")
		case event == "UPDATE" && (w.OnUpdate || w.Deep):
			body.WriteString(changed + log(before) + log(after) + "END IF; ")
		}
	}
	if i := l.index(table); i >= 0 {
		add(watch{Columns: l.Scopes[i].names(), Scope: i}, true)
	}
	for _, w := range l.Watches {
		if w.Table == table {
			add(w, false)
		}
	}
	return body.String()
}

const (
	// replayBatch is how many entries one round takes.
	replayBatch = 1000
	// followUps is how many short rounds catchUp spends on the entries that rounds log themselves.
	followUps = 4
)

// catchUp replays the log until only the writes of the last moment are left.
func (w *widening) catchUp(ctx context.Context) error {
	for rounds := 0; rounds < followUps; rounds++ {
		var taken, logged int64
		err := w.s.Retry(ctx, w.names(), func() error {
			return w.atomically(ctx, func() (err error) {
				taken, logged, err = w.replay(ctx)
				return err
			})
		})
		switch {
		case err != nil || taken < replayBatch/10 && logged == 0:
			return err
		case taken == replayBatch:
			rounds = 0
		}
	}
	return nil
}

// atomically runs f in a transaction that, unlike one from BEGIN, keeps table locks.
func (w *widening) atomically(ctx context.Context, f func() error) error {
	err := w.quietly(ctx, "SET autocommit = 0")
	if err == nil {
		err = f()
	}
	if err == nil {
		return w.quietly(ctx, "SET autocommit = 1") // which commits
	}
	if undone := w.quietly(ctx, "ROLLBACK AND NO CHAIN NO RELEASE", "SET autocommit = 1"); undone != nil {
		engine.Discard(w.conn) // or a later statement could commit the half that was done
	}
	return err
}

// replay takes a batch of entries off the log, and reports how many new ones it logged.
// It needs a transaction.
func (w *widening) replay(ctx context.Context) (taken, logged int64, err error) {
	var id string
	var entry logEntry
	var ids []string
	entries := map[logEntry]bool{}
	var null bool
	err = engine.Query(ctx, w.conn, fmt.Sprintf("SELECT id, scope, COALESCE(entry, ''), entry IS NULL FROM %s ORDER BY id LIMIT %d", quote(w.log()), replayBatch),
		[]any{&id, &entry.scope, &entry.values, &null}, func() {
			if ids = append(ids, id); !null {
				entries[entry] = true
			}
		})
	if err != nil || len(ids) == 0 {
		return 0, 0, err
	}
	keys := map[int][]key{}
	for entry := range entries {
		if entry.scope < 0 || entry.scope >= len(w.Scopes) {
			return 0, 0, fmt.Errorf("%s is damaged: %w", w.log(), errStartOver)
		}
		k, err := w.Scopes[entry.scope].parse(entry.values)
		if err != nil {
			return 0, 0, err
		}
		keys[entry.scope] = append(keys[entry.scope], k)
	}
	for _, i := range slices.Sorted(maps.Keys(keys)) {
		apply := w.expand
		if i < len(w.Tables) {
			apply = w.recopy
		}
		n, err := apply(ctx, w.Scopes[i].Table, w.Scopes[i].among(keys[i]))
		if logged += n; err != nil {
			return 0, 0, err
		}
	}
	// A scan would wait for the entries that are not committed yet.
	_, err = w.write(ctx, fmt.Sprintf("DELETE %s FROM %[1]s FORCE INDEX (PRIMARY) WHERE id IN (%s)", quote(w.log()), strings.Join(ids, ", ")))
	return int64(len(ids)), logged, err
}

// expand logs the primary keys of the rows that meet a condition, in a table or its shadow.
func (w *widening) expand(ctx context.Context, table int, where string) (int64, error) {
	stale, err := w.logRows(ctx, table, quote(w.Tables[table].Shadow), where)
	if err != nil {
		return 0, err
	}
	fresh, err := w.logRows(ctx, table, quote(w.Tables[table].Name), where)
	return stale + fresh, err
}

// logRows logs the primary keys of some rows. Under the swap's lock it gives up on a large number.
func (w *widening) logRows(ctx context.Context, table int, from, where string) (int64, error) {
	statement := fmt.Sprintf("INSERT INTO %s SELECT UUID_SHORT(), %d, %s FROM %s WHERE %s", quote(w.log()), table, entryOf("", w.Scopes[table].names()), from, where)
	if !w.frozen {
		return w.write(ctx, statement)
	}
	n, err := w.write(ctx, fmt.Sprint(statement, " LIMIT ", replayBatch))
	if n == replayBatch {
		return 0, errGaveWay
	}
	return n, err
}

// recopy makes some rows of a shadow equal to the table's, and reports how many entries it logged.
func (w *widening) recopy(ctx context.Context, table int, where string) (int64, error) {
	t := w.Tables[table]
	before, err := w.passedOn(ctx, table, where)
	if err != nil {
		return 0, err
	}
	if _, err := w.write(ctx, "DELETE FROM "+quote(t.Shadow)+" WHERE "+where); err != nil {
		return 0, err
	}
	_, logged, err := w.fill(ctx, table, where)
	if err != nil {
		return 0, err
	}
	after, err := w.passedOn(ctx, table, where)
	if err != nil {
		return 0, err
	}
	// Values that appear count too: after a kill during the swap, the server's own
	// cascades can have run through stale rows of the shadows.
	var rows []string
	for _, entry := range slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after)) {
		if before[entry] != after[entry] {
			rows = append(rows, fmt.Sprintf("(UUID_SHORT(), %d, %s)", entry.scope, literal(entry.values)))
		}
	}
	if len(rows) > 0 {
		if _, err := w.write(ctx, "INSERT INTO "+quote(w.log())+" VALUES "+strings.Join(rows, ", ")); err != nil {
			return 0, err
		}
	}
	if logged += int64(len(rows)); w.frozen { // no cascade comes before the log is empty
		return logged, nil
	}
	loose, err := w.anchorRows(ctx, table, where)
	return logged + loose, err
}

var duplicateKey = regexp.MustCompile(`\bError 1062\b`)

// fill copies the rows that meet a condition, none of which the shadow has. One whose unique
// value a stale row still holds goes to the log, where that row's entry is waiting too.
func (w *widening) fill(ctx context.Context, table int, where string) (rows, logged int64, err error) {
	t := w.Tables[table]
	columns, name, shadow := joined(t.Columns, ", ", quote), quote(t.Name), quote(t.Shadow)
	statement := fmt.Sprintf("INSERT INTO %s (%s) SELECT %[2]s FROM %s FORCE INDEX (PRIMARY) WHERE %s", shadow, columns, name, where)
	if rows, err = w.write(ctx, statement); err == nil || !duplicateKey.MatchString(err.Error()) {
		return rows, 0, err
	}
	if rows, err = w.write(ctx, fmt.Sprintf("%s ON DUPLICATE KEY UPDATE %s.%s = %[2]s.%[3]s", statement, shadow, quote(t.Columns[0]))); err != nil {
		return 0, 0, err
	}
	primary := w.Scopes[table].names()
	logged, err = w.logRows(ctx, table, name, fmt.Sprintf("%s AND NOT EXISTS (SELECT 1 FROM %s WHERE %s)", where, shadow, equal(shadow, primary, name, primary)))
	return rows, logged, err
}

// write runs a statement, after a checkpoint, and returns how many rows it changed.
func (w *widening) write(ctx context.Context, statement string) (int64, error) {
	if err := engine.Checkpoint(ctx, statement); err != nil {
		return 0, err
	}
	result, err := w.conn.ExecContext(ctx, statement)
	if err != nil {
		return 0, fmt.Errorf("%w (in: %s)", err, engine.Abridge(statement))
	}
	return result.RowsAffected()
}
