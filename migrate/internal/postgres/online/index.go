package online

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"time"

	"github.com/gormflake/gormflake/migrate/internal/engine"
)

// shadowIndex is an index on the shadows.
type shadowIndex struct {
	table *shadowed
	// original is the index that it replaces, if any.
	original *surveyedIndex
	// name follows from the definition, so it differs once the original has changed.
	name, create string
}

// shadowIndexes returns them in the order of their originals, but the unique
// ones last, because those can disturb an upsert.
func (w *widening) shadowIndexes(s *survey) (indexes []shadowIndex) {
	for _, unique := range []bool{false, true} {
		for _, t := range w.tables {
			renames := map[string]string{}
			for _, sh := range t.shadows {
				renames[s.column(sh).Spelling] = quote(sh.name)
			}
			for _, index := range s.Indexes {
				if index.Table == t.oid && index.Unique == unique {
					definition := indexOn(index.Definition, renames, index.Tablespace)
					indexes = append(indexes, newShadowIndex(t, &index, unique, definition))
				}
			}
		}
	}
	if len(indexes) == 0 {
		// Building an index waits for every snapshot from before the copy, in which the shadows are empty.
		t := w.tables[0]
		indexes = []shadowIndex{newShadowIndex(t, nil, false, "("+quote(t.shadows[0].name)+") WHERE false")}
	}
	return indexes
}

func newShadowIndex(t *shadowed, original *surveyedIndex, unique bool, definition string) shadowIndex {
	kind, parts := "INDEX", []string{t.shortHash(), definition}
	if unique {
		kind = "UNIQUE INDEX"
	}
	if original != nil {
		parts = append(parts, kind, original.Name)
	}
	name := "gormflake_twin_" + shortHash(parts...)
	create := "CREATE " + kind + " CONCURRENTLY " + name + " ON " + t.sql + " " + definition
	return shadowIndex{t, original, name, create}
}

// shadowIndexSQL builds the indexes that are missing, or that a build which was cut off has left invalid.
func (w *widening) shadowIndexSQL(s *survey) (statements []string) {
	for _, index := range w.shadowIndexes(s) {
		if hasValid(s.ShadowIndexes, index.name) {
			continue
		}
		if slices.ContainsFunc(s.ShadowIndexes, func(p tablePart) bool { return p.Name == index.name }) {
			statements = append(statements, "DROP INDEX CONCURRENTLY "+w.quoteBeside(index.table.Name, index.name))
		}
		statements = append(statements, index.create)
	}
	return statements
}

// planIndexes also gathers statistics, which the shadows take with them through the swap.
func (w *widening) planIndexes(s *survey) []engine.Step {
	names := w.group.Names()
	return []engine.Step{{
		Summary: "Build the indexes and query statistics of the shadow columns", Locks: "nothing",
		SQL: append(w.shadowIndexSQL(s), "ANALYZE "+w.QuoteAll(names)),
		Run: func(ctx context.Context) error {
			if err := w.s.Retry(ctx, names, func() error { return w.buildIndexes(ctx) }); err != nil {
				return err
			}
			return w.analyze(ctx)
		},
	}}
}

func (w *widening) buildIndexes(ctx context.Context) error {
	var statements []string
	// The server goes on with the build of a process that was killed, and the lock waits for that.
	err := w.withoutDDL(ctx, w.group.Names(), func(tx *sql.Tx) error {
		s, err := w.resurvey(ctx, tx, w.Graph)
		if err == nil {
			statements = w.shadowIndexSQL(s)
		}
		return err
	})
	for i := 0; err == nil && i < len(statements); i++ {
		err = w.concurrently(ctx, statements[i])
	}
	return err
}

// concurrently runs a statement that waits for older transactions, also for those
// on other tables. Nobody queues behind it, and a lock timeout would throw the
// build away, so it gives up only when the same ones have kept it for LockWait.
func (w *widening) concurrently(ctx context.Context, statement string) error {
	const poll = 100 * time.Millisecond
	running, cancel := context.WithCancel(ctx)
	defer cancel()
	result := make(chan error, 1)
	if err := engine.Checkpoint(ctx, statement); err != nil {
		return err
	}
	go func() {
		_, err := w.Conn.ExecContext(running, statement)
		result <- err
	}()
	wait := w.s.Outlast()
	for pause := poll; ; pause = min(2*pause, time.Second) {
		select {
		case err := <-result:
			if err != nil {
				return fmt.Errorf("%w (in: %s)", err, engine.Abridge(statement))
			}
			return nil
		case <-time.After(pause):
		}
		if err := wait(w.blockersOf(ctx, statement)); err != nil {
			cancel()
			<-result
			return err
		}
	}
}

// blockersOf finds the statement by its text, since a pooler hides which process runs it.
// It ignores an error, so that the build goes on.
func (w *widening) blockersOf(ctx context.Context, statement string) []string {
	ctx, cancel := context.WithTimeout(ctx, time.Second) // the pool may have no connection to spare
	defer cancel()
	found, _ := engine.Strings(ctx, w.s.Pool,
		`SELECT COALESCE('process ' || b.pid || ' of ' || COALESCE(b.usename, 'the server')
				|| COALESCE(' (since ' || date_trunc('second', b.xact_start) || ')', ''),
					'a prepared transaction (see pg_prepared_xacts)')
			FROM pg_catalog.pg_stat_activity a CROSS JOIN unnest(pg_blocking_pids(a.pid)) p (pid)
				LEFT JOIN pg_catalog.pg_stat_activity b ON b.pid = p.pid
			WHERE a.datname = current_database() AND a.wait_event_type = 'Lock'
				AND starts_with($1, a.query) ORDER BY 1`, statement)
	return found
}
