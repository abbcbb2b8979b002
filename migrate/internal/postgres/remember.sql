-- A change of type rebuilds indexes and extended statistics. It forgets statistics targets and owners,
-- and the names and settings of the indexes of partitions. This notes those for restore.sql.
SELECT set_config('gormflake.rebuilt', COALESCE(json_agg(kept)::text, '[]'), true) FROM (
  WITH indexes AS (SELECT *, ARRAY(SELECT format('ALTER INDEX %s ALTER COLUMN %s SET STATISTICS %s', indexrelid::regclass, attnum, attstattarget)
      FROM pg_attribute WHERE attrelid = indexrelid AND attstattarget >= 0) AS targets FROM pg_index WHERE indrelid = ANY ($1))
  SELECT x.oid AS was, pg_partition_root(x.oid)::text AS root, i.indrelid AS rel, ARRAY[
      format('ALTER INDEX %s.gormflake_index_%s RENAME TO %I', x.relnamespace::regnamespace, x.oid, x.relname),
      format('COMMENT ON INDEX %s IS %L', x.oid::regclass, obj_description(x.oid, 'pg_class')),
      (SELECT format('COMMENT ON CONSTRAINT %I ON %s IS %L', conname, conrelid::regclass, obj_description(oid, 'pg_constraint'))
       FROM pg_constraint WHERE conindid = x.oid AND contype <> 'f'),
      'ALTER INDEX ' || x.oid::regclass || ' SET (' || CASE x.relkind WHEN 'i' THEN array_to_string(x.reloptions, ', ') END || ')',
      (SELECT format('ALTER INDEX %s SET TABLESPACE %I', x.oid::regclass, spcname) FROM pg_tablespace WHERE oid = x.reltablespace),
      CASE WHEN i.indisclustered THEN format('ALTER TABLE %s CLUSTER ON %I', i.indrelid::regclass, x.relname) END,
      CASE WHEN i.indisreplident THEN format('ALTER TABLE %s REPLICA IDENTITY USING INDEX %I', i.indrelid::regclass, x.relname) END] || targets AS fixes
  FROM indexes i JOIN pg_class x ON x.oid = i.indexrelid WHERE x.relispartition
  UNION ALL
  SELECT x.oid, NULL, NULL, targets FROM indexes i JOIN pg_class x ON x.oid = i.indexrelid WHERE NOT x.relispartition
  UNION ALL
  SELECT s.oid, NULL, NULL, ARRAY[
      format('ALTER STATISTICS %s.%I SET STATISTICS ', s.stxnamespace::regnamespace, s.stxname) || (to_json(s) ->> 'stxstattarget'),
      CASE WHEN pg_has_role(s.stxowner, 'MEMBER') THEN format('ALTER STATISTICS %s.%I OWNER TO %s', s.stxnamespace::regnamespace, s.stxname, s.stxowner::regrole) END]
  FROM pg_statistic_ext s WHERE s.stxrelid = ANY ($1)
) kept
