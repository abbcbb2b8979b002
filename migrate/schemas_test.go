package migrate_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/migrate/internal/migratetest"
)

// TestPublicSchemas migrates every NAME.ENGINE.sql in a folder of schemas that others wrote.
func TestPublicSchemas(t *testing.T) {
	t.Parallel()
	files, err := filepath.Glob(filepath.Join(testdb.Env(t, "schemas"), "*.*.sql"))
	require.NoError(t, err)
	require.NotEmpty(t, files)
	engines := map[string][]dialect.Engine{".mysql": mysqls, ".postgres": postgres, ".sqlite": {dialect.SQLite}}
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".sql")
		require.Contains(t, engines, filepath.Ext(name))
		t.Run(name, func(t *testing.T) {
			parallel(t, func(t *testing.T, db *testdb.DB) { migratePublicSchema(t, db, file) }, engines[filepath.Ext(name)]...)
		})
	}
}

var (
	delimiterLine = regexp.MustCompile(`(?im)^DELIMITER +(\S+)\s*$`)
	// widths matches what a migration may change in a schema's text.
	widths = regexp.MustCompile(`(tiny|small|medium|big)?int(eger)?(\(\d+\))?|2147483647|9223372036854775807|\| [ad] \|`)
)

// loadDump runs a file that was written for the engine's own client.
func loadDump(t *testing.T, db *testdb.DB, file string) {
	content, err := os.ReadFile(file)
	require.NoError(t, err)
	text, delimiter := strings.TrimPrefix(string(content), "\ufeff"), ";"
	var script strings.Builder
	for _, m := range delimiterLine.FindAllStringSubmatch(text, -1) {
		before, after, _ := strings.Cut(text, m[0])
		script.WriteString(strings.ReplaceAll(before, delimiter, ";"))
		text, delimiter = after, m[1]
	}
	runScript(t, db, strings.TrimSpace(script.String()+text))
}

func migratePublicSchema(t *testing.T, db *testdb.DB, file string) {
	loadDump(t, db, file)
	finds(t, verified(t, everything, db))
	schema, rows := migratetest.Schema(t, db), migratetest.Rows(t, db)
	plan := apply(t, migrate.Request{All: true}, db).Databases[0]
	require.Equal(t, widths.ReplaceAllString(schema, ""), widths.ReplaceAllString(migratetest.Schema(t, db), ""))
	require.Equal(t, rows, migratetest.Rows(t, db))
	assert.Len(t, rows, len(plan.Tables)+len(plan.Skipped), "every table is taken, or left with a reason")
	for _, s := range plan.Skipped {
		assert.Regexp(t, "primary key|takes its key", s.Reason, s.Table)
	}
	noDrift(t, db)

	// Each table takes a row with a snowflake in its key, and in every column that is named like one.
	// The schemas are not this test's, so it fills the other columns with anything and switches the checks off.
	id := nextID(t, db)
	var script strings.Builder
	script.WriteString(map[dialect.Engine]string{
		dialect.SQLite: "PRAGMA foreign_keys = 0; PRAGMA ignore_check_constraints = 1;", dialect.Postgres: "SET session_replication_role = replica;",
		dialect.MySQL: "SET foreign_key_checks = 0, sql_mode = '';", dialect.MariaDB: "SET foreign_key_checks = 0, sql_mode = '';",
	}[db.Engine])
	filled := map[string][]string{}
	for i, table := range plan.Tables {
		var names, values []string
		for _, column := range requiredColumns(t, db, table.Table) {
			value := column[1]
			if column[0] == table.Key || column[2] == "integer" && strings.HasSuffix(strings.ToLower(column[0]), "id") {
				value, filled[table.Table] = fmt.Sprint(id+int64(i)), append(filled[table.Table], fmt.Sprintf("%s = %d", db.Engine.Quote(column[0]), id+int64(i)))
			}
			names, values = append(names, db.Engine.Quote(column[0])), append(values, value)
		}
		fmt.Fprintf(&script, "\nINSERT INTO %s (%s) VALUES (%s);", db.Engine.Quote(table.Table), strings.Join(names, ", "), strings.Join(values, ", "))
	}
	runScript(t, db, script.String())
	require.Len(t, filled, len(plan.Tables))
	for table, conditions := range filled {
		query := "SELECT COUNT(*) FROM " + db.Engine.Quote(table) + " WHERE " + strings.Join(conditions, " AND ")
		assert.EqualValues(t, 1, db.Int(t, query), query)
	}
}

// requiredColumns lists the columns that need a value or may hold an ID: name, a value, and "integer" or nothing.
func requiredColumns(t *testing.T, db *testdb.DB, table string) [][]string {
	if db.Engine == dialect.SQLite {
		return migratetest.Select(t, db, `SELECT name, '0', CASE WHEN type LIKE '%int%' THEN 'integer' ELSE '' END
			FROM pragma_table_info('`+table+`') WHERE "notnull" OR type LIKE '%int%'`)
	}
	here := map[bool]string{true: "DATABASE()", false: "current_schema()"}[db.Engine.MySQLFamily()]
	return migratetest.Select(t, db, `SELECT column_name, CASE WHEN data_type LIKE '%date%' OR data_type LIKE 'time%' THEN 'NOW()' ELSE '''1''' END,
			CASE WHEN data_type LIKE '%int' OR data_type = 'integer' THEN 'integer' ELSE '' END
		FROM information_schema.columns WHERE table_schema = `+here+` AND table_name = '`+table+`'
			AND (is_nullable = 'NO' AND column_default IS NULL OR (data_type LIKE '%int' OR data_type = 'integer') AND LOWER(column_name) LIKE '%id')`)
}
