package online

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

const (
	// place is the column in which a shadow keeps the ctid of each row's original.
	place = "gormflake_place"
	// placeBytes is about what that column and its index take for a row.
	placeBytes = 32
)

// listOf lists columns, each in a format that is given its name and its new type.
func listOf(columns []column, format string) string {
	var parts []string
	for _, c := range columns {
		parts = append(parts, fmt.Sprintf(format, c.Name, c.Type))
	}
	return strings.Join(parts, ", ")
}

// copied returns the columns that a shadow does not compute for itself.
func (t *shadowed) copied() []column {
	return slices.DeleteFunc(slices.Clone(t.Columns), func(c column) bool { return c.Generated })
}

// insertSQL copies the rows that meet a condition.
func (t *shadowed) insertSQL(into, condition string) string {
	return fmt.Sprintf("INSERT INTO %s (%s, %s) SELECT %[2]s, ctid FROM ONLY %[4]s WHERE %s",
		into, listOf(t.copied(), "%[1]s"), place, t.sql, condition)
}

func (t *shadowed) columnsSQL() string {
	var columns []string
	for _, c := range t.Columns {
		columns = append(columns, c.Name+" "+c.Type+c.Attributes)
	}
	return "(" + strings.Join(columns, ", ") + ", " + place + " tid)"
}

func inTablespace(name string) string { return "SET LOCAL default_tablespace = " + literal(name) }

// createSQL makes the shadow and the log. Default privileges must not open either to anybody.
func (t *shadowed) createSQL() []string {
	kind := "TABLE "
	if t.Unlogged {
		kind = "UNLOGGED TABLE "
	}
	return []string{
		inTablespace(t.Tablespace),
		"CREATE " + kind + t.shadow + " " + t.columnsSQL() + " USING " + t.Method,
		"CREATE TABLE " + t.log + " (writer xid8 DEFAULT pg_current_xact_id(), gone tid, came tid)",
		"CREATE INDEX ON " + t.log + " (writer)",
		"DO " + literal(fmt.Sprintf(`DECLARE statement text; BEGIN FOR statement IN
  SELECT DISTINCT format('REVOKE ALL ON %%s FROM %%s', oid::regclass,
    CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
  FROM pg_catalog.pg_class, aclexplode(relacl) WHERE oid IN (%s::regclass, %s::regclass) AND grantee <> relowner
LOOP EXECUTE statement; END LOOP; END`, literal(t.shadow), literal(t.log))),
		"ALTER TABLE " + t.shadow + " " + strings.Join(append(slices.Clone(t.Settings), "OWNER TO "+t.Owner), ", "),
	}
}

func (t *shadowed) prepareSQL() []string { return append(t.createSQL(), t.triggerSQL()...) }

// fingerprint stays the same for as long as the shadow and the log can be trusted.
func (t *shadowed) fingerprint() string {
	parts := append([]string{t.Identity, t.columnsSQL(), t.Owner, t.Method, t.Tablespace}, t.Settings...)
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(strings.Join(parts, "\x00"))))
}

func (w *widening) intact(t *shadowed) bool { return w.state.Shadows[t.hash].Source == t.fingerprint() }

// prepare gives a new shadow to each table that has none to be trusted.
func (w *widening) prepare(ctx context.Context) error {
	for _, t := range w.tables {
		if w.intact(t) {
			continue
		}
		if err := w.remove(ctx, t); err != nil {
			return err
		}
		tries := w.newLockTries()
		err := w.withoutDDL(ctx, []schema.Name{t.name}, func(tx *sql.Tx) error {
			if _, err := w.survey(ctx, tx); err != nil {
				return err
			}
			if err := engine.Exec(ctx, tx, t.createSQL()...); err != nil {
				return err
			}
			// The fingerprint needs the trigger, but is taken after the commit so that the application need not wait.
			tries.others = []lock{{OID: t.OID, Statement: "LOCK TABLE " + t.sql + " IN SHARE ROW EXCLUSIVE MODE"}}
			return tries.runLocked(ctx, tx, t.triggerSQL())
		})
		if err == nil {
			err = w.beginLog(ctx, t)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// beginLog records the table's fingerprint. Whatever happened to its rows before that, the copy will see.
func (w *widening) beginLog(ctx context.Context, t *shadowed) error {
	made, oid := t.createSQL(), t.OID
	return w.withoutDDL(ctx, []schema.Name{t.name}, func(tx *sql.Tx) error {
		if _, err := w.survey(ctx, tx); err != nil {
			return err
		}
		enabled, err := engine.Strings(ctx, tx, "SELECT tgname FROM pg_catalog.pg_trigger "+
			"WHERE tgrelid = $1::int8::oid AND tgname = $2 AND tgenabled = 'A'", t.OID, t.own("log"))
		if err != nil {
			return err
		}
		if len(enabled) == 0 || t.OID != oid || !slices.Equal(made, t.createSQL()) {
			return fmt.Errorf("%w: %s was altered as its shadow was made", errSchemaChanged, t.name)
		}
		w.state.Shadows[t.hash] = progress{Source: t.fingerprint()}
		return w.save(ctx, tx)
	})
}

// removeSQL takes the triggers with their functions, whatever their tables are called by now.
func (t *shadowed) removeSQL() []string {
	return []string{
		"DROP FUNCTION IF EXISTS " + t.log + "(), " + t.replayer + "() CASCADE",
		"DROP TABLE IF EXISTS " + t.shadow + ", " + t.log,
	}
}

// remove drops all that was made for a table. It needs no survey, so no change of the schema can stop it.
func (w *widening) remove(ctx context.Context, t *shadowed) error {
	var tables []schema.Name
	var locks []lock
	var n neighbour
	if err := w.dropTwins(ctx); err != nil {
		return err
	}
	err := engine.Query(ctx, w.Conn, `SELECT DISTINCT c.oid::int8, nspname, relname FROM pg_catalog.pg_class c
		JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
		WHERE c.oid IN (SELECT tgrelid FROM pg_catalog.pg_trigger WHERE tgfoid = to_regprocedure($1)
			UNION SELECT to_regclass($2) UNION SELECT to_regclass($3))
		AND has_table_privilege(c.oid, 'UPDATE, DELETE, TRUNCATE')`, []any{&n.OID, &n.Schema, &n.Table}, func() {
		name := w.nameOf(n.Schema, n.Table)
		tables = append(tables, name)
		if !schema.Own(n.Table) {
			locks = append(locks, w.lockOf(n.OID, name))
		}
	}, t.log+"()", t.shadow, t.log)
	if err == nil && len(tables) == 0 {
		err = engine.Exec(ctx, w.Conn, t.removeSQL()[0])
	} else if err == nil {
		tries := w.newLockTries()
		defer tries.waiters.release()
		tries.others = locks
		err = w.withoutDDL(ctx, tables, func(tx *sql.Tx) error { return tries.runLocked(ctx, tx, t.removeSQL()) })
	}
	if err != nil {
		return err
	}
	return w.removeShadowColumns(ctx, t)
}

func (w *widening) removeAll(ctx context.Context) error {
	for _, t := range w.tables {
		if err := w.remove(ctx, t); err != nil {
			return err
		}
	}
	return nil
}
