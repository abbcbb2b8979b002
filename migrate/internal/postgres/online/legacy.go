package online

// The first release gave a table shadow columns in place of a shadow. This file removes what it left.

import (
	"context"
	"database/sql"
	"fmt"
	"regexp"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// skipCopy is the condition with which that release kept its copy from the user's triggers.
const skipCopy = `\(concat\(CURRENT_USER, '/', current_setting\('gormflake\.copy'::text, true\)\) ` +
	`<> E?'(?:[^']|'')*'::text\)`

var (
	onlySkipsCopy = regexp.MustCompile(` WHEN \(` + skipCopy + `\)( EXECUTE FUNCTION )`)
	alsoSkipsCopy = regexp.MustCompile(`( WHEN \(\()` + skipCopy + ` AND `)
)

// removeShadowColumns also gives the user's triggers their own conditions back. The indexes go with the columns.
func (w *widening) removeShadowColumns(ctx context.Context, t *shadowed) error {
	function := w.Quote(t.beside(t.own("sync"))) + "()"
	var n neighbour
	err := engine.Query(ctx, w.Conn, `SELECT c.oid::int8, nspname, relname FROM pg_catalog.pg_class c
		JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace WHERE to_regprocedure($1) IS NOT NULL AND c.oid =
		COALESCE((SELECT min(tgrelid) FROM pg_catalog.pg_trigger WHERE tgfoid = to_regprocedure($1)), to_regclass($2))`,
		[]any{&n.OID, &n.Schema, &n.Table}, func() {}, function, t.sql)
	if err != nil || n.OID == 0 {
		return err
	}
	name := w.nameOf(n.Schema, n.Table)
	alter, tries := "ALTER TABLE "+w.Quote(name), w.newLockTries()
	tries.others = []lock{w.lockOf(n.OID, name)}
	return w.withoutDDL(ctx, []schema.Name{name}, func(tx *sql.Tx) error {
		statements := []string{"DROP FUNCTION " + function + " CASCADE"}
		for column := range t.types {
			shadow := fmt.Sprintf("gormflake_%.10s_%s", column, shortHash(t.hash, column))
			statements = append(statements, alter+" DROP COLUMN IF EXISTS "+quote(shadow))
		}
		var trigger, definition, state string
		err := reading(ctx, tx, func() error {
			return engine.Query(ctx, tx, `SELECT tgname, substr(pg_get_triggerdef(oid), length('CREATE ')),
				CASE tgenabled WHEN 'A' THEN 'ENABLE ALWAYS' WHEN 'R' THEN 'ENABLE REPLICA' WHEN 'D' THEN 'DISABLE'
				ELSE 'ENABLE' END FROM pg_trigger WHERE tgrelid = $1::int8::oid`,
				[]any{&trigger, &definition, &state}, func() {
					own := alsoSkipsCopy.ReplaceAllString(onlySkipsCopy.ReplaceAllString(definition, "$1"), "$1")
					if own != definition {
						statements = append(statements,
							"CREATE OR REPLACE"+own, alter+" "+state+" TRIGGER "+quote(trigger))
					}
				}, n.OID)
		})
		if err != nil {
			return err
		}
		return tries.runLocked(ctx, tx, statements)
	})
}
