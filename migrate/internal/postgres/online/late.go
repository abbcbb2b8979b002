package online

// Some keys and indexes can be neither built on a shadow nor added in a moment.
// The swap records them in the journal, and the last step adds them.

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/sqlscan"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/postgres/pgcatalog"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// lateKey is a foreign key of a partitioned table, which cannot be NOT VALID. The swap gives each
// partition the key instead. Once those are valid, the table's own adopts them and reads no row.
type lateKey struct {
	pgcatalog.ConstraintName
	Parent string   `json:"parent"`
	SQL    []string `json:"sql"`
}

// lateKeys lists a partition before the table that it is part of.
func (w *widening) lateKeys(s *survey) (keys []lateKey) {
	deepestFirst := func(a, b constraint) int { return b.Depth - a.Depth }
	for _, c := range slices.SortedStableFunc(slices.Values(s.Constraints), deepestFirst) {
		if name := w.constraintName(c); c.Depth > 0 {
			add := "ALTER TABLE " + w.Quote(name.Name) + " ADD CONSTRAINT " + quote(c.Name) + " " + c.Definition
			keys = append(keys, lateKey{name, c.Parent, append([]string{add}, c.RestoreSQL...)})
		}
	}
	return keys
}

func (w *widening) addKey(ctx context.Context, k lateKey) error {
	tries := w.newLockTries()
	defer tries.waiters.release()
	var broken bool
	err := w.withoutDDL(ctx, []schema.Name{k.Name}, func(tx *sql.Tx) error {
		var child, parent int64
		var added bool
		var unproven pgcatalog.List[[3]string]
		err := tx.QueryRowContext(ctx, `SELECT child::oid::int8, parent::oid::int8,
				EXISTS (SELECT FROM pg_catalog.pg_constraint WHERE conrelid = child AND conname = $3::text),
				(SELECT json_agg(ARRAY[nspname, relname, conname])::text FROM pg_catalog.pg_constraint
					JOIN pg_catalog.pg_class c ON c.oid = conrelid
					JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
					WHERE conrelid IN (SELECT relid FROM pg_partition_tree(child)) AND confrelid = parent
					AND NOT convalidated)
			FROM (SELECT $1::text::regclass, $2::text::regclass) x (child, parent)`,
			w.Quote(k.Name), k.Parent, k.Constraint).Scan(&child, &parent, &added, &unproven)
		if err != nil || added {
			return err
		}
		broken = slices.ContainsFunc(unproven, func(c [3]string) bool {
			name := pgcatalog.ConstraintName{Name: w.nameOf(c[0], c[1]), Constraint: c[2]}
			return slices.Contains(w.state.Unchecked, name)
		})
		if broken {
			return nil // the server would read that partition under the locks
		}
		if _, err := tx.ExecContext(ctx, "LOCK TABLE "+k.Parent+" IN SHARE UPDATE EXCLUSIVE MODE"); err != nil {
			return err
		}
		tries.others = []lock{{OID: parent, Statement: "LOCK TABLE " + k.Parent}, w.lockOf(child, k.Name)}
		return tries.runLocked(ctx, tx, k.SQL)
	})
	switch {
	case broken || dialect.Is(err, dialect.ForeignKeyViolation):
		w.s.Note("rows of a partition break " + k.String() + ", so a new partition would not get that key. " +
			"Mend the rows, validate the partitions' keys, and run: " + k.SQL[0])
	case dialect.Is(err, dialect.MissingTable, dialect.MissingColumn):
		w.s.Note("a table or column of " + k.String() + " has gone since the swap. " +
			"If it was only renamed, run this with the new name: " + k.SQL[0])
	default:
		return err
	}
	return nil
}

// lateIndex is an index that is built concurrently on the new table.
type lateIndex struct {
	Table      schema.Name `json:"table"`
	Name       string      `json:"name"`
	Create     string      `json:"create"`
	RestoreSQL []string    `json:"restore,omitempty"`
	// Invalid means that it had failed before, and so may fail again.
	Invalid bool `json:"invalid,omitempty"`
}

func (w *widening) lateIndexes() (indexes []lateIndex) {
	for _, t := range w.tables {
		for _, x := range t.lateIndexes {
			create, predicate := x.Definition, ""
			for _, token := range sqlscan.Postgres.Scan(x.Definition) {
				if rest := x.Definition[token.Start:]; strings.HasPrefix(rest, " WHERE ") {
					create, predicate = x.Definition[:token.Start], rest
					break
				}
			}
			if x.Tablespace != "" {
				create += " TABLESPACE " + quote(x.Tablespace)
			}
			create = strings.Replace(create, " INDEX ", " INDEX CONCURRENTLY ", 1) + predicate
			indexes = append(indexes, lateIndex{t.name, x.Spelling, create, x.RestoreSQL, x.Invalid})
		}
	}
	return indexes
}

func (w *widening) addIndex(ctx context.Context, x lateIndex) error {
	look := func() (exists, valid bool, err error) {
		err = w.Conn.QueryRowContext(ctx, "SELECT count(*) > 0, COALESCE(bool_and(indisvalid), false) "+
			"FROM pg_catalog.pg_index WHERE indexrelid = to_regclass($1) AND indrelid = to_regclass($2)",
			x.Name, w.Quote(x.Table)).Scan(&exists, &valid)
		return exists, valid, err
	}
	exists, valid, err := look()
	if err == nil && exists && !valid { // a run was cut off while it built this
		err = engine.Exec(ctx, w.Conn, "DROP INDEX CONCURRENTLY "+x.Name)
	}
	if err != nil {
		return err
	}
	if !valid {
		err = engine.Exec(ctx, w.Conn, x.Create)
	}
	if dialect.Is(err, dialect.MissingTable, dialect.MissingColumn) {
		w.s.Note("the table or a column of the index " + x.Name + " has gone since the swap. " +
			"If it was only renamed, run this with the new name: " + x.Create)
		return nil
	}
	if err != nil {
		if exists, _, _ = look(); !exists || !x.Invalid {
			return fmt.Errorf("building the index %s: %w", x.Name, err)
		}
		w.s.Note(fmt.Sprintf("the index %s is still invalid, since building it failed again: %v", x.Name, err))
	}
	return w.withoutDDL(ctx, []schema.Name{x.Table}, func(tx *sql.Tx) error {
		return engine.Exec(ctx, tx, x.RestoreSQL...)
	})
}
