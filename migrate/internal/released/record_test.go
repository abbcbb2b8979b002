//go:build record

package released_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/migratetest"
)

// shop has cascades three deep, a parent that needs no shadow, a check and a reference without a foreign key.
const shop = `
CREATE TABLE regions (id int PRIMARY KEY);
CREATE TABLE customers (id int PRIMARY KEY, region int,
  CONSTRAINT lives FOREIGN KEY (region) REFERENCES regions (id) ON DELETE CASCADE);
CREATE TABLE orders (id {key}, customer int, note varchar(40), CHECK (customer > 0),
  CONSTRAINT placed FOREIGN KEY (customer) REFERENCES customers (id) ON DELETE CASCADE);
CREATE TABLE items (id int PRIMARY KEY, order_id int NOT NULL,
  CONSTRAINT part FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE audit (id int PRIMARY KEY, subject int);
CREATE INDEX by_customer ON orders (customer, id);
INSERT INTO regions VALUES (1), (2);
INSERT INTO customers VALUES (1, 1), (2, 1), (3, 2), (4, 1);
INSERT INTO orders (customer, note) VALUES (1, 'a'), (3, 'b'), (1, 'c'), (4, 'd'), (2, 'e'), (1, 'f'), (1, 'g');
INSERT INTO items VALUES (1, 1), (2, 2), (3, 3), (4, 4), (5, 5), (6, 6);
INSERT INTO audit VALUES (1, 1);`

// pendingWrites come after the kill. They reach rows that are copied and rows that are not.
const pendingWrites = `
INSERT INTO orders (customer, note) VALUES (1, 'pending');
INSERT INTO items VALUES (7, 8);
UPDATE orders SET note = 'changed' WHERE id IN (1, 7);
UPDATE orders SET id = 0 WHERE id = 6;
DELETE FROM customers WHERE id = 2;
DELETE FROM regions WHERE id = 2;`

// cut names a phase, and the checkpoint before which the run is killed: the n-th that matches.
type cut struct {
	phase, point string
	n            int
}

// recipe is what differs between the engines.
type recipe struct {
	key, extras string
	cuts        []cut
	dump        func(*testing.T, *testdb.DB) string
}

var mysqlRecipe = recipe{
	key: "int NOT NULL AUTO_INCREMENT PRIMARY KEY",
	extras: `
CREATE DEFINER=root@localhost TRIGGER one BEFORE INSERT ON orders FOR EACH ROW SET NEW.note = CONCAT(NEW.note, '1');
CREATE DEFINER=root@localhost TRIGGER two BEFORE INSERT ON orders FOR EACH ROW SET NEW.note = CONCAT(NEW.note, '2');`,
	cuts: []cut{
		{"preparing", "AFTER UPDATE", 2},
		{"copying", "^INSERT INTO `\\w+_new_1`", 3},
		{"copied", "^Compare", 1},
		{"swapping", "^RENAME TABLE", 1},
		{"swapped", "_old_\\d` DROP", 1},
		{"restoring", "^CREATE .*TRIGGER `?two", 1},
		{"dropping", "^DROP TABLE .*_old_1", 1},
	},
	dump: dumpMySQL,
}

var recipes = map[dialect.Engine]recipe{
	dialect.MySQL:   mysqlRecipe,
	dialect.MariaDB: mysqlRecipe,
	dialect.Postgres: {
		key: "serial PRIMARY KEY",
		extras: `
CREATE VIEW sold AS SELECT order_id FROM items;
CREATE STATISTICS spread ON id, order_id FROM items;
CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN NEW.note := NEW.note || '!'; RETURN NEW; END$$;
CREATE TRIGGER stamp BEFORE UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION stamp();
ALTER TABLE orders ENABLE ALWAYS TRIGGER stamp;`,
		cuts: []cut{
			{"preparing", "^Give", 2},
			{"copying", "^COMMIT", 6},
			{"copied", "^Compare", 1},
			{"comparing", "VALIDATE CONSTRAINT", 2},
			{"indexing", "CONCURRENTLY", 2},
			{"swapping", "by swapping", 1},
			{"swapped", "^Validate", 1},
		},
		dump: dumpPostgres,
	},
	dialect.SQLite: {
		key: "INTEGER PRIMARY KEY AUTOINCREMENT",
		extras: `
CREATE VIEW sold AS SELECT order_id FROM items;
CREATE TRIGGER noted AFTER DELETE ON items BEGIN SELECT 1; END;`,
		dump: dumpSQLite,
	},
}

// TestRecord writes the fixtures of the release that is checked out: see testdata/README.md.
func TestRecord(t *testing.T) {
	release := run(t, exec.Command("git", "rev-parse", "--short=7", "HEAD"))
	command := filepath.Join(t.TempDir(), "gormflake")
	run(t, exec.Command("go", "build", "-o", command, "github.com/gormflake/gormflake/cmd/gormflake"))
	for _, e := range engines {
		t.Run(string(e), func(t *testing.T) {
			t.Parallel()
			path := filepath.Join("testdata", strings.TrimSpace(release), string(e))
			r := recorder{folder{path, e}, recipes[e], command}
			require.NoError(t, os.MkdirAll(r.path, 0o755))
			r.recordPlans(t)
			for _, c := range r.cuts {
				t.Run(c.phase, func(t *testing.T) { r.recordCut(t, c) })
			}
		})
	}
}

func run(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(t, err, stderr.String())
	return string(out)
}

type recorder struct {
	folder
	recipe
	command string
}

func (r recorder) write(t *testing.T, name, text string) {
	require.NoError(t, os.WriteFile(filepath.Join(r.path, name), []byte(text), 0o644))
}

func (r recorder) newShop(t *testing.T) *testdb.DB {
	db := testdb.New(t, r.engine)
	load(t, db, strings.ReplaceAll(shop, "{key}", r.key)+r.extras)
	return db
}

func (r recorder) recordCut(t *testing.T, c cut) {
	db := r.newShop(t)
	m := migratorOf(db)
	m.RowsPerSecond = 20 // which makes chunks of two rows
	point, seen := regexp.MustCompile(c.point), 0
	ctx := engine.WithFault(t.Context(), func(text string) error {
		if point.MatchString(text) {
			seen++
		}
		if seen >= c.n {
			return migratetest.ErrKilled
		}
		return nil
	})
	require.ErrorIs(t, m.Run(ctx, enable), migratetest.ErrKilled)
	load(t, db, pendingWrites)

	left, err := m.Plan(t.Context(), enable)
	require.NoError(t, err)
	verdict := "possible"
	if _, err := m.Plan(t.Context(), rollback); err != nil {
		verdict = "refused"
	}
	r.write(t, "online-"+c.phase+".sql",
		fmt.Sprintf("-- Steps left: %s\n-- Rollback: %s\n%s", verbsOf(left), verdict, r.dump(t, db)))
}

func (r recorder) recordPlans(t *testing.T) {
	db := r.newShop(t)
	load(t, db, pendingWrites)
	r.write(t, "legacy.sql", r.dump(t, db))
	m := migratorOf(db)
	m.Databases[0].Name = "shop"
	request := migrate.Request{Tables: enable.Tables, Refs: []string{"audit.subject=orders"}}
	require.NoError(t, m.Run(t.Context(), request))
	r.write(t, "enabled.sql", r.dump(t, db))

	r.recordPlan(t, "blocking", migrate.Enable, 1, "plan orders --mode blocking --ref audit.subject=orders")
	r.recordPlan(t, "shards", migrate.Enable, 2, "plan --all --layout twitter")
	r.recordPlan(t, "finish", migrate.Finish, 1, "finish orders")
	r.recordPlan(t, "rollback", migrate.Rollback, 1, "rollback orders")
	if len(r.cuts) > 0 {
		r.recordPlan(t, "online", migrate.Enable, 1, "plan orders --mode online --widen-only")
	}
}

// address matches a test server's. It is no part of a fingerprint.
var address = regexp.MustCompile(`127\.0\.0\.1:\d+`)

func (r recorder) recordPlan(t *testing.T, name string, action migrate.Action, shards int, line string) {
	t.Run(name, func(t *testing.T) {
		args := strings.Fields("migrate " + line + " --json")
		if action != migrate.Enable {
			args = append(args, "--yes") // these print their plan as they apply it
		}
		var names []string
		for i, db := range r.openShards(t, dumpFor(action), shards) {
			args, names = append(args, "--dsn", db.URL), append(names, db.Name, fmt.Sprint("shop", i))
		}
		plan := strings.NewReplacer(names...).Replace(run(t, exec.Command(r.command, args...)))
		r.write(t, "plan-"+name+".json", address.ReplaceAllString(plan, "db.example"))
	})
}
