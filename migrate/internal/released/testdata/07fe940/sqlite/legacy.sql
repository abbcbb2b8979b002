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
INSERT INTO "audit" VALUES (1, 1);
INSERT INTO "customers" VALUES (1, 1), (4, 1);
INSERT INTO "items" VALUES (1, 1), (3, 3), (4, 4), (6, 0), (7, 8);
INSERT INTO "orders" VALUES (0, 1, 'f'), (1, 1, 'changed'), (3, 1, 'c'), (4, 4, 'd'), (7, 1, 'changed'), (8, 1, 'pending');
INSERT INTO "regions" VALUES (1);
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES ('orders', 8);
