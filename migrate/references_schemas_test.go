package migrate_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/migrate/internal/migratetest"
)

// TestDroppedForeignKeysAreFoundAgain takes a schema's foreign keys for the truth, and plans
// without them; then also without the names of its integer columns. With -v it prints the counts.
func TestDroppedForeignKeysAreFoundAgain(t *testing.T) {
	t.Parallel()
	files, err := filepath.Glob(filepath.Join(testdb.Env(t, "schemas"), "*.mysql.sql"))
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			t.Parallel()
			db := testdb.New(t, dialect.MariaDB)
			loadDump(t, db, file)
			measureReferences(t, db)
		})
	}
}

func measureReferences(t *testing.T, db *testdb.DB) {
	quote, parents, hasRows := db.Engine.Quote, map[string]string{}, false
	for _, fk := range migratetest.Select(t, db, `SELECT table_name, column_name, referenced_table_name, constraint_name
		FROM information_schema.key_column_usage WHERE table_schema = DATABASE() AND referenced_table_name IS NOT NULL`) {
		parents[fk[0]+"."+fk[1]] = fk[2]
		hasRows = hasRows || db.Int(t, "SELECT COUNT(*) FROM "+quote(fk[0])) > 0
		db.Run(t, "ALTER TABLE "+quote(fk[0])+" DROP FOREIGN KEY IF EXISTS "+quote(fk[3]))
	}
	if len(parents) == 0 {
		return
	}
	silent, wrong := countReferences(t, db, "names kept", parents)
	assert.Empty(t, silent)
	for column, parent := range parents {
		verdicts := verdictsOf(planOf(t, migrate.Request{Tables: []string{parent}}, db))
		assert.Contains(t, verdicts, column, "when only %s is migrated", parent)
	}
	if !hasRows {
		return
	}
	assert.Empty(t, wrong)

	hidden := map[string]string{}
	for i, c := range migratetest.Select(t, db, `SELECT table_name, column_name FROM information_schema.columns
		WHERE table_schema = DATABASE() AND data_type LIKE '%int' ORDER BY table_name, ordinal_position`) {
		db.Run(t, fmt.Sprintf("ALTER TABLE %s RENAME COLUMN %s TO c%d", quote(c[0]), quote(c[1]), i))
		if parent := parents[c[0]+"."+c[1]]; parent != "" {
			hidden[fmt.Sprintf("%s.c%d", c[0], i)] = parent
		}
	}
	silent, wrong = countReferences(t, db, "names hidden", hidden)
	assert.Empty(t, silent)
	assert.Empty(t, wrong)
}

// countReferences returns the references that a plan passes over, and the columns that it takes wrongly.
func countReferences(t *testing.T, db *testdb.DB, title string, parents map[string]string) (silent, wrong []string) {
	verdicts := verdictsOf(planOf(t, migrate.Request{All: true}, db))
	var found, asked, first, needless int
	for column, verdict := range verdicts {
		candidates, parent := strings.Split(verdict, "?"), parents[column]
		switch {
		case verdict == parent:
			found++
		case len(candidates) == 1:
			wrong = append(wrong, column)
		case parent == "":
			needless++
		default:
			asked++
			if slices.Index(candidates, parent) == 1 {
				first++
			}
		}
	}
	for column := range parents {
		if verdicts[column] == "" {
			silent = append(silent, column)
		}
	}
	t.Logf("%s: %d references, %d found again, %d questions (%d with the right table first), missed in silence %v, "+
		"wrongly taken %v, %d needless questions", title, len(parents), found, asked, first, silent, wrong, needless)
	return silent, wrong
}
