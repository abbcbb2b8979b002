package released_test

import (
	"path/filepath"
	"regexp"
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

// laterWrites is what the application does between the two releases. The old release's triggers see it.
const laterWrites = `
INSERT INTO orders (customer, note) VALUES (1, 'later');
INSERT INTO items (id, order_id) VALUES (100, 3);
UPDATE orders SET note = 'changed later' WHERE id = 3;
DELETE FROM customers WHERE id = 4;`

// cutOff is what a release said of its own migration, once that was killed.
type cutOff struct {
	// stepsLeft are the verbs of the steps with which that release would have gone on.
	stepsLeft string
	// swapped means that it refused to roll back.
	swapped bool
}

var header = regexp.MustCompile(`(?m)^-- Steps left: (.*)\n-- Rollback: (possible|refused)$`)

// eachCutOff runs a test on a new database for each phase in which a migration was cut off.
func (f folder) eachCutOff(t *testing.T, test func(*testing.T, *testdb.DB, cutOff)) {
	for _, path := range glob(t, f.path, "online-*.sql") {
		dump := filepath.Base(path)
		t.Run(strings.TrimSuffix(dump, ".sql"), func(t *testing.T) {
			said := header.FindStringSubmatch(f.read(t, dump))
			require.NotNil(t, said)
			test(t, f.open(t, dump), cutOff{said[1], said[2] == "refused"})
		})
	}
}

// copied identifies the work that a migration has done. It is all in stored afterwards,
// unless it was done again: a new table has a new number.
func copied(t *testing.T, db *testdb.DB) []string { return identities(t, db, "gormflake.*_new_[0-9]+") }

func stored(t *testing.T, db *testdb.DB) []string { return identities(t, db, "[a-z]+") }

// identities takes a pattern of MySQL's tables.
func identities(t *testing.T, db *testdb.DB, tables string) []string {
	list := map[dialect.Engine]string{dialect.MySQL: "innodb_tables", dialect.MariaDB: "innodb_sys_tables"}[db.Engine]
	return slices.Concat(migratetest.Select(t, db,
		"SELECT table_id FROM information_schema."+list+" WHERE name REGEXP '^"+db.Name+"/"+tables+"$'")...)
}

func TestAnOnlineMigrationResumes(t *testing.T) {
	eachFolder(t, func(t *testing.T, f folder) {
		twin := f.open(t, "legacy.sql")
		load(t, twin, laterWrites)
		rows := migratetest.Rows(t, twin)
		blocking := migrate.Request{Tables: enable.Tables, Mode: migrate.Blocking}
		require.NoError(t, migratorOf(twin).Run(t.Context(), blocking))
		want := snapshot{snapshotOf(t, twin).schema, rows}

		f.eachCutOff(t, func(t *testing.T, db *testdb.DB, c cutOff) {
			load(t, db, laterWrites)
			m := migratorOf(db)
			plan, err := m.Plan(t.Context(), enable)
			require.NoError(t, err)
			if db.Engine == dialect.Postgres && !c.swapped { // its shadow columns are removed, and the work is redone
				c.stepsLeft = "Create Copy Build Compare Swap Validate Record Let"
			}
			assert.Equal(t, c.stepsLeft, verbsOf(plan), plan)
			var kept []string
			if !c.swapped && !strings.Contains(c.stepsLeft, "Create") {
				kept = copied(t, db)
				require.NotEmpty(t, kept)
			}

			require.NoError(t, m.Apply(t.Context(), plan))
			if kept != nil {
				assert.Subset(t, stored(t, db), kept, "the copy started over")
			}
			assert.Equal(t, want, snapshotOf(t, db))
			requireStage(t, db, "orders", migrate.StageEnabled)
			db.Run(t, "INSERT INTO orders (id, customer) VALUES (1099511627776, 1)",
				"INSERT INTO items (id, order_id) VALUES (101, 1099511627776)")
		})
	}, servers...)
}

func TestAnOnlineMigrationRollsBack(t *testing.T) {
	eachFolder(t, func(t *testing.T, f folder) {
		twin := f.open(t, "legacy.sql")
		load(t, twin, laterWrites)
		want := snapshotOf(t, twin)

		f.eachCutOff(t, func(t *testing.T, db *testdb.DB, c cutOff) {
			load(t, db, laterWrites)
			m := migratorOf(db)
			if c.swapped {
				before := snapshotOf(t, db)
				require.ErrorContains(t, m.Run(t.Context(), rollback), "run apply to finish")
				require.Equal(t, before, snapshotOf(t, db))
				require.NoError(t, m.Run(t.Context(), enable))
			}
			require.NoError(t, m.Run(t.Context(), rollback))
			assert.Equal(t, want, snapshotOf(t, db))
			assert.Zero(t, db.Int(t, "SELECT COUNT(*) FROM gormflake_migrations"))
		})
	}, servers...)
}
