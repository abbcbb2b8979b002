package online

import (
	"context"
	"database/sql"
	"slices"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/sqlscan"
	"github.com/gormflake/gormflake/migrate/internal/engine"
)

// index is one of a table's indexes.
type index struct {
	Name, Definition, Tablespace string
	Unique                       bool
	// Spelling is its name with its schema.
	Spelling string
	// Late means that it enforces nothing, and cannot be built on the shadow: it is Invalid, or takes whole rows.
	Late, Invalid bool
	// Constraint is PRIMARY KEY, UNIQUE or empty, and Timing says whether that is deferrable.
	Constraint, Timing string
	// Exclusion is the definition of an exclusion constraint, or of a key WITHOUT OVERLAPS.
	Exclusion string
	// RestoreSQL restores its comments, and its roles in the table.
	RestoreSQL []string
}

// shadowName follows from the definition, so it differs once the original has changed.
func (x index) shadowName(t *shadowed) string {
	return t.own("index") + "_" +
		shortHash(x.Name, x.Definition, x.Tablespace, x.Constraint, x.Timing, x.Exclusion, strconv.FormatBool(x.Unique))
}

// createSQL builds the same index on another table.
func (x index) createSQL(name, table string) []string {
	add := "ALTER TABLE " + table + " ADD CONSTRAINT " + name + " "
	if x.Exclusion != "" {
		return []string{add + x.Exclusion}
	}
	create := "CREATE INDEX "
	if x.Unique {
		create = "CREATE UNIQUE INDEX "
	}
	for _, token := range sqlscan.Postgres.Scan(x.Definition) {
		if rest := x.Definition[token.Start:]; strings.HasPrefix(rest, " USING ") {
			create += name + " ON " + table + rest
			break
		}
	}
	if x.Constraint == "" {
		return []string{create}
	}
	return []string{create, add + x.Constraint + " USING INDEX " + name + x.Timing}
}

// staleIndexSQL drops the shadow's indexes whose originals have gone or changed.
func (w *widening) staleIndexSQL(t *shadowed) (statements []string) {
	for _, name := range t.Built {
		if !slices.ContainsFunc(t.Indexes, func(x index) bool { return x.shadowName(t) == name }) {
			statements = append(statements, "ALTER TABLE "+t.shadow+" DROP CONSTRAINT IF EXISTS "+quote(name),
				"DROP INDEX IF EXISTS "+w.Quote(t.beside(name)))
		}
	}
	return statements
}

// indexSQL returns a transaction for each index that the shadow lacks.
func (w *widening) indexSQL(t *shadowed) (transactions [][]string) {
	for _, x := range t.Indexes {
		if name := x.shadowName(t); !w.intact(t) || !slices.Contains(t.Built, name) {
			statements := append([]string{inTablespace(x.Tablespace)}, x.createSQL(name, t.shadow)...)
			transactions = append(transactions, statements)
		}
	}
	return transactions
}

// build replays the log before it builds the tables' indexes. Until then a shadow can hold two
// versions of a row, and afterwards it is its table as that was at one moment.
func (w *widening) build(ctx context.Context) error {
	if err := w.dropTwins(ctx); err != nil { // one may rest on a primary key that has to go
		return err
	}
	for _, t := range w.tables {
		if err := w.takeBack(ctx, t); err != nil {
			return err
		}
		err := w.long(ctx, append(w.staleIndexSQL(t), inTablespace(t.Tablespace),
			"CREATE INDEX IF NOT EXISTS "+t.own("place")+" ON "+t.shadow+" ("+place+")")...)
		if err != nil {
			return err
		}
	}
	if err := w.run.CatchUp(ctx); err != nil {
		return err
	}
	for _, t := range w.tables {
		for _, statements := range append(w.indexSQL(t), []string{"ANALYZE " + t.shadow}) {
			if err := w.long(ctx, statements...); err != nil {
				return err
			}
		}
	}
	return nil
}

// long runs statements on a shadow, which the application does not touch. They may wait out an autovacuum.
func (w *widening) long(ctx context.Context, statements ...string) error {
	if err := w.run.Yield(ctx); err != nil {
		return err
	}
	return w.patiently(ctx, statements...)
}

func (w *widening) patiently(ctx context.Context, statements ...string) error {
	return w.s.Retry(ctx, w.Names(), func() error {
		return w.working(ctx, w.patientSQL(), func(tx *sql.Tx) error { return engine.Exec(ctx, tx, statements...) })
	})
}
