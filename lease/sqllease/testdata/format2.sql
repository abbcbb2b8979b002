-- A space with shard bits, as format 2 wrote it. Every later release must open this file: never edit it.
CREATE TABLE gormflake_space (id INTEGER NOT NULL, format_version INTEGER NOT NULL, space_id VARCHAR(64) NOT NULL, merged TEXT NOT NULL, layout VARCHAR(255) NOT NULL, floor_id BIGINT NOT NULL, sealed INTEGER NOT NULL, store_role VARCHAR(16) NOT NULL, home TEXT NOT NULL, slice INTEGER NOT NULL, slices INTEGER NOT NULL, version BIGINT NOT NULL, PRIMARY KEY (id));
INSERT INTO gormflake_space VALUES (1, 2, 'YHDHOXGMUCVXTS7DVKC7C2NTN7', '', 'epoch=1596211200000,tick=1ms,time=41,machine=8,sequence=10,shard=4', 300000, 1, 'home', '', 1, 3, 5);
CREATE TABLE gormflake_workers (worker INTEGER NOT NULL, ceiling_ms BIGINT NOT NULL, holder VARCHAR(200) NOT NULL, version BIGINT NOT NULL, PRIMARY KEY (worker));
INSERT INTO gormflake_workers VALUES (7, 3000000000000, '', 41);
