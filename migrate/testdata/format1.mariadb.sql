-- A journal of format 1. Every later release must read it: do not edit.
CREATE TABLE orders (id bigint NOT NULL AUTO_INCREMENT PRIMARY KEY, note varchar(40)) AUTO_INCREMENT = 8;
CREATE TABLE items (order_id int NOT NULL, KEY (order_id));
CREATE TABLE audit (subject int);
CREATE TABLE gormflake_migrations (kind VARCHAR(16) NOT NULL, schema_name VARCHAR(64) NOT NULL, table_name VARCHAR(128) NOT NULL, format_version INTEGER NOT NULL, stage VARCHAR(16) NOT NULL, detail LONGTEXT NOT NULL, PRIMARY KEY (kind, schema_name, table_name)) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO gormflake_migrations VALUES
('table', '', 'orders', 1, 'started', '{"key":"id","originals":[{"table":"orders","column":"id","type":"int(11)"},{"table":"audit","column":"subject","type":"int(11)"},{"table":"items","column":"order_id","type":"int(11)"}],"counter":{"kind":"dragged"},"next":"8","refs":[{"table":"audit","column":"subject"}]}'),
('work', '', 'orders', 1, 'started', '{"online":false,"tables":[{"table":"orders"},{"table":"items"}],"retypes":[{"table":"orders","column":"id","type":"bigint"},{"table":"items","column":"order_id","type":"bigint"}],"drops":[{"name":"items_order","table":{"table":"items"},"columns":["order_id"],"parent":{"table":"orders"},"parentColumns":["id"],"onUpdate":"RESTRICT","onDelete":"CASCADE","definition":"CONSTRAINT `items_order` FOREIGN KEY (`order_id`) REFERENCES `orders` (`id`) ON DELETE CASCADE"}]}');
