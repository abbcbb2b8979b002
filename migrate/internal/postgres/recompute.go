package postgres

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/sqlscan"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/postgres/pgcatalog"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// Recomputes implements engine.Recomputer. The server takes a function's word that it is IMMUTABLE. A shadow
// computes every generated column and CHECK, and a rewrite only those that read a changing column.
func (e *Engine) Recomputes(ctx context.Context, columns []*schema.Column, online bool) (string, error) {
	for _, t := range distinctTables(columns) {
		computed := func(expression string) bool {
			return expression != "" && (online || slices.ContainsFunc(columns, func(c *schema.Column) bool {
				return c.Table == t && sqlscan.WordsOf(expression).Has(c.Name)
			}))
		}
		var probes [][2]string // what is computed, and the condition that it would change
		for _, c := range t.Columns {
			if !computed(c.Generated) {
				continue
			}
			stored, err := e.isStored(ctx, c)
			if err != nil {
				return "", err
			}
			if stored {
				probes = append(probes, [2]string{
					"the generated column " + c.String(),
					fmt.Sprintf(`%s::text COLLATE "C" IS DISTINCT FROM (%s)::%s::text`,
						quote(c.Name), c.Generated, c.Type),
				})
			}
		}
		for _, check := range t.Checks {
			tokens := sqlscan.Postgres.Scan(check)
			end := slices.IndexFunc(tokens, func(t sqlscan.Token) bool { return t.Is(")") && t.Depth == 0 })
			// A shadow's constraint that rows break comes back as NOT VALID, and so does no harm.
			if !online && computed(check) && end > 0 && tokens[end:].Index("NOT") < 0 {
				probes = append(probes, [2]string{"its " + check, "NOT " + tokens[1:end+1].String()})
			}
		}
		for _, p := range probes {
			if why, err := e.probe(ctx, t, p[0], p[1]); why != "" || err != nil {
				return why, err
			}
		}
	}
	return "", nil
}

// isStored is false for a virtual column, which holds nothing, and whose expression may fail on a row.
func (e *Engine) isStored(ctx context.Context, c *schema.Column) (stored bool, err error) {
	err = e.Conn.QueryRowContext(ctx, `SELECT attgenerated = 's' FROM pg_catalog.pg_attribute
		WHERE attrelid = $1::text::regclass AND attname = $2`, e.Quote(c.Table.Name), c.Name).Scan(&stored)
	return stored, err
}

func (e *Engine) probe(ctx context.Context, t *schema.Table, subject, condition string) (string, error) {
	var differs bool
	var settings string
	err := e.s.Retry(ctx, []schema.Name{t.Name}, func() error {
		return e.readOnly(ctx, func(tx *sql.Tx) error {
			return tx.QueryRowContext(ctx, "SELECT EXISTS (SELECT FROM ONLY "+e.Quote(t.Name)+" WHERE "+condition+`),
				format('TimeZone=%s; DateStyle=%s; search_path=%s',
				current_setting('TimeZone'), current_setting('DateStyle'), current_setting('search_path'))`,
			).Scan(&differs, &settings)
		})
	})
	switch {
	case dialect.Is(err, dialect.MissingPrivilege), err == nil && !differs: // the owner plans again before any change
		return "", nil
	case err != nil:
		return "", fmt.Errorf("cannot compute %s as a copy of %s would: %w; "+
			"put the application's search_path and other settings in the DSN", subject, t.Name, err)
	}
	return fmt.Sprintf("a copy of %s computes %s anew, and some rows would get another result than they have: "+
		"a function in it has changed, or depends on this session's settings (%s). Put the application's settings "+
		"in the DSN, as in TimeZone=Asia/Shanghai, or drop the expression, which keeps the values",
		t.Name, subject, settings), nil
}

// readOnly runs f in a transaction that can change nothing, waits briefly for locks, and may take long.
func (e *Engine) readOnly(ctx context.Context, f func(*sql.Tx) error) error {
	tx, err := e.Conn.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // there is nothing to keep
	if _, err := tx.ExecContext(ctx, "SET LOCAL statement_timeout = 0; "+pgcatalog.ShortWait); err != nil {
		return err
	}
	return f(tx)
}

func distinctTables(columns []*schema.Column) (tables []*schema.Table) {
	seen := map[*schema.Table]bool{}
	for _, c := range columns {
		if !seen[c.Table] {
			tables, seen[c.Table] = append(tables, c.Table), true
		}
	}
	return tables
}

// unsteadyIndexes warns of the indexes on a function of the user's that seems to read a setting. No query is
// sure to show what an index stores, and building it again changes no row.
func (e *Engine) unsteadyIndexes(ctx context.Context, columns []*schema.Column) (all []hazard.Hazard, err error) {
	for _, t := range distinctTables(columns) {
		if e.Relations[t.Name].TypedIndexes == "" {
			continue
		}
		names, err := engine.Strings(ctx, e.Conn, `SELECT DISTINCT i.indexrelid::regclass::text
			FROM pg_catalog.pg_index i
			JOIN pg_catalog.pg_depend d ON d.classid = 'pg_class'::regclass AND d.objid = i.indexrelid
			JOIN pg_catalog.pg_proc p ON d.refclassid = 'pg_proc'::regclass AND p.oid = d.refobjid
			WHERE i.indrelid = $1::text::regclass AND p.proconfig IS NULL
			AND pg_get_functiondef(p.oid) !~* 'at time zone'
			AND pg_get_functiondef(p.oid) ~* 'with time zone|timestamptz|to_char|current_setting' ORDER BY 1`,
			e.Quote(t.Name))
		if err != nil {
			return nil, err
		}
		all = append(all, hazard.New(hazard.RecomputedIndex, names, "The function behind "+engine.List(names)+
			" is declared IMMUTABLE, and seems to depend on a setting such as TimeZone. The index is built again "+
			"under this session's settings: put the application's in the DSN, or its queries can miss rows."))
	}
	return all, nil
}
