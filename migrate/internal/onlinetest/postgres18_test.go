//go:build matrix

package onlinetest_test

import (
	"database/sql"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/migratetest"
)

const pg18Orders = `
CREATE TABLE orders (id serial PRIMARY KEY, note text);
INSERT INTO orders (note) VALUES ('a'), ('b'), (NULL);`

// pg18Shapes have their generated columns last, where a blocking change would move them.
var pg18Shapes = map[string]string{
	"not-null constraints": pg18Orders + `
CREATE TABLE items (order_id int CONSTRAINT "it's ""set""" NOT NULL NO INHERIT REFERENCES orders,
  other_id int REFERENCES orders, n int NOT NULL, code int);
INSERT INTO items VALUES (1, NULL, 1, NULL), (2, 2, 2, 2);
ALTER TABLE items ADD CONSTRAINT unproven NOT NULL other_id NOT VALID, ADD CONSTRAINT coded NOT NULL code NO INHERIT NOT VALID;
ALTER TABLE orders ADD CONSTRAINT noted NOT NULL note NOT VALID;
COMMENT ON CONSTRAINT "it's ""set""" ON items IS 'it''s 100%';
COMMENT ON CONSTRAINT unproven ON items IS 'later';
COMMENT ON CONSTRAINT items_n_not_null ON items IS 'counted';
COMMENT ON CONSTRAINT orders_id_not_null ON orders IS 'the key';`,

	"generated columns": pg18Orders + `
CREATE TABLE items (order_id int REFERENCES orders, n int,
  label text GENERATED ALWAYS AS ('#' || order_id::text) STORED CONSTRAINT labelled NOT NULL NO INHERIT,
  successor bigint GENERATED ALWAYS AS (order_id + 1) VIRTUAL NOT NULL,
  odd bigint GENERATED ALWAYS AS (NULLIF(order_id, 1)) STORED);
INSERT INTO items VALUES (1, 1), (2, 2);
CREATE UNIQUE INDEX identifying ON items (label);
ALTER TABLE items REPLICA IDENTITY USING INDEX identifying, ADD CONSTRAINT unproven NOT NULL odd NOT VALID,
  ADD CONSTRAINT follows CHECK (successor > 0), ADD CONSTRAINT wished CHECK (odd > 7) NOT ENFORCED;
COMMENT ON CONSTRAINT labelled ON items IS 'always';`,

	"constraints that are not enforced": pg18Orders + `
CREATE TABLE items (order_id int CONSTRAINT loose REFERENCES orders ON UPDATE CASCADE DEFERRABLE NOT ENFORCED,
  CONSTRAINT wished CHECK (order_id > 7) NOT ENFORCED);
CREATE TABLE events (order_id bigint REFERENCES orders NOT ENFORCED, day int) PARTITION BY LIST (day);
CREATE TABLE events_1 PARTITION OF events DEFAULT;
ALTER TABLE orders ADD CONSTRAINT long CHECK (length(note) > 7) NOT ENFORCED;
INSERT INTO items VALUES (1), (404);
INSERT INTO events VALUES (404, 1);
COMMENT ON CONSTRAINT loose ON items IS 'for the diagram';
COMMENT ON CONSTRAINT wished ON items IS 'one day';`,

	"a partitioned table's unproven key": pg18Orders + `
CREATE TABLE events (order_id bigint, day int) PARTITION BY LIST (day);
CREATE TABLE events_1 PARTITION OF events DEFAULT;
INSERT INTO events VALUES (404, 1);
ALTER TABLE events ADD FOREIGN KEY (order_id) REFERENCES orders NOT VALID;`,

	"temporal keys": "CREATE EXTENSION btree_gist;" + pg18Orders + `
CREATE TABLE prices (order_id int REFERENCES orders, during int4range, code int,
  PRIMARY KEY (order_id, during WITHOUT OVERLAPS) WITH (fillfactor = 80),
  CONSTRAINT coded UNIQUE (code, during WITHOUT OVERLAPS) INCLUDE (order_id) DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE offers (order_id int, during int4range,
  FOREIGN KEY (order_id, PERIOD during) REFERENCES prices (order_id, PERIOD during));
ALTER TABLE prices REPLICA IDENTITY USING INDEX prices_pkey;
INSERT INTO prices VALUES (1, '[1,5)', 1), (1, '[5,9)', 1);
INSERT INTO offers VALUES (1, '[2,7)');
COMMENT ON CONSTRAINT coded ON prices IS 'one at a time';`,

	"settings": pg18Orders + `
CREATE TABLE items (order_id int REFERENCES orders, n int GENERATED ALWAYS AS IDENTITY, UNIQUE NULLS NOT DISTINCT (order_id));
ALTER SEQUENCE items_n_seq SET UNLOGGED;
CREATE VIEW seen WITH (security_invoker) AS SELECT id FROM orders;
GRANT MAINTAIN ON orders TO pg_monitor;`,
}

// pg18Schema leaves out what a widening is meant to change.
func pg18Schema(t *testing.T, db *testdb.DB) string {
	t.Helper()
	lines := pgSchema(t, db)
	for _, row := range migratetest.Select(t, db,
		"SELECT relname, relpersistence::text FROM pg_class WHERE relkind = 'S' AND relname !~ '^gormflake' ORDER BY 1") {
		lines += "\n" + strings.Join(row, " | ")
	}
	return strings.NewReplacer("bigint", "integer", "9223372036854775807", "2147483647").Replace(lines)
}

func TestPostgres18KeepsItsShapes(t *testing.T) {
	t.Parallel()
	for name, script := range pg18Shapes {
		for _, mode := range []migrate.Mode{migrate.Blocking, migrate.Online} {
			t.Run(name+"/"+string(mode), func(t *testing.T) {
				t.Parallel()
				db := pgDatabase(t, pgRole(t), script)
				exact, before, rows := pgSchema(t, db), pg18Schema(t, db), migratetest.Rows(t, db)
				apply(t, migrate.Request{Tables: orders.Tables, Mode: mode, WidenOnly: true}, db)
				assert.Equal(t, before, pg18Schema(t, db))
				assert.Equal(t, rows, migratetest.Rows(t, db))
				assert.Zero(t, db.Int(t, `SELECT count(*) FROM information_schema.columns
					WHERE table_schema = 'public' AND column_name ~ '(^|_)id$' AND data_type = 'integer'
					AND table_name !~ '^gormflake'`))

				apply(t, rollback, db)
				assert.Equal(t, exact, pgSchema(t, db))
				assert.Equal(t, rows, migratetest.Rows(t, db))
			})
		}
	}
}

func TestPostgres18ReadsNoVirtualColumn(t *testing.T) {
	t.Parallel()
	db := pgDatabase(t, "", pg18Orders+"\nALTER TABLE orders ADD share int GENERATED ALWAYS AS (6 / (length(note) - 1));")
	apply(t, pgOnline, db)
	assert.EqualValues(t, 3, db.Int(t, "SELECT count(*) FROM orders"))
}

func TestPostgres18SeesNoLimitInACheckThatIsNotEnforced(t *testing.T) {
	t.Parallel()
	db := pgDatabase(t, "", pg18Orders+"\nALTER TABLE orders ADD CHECK (id < 1000) NOT ENFORCED;")
	assert.NotContains(t, warningsOf(apply(t, orders, db)), "upper limit")
	insertSnowflake(t, db)
}

func TestPostgres18KeepsWhatInheritedConstraintsHadOfTheirOwn(t *testing.T) {
	t.Parallel()
	db := pgDatabase(t, "", pg18Orders+`
CREATE TABLE events (order_id int NOT NULL REFERENCES orders, other_id int REFERENCES orders, day int) PARTITION BY LIST (day);
CREATE TABLE events_1 (day int, other_id int, order_id int CONSTRAINT own NOT NULL);
ALTER TABLE events ATTACH PARTITION events_1 DEFAULT;
ALTER TABLE events ADD CONSTRAINT unproven NOT NULL other_id NOT VALID, ADD CONSTRAINT positive CHECK (order_id > 0);
ALTER TABLE events_1 VALIDATE CONSTRAINT unproven;
COMMENT ON CONSTRAINT own ON events_1 IS 'it''s 100%';
COMMENT ON CONSTRAINT positive ON events_1 IS 'here too';`)
	const query = `SELECT pg_get_constraintdef(oid), obj_description(oid, 'pg_constraint') FROM pg_constraint
		WHERE conrelid = 'events_1'::regclass ORDER BY 1`
	before := migratetest.Select(t, db, query)
	assert.Contains(t, warningsOf(apply(t, orders, db)), "own of events_1 takes the name")
	assert.Equal(t, before, migratetest.Select(t, db, query))
}

func TestPostgres18KeepsTheNotNullConstraintsOfChildTables(t *testing.T) {
	t.Parallel()
	db := pgDatabase(t, "", pg18Orders+`
CREATE TABLE old_orders (PRIMARY KEY (id)) INHERITS (orders);
CREATE TABLE older_orders () INHERITS (old_orders);
CREATE TABLE odd_orders () INHERITS (orders);
CREATE TABLE odder_orders (id int CONSTRAINT "its own" NOT NULL) INHERITS (odd_orders);
COMMENT ON CONSTRAINT "its own" ON odder_orders IS 'it''s 100%';
COMMENT ON CONSTRAINT old_orders_id_not_null ON older_orders IS 'passed on';`)
	before := pg18Schema(t, db)
	plan := apply(t, migrate.Request{Tables: orders.Tables, WidenOnly: true}, db)
	assert.NotContains(t, warningsOf(plan), "takes the name")
	assert.Equal(t, before, pg18Schema(t, db))
	assert.EqualValues(t, 4, db.Int(t, "SELECT count(*) FROM pg_constraint WHERE contype = 'n' AND coninhcount = 1"))
	apply(t, rollback, db)
	assert.Equal(t, before, pg18Schema(t, db))
}

func TestPostgres18OutlastsTheApplicationsTimeouts(t *testing.T) {
	t.Parallel()
	const limit = 3 * time.Second
	for _, mode := range []migrate.Mode{migrate.Blocking, migrate.Online} {
		for _, route := range []string{"postgres", "pgbouncer"} {
			t.Run(string(mode)+" to "+route, func(t *testing.T) {
				t.Parallel()
				db := pgDatabase(t, "", shop)
				for _, name := range []string{"transaction", "statement", "idle_session", "idle_in_transaction_session"} {
					db.Run(t, "ALTER DATABASE "+db.Name+" SET "+name+"_timeout = '"+limit.String()+"'")
				}
				source := strings.Replace(testdb.Env(t, route), "/postgres?", "/"+db.Name+"?", 1)
				pool, err := sql.Open(db.Driver, source+"&default_query_exec_mode=exec")
				require.NoError(t, err)
				defer pool.Close()
				// One pause is between two steps, and the other inside a transaction.
				pauses := map[string]bool{"Renew": true, "Compare": true, "ALTER TABLE": true}
				ctx := engine.WithFault(t.Context(), func(point string) error {
					for words := range pauses {
						if strings.Contains(point, words) {
							delete(pauses, words)
							time.Sleep(limit + limit/10)
						}
					}
					return nil
				})
				require.NoError(t, migrate.New(pool).Run(ctx, migrate.Request{Tables: orders.Tables, Mode: mode}))
				assert.Len(t, pauses, 1)
				for range 8 { // each of the pooler's sessions
					var setting string
					require.NoError(t, pool.QueryRow("SHOW transaction_timeout").Scan(&setting))
					assert.Equal(t, limit.String(), setting)
				}
			})
		}
	}
}
