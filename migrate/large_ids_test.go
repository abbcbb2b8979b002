package migrate_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
)

// hazardsOfKind maps the subjects of one kind of hazard to what is said of them.
func hazardsOfKind(plan *migrate.Plan, kind string) map[string]string {
	found := map[string]string{}
	for _, h := range plan.Hazards {
		if h.Kind == kind {
			found[strings.Join(h.Subjects, " ")] = h.Text
		}
	}
	return found
}

func TestIDsInTextAreReported(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, `
CREATE TABLE orders (id {key}, ancestors varchar(50), route varchar(70), roomy varchar(4000), price varchar(9));
CREATE TABLE notes (order_id varchar(32), about text, tiny char(10), picks varchar(64), state varchar(30), day varchar(10));
INSERT INTO orders VALUES (1, '0', '/1/', '1', '1.2'), (2, '0', '/2/', '2', '2.1'), (101, '0', '/101/', '101', '1'),
  (102, '0,101', '/101/102/', '101,102', '1.1'), (103, '0,101,102', '/101/102/103/', '101', '2');
INSERT INTO notes VALUES ('101', '102', '101', '["101", "102"]', '1', '2026-11-12'), ('103', '103', '102', '[]', '2', '2026-12-11');`)
		plan := planOf(t, orders, db)
		lists, texts := hazardsOfKind(plan, "short-list"), hazardsOfKind(plan, "text-reference")
		assert.Len(t, lists, 3)
		assert.Contains(t, lists["orders.ancestors"], "only 2 snowflakes")
		assert.Contains(t, lists["orders.route"], "only 3 snowflakes")
		assert.Contains(t, lists["notes.picks"], "only 2 snowflakes")
		assert.Contains(t, hazardsOfKind(plan, "narrow-reference"), "notes.tiny")
		if db.Engine == dialect.Postgres {
			assert.Empty(t, texts)
			return
		}
		assert.Len(t, texts, 2)
		assert.Contains(t, texts["notes.order_id"], "DOUBLE")
		assert.Contains(t, texts, "notes.about")
		for _, r := range plan.Databases[0].Tables[0].References {
			assert.NotContains(t, r.Evidence, "an ID fits")
		}
	}, servers...)
}

func TestOrphansAreCountedAndKept(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop)
		assert.Empty(t, hazardsOfKind(planOf(t, orders, db), "orphans"))
		unchecked := map[dialect.Engine]string{
			dialect.MySQL: "SET foreign_key_checks = 0", dialect.MariaDB: "SET foreign_key_checks = 0",
			dialect.Postgres: "SET session_replication_role = replica", dialect.SQLite: "PRAGMA foreign_keys = OFF",
		}
		load(t, db, unchecked[db.Engine]+";\nINSERT INTO items VALUES (3, 77), (4, 78);")
		text := hazardsOfKind(apply(t, orders, db), "orphans")["items.order_id"]
		require.Contains(t, text, "items has 2 rows without a parent in orders")
		_, listing, _ := strings.Cut(text, "This lists them: ")
		assert.EqualValues(t, 2, db.Int(t, "SELECT COUNT(*) FROM ("+listing+") found"))
	})
}

func TestCallsThatTakeNoBigintAreRefused(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop+`
CREATE FUNCTION touch(n integer) RETURNS int LANGUAGE sql AS 'SELECT 1';
CREATE FUNCTION both_ways(n integer) RETURNS int LANGUAGE sql AS 'SELECT 1';
CREATE FUNCTION both_ways(n numeric) RETURNS int LANGUAGE sql AS 'SELECT 1';
CREATE PROCEDURE log_it(n integer) LANGUAGE sql AS 'SELECT 1';
CREATE FUNCTION helper(o orders) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN touch(o.id); END';
CREATE FUNCTION report() RETURNS int LANGUAGE sql AS 'SELECT touch(o.id) FROM orders o';
CREATE FUNCTION on_order() RETURNS trigger LANGUAGE plpgsql AS $$ DECLARE v orders.id%TYPE := NEW.id; n int; r record; BEGIN
  PERFORM pg_advisory_xact_lock(7, NEW.id); n := abs(touch(n => v)); CALL log_it(old.id); PERFORM helper(NEW); -- touch(NEW.id + 1)
  IF current_date + NEW.id > current_date THEN SELECT touch(order_id) INTO STRICT n FROM items WHERE id = 1; END IF; RETURN NEW; END $$;
CREATE TRIGGER on_order AFTER UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION on_order();
CREATE FUNCTION on_item() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM touch(OLD.order_id), touch(OLD.id); RETURN OLD; END';
CREATE TRIGGER on_item BEFORE DELETE ON items FOR EACH ROW EXECUTE FUNCTION on_item();`)
		readOnly := db.Connect(t, "default_transaction_read_only=on")
		_, err := migrate.New(readOnly).Plan(t.Context(), orders)
		broken := []string{
			"pg_advisory_xact_lock(7, NEW.id) in on_order", "touch(n => v) in", "log_it(old.id) in", "touch(o.id) in helper",
			"current_date + NEW.id", "FROM items WHERE id = 1 in", "touch(OLD.order_id) in on_item",
		}
		for _, call := range broken {
			require.ErrorContains(t, err, call)
		}
		assert.Equal(t, len(broken), strings.Count(err.Error(), "does not exist"), err)

		load(t, db, `DROP TRIGGER on_item ON items;
CREATE OR REPLACE FUNCTION on_order() RETURNS trigger LANGUAGE plpgsql AS $$ DECLARE n int := NEW.id; BEGIN
  PERFORM both_ways(NEW.id), touch(NEW.id::int), touch(CAST(NEW.id AS integer)), touch(n), pg_advisory_xact_lock(NEW.id); RETURN NEW; END $$;
CREATE FUNCTION shared() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  IF TG_TABLE_NAME = 'items' THEN PERFORM touch(NEW.id); END IF; RETURN NEW; END $$;
CREATE TRIGGER shared AFTER UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION shared();`)
		warnings := warningsOf(apply(t, orders, db))
		assert.Contains(t, warnings, "FROM orders o in report")
		assert.Contains(t, warnings, "touch(NEW.id) in shared")
		db.Run(t, "UPDATE orders SET note = 'd'")
	}, postgres...)
}

func TestValuesOfOtherSettingsAreNotRecomputed(t *testing.T) {
	t.Parallel()
	const east = "time_zone='+08:00'"
	for _, c := range []struct {
		name, setting, definition string
		engines                   []dialect.Engine
	}{
		{"stored", east, "day date AS (DATE(placed)) STORED", mysqls},
		{"indexed", east, "day date AS (DATE(placed)) VIRTUAL, KEY (n, day)", mysqls},
		{"functional", east, "KEY ((HOUR(placed)) DESC, n)", mysqls[:1]},
		{"unique", east, "UNIQUE KEY ((DATE(placed)), n)", mysqls[:1]},
		{"check", east, "CHECK (HOUR(placed) < 12)", mysqls[:1]},
		{"division", "div_precision_increment=8", "third varchar(30) AS (CONCAT(n / 3)) STORED", mysqls[:1]},
	} {
		t.Run(c.name, func(t *testing.T) {
			parallel(t, func(t *testing.T, db *testdb.DB) {
				load(t, db, "SET "+c.setting+";\nCREATE TABLE orders (id {key}, placed timestamp NOT NULL, n int, "+
					c.definition+");\nINSERT INTO orders (placed, n) VALUES ('2026-03-02 01:00:00', 1);")
				refuses(t, db, orders, "anew", "time_zone=%27%2B08:00%27")
				m := migrate.New(db.Connect(t, strings.NewReplacer("'", "%27", "+", "%2B").Replace(c.setting)))
				require.NoError(t, m.Run(t.Context(), migrate.Request{Tables: orders.Tables, WidenOnly: true}))
				refuses(t, db, as(migrate.Rollback, orders), "anew")
			}, c.engines...)
		})
	}
}

func TestIndexesThatCannotBeComparedAreNamed(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, `CREATE TABLE orders (id {key}, placed timestamp NOT NULL, n int, day date AS (DATE(placed)) VIRTUAL,
  KEY unseen ((HOUR(placed))) INVISIBLE, KEY third ((n / 3)), KEY by_day (day) INVISIBLE, KEY steady ((n + 1)) INVISIBLE);`)
		warnings := warningsOf(planOf(t, orders, db))
		for _, name := range []string{"unseen", "third", "by_day"} {
			assert.Contains(t, warnings, "computes the index "+name)
		}
		assert.NotContains(t, warnings, "steady")
	}, dialect.MySQL)
}

func TestRollbackTakesRowsThatBreakACheck(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, `CREATE TABLE orders (id {key}, n int, CONSTRAINT positive CHECK (n > 0));
SET check_constraint_checks = 0;
INSERT INTO orders VALUES (1, -1);
SET check_constraint_checks = 1;`)
		apply(t, orders, db)
		apply(t, as(migrate.Finish, orders), db)
		apply(t, as(migrate.Rollback, orders), db)
		assert.EqualValues(t, -1, db.Int(t, "SELECT n FROM orders"))
		_, err := db.ExecContext(t.Context(), "INSERT INTO orders (n) VALUES (-2)")
		assert.ErrorContains(t, err, "positive")
	}, dialect.MariaDB)
}

func TestValuesThatComeOutTheSameAreNoObstacle(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, `CREATE TABLE orders (id {key}, n int, f double, at datetime(6), s varchar(20) CHARACTER SET latin1, j json,
  a int AS (n / 2) STORED, b int AS (f) STORED, c decimal(9,2) AS (n / 3) STORED, d float AS (f / 3) STORED,
  e double(8,2) AS (f / 7) STORED, g date AS (at) STORED, h datetime AS (/*M! DATE*/(at)) STORED, i time(2) AS (SEC_TO_TIME(n)) STORED,
  k char(30) AS (CONCAT(s, ' ''(')) STORED, l binary(20) AS (UNHEX(HEX(s))) STORED, m json AS (JSON_EXTRACT(j, '$.a')) STORED,
  o int AS (JSON_EXTRACT(j, '$.n')) STORED, p varchar(20) AS (JSON_UNQUOTE(JSON_EXTRACT(j, '$.s'))) STORED,
  q enum('x', 'y') AS (IF(n > 1, 'x', 'y')) STORED, r bit(1) AS (n > 1) STORED, t year AS (YEAR(at)) STORED,
  z set('x', 'y''s') AS (IF(n > 1, 'y''s,x', 'x')) STORED, short_year year AS (n) STORED,
  u point AS (POINT(n, f)) STORED, w varchar(30) AS (n / 3) STORED, x decimal(9,2) AS (f / 3) STORED,
  v varchar(20) AS (UPPER(s)) VIRTUAL, y float AS (f / 3) VIRTUAL, KEY (v), KEY (v(2), n), KEY (y), KEY (a));
/*!80000 ALTER TABLE orders ADD KEY ((n / 3)), ADD KEY ((f / 3)), ADD KEY ((LOWER(s))), ADD KEY ((CAST(j->>'$.s' AS CHAR(9)))) */;
INSERT INTO orders (n, f, at, s, j) VALUES (5, 2.5, '2026-03-02 01:00:00.678901', 'é ',
  JSON_OBJECT('a', JSON_ARRAY(1, 'b'), 'n', 3, 's', 'é')),
  (1, 3.5, '2026-03-02 00:00:00', '', JSON_OBJECT('a', 'b')), (NULL, NULL, NULL, NULL, NULL);`)
		apply(t, migrate.Request{Tables: orders.Tables, Mode: migrate.Online}, db)
	}, mysqls...)
}

func TestFunctionsThatOnlyClaimToBeImmutable(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, `SET TimeZone = 'Asia/Shanghai';
CREATE FUNCTION day(timestamptz) RETURNS date IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1::date; END';
CREATE TABLE orders (id {key}, placed timestamptz, day date GENERATED ALWAYS AS (day(placed)) STORED,
  label text GENERATED ALWAYS AS (id::text || extract(day FROM day(placed))::text) STORED);
CREATE INDEX by_day ON orders (day(placed));
INSERT INTO orders (placed) VALUES ('2026-03-02 01:00');`)
		refuses(t, db, orders, "orders.label", "TimeZone=")
		db.Run(t, "ALTER TABLE orders DROP label")
		refuses(t, db, migrate.Request{Tables: orders.Tables, Mode: migrate.Online}, "orders.day", "--mode blocking")
		assert.Contains(t, hazardsOfKind(apply(t, orders, db), "recomputed-index"), "by_day")
		assert.EqualValues(t, 1, db.Int(t, "SELECT COUNT(*) FROM orders WHERE day = '2026-03-02'"))
	}, postgres...)
}

func TestIndexSettingsSurvive(t *testing.T) {
	t.Parallel()
	const settings = `SELECT concat_ws(' ', (SELECT string_agg(concat_ws(' ', relname, attname, attstattarget, attoptions,
		reloptions, CASE WHEN attlen < 0 THEN attstorage END, indisclustered, indisreplident, obj_description(c.oid, 'pg_class')),
		E'\n' ORDER BY relname, attname) FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
		LEFT JOIN pg_index ON indexrelid = c.oid WHERE relnamespace = 'public'::regnamespace AND relname !~ 'gormflake'),
		(SELECT string_agg(concat_ws(' ', stxname, stxstattarget, obj_description(oid, 'pg_statistic_ext')), ',' ORDER BY stxname)
		FROM pg_statistic_ext))`
	const common = `CREATE TABLE orders (id {key}, n int, label text GENERATED ALWAYS AS (id::text) STORED);
CREATE INDEX bucket ON orders (n, (id % 16)) WITH (fillfactor = 70);
ALTER INDEX bucket ALTER COLUMN 2 SET STATISTICS 700;
COMMENT ON INDEX bucket IS 'it''s';
ALTER TABLE orders CLUSTER ON bucket, REPLICA IDENTITY USING INDEX orders_pkey,
  ALTER label SET (n_distinct = 5), ALTER label SET STORAGE MAIN, ALTER id SET STATISTICS 50;
CREATE INDEX lowered ON orders (lower(label));
ALTER INDEX lowered ALTER COLUMN 1 SET STATISTICS 600;
CREATE STATISTICS pair ON id, n FROM orders;
CREATE STATISTICS labelled ON label, n FROM orders;
ALTER STATISTICS pair SET STATISTICS 300;
ALTER STATISTICS labelled SET STATISTICS 200;
COMMENT ON STATISTICS pair IS 'pair';
`
	const partitioned = `CREATE TABLE lines (order_id int REFERENCES orders, n int) PARTITION BY LIST (n);
CREATE TABLE lines_1 PARTITION OF lines DEFAULT;
CREATE INDEX own_name ON lines_1 ((order_id % 4));
CREATE INDEX lines_bucket ON lines ((order_id % 4));
ALTER INDEX lines_bucket ALTER COLUMN 1 SET STATISTICS 400;
ALTER INDEX own_name ALTER COLUMN 1 SET STATISTICS 450;
CREATE MATERIALIZED VIEW copied AS SELECT id FROM orders;
ALTER MATERIALIZED VIEW copied ALTER id SET (n_distinct = 7);
CREATE INDEX copied_bucket ON copied ((id % 2));
ALTER INDEX copied_bucket ALTER COLUMN 1 SET STATISTICS 350;`
	for mode, script := range map[migrate.Mode]string{migrate.Blocking: common + partitioned, migrate.Online: common} {
		t.Run(string(mode), func(t *testing.T) {
			parallel(t, func(t *testing.T, db *testdb.DB) {
				read := func() (text string) {
					require.NoError(t, db.QueryRowContext(t.Context(), settings).Scan(&text))
					return text
				}
				load(t, db, script)
				before := read()
				apply(t, migrate.Request{Tables: orders.Tables, Mode: mode}, db)
				assert.Equal(t, before, read())
				apply(t, as(migrate.Rollback, orders), db)
				assert.Equal(t, before, read())
			}, postgres...)
		})
	}
}
