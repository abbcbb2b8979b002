package onlinetest_test

import (
	"context"
	"database/sql"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/migratetest"
)

var pgOnline = migrate.Request{Tables: []string{"orders"}, Mode: migrate.Online, WidenOnly: true}

// pgAudited is shop with triggers that count every update, and a view.
const pgAudited = shop + `
CREATE TABLE audit (what text);
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN INSERT INTO audit (what) VALUES (TG_NAME); RETURN NEW; END$$;
CREATE TRIGGER stamp BEFORE UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION note();
CREATE VIEW sales AS SELECT o.id, count(i.id) AS n FROM orders o LEFT JOIN items i ON i.order_id = o.id GROUP BY o.id;`

// pgDatabase loads a script as the owner of a new database, who is a superuser or a plain role.
// It returns the database as that user reaches it.
func pgDatabase(t *testing.T, owner, script string) *testdb.DB {
	t.Helper()
	db := *testdb.New(t, dialect.Postgres)
	if owner != "" {
		db.Run(t, "ALTER DATABASE "+db.Name+" OWNER TO "+owner, "ALTER SCHEMA public OWNER TO "+owner)
		db.Source += "&role=" + owner
		db.DB = db.Connect(t, "")
	}
	load(t, &db, script)
	return &db
}

// pgRole creates a role that outlasts the databases which the test creates after it.
func pgRole(t *testing.T) string {
	t.Helper()
	db := testdb.New(t, dialect.Postgres)
	db.Run(t, "CREATE ROLE "+db.Name)
	t.Cleanup(func() {
		_, err := db.Exec("DROP ROLE " + db.Name)
		assert.NoError(t, err)
	})
	return db.Name
}

// pgUsers runs a test as a superuser, whose name is empty, and as a plain role.
func pgUsers(t *testing.T, test func(t *testing.T, owner string)) {
	t.Helper()
	t.Parallel()
	t.Run("superuser", func(t *testing.T) { test(t, "") })
	t.Run("owner", func(t *testing.T) { test(t, pgRole(t)) })
}

// pgSchema adds to migratetest.Schema what only a swap of tables could lose.
func pgSchema(t *testing.T, db *testdb.DB) string {
	t.Helper()
	lines := []string{migratetest.Schema(t, db)}
	for _, query := range []string{
		`SELECT c.oid::regclass::text, a.attname, concat_ws(' ', a.attoptions, a.attstorage, a.attcompression, a.attcollation::regcollation,
			c.relpersistence, c.relreplident, c.reloptions, (SELECT reloptions FROM pg_class WHERE oid = c.reltoastrelid))
		FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid WHERE c.relnamespace::regnamespace::text !~ '^(pg_|information_schema)'
			AND a.attnum > 0 AND NOT a.attisdropped AND c.relname !~ '^gormflake_(migrations|space|workers)' ORDER BY 1, a.attnum`,
		"SELECT p::text FROM pg_publication_tables p ORDER BY 1",
		"SELECT m::text FROM pg_matviews m ORDER BY 1",
		`SELECT oid::regclass::text, ARRAY(SELECT attacl::text FROM pg_attribute WHERE attrelid = c.oid AND attacl IS NOT NULL)::text
		FROM pg_class c WHERE oid >= 16384 AND relname !~ '^(gormflake|pg_toast)_' ORDER BY 1`,
		"SELECT nspname FROM pg_namespace WHERE nspname ~ '^gormflake'",
		"SELECT indexrelid::regclass::text, indisvalid FROM pg_index WHERE NOT indisvalid ORDER BY 1",
		"SELECT typname, typacl::text, obj_description(oid, 'pg_type') FROM pg_type WHERE typname IN ('orders', 'items') ORDER BY 1",
		"SELECT conrelid::regclass::text, conname, conparentid <> 0, convalidated FROM pg_constraint WHERE contype = 'f' ORDER BY 1, 2",
		`SELECT tgrelid::regclass::text, conname FROM pg_trigger JOIN pg_constraint k ON k.oid = tgconstraint
		WHERE tgrelid = to_regclass('customers') ORDER BY tgname`,
	} {
		for _, row := range migratetest.Select(t, db, query) {
			lines = append(lines, strings.Join(row, " | "))
		}
	}
	return strings.Join(lines, "\n")
}

// pgBefore returns a context in which a migration calls f once, before the first step or statement with the given words.
func pgBefore(t *testing.T, words string, f func() error) context.Context {
	t.Helper()
	called := false
	t.Cleanup(func() { assert.True(t, called, "the migration never came to %q", words) })
	return engine.WithFault(t.Context(), func(point string) error {
		if called || !strings.Contains(point, words) {
			return nil
		}
		called = true
		return f()
	})
}

// pgStopBefore leaves an online widening unfinished.
func pgStopBefore(t *testing.T, db *testdb.DB, words string) {
	t.Helper()
	ctx := pgBefore(t, words, func() error { return migratetest.ErrKilled })
	require.ErrorIs(t, migratorOf(db).Run(ctx, pgOnline), migratetest.ErrKilled)
}

// pgBegin opens a transaction of the application's.
func pgBegin(t *testing.T, db *testdb.DB, statements string) *sql.Tx {
	t.Helper()
	tx, err := db.Connect(t, "").BeginTx(t.Context(), nil)
	require.NoError(t, err)
	t.Cleanup(func() { _ = tx.Rollback() })
	_, err = tx.ExecContext(t.Context(), statements)
	require.NoError(t, err)
	return tx
}

func TestPostgresOnlineEqualsBlocking(t *testing.T) {
	t.Parallel()
	owner := pgRole(t)
	for name, script := range pgShapes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			online, blocking := pgDatabase(t, owner, script), pgDatabase(t, owner, script)
			rows := migratetest.Rows(t, online)
			apply(t, migrate.Request{Tables: pgOnline.Tables, Mode: migrate.Online}, online)
			apply(t, migrate.Request{Tables: pgOnline.Tables, Mode: migrate.Blocking}, blocking)

			assert.Equal(t, pgSchema(t, blocking), pgSchema(t, online))
			assert.Equal(t, rows, migratetest.Rows(t, online))
			const insertLegacy = "INSERT INTO orders (note) VALUES ('legacy') RETURNING id"
			assert.Equal(t, blocking.Int(t, insertLegacy), online.Int(t, insertLegacy))
			insertSnowflake(t, online)
		})
	}
}

var pgShapes = map[string]string{
	"keys": `
CREATE TABLE orders (id serial PRIMARY KEY, note text, parent_id int REFERENCES orders ON DELETE SET NULL ON UPDATE CASCADE, best_item int, region int DEFAULT 1, UNIQUE (region, id));
CREATE TABLE items (id int PRIMARY KEY, order_id smallint NOT NULL DEFAULT -1, region int,
  CONSTRAINT late FOREIGN KEY (order_id) REFERENCES orders DEFERRABLE INITIALLY DEFERRED,
  CONSTRAINT pair FOREIGN KEY (region, order_id) REFERENCES orders (region, id) MATCH FULL ON DELETE CASCADE);
ALTER TABLE orders ADD FOREIGN KEY (best_item) REFERENCES items;
CREATE TABLE details (order_id int PRIMARY KEY REFERENCES orders);
CREATE SCHEMA "Other side";
CREATE TABLE "Other side"."备注" ("order's ""id""" int REFERENCES details, "select" int REFERENCES orders);
CREATE INDEX ON "Other side"."备注" ("order's ""id""", ("select" + 1)) WHERE "select" > 0;
CREATE TABLE wide (order_id bigint REFERENCES orders);
CREATE TABLE strays (order_id int);
INSERT INTO orders (id, note, parent_id) VALUES (0, 'zero', NULL), (-1, 'sentinel', 0);
INSERT INTO orders (note, parent_id) VALUES ('a', 0), ('b', 1);
INSERT INTO items VALUES (1, 1, 1), (2, -1, 1);
INSERT INTO details VALUES (2);
INSERT INTO "Other side"."备注" VALUES (2, 1), (NULL, NULL);
INSERT INTO wide VALUES (1);
INSERT INTO strays VALUES (1), (404);
ALTER TABLE strays ADD CONSTRAINT unproven FOREIGN KEY (order_id) REFERENCES orders NOT VALID;
COMMENT ON CONSTRAINT late ON items IS 'it''s checked \ late';`,

	"indexes and settings": shop + `
ALTER TABLE orders ADD CONSTRAINT positive CHECK (id > 0), ADD CONSTRAINT modest CHECK (id <> 77) NOT VALID, ADD CONSTRAINT covering UNIQUE (note) INCLUDE (id);
CREATE INDEX plain ON items (order_id DESC NULLS LAST, id) WITH (fillfactor = 70);
CREATE INDEX again ON items (order_id DESC NULLS LAST, id) WITH (fillfactor = 70);
CREATE INDEX spelled ON items ((order_id::text), (id::text || '.'));
CREATE INDEX hashed ON items USING hash (order_id);
CREATE INDEX partial ON orders (note) WHERE id > 1 AND note <> 'id WHERE id';
CREATE UNIQUE INDEX computed ON orders ((id % 1000), lower(note));
CREATE UNIQUE INDEX identifying ON items (order_id, id);
CREATE STATISTICS together ON id, order_id FROM items;
ALTER TABLE items REPLICA IDENTITY USING INDEX identifying, CLUSTER ON plain, ALTER order_id SET STATISTICS 500, ALTER order_id SET (n_distinct = -0.5);
COMMENT ON COLUMN orders.id IS 'the key';
COMMENT ON INDEX plain IS 'for lists';
COMMENT ON INDEX orders_pkey IS 'its index';
COMMENT ON CONSTRAINT orders_pkey ON orders IS 'its constraint';
COMMENT ON CONSTRAINT positive ON orders IS 'no sentinels';
GRANT SELECT (id, note), UPDATE (id) ON orders TO PUBLIC;
GRANT INSERT (order_id) ON items TO pg_monitor WITH GRANT OPTION;`,

	"the table's own settings": `
CREATE TABLE customers (id int PRIMARY KEY);
CREATE TABLE orders (id serial PRIMARY KEY, gone int, note text COLLATE "C", customer int REFERENCES customers ON DELETE CASCADE,
  number smallint GENERATED BY DEFAULT AS IDENTITY (START 5), body json, span int4range, found int UNIQUE DEFERRABLE INITIALLY DEFERRED,
  EXCLUDE USING gist (span WITH &&) WITH (fillfactor = 80)) WITH (fillfactor = 80, toast.autovacuum_enabled = off);
CREATE TABLE addresses (customer int REFERENCES customers ON DELETE CASCADE);
CREATE UNLOGGED TABLE items (order_id int REFERENCES orders);
ALTER TABLE orders DROP gone, ALTER note SET STORAGE EXTERNAL, ALTER body SET COMPRESSION pglz, REPLICA IDENTITY FULL;
INSERT INTO orders (note, body, span) VALUES ('a', '{"a":  1}', '[1,2)'), ('b', NULL, '[2,3)');
INSERT INTO items VALUES (1), (1);
COMMENT ON TABLE orders IS 'all of them';
GRANT SELECT, INSERT ON orders TO pg_monitor;
GRANT UPDATE ON orders TO pg_monitor WITH GRANT OPTION;
ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO pg_signal_backend;
COMMENT ON TYPE orders IS 'one of them';
REVOKE USAGE ON TYPE orders FROM PUBLIC;
GRANT USAGE ON TYPE orders TO pg_monitor;
SET ROLE pg_monitor;
GRANT UPDATE ON orders TO pg_read_all_stats;
GRANT UPDATE (note) ON orders TO PUBLIC;
RESET ROLE;
CREATE PUBLICATION feed FOR TABLE orders;`,

	"a row filter and a column list": shop + `
ALTER TABLE orders ADD number smallint, REPLICA IDENTITY FULL;
CREATE PUBLICATION feed FOR TABLE orders;
CREATE PUBLICATION part FOR TABLE orders (number, note) WHERE (note <> 'b') WITH (publish = 'insert');`,

	"materialized views, partitions and whole rows": pgSurrounded,

	"identity": `
CREATE TABLE orders (id int GENERATED ALWAYS AS IDENTITY (SEQUENCE NAME "Order numbers" START 100 INCREMENT 5) PRIMARY KEY, note text);
INSERT INTO orders (note) VALUES ('a'), ('b');
COMMENT ON SEQUENCE "Order numbers" IS 'printed on receipts';
GRANT SELECT ON SEQUENCE "Order numbers" TO pg_monitor;
ALTER DEFAULT PRIVILEGES GRANT USAGE ON SEQUENCES TO pg_signal_backend;`,

	"empty, with a sequence that nobody owns": `
CREATE SEQUENCE numbers AS integer START 7;
CREATE TABLE orders (id int PRIMARY KEY DEFAULT nextval('numbers'), note text, shout text GENERATED ALWAYS AS (upper(note)) STORED);
CREATE TABLE visits (order_id int);`,

	"dependants": pgAudited + `
CREATE VIEW best WITH (security_barrier) AS SELECT * FROM sales WHERE n > 0;
CREATE VIEW joined AS SELECT * FROM orders NATURAL JOIN items;
GRANT SELECT ON best TO PUBLIC;
CREATE TRIGGER rekeyed AFTER UPDATE OF id ON orders FOR EACH ROW WHEN (OLD.id <> NEW.id) EXECUTE FUNCTION note();
CREATE TRIGGER picky AFTER UPDATE ON items FOR EACH ROW WHEN (NEW.order_id > 0 AND (NEW.id > 0 OR NEW.id < -1)) EXECUTE FUNCTION note(' WHEN (', ' EXECUTE FUNCTION ');
CREATE TRIGGER bulk AFTER UPDATE ON items REFERENCING NEW TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION note();
CREATE TRIGGER dormant AFTER UPDATE ON items FOR EACH ROW EXECUTE FUNCTION note();
ALTER TABLE items ENABLE ALWAYS TRIGGER bulk, DISABLE TRIGGER dormant, ENABLE ROW LEVEL SECURITY;
COMMENT ON TRIGGER stamp ON orders IS 'sets the time';
CREATE POLICY mine ON items USING (order_id IN (SELECT id FROM orders));
CREATE POLICY theirs ON audit USING (what IN (SELECT id::text FROM orders));
CREATE VIEW whole AS SELECT to_jsonb(o) FROM orders o WHERE id > 0;
CREATE RULE keep AS ON DELETE TO orders DO ALSO INSERT INTO audit VALUES (OLD.id::text);
CREATE FUNCTION latest() RETURNS bigint LANGUAGE sql BEGIN ATOMIC SELECT max(id) FROM orders; END;
CREATE FUNCTION all_orders() RETURNS SETOF orders LANGUAGE sql AS 'SELECT * FROM orders';
CREATE FUNCTION label(o orders) RETURNS text LANGUAGE sql AS 'SELECT o.note';
CREATE FUNCTION labels(o orders[]) RETURNS int LANGUAGE sql AS 'SELECT cardinality(o)';
CREATE VIEW labelled AS SELECT label(o) FROM all_orders() o;
CREATE VIEW counted AS SELECT count(*) FROM items;
CREATE CONSTRAINT TRIGGER late AFTER UPDATE ON items INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note();`,
}

// pgSurrounded has what cannot simply be created again in the swap.
const pgSurrounded = pgAudited + `
CREATE SCHEMA "Re.ports";
CREATE MATERIALIZED VIEW "Re.ports".orders WITH (fillfactor = 70) AS
  WITH orders AS (SELECT * FROM orders) SELECT id, n, 'public.orders' AS source FROM orders JOIN sales USING (id);
CREATE UNIQUE INDEX by_id ON "Re.ports".orders (id);
COMMENT ON INDEX "Re.ports".by_id IS 'for refreshing';
COMMENT ON COLUMN "Re.ports".orders.n IS 'items';
GRANT SELECT ON "Re.ports".orders TO pg_monitor;
CREATE VIEW top AS SELECT * FROM "Re.ports".orders WHERE n > 0;
CREATE MATERIALIZED VIEW total AS SELECT sum(n) FROM top;
CREATE MATERIALIZED VIEW notes AS SELECT note, count(*) FROM orders JOIN items ON order_id = orders.id GROUP BY orders.id;
CREATE MATERIALIZED VIEW unfilled AS SELECT to_jsonb(o) AS body FROM orders o WITH NO DATA;
CREATE INDEX ON unfilled (body);
CREATE TABLE events (day int, item int CONSTRAINT of_item REFERENCES items ON DELETE CASCADE) PARTITION BY RANGE (day);
CREATE TABLE early PARTITION OF events FOR VALUES FROM (0) TO (10);
CREATE TABLE later PARTITION OF events DEFAULT PARTITION BY LIST (day);
CREATE TABLE latest (day int, item int CONSTRAINT its_own REFERENCES items ON DELETE CASCADE);
ALTER TABLE later ATTACH PARTITION latest DEFAULT;
COMMENT ON CONSTRAINT of_item ON events IS 'on every partition';
INSERT INTO events VALUES (1, 1), (20, 2);
CREATE TABLE remarks (item int REFERENCES items);
CREATE TABLE complaints (FOREIGN KEY (item) REFERENCES items) INHERITS (remarks);
CREATE FUNCTION label(o orders) RETURNS text IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN o.note; END';
CREATE INDEX labelled ON orders (label(orders)) WHERE note <> ' WHERE ';
ALTER TABLE orders ADD CONSTRAINT has_label CHECK (label(orders) <> '');
ALTER TABLE items ADD number bigint GENERATED BY DEFAULT AS IDENTITY;
CREATE TABLE returns (number bigint DEFAULT nextval('items_number_seq'));
CREATE VIEW numbered AS SELECT last_value FROM items_number_seq;
GRANT SELECT ON notes, numbered TO pg_monitor WITH GRANT OPTION;
SET ROLE pg_monitor;
GRANT SELECT ON notes TO pg_read_all_stats;
GRANT SELECT (last_value) ON numbered TO PUBLIC;
RESET ROLE;`

func TestPostgresOnlineKeepsViewsAndPartitionsInUse(t *testing.T) {
	t.Parallel()
	db := pgDatabase(t, "", pgSurrounded+`
GRANT SELECT (id, note) ON orders TO pg_monitor;
CREATE TABLE regions (id int PRIMARY KEY) PARTITION BY LIST (id);
CREATE TABLE home PARTITION OF regions FOR VALUES IN (1);
CREATE TABLE abroad PARTITION OF regions DEFAULT;
INSERT INTO regions VALUES (1), (2);
ALTER TABLE orders ADD region int DEFAULT 2 CONSTRAINT of_region REFERENCES regions;
CREATE MATERIALIZED VIEW theirs AS SELECT note FROM orders;
ALTER MATERIALIZED VIEW theirs OWNER TO pg_monitor;`)
	before := pgSchema(t, db)
	pgStopBefore(t, db, pgLastMoment)
	require.NoError(t, migratorOf(db).Run(t.Context(), rollback))
	assert.Equal(t, before, pgSchema(t, db))

	assert.Contains(t, warningsOf(planOf(t, pgOnline, db)), "materialized view public.total is refreshed")
	pgStopBefore(t, db, pgLastMoment)
	db.Run(t, "INSERT INTO items (id, order_id) VALUES (3, 2), (4, 2)")
	pgStopBefore(t, db, "Validate the foreign keys")
	assert.EqualValues(t, 4, db.Int(t, "SELECT sum FROM total"))
	assert.EqualValues(t, 3, db.Int(t, "SELECT count(*) FROM theirs"))
	assert.Zero(t, db.Int(t, "SELECT has_column_privilege('pg_monitor', 'orders', 'region', 'SELECT')::int"))
	_, err := db.Exec("INSERT INTO events VALUES (20, 404)")
	assert.ErrorContains(t, err, "its_own")
	db.Run(t, "CREATE TABLE meanwhile PARTITION OF later FOR VALUES IN (30)")

	apply(t, pgOnline, db)
	_, err = db.Exec("INSERT INTO events VALUES (30, 404)")
	assert.ErrorContains(t, err, "of_item")
	_, err = db.Exec("DELETE FROM regions")
	assert.ErrorContains(t, err, "violates foreign key")
	assert.EqualValues(t, 1, db.Int(t, "SELECT convalidated::int FROM pg_constraint WHERE conname = 'of_region'"))
	db.Run(t, "DELETE FROM orders WHERE id = 1", `REFRESH MATERIALIZED VIEW CONCURRENTLY "Re.ports".orders`)
	assert.EqualValues(t, 2, db.Int(t, "SELECT count(*) FROM top"))
	assert.EqualValues(t, 1, db.Int(t, "SELECT count(*) FROM events"))
	assert.EqualValues(t, 5, db.Int(t, "INSERT INTO returns DEFAULT VALUES RETURNING number"))
}

func TestPostgresOnlineKeepsTablespaces(t *testing.T) {
	t.Parallel()
	admin := testdb.New(t, dialect.Postgres)
	load(t, admin, "SET allow_in_place_tablespaces = on;\nCREATE TABLESPACE "+admin.Name+" LOCATION ''")
	t.Cleanup(func() {
		_, err := admin.Exec("DROP TABLESPACE " + admin.Name)
		assert.NoError(t, err)
	})
	db := pgDatabase(t, "", pgSurrounded)
	for _, relation := range []string{"TABLE orders", "INDEX items_pkey", "INDEX labelled", "TABLE total", `INDEX "Re.ports".by_id`} {
		db.Run(t, "ALTER "+relation+" SET TABLESPACE "+admin.Name)
	}
	const placed = "SELECT oid::regclass::text FROM pg_class WHERE reltablespace >= 16384 AND relname !~ '^pg_toast' ORDER BY 1"
	before := migratetest.Select(t, db, placed)
	require.Len(t, before, 5)
	apply(t, pgOnline, db)
	assert.Equal(t, before, migratetest.Select(t, db, placed))
}

func TestPostgresOnlineKeepsOrphansOfAPartition(t *testing.T) {
	t.Parallel()
	db := pgDatabase(t, "", pgSurrounded+"SET session_replication_role = replica; INSERT INTO events VALUES (1, 404);")
	require.ErrorContains(t, migratorOf(db).Run(t.Context(), pgOnline), "rows of early break of_item of events")
	assert.EqualValues(t, 1, db.Int(t, "SELECT count(*) FROM events WHERE item = 404"))
	_, err := db.Exec("INSERT INTO events VALUES (1, 405)")
	assert.ErrorContains(t, err, "of_item")
}

// The blocking mode makes the first index valid too, and fails on the second.
func TestPostgresOnlineRebuildsInvalidIndexes(t *testing.T) {
	t.Parallel()
	db := pgDatabase(t, "", shop+"INSERT INTO orders (note) VALUES ('a'), ('B');")
	for _, index := range []string{"mended ON orders (note)", "hopeless ON orders (lower(note))"} {
		_, err := db.Exec("CREATE UNIQUE INDEX CONCURRENTLY " + index)
		require.Error(t, err)
	}
	db.Run(t, "DELETE FROM orders WHERE id = 4", "COMMENT ON INDEX hopeless IS 'some day'")
	apply(t, pgOnline, db)
	assert.Equal(t, [][]string{{"hopeless", "false", "some day"}, {"mended", "true", ""}}, migratetest.Select(t, db,
		`SELECT indexrelid::regclass::text, indisvalid, concat(obj_description(indexrelid, 'pg_class')) FROM pg_index
		WHERE indrelid = 'orders'::regclass AND NOT indisprimary ORDER BY 1`))
}

// No server comes with a provider of labels that works anywhere, so this stops at the plan.
func TestPostgresOnlinePlansSecurityLabels(t *testing.T) {
	t.Parallel()
	db := pgDatabase(t, "", pgAudited+`
INSERT INTO pg_seclabel SELECT r::regclass, 'pg_class'::regclass, n, 'anon', 'it''s secret'
  FROM unnest(ARRAY['orders', 'sales']) r, unnest(ARRAY[0, 2]) n;`)
	var statements []string
	for _, step := range planOf(t, pgOnline, db).Steps {
		statements = append(statements, step.SQL...)
	}
	for _, target := range []string{"TABLE public.orders", "COLUMN public.orders.note", "VIEW public.sales", "COLUMN public.sales.n"} {
		assert.Contains(t, statements, "SECURITY LABEL FOR anon ON "+target+" IS 'it''s secret'")
	}
}

func TestPostgresOnlineRefuses(t *testing.T) {
	t.Parallel()
	owner := pgRole(t)
	db := pgDatabase(t, owner, pgAudited)
	admin := *db
	admin.DB = db.Connect(t, "application_name=admin")
	admin.SetMaxOpenConns(1)
	admin.Run(t, "SET ROLE NONE")
	for _, c := range []struct{ words, change, undo string }{
		{"partitioned", "CREATE TABLE x (day int, order_id int REFERENCES orders) PARTITION BY LIST (day)", "DROP TABLE x"},
		{"inheritance", "CREATE TABLE x () INHERITS (items)", "DROP TABLE x"},
		{"publication", "CREATE PUBLICATION x FOR ALL TABLES", "DROP PUBLICATION x"},
		{"takes whole rows", "CREATE MATERIALIZED VIEW x AS SELECT to_jsonb(o) FROM orders o; ALTER TABLE x OWNER TO " + owner,
			"DROP MATERIALIZED VIEW x"},
		{"holds the OID", "CREATE TABLE x AS SELECT '{audit,items}'::regclass[] AS r; GRANT SELECT ON x TO PUBLIC", "DROP TABLE x"},
		{"BYPASSRLS", "ALTER TABLE items ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY", "ALTER TABLE items DISABLE ROW LEVEL SECURITY"},
		{"does not own public.x", "CREATE TABLE x (order_id bigint REFERENCES orders)", "DROP TABLE x"},
		{"GRANT pg_monitor TO", "CREATE TABLE x (item int REFERENCES items); ALTER TABLE x OWNER TO pg_monitor", "DROP TABLE x"},
		{"GRANT pg_monitor to", "CREATE VIEW x AS TABLE orders; ALTER VIEW x OWNER TO pg_monitor", "DROP VIEW x"},
		{"does not own the publication", "CREATE PUBLICATION x FOR TABLE orders", "DROP PUBLICATION x"},
		{"ownership of function", "CREATE FUNCTION x(o orders) RETURNS text LANGUAGE sql AS 'SELECT o.note'", "DROP FUNCTION x"},
	} {
		t.Run(c.words, func(t *testing.T) {
			admin.Run(t, c.change)
			defer admin.Run(t, c.undo)
			_, err := migratorOf(db).Plan(t.Context(), pgOnline)
			assert.ErrorContains(t, err, c.words)
			assert.ErrorContains(t, err, "use --mode blocking")
		})
	}
	apply(t, pgOnline, db)
}

// Neither helper names a table, and both have compiled the old type of its key.
func TestPostgresRecompilesRoutinesThatAreHandedRows(t *testing.T) {
	t.Parallel()
	for _, mode := range []migrate.Mode{migrate.Online, migrate.Blocking} {
		db := pgDatabase(t, "", shop+`
CREATE FUNCTION key_of(r record) RETURNS bigint LANGUAGE plpgsql AS $$BEGIN RETURN r.id; END$$;
CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN PERFORM key_of(NEW); RETURN NEW; END$$;
CREATE TRIGGER look AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION look();
CREATE FUNCTION newest() RETURNS orders LANGUAGE sql AS 'SELECT * FROM orders ORDER BY id DESC';
CREATE FUNCTION newest_key() RETURNS bigint LANGUAGE plpgsql AS $$DECLARE r record; BEGIN r := newest(); RETURN r.id; END$$;`)
		app := *db
		app.DB = db.Connect(t, "")
		app.SetMaxOpenConns(1)
		app.Run(t, "INSERT INTO orders (id) VALUES (50)", "SELECT newest_key()")
		apply(t, migrate.Request{Tables: pgOnline.Tables, Mode: mode, WidenOnly: true}, db)
		app.Run(t, "INSERT INTO orders (id) VALUES (51)")
		assert.EqualValues(t, 51, app.Int(t, "SELECT newest_key()"))
	}
}

func TestPostgresOnlineKeepsColumnOrder(t *testing.T) {
	t.Parallel()
	db := pgDatabase(t, "", shop+"ALTER TABLE items ADD quantity int")
	pgStopBefore(t, db, "Swap orders")
	db.Run(t, "INSERT INTO items VALUES (3, 1, 5)")
	assert.Equal(t, [][]string{{"3", "1", "5"}}, migratetest.Select(t, db, "SELECT * FROM items WHERE id = 3"))
	plan := apply(t, pgOnline, db)
	assert.NotContains(t, warningsOf(plan), "starts from its first row")
	db.Run(t, "INSERT INTO items VALUES (4, 1, 5)")
	assert.EqualValues(t, 2, db.Int(t, "SELECT count(*) FROM items WHERE order_id = 1 AND quantity = 5"))
}

func TestPostgresOnlineEstimates(t *testing.T) {
	t.Parallel()
	db := pgDatabase(t, "", pgLarge)
	before := pgSchema(t, db)
	group := planOf(t, pgOnline, db).Databases[0].Groups[0]
	assert.Positive(t, group.Seconds)
	assert.Greater(t, group.LogBytes, int64(1200*500))
	assert.Equal(t, before, pgSchema(t, db))
}

func TestPostgresOnlineCopyIsUnseen(t *testing.T) {
	pgUsers(t, func(t *testing.T, owner string) {
		script := pgAudited + `
CREATE FUNCTION rekey() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN NEW.id := NEW.id + 1000; RETURN NEW; END$$;
CREATE TRIGGER "最后" BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION rekey();
CREATE TRIGGER always AFTER UPDATE ON orders FOR EACH STATEMENT EXECUTE FUNCTION note();
CREATE TRIGGER mirror AFTER UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION note();
ALTER TABLE orders ENABLE ALWAYS TRIGGER always, ENABLE REPLICA TRIGGER mirror;`
		if owner == "" {
			script += `
CREATE RULE ruled AS ON UPDATE TO items DO ALSO INSERT INTO audit VALUES ('ruled');
ALTER TABLE items ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;`
		}
		db := pgDatabase(t, owner, script)
		// One connection, whose compiled triggers have to survive the swap.
		app := *db
		app.DB = db.Connect(t, "")
		app.SetMaxOpenConns(1)
		var writes int64
		write := func() {
			app.Run(t, "UPDATE orders SET note = 'changed' WHERE id = 2", "INSERT INTO orders (note) VALUES ('new')")
			writes++
		}
		m := migratorOf(db)
		step := 0
		m.Progress = func(p migrate.Progress) {
			if p.Step != step {
				step = p.Step
				write()
			}
		}
		require.NoError(t, m.Run(t.Context(), pgOnline))
		write()

		assert.Equal(t, [][]string{{"always", "true"}, {"stamp", "true"}},
			migratetest.Select(t, db, "SELECT what, count(*) = (SELECT count(*) FROM orders WHERE id > 1000) FROM audit GROUP BY 1 ORDER BY 1"))
		assert.Equal(t, writes, db.Int(t, "SELECT count(*) FROM orders WHERE id > 1000"))
	})
}

func TestPostgresTriggersWorkOnOldConnections(t *testing.T) {
	t.Parallel()
	db := pgDatabase(t, "", shop+`
CREATE FUNCTION label() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN NEW.note := NEW.id; RETURN NEW; END$$;
CREATE TRIGGER label BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION label();`)
	app := *db
	app.DB = db.Connect(t, "")
	app.SetMaxOpenConns(1)
	for _, request := range []migrate.Request{orders, rollback, pgOnline} {
		app.Run(t, "INSERT INTO orders DEFAULT VALUES")
		apply(t, request, db)
	}
	app.Run(t, "INSERT INTO orders DEFAULT VALUES")
	assert.EqualValues(t, 4, db.Int(t, "SELECT count(*) FROM orders WHERE note = id::text"))
}

func TestPostgresOnlineKeepsOrphansAndReplicaWrites(t *testing.T) {
	t.Parallel()
	db := pgDatabase(t, "", shop)
	var notes []string
	m := migratorOf(db)
	m.Progress = func(p migrate.Progress) { notes = append(notes, p.Note) }
	require.NoError(t, m.Run(pgBefore(t, "Compare", func() error {
		return pgBegin(t, db, "SET LOCAL session_replication_role = replica; INSERT INTO items (id, order_id) VALUES (3, 404); UPDATE orders SET id = 20 WHERE id = 2").Commit()
	}), pgOnline))

	assert.EqualValues(t, 408, db.Int(t, "SELECT sum(order_id) FROM items"))
	assert.EqualValues(t, 24, db.Int(t, "SELECT sum(id) FROM orders"))
	assert.Contains(t, strings.Join(notes, "\n"), "break items_order of items")
	_, err := db.Exec("INSERT INTO items (id, order_id) VALUES (4, 404)")
	assert.ErrorContains(t, err, "items_order")
}

func TestPostgresOnlineSwapReadsNoRow(t *testing.T) {
	t.Parallel()
	db := pgDatabase(t, "", pgShapes["indexes and settings"]+`
CREATE TABLE reads (xid text, tag text, n bigint);
CREATE FUNCTION watch() RETURNS event_trigger LANGUAGE plpgsql AS $$BEGIN INSERT INTO public.reads SELECT pg_current_xact_id(), TG_TAG,
  (SELECT sum(pg_stat_get_xact_numscans(oid)) FROM pg_class WHERE relname ~ '^(orders|items|gormflake_new_.*)$'); END$$;
CREATE EVENT TRIGGER watch ON ddl_command_end WHEN TAG IN ('ALTER TABLE', 'ALTER INDEX', 'CREATE STATISTICS') EXECUTE FUNCTION watch();`)
	apply(t, pgOnline, db)
	assert.Zero(t, db.Int(t, `SELECT max(n) - min(n) FROM reads WHERE xid = (SELECT xid FROM reads WHERE tag = 'CREATE STATISTICS')
		AND ctid >= (SELECT min(ctid) FROM reads WHERE tag = 'ALTER INDEX')`))
	assert.EqualValues(t, 1, db.Int(t, "SELECT count(*) FROM pg_stats WHERE tablename = 'orders' AND attname = 'id'"))
	assert.EqualValues(t, 1, db.Int(t, "SELECT count(*) FROM pg_stats_ext WHERE statistics_name = 'together'"))
}

func TestPostgresOnlineThroughPooler(t *testing.T) {
	t.Parallel()
	db := pgDatabase(t, "", pgAudited)
	pooled := testdb.Env(t, "pgbouncer")
	pool, err := sql.Open(db.Driver, strings.Replace(pooled, "/postgres?", "/"+db.Name+"?", 1)+"&default_query_exec_mode=exec")
	require.NoError(t, err)
	defer pool.Close()
	require.NoError(t, migrate.New(pool).Run(t.Context(), pgOnline))
	assert.True(t, planOf(t, pgOnline, db).Empty())
	assert.Zero(t, db.Int(t, "SELECT count(*) FROM audit"))
}
