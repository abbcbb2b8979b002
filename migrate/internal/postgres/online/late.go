package online

// Some keys and indexes can be neither built on a shadow nor added in a moment.
// The swap records them in the journal, and the last step adds them.

import (
	"context"
	"database/sql"
	"errors"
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
	Parent     string   `json:"parent"`
	Definition string   `json:"definition"`
	SQL        []string `json:"sql"`
}

// lateKeys lists a partition before the table that it is part of.
func (w *widening) lateKeys(s *survey) (keys []lateKey) {
	deepestFirst := func(a, b constraint) int { return b.Depth - a.Depth }
	for _, c := range slices.SortedStableFunc(slices.Values(s.Constraints), deepestFirst) {
		if name := w.constraintName(c); c.Depth > 0 {
			add := "ALTER TABLE " + w.Quote(name.Name) + " ADD CONSTRAINT " + quote(c.Name) + " " + c.Definition
			keys = append(keys, lateKey{name, c.Parent, c.Definition, append([]string{add}, c.RestoreSQL...)})
		}
	}
	return keys
}

var errOrphans = errors.New("the columns are wide, but a new partition would not get that key. " +
	"Mend the rows, and run this again")

// addKey first has every partition hold a valid key, since the server would otherwise read it under the locks.
func (w *widening) addKey(ctx context.Context, k lateKey) error {
	tries := w.newLockTries()
	defer tries.waiters.release()
	for {
		var unproven *pgcatalog.ConstraintName
		err := w.withoutDDL(ctx, []schema.Name{k.Name}, func(tx *sql.Tx) (err error) {
			unproven, err = w.addNextKey(ctx, tx, tries, k)
			return err
		})
		switch {
		case dialect.Is(err, dialect.MissingTable, dialect.MissingColumn):
			w.s.Note("a table or column of " + k.String() + " has gone since the swap. " +
				"If it was only renamed, run this with the new name: " + k.SQL[0])
			return nil
		case err != nil || unproven == nil:
			return err
		case unproven.Constraint == "":
			continue
		}
		err = w.execOn(ctx, unproven.Name, w.validationSQL(*unproven))
		if dialect.Is(err, dialect.ForeignKeyViolation) {
			return fmt.Errorf("rows of %s break %s: %w (%w)", unproven.Name, k.String(), errOrphans, err)
		}
		if err != nil {
			return err
		}
	}
}

// addNextKey returns a partition's key that has to be validated, or only the partition if it has just
// given the key to that. If every partition has a valid one, it adds the table's own and returns nil.
func (w *widening) addNextKey(
	ctx context.Context, tx *sql.Tx, tries *lockTries, k lateKey,
) (*pgcatalog.ConstraintName, error) {
	const query = `SELECT child::oid::int8, parent::oid::int8,
			EXISTS (SELECT FROM pg_constraint WHERE conrelid = child AND conname = $3::text),
			(SELECT json_build_array(nspname, relname, concat(conname))::text
				FROM pg_partition_tree(child) JOIN pg_class c ON c.oid = relid
				JOIN pg_namespace n ON n.oid = relnamespace
				LEFT JOIN LATERAL (SELECT conname, convalidated FROM pg_constraint k WHERE conrelid = relid
					AND pg_get_constraintdef(k.oid) IN ($4::text, $4 || ' NOT VALID')
					ORDER BY convalidated DESC LIMIT 1) k ON true
				WHERE isleaf AND convalidated IS NOT TRUE AND $4 !~ ' NOT (VALID|ENFORCED)$'
				ORDER BY conname NULLS FIRST LIMIT 1)
		FROM (SELECT $1::oid::regclass, $2::text::regclass) x (child, parent)`
	var child, parent int64
	var added bool
	var partition pgcatalog.List[string]
	err := tx.QueryRowContext(ctx, "SELECT $1::text::regclass::oid::int8", w.Quote(k.Name)).Scan(&child)
	if err != nil {
		return nil, err
	}
	err = reading(ctx, tx, func() error {
		return tx.QueryRowContext(ctx, query, child, k.Parent, k.Constraint, k.Definition).
			Scan(&child, &parent, &added, &partition)
	})
	if err != nil || added {
		return nil, err
	}
	var unproven *pgcatalog.ConstraintName
	statements := k.SQL
	if len(partition) > 0 {
		unproven = &pgcatalog.ConstraintName{Name: w.nameOf(partition[0], partition[1]), Constraint: partition[2]}
		if unproven.Constraint != "" {
			return unproven, nil
		}
		statements = []string{pgcatalog.AddNotValid(w.Quote(unproven.Name), k.Constraint, k.Definition)}
	}
	if _, err := tx.ExecContext(ctx, "LOCK TABLE "+k.Parent+" IN SHARE UPDATE EXCLUSIVE MODE"); err != nil {
		return nil, err
	}
	tries.others = []lock{{OID: parent, Statement: "LOCK TABLE " + k.Parent}, w.lockOf(child, k.Name)}
	return unproven, tries.runLocked(ctx, tx, statements)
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
