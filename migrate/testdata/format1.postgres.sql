-- A journal of format 1. Every later release must read it: do not edit.
CREATE TABLE orders (id bigint PRIMARY KEY, note text);
CREATE TABLE gormflake_migrations (kind VARCHAR(16) NOT NULL, schema_name VARCHAR(64) NOT NULL, table_name VARCHAR(128) NOT NULL, format_version INTEGER NOT NULL, stage VARCHAR(16) NOT NULL, detail TEXT NOT NULL, PRIMARY KEY (kind, schema_name, table_name));
INSERT INTO gormflake_migrations VALUES
('table', '', 'orders', 1, 'finished', '{"key":"id","originals":[{"table":"orders","column":"id","type":"integer"}],"counter":{"kind":"sequence","name":"public.orders_id_seq","type":"integer","options":"START WITH 1 INCREMENT BY 1 MINVALUE 1 CACHE 1","always":true},"next":"4","retired":"8","floor":"3","slice":1,"hi":"1099511627780"}');
