PRAGMA foreign_keys = OFF;
CREATE TABLE regions (id int PRIMARY KEY);
CREATE TABLE customers (id int PRIMARY KEY, region int,
  CONSTRAINT lives FOREIGN KEY (region) REFERENCES regions (id) ON DELETE CASCADE);
CREATE TABLE orders (id INTEGER PRIMARY KEY AUTOINCREMENT, customer int, note varchar(40), CHECK (customer > 0),
  CONSTRAINT placed FOREIGN KEY (customer) REFERENCES customers (id) ON DELETE CASCADE);
CREATE TABLE items (id int PRIMARY KEY, order_id int NOT NULL,
  CONSTRAINT part FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE audit (id int PRIMARY KEY, subject int);
CREATE INDEX by_customer ON orders (customer, id);
CREATE VIEW sold AS SELECT order_id FROM items;
CREATE TRIGGER noted AFTER DELETE ON items BEGIN SELECT 1; END;
CREATE TABLE gormflake_migrations (kind VARCHAR(16) NOT NULL, schema_name VARCHAR(64) NOT NULL, table_name VARCHAR(128) NOT NULL, format_version INTEGER NOT NULL, stage VARCHAR(16) NOT NULL, detail TEXT NOT NULL, PRIMARY KEY (kind, schema_name, table_name));
CREATE TABLE "gormflake_space" (id INTEGER NOT NULL, format_version INTEGER NOT NULL, space_id VARCHAR(64) NOT NULL, merged TEXT NOT NULL, layout VARCHAR(255) NOT NULL, floor_id BIGINT NOT NULL, sealed INTEGER NOT NULL, store_role VARCHAR(16) NOT NULL, home TEXT NOT NULL, slice INTEGER NOT NULL, slices INTEGER NOT NULL, version BIGINT NOT NULL, PRIMARY KEY (id));
INSERT INTO "audit" VALUES (1, 1);
INSERT INTO "customers" VALUES (1, 1), (4, 1);
INSERT INTO "gormflake_migrations" VALUES ('table', '', 'orders', 1, 'enabled', '{"key":"id","counter":{"kind":"dragged"},"next":"9","floor":"8","slice":1,"lo":"9000000000000000000","hi":"9000218136754740991","refs":[{"table":"audit","column":"subject"}]}');
INSERT INTO "gormflake_space" VALUES (1, 1, 'ZM3ZU6BJEWHF6SLZJVN2OJBHVN', '', 'epoch=1596211200000,tick=1ms,time=41,datacenter=5,machine=5,sequence=12', 8, 0, 'home', '', 1, 1, 1);
INSERT INTO "items" VALUES (1, 1), (3, 3), (4, 4), (6, 0), (7, 8);
INSERT INTO "orders" VALUES (0, 1, 'f'), (1, 1, 'changed'), (3, 1, 'c'), (4, 4, 'd'), (7, 1, 'changed'), (8, 1, 'pending');
INSERT INTO "regions" VALUES (1);
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES ('orders', 8999999999999999999);
