package migrate_test

import (
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate"
)

var acceptanceCases = []acceptance{
	{
		name: "foreign keys",
		schema: `
CREATE TABLE shops (id int PRIMARY KEY);
CREATE TABLE orders (id {key}, shop_id int, replaces {int}, UNIQUE (shop_id, id),
	FOREIGN KEY (shop_id) REFERENCES shops (id), FOREIGN KEY (replaces) REFERENCES orders (id) ON DELETE SET NULL);
CREATE TABLE "lines" (o {int} NOT NULL, n int NOT NULL, PRIMARY KEY (o, n), FOREIGN KEY (o) REFERENCES orders (id) ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE picks (a {int}, b int, CONSTRAINT pick_line FOREIGN KEY (a, b) REFERENCES "lines" (o, n) ON DELETE RESTRICT ON UPDATE NO ACTION);
CREATE TABLE invoices (k {int} NOT NULL PRIMARY KEY, FOREIGN KEY (k) REFERENCES orders (id));
CREATE TABLE reminders (s int, x {int}, y {int}, invoice_id {int}, FOREIGN KEY (x) REFERENCES invoices (k), FOREIGN KEY (s, y) REFERENCES orders (shop_id, id));
INSERT INTO shops VALUES (1);
INSERT INTO orders (shop_id, replaces) VALUES (1, NULL), (1, 1);
INSERT INTO "lines" VALUES (1, 1), (2, 1);
INSERT INTO picks VALUES (2, 1);
INSERT INTO invoices VALUES (2);
INSERT INTO reminders VALUES (1, 2, 1, 2);`,
		inserts: `
INSERT INTO orders VALUES ({id}, 1, {id});
INSERT INTO "lines" VALUES ({id}, 1);
INSERT INTO picks VALUES ({id}, 1);
INSERT INTO invoices VALUES ({id});
INSERT INTO reminders VALUES (1, {id}, {id}, {id});`,
	},
	{
		name: "cycle", engines: servers, request: migrate.Request{All: true},
		schema: `
CREATE TABLE stores (id {key}, boss {int});
CREATE TABLE staff (id {key}, works_at {int} NOT NULL, CONSTRAINT staff_store FOREIGN KEY (works_at) REFERENCES stores (id) ON UPDATE CASCADE);
ALTER TABLE stores ADD CONSTRAINT store_boss FOREIGN KEY (boss) REFERENCES staff (id);
INSERT INTO stores (boss) VALUES (NULL);
INSERT INTO staff (works_at) VALUES (1);
UPDATE stores SET boss = 1;`,
		inserts: `
INSERT INTO stores VALUES ({id}, NULL);
INSERT INTO staff VALUES ({id}, {id});
UPDATE stores SET boss = {id};`,
	},
	{
		name:    "undeclared references",
		request: migrate.Request{Refs: []string{"audit.subject=orders"}, SkipRefs: []string{"events.sort_order_id"}},
		schema: `
CREATE TABLE orders (id {key}, parent_id {int});
CREATE TABLE work_orders (id int PRIMARY KEY);
CREATE TABLE events (order_id {int}, "orderId" {int}, customer_order_id {int}, orders_id {int},
	work_order_id int, sort_order_id int, vendor_order_id int, order_count int);
CREATE TABLE audit (subject {int});
INSERT INTO orders (parent_id) VALUES (0), (1);
INSERT INTO events VALUES (1, -1, 2, 77, 1, 1, 500000, 1);`,
		inserts: `
INSERT INTO orders VALUES ({id}, {id});
INSERT INTO events VALUES ({id}, {id}, {id}, {id}, 1, 1, NULL, 1);
INSERT INTO audit VALUES ({id});`,
	},
	{
		name: "archives and flags", engines: mysqls,
		schema: `
CREATE TABLE orders (id {key}, has_parent tinyint(1), parent tinyint);
CREATE TABLE orders_archive LIKE orders;
CREATE TABLE order_logs (id int AUTO_INCREMENT PRIMARY KEY, "order" tinyint(1));
INSERT INTO orders VALUES (1, 1, 1);
INSERT INTO order_logs VALUES (1, 1);`,
		inserts: "INSERT INTO orders (id) VALUES ({id});\nINSERT INTO orders_archive SELECT * FROM orders;",
	},
	{
		name: "foreign key to part of an index", engines: []dialect.Engine{dialect.MySQL},
		schema: `
SET @a = 0 /*!80400 , restrict_fk_on_non_standard_key = OFF */;
CREATE TABLE orders (id {key});
CREATE TABLE items (order_id {int}, n int, PRIMARY KEY (order_id, n), FOREIGN KEY (order_id) REFERENCES orders (id));
CREATE TABLE picks (o {int}, FOREIGN KEY (o) REFERENCES items (order_id));`,
		inserts: "INSERT INTO orders VALUES ({id});\nINSERT INTO items VALUES ({id}, 1);\nINSERT INTO picks VALUES ({id});",
	},
	{
		name: "rows that break a check", engines: []dialect.Engine{dialect.MariaDB},
		schema: `
SET check_constraint_checks = 0;
CREATE TABLE orders (id {key});
CREATE TABLE items (order_id {int}, detail json);
INSERT INTO items VALUES (1, 'no JSON');`,
		inserts: "INSERT INTO orders VALUES ({id});\nINSERT INTO items VALUES ({id}, '1');",
	},
	{
		name: "odd names", request: migrate.Request{Tables: []string{"订单", "Order", `a.b 'c'; DROP TABLE x -- \%s?$1`}},
		schema: `
CREATE TABLE x (n int);
CREATE TABLE "订单" ("编号" {key});
CREATE TABLE "Order" ("Key" {key}, "订单编号" {int}, CONSTRAINT "外键 (1)" FOREIGN KEY ("订单编号") REFERENCES "订单" ("编号"));
CREATE TABLE "a.b 'c'; DROP TABLE x -- \%s?$1" ("AUTO_INCREMENT, int)" {key}, "select" {int},
	CONSTRAINT "it's" FOREIGN KEY ("select") REFERENCES "Order" ("Key"));
INSERT INTO "订单" VALUES (4);
INSERT INTO "Order" VALUES (5, 4);`,
		inserts: `
INSERT INTO "订单" VALUES ({id});
INSERT INTO "Order" VALUES ({id}, {id});
INSERT INTO "a.b 'c'; DROP TABLE x -- \%s?$1" VALUES ({id}, {id});`,
	},
	{
		name: "odd rows", engines: mysqls,
		schema: `
SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES', foreign_key_checks = 0;
CREATE TABLE orders (id {key}, paid datetime NOT NULL DEFAULT '0000-00-00 00:00:00', due date, state enum('new', 'paid') NOT NULL,
	changed timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP);
CREATE TABLE items (order_id {int} NOT NULL DEFAULT -1, FOREIGN KEY (order_id) REFERENCES orders (id));
INSERT INTO orders VALUES (0, '0000-00-00', '2020-00-00', 'unknown', '2001-02-03'), (-5, '2020-02-31', NULL, 'paid', '0000-00-00'), (7, NOW(), NULL, 'new', '2001-02-03');
INSERT INTO items VALUES (0), (-1), (7), (999);`,
		inserts: "INSERT INTO orders (id, paid, state) VALUES ({id}, NOW(), 'new');\nINSERT INTO items VALUES ({id});",
	},
	{
		name: "column attributes", engines: mysqls,
		schema: `
CREATE TABLE orders (id {int}(8) unsigned zerofill NOT NULL AUTO_INCREMENT COMMENT '订单 it''s AUTO_INCREMENT, (int\\ \n', PRIMARY KEY (id)) COMMENT 'x) y';
CREATE TABLE items (n int, order_id {int} unsigned NOT NULL DEFAULT 0 COMMENT 'a' CHECK (order_id <> 5), old_order_id {int} DEFAULT (1 + 1) /*!80023 INVISIBLE */ /*M! INVISIBLE */,
	copied {int} unsigned AS (order_id) STORED, shown {int} AS (order_id + 1) VIRTUAL, flag tinyint AS (order_id > 0) VIRTUAL, KEY (shown), KEY (order_id DESC, n));
CREATE TABLE notes (order_id {int});
CREATE TABLE old_notes (order_id {int}) ENGINE = MyISAM;
CREATE VIEW totals AS SELECT order_id, COUNT(*) AS n FROM items GROUP BY order_id;
CREATE TRIGGER noted AFTER INSERT ON orders FOR EACH ROW INSERT INTO notes VALUES (NEW.id);
INSERT INTO orders VALUES (1), (2);
INSERT INTO old_notes VALUES (1), (2);
INSERT INTO items (n, order_id) VALUES (1, 2);`,
		inserts: "INSERT INTO orders VALUES ({id});\nINSERT INTO old_notes VALUES ({id});\n" +
			"INSERT INTO items (order_id, old_order_id) VALUES ({id}, {id});",
	},
	{
		name: "functional index", engines: []dialect.Engine{dialect.MySQL},
		schema: `
CREATE TABLE orders (id {key});
CREATE TABLE items (order_id {int}, KEY ((COALESCE(order_id, 0))));`,
		inserts: "INSERT INTO orders VALUES ({id});\nINSERT INTO items VALUES ({id});",
	},
	{
		name: "system versioning", engines: []dialect.Engine{dialect.MariaDB},
		schema:  "CREATE TABLE orders (id {key}, n int) WITH SYSTEM VERSIONING;\nINSERT INTO orders (n) VALUES (1);\nUPDATE orders SET n = 2;",
		inserts: "INSERT INTO orders VALUES ({id}, 1);",
	},
	{
		name: "partitions", engines: mysqls,
		schema: `
CREATE TABLE orders (id {int} NOT NULL AUTO_INCREMENT, y int NOT NULL, PRIMARY KEY (id, y))
	PARTITION BY RANGE (y) (PARTITION old VALUES LESS THAN (2020), PARTITION new VALUES LESS THAN (2100));
CREATE TABLE items (order_id {int} NOT NULL) PARTITION BY KEY (order_id) PARTITIONS 2;
CREATE TABLE notes (order_id {int} NOT NULL) PARTITION BY RANGE (order_id) (PARTITION a VALUES LESS THAN (10), PARTITION b VALUES LESS THAN MAXVALUE);
INSERT INTO orders (y) VALUES (2019), (2021);
INSERT INTO items VALUES (1), (2);`,
		inserts: "INSERT INTO orders VALUES ({id}, 2030);\nINSERT INTO items VALUES ({id});\nINSERT INTO notes VALUES ({id});",
	},
	{
		name: "dependants", engines: postgres,
		schema: `
CREATE TABLE orders (id {key}, note text);
CREATE TABLE items (order_id {int} CHECK (order_id > 0), n int, CONSTRAINT loose FOREIGN KEY (order_id) REFERENCES orders DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE log (order_id {int});
CREATE INDEX partial ON items (order_id, n) WHERE order_id > 1;
CREATE STATISTICS paired ON order_id, n FROM items;
ALTER STATISTICS paired OWNER TO pg_monitor;
ALTER STATISTICS paired SET STATISTICS 500;
INSERT INTO orders (note) VALUES ('a'), ('b');
INSERT INTO items VALUES (1, 1), (2, 1);
CREATE SCHEMA "Reports";
CREATE VIEW open_orders WITH (security_barrier) AS SELECT id, note FROM orders WHERE note <> 'it''s; \ done' WITH LOCAL CHECK OPTION;
CREATE VIEW "Reports".nested AS SELECT note FROM open_orders;
CREATE VIEW grouped AS SELECT o.id, o.note, COUNT(*) FROM orders o JOIN items i ON i.order_id = o.id GROUP BY o.id;
CREATE MATERIALIZED VIEW sums WITH (fillfactor = 70) AS SELECT * FROM grouped;
CREATE MATERIALIZED VIEW unfilled AS SELECT id FROM orders WITH NO DATA;
CREATE UNIQUE INDEX sums_id ON sums (id);
ALTER MATERIALIZED VIEW sums ALTER COLUMN id SET STATISTICS 200;
CREATE FUNCTION list_open() RETURNS SETOF open_orders LANGUAGE sql AS 'SELECT * FROM public.open_orders';
CREATE FUNCTION newest() RETURNS bigint LANGUAGE sql BEGIN ATOMIC SELECT MAX(id::numeric)::bigint FROM orders; END;
CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE TRIGGER of_column BEFORE UPDATE OF order_id ON items FOR EACH ROW EXECUTE FUNCTION pass();
CREATE TRIGGER conditional BEFORE UPDATE ON orders FOR EACH ROW WHEN (OLD.id <> NEW.id) EXECUTE FUNCTION pass();
CREATE TRIGGER instead INSTEAD OF INSERT ON grouped FOR EACH ROW EXECUTE FUNCTION pass();
ALTER TABLE orders DISABLE TRIGGER conditional;
CREATE RULE logged AS ON DELETE TO orders DO ALSO INSERT INTO log VALUES (OLD.id);
CREATE RULE fixed AS ON DELETE TO grouped DO INSTEAD NOTHING;
ALTER TABLE items ENABLE ROW LEVEL SECURITY;
CREATE POLICY mine ON items AS RESTRICTIVE FOR UPDATE TO pg_monitor USING (order_id IN (SELECT id FROM open_orders)) WITH CHECK (order_id > 0);
ALTER VIEW open_orders ALTER COLUMN note SET DEFAULT 'none';
ALTER VIEW "Reports".nested OWNER TO pg_read_all_stats;
GRANT SELECT, INSERT ON open_orders TO pg_monitor WITH GRANT OPTION;
GRANT SELECT (id) ON grouped TO PUBLIC;
GRANT UPDATE (id) ON orders TO pg_monitor;
REVOKE EXECUTE ON FUNCTION list_open FROM PUBLIC;
ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO pg_signal_backend;
COMMENT ON VIEW open_orders IS 'it''s a view';
COMMENT ON COLUMN sums.id IS 'a column';
COMMENT ON COLUMN orders.id IS '订单';
COMMENT ON INDEX sums_id IS 'an index';
COMMENT ON INDEX partial IS 'rebuilt';
COMMENT ON CONSTRAINT loose ON items IS 'a key';
COMMENT ON TRIGGER of_column ON items IS 'a trigger';
COMMENT ON RULE logged ON orders IS 'a rule';
COMMENT ON FUNCTION newest IS 'a function';`,
		inserts: `
INSERT INTO open_orders VALUES ({id}, 'c'), ({id} + 1, 'd');
INSERT INTO items VALUES ({id}, 1);
DELETE FROM orders WHERE note = 'd';
REFRESH MATERIALIZED VIEW CONCURRENTLY sums;`,
	},
	{
		name: "sequences", engines: postgres, request: migrate.Request{All: true},
		schema: `
CREATE TABLE orders (id {int} GENERATED ALWAYS AS IDENTITY (START WITH 100 INCREMENT BY 2 CACHE 3) PRIMARY KEY, n int);
COMMENT ON SEQUENCE orders_id_seq IS 'it''s dropped by finish';
GRANT USAGE ON SEQUENCE orders_id_seq TO pg_monitor WITH GRANT OPTION;
CREATE SEQUENCE shared;
CREATE TABLE a (id {int} PRIMARY KEY DEFAULT nextval('shared'));
CREATE SCHEMA other;
CREATE TABLE other.b (id {key}, o {int} REFERENCES orders);
CREATE TABLE uncounted (id {int} PRIMARY KEY);
INSERT INTO orders (n) VALUES (1);
INSERT INTO other.b (o) VALUES (100);
INSERT INTO other.b VALUES (50, NULL);
ALTER TABLE other.b ADD FOREIGN KEY (id) REFERENCES other.b NOT VALID;`,
		wide: []string{"ALWAYS", "BY DEFAULT"},
		inserts: `
INSERT INTO orders (n) VALUES (2);
INSERT INTO orders VALUES ({id}, 3);
INSERT INTO a VALUES ({id}), (DEFAULT);
INSERT INTO other.b VALUES ({id}, {id});`,
	},
	{
		name: "inheritance and partitions", engines: postgres,
		schema: `
CREATE TABLE orders (id {key}, y int);
CREATE TABLE old_orders (CHECK (y < 2020), PRIMARY KEY (id)) INHERITS (orders);
CREATE TABLE items (order_id {int} REFERENCES orders, y int) PARTITION BY LIST (y);
CREATE TABLE items_1 PARTITION OF items FOR VALUES IN (1);
CREATE TABLE items_rest PARTITION OF items DEFAULT;
CREATE INDEX ON items (order_id);
CREATE INDEX ON items (y);
ALTER TABLE items ADD PRIMARY KEY (order_id, y);
ALTER INDEX items_1_pkey RENAME TO "it's $$";
ALTER INDEX items_1_order_id_idx RENAME TO by_order;
ALTER INDEX items_rest_order_id_idx RENAME TO items_1_order_id_idx;
ALTER INDEX by_order SET (fillfactor = 50);
ALTER TABLE items_1 REPLICA IDENTITY USING INDEX "it's $$", CLUSTER ON by_order;
COMMENT ON INDEX by_order IS 'of a partition';
COMMENT ON CONSTRAINT "it's $$" ON items_1 IS 'its key';
CREATE VIEW firsts AS SELECT order_id FROM items_1 UNION SELECT id FROM old_orders;
CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE TRIGGER cloned AFTER UPDATE OF order_id ON items FOR EACH ROW EXECUTE FUNCTION pass();
INSERT INTO orders (y) VALUES (2021);
INSERT INTO old_orders (y) VALUES (2019);
INSERT INTO items VALUES (1, 1), (1, 2);`,
		inserts: "INSERT INTO orders VALUES ({id}, 2030);\nINSERT INTO old_orders VALUES ({id} + 1, 2000);\nINSERT INTO items VALUES ({id}, 1), ({id}, 2);",
	},
	{
		name: "partitioned parent", engines: postgres,
		schema: `
CREATE TABLE orders (id {serial}, y int, PRIMARY KEY (id, y)) PARTITION BY LIST (y);
CREATE TABLE orders_all PARTITION OF orders DEFAULT;
CREATE TABLE items (o {int}, y int, FOREIGN KEY (o, y) REFERENCES orders);
INSERT INTO orders (y) VALUES (1);
INSERT INTO items VALUES (1, 1);`,
		inserts: "INSERT INTO orders VALUES ({id}, 2);\nINSERT INTO items VALUES ({id}, 2);",
	},
	{
		name: "generated columns", engines: postgres,
		schema: `
CREATE TABLE orders (id {key}, "Next" {int} GENERATED ALWAYS AS (id + 1) STORED, label text COLLATE "C" GENERATED ALWAYS AS ('no. ' || id::text) STORED NOT NULL UNIQUE);
CREATE INDEX by_next ON orders ("Next");
CREATE VIEW labels AS SELECT label FROM orders;
ALTER TABLE orders ADD CONSTRAINT short CHECK (length(label) < 40);
COMMENT ON COLUMN orders.label IS 'shown';
GRANT SELECT (label) ON orders TO pg_monitor;
INSERT INTO orders VALUES (DEFAULT), (DEFAULT);`,
		inserts: "INSERT INTO orders (id) VALUES ({id});",
	},
	{
		name: "SQLite's own", engines: []dialect.Engine{dialect.SQLite}, request: migrate.Request{All: true},
		schema: `
CREATE TABLE orders (id integer, note text DEFAULT 'AUTOINCREMENT', PRIMARY KEY (id));
CREATE TABLE items ([Id] INT PRIMARY KEY, o REFERENCES ORDERS, gone REFERENCES nowhere) WITHOUT ROWID;
CREATE VIRTUAL TABLE search USING fts4 (note);
CREATE TRIGGER indexed AFTER INSERT ON orders BEGIN INSERT INTO search (docid, note) VALUES (NEW.id, NEW.note); END;
INSERT INTO orders VALUES (0, 'zero'), (-1, 'sentinel'), (3, 'c');`,
		inserts: "INSERT INTO orders VALUES ({id}, 'd');",
	},
}
