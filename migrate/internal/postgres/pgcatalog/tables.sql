-- The user's tables. $1 is the reason to give for one that belongs to an extension.
SELECT c.oid::int8, format('%I.%I', n.nspname, c.relname), n.nspname, c.relname,
  c.relkind = 'p', pg_table_is_visible(c.oid), pg_has_role(c.relowner, 'USAGE'),
  c.relforcerowsecurity, GREATEST(c.reltuples, pg_stat_get_live_tuples(c.oid), 0)::int8,
  8192 * (c.relpages + COALESCE((SELECT SUM(x.relpages) FROM pg_index i
    JOIN pg_class x ON x.oid = i.indexrelid WHERE i.indrelid = c.oid), 0))::int8,
  CASE WHEN EXISTS (SELECT FROM pg_depend
    WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e') THEN $1::text
    WHEN NOT has_schema_privilege(n.oid, 'USAGE') THEN 'this user may not use its schema'
    WHEN NOT has_table_privilege(c.oid, 'SELECT') THEN 'this user may not read it'
    WHEN c.relpersistence = 'u' AND pg_is_in_recovery() THEN 'it is unlogged and the server is a standby'
    WHEN n.nspname <> ALL (current_schemas(false))
      AND current_setting('search_path') <> '"$user", public' THEN 'it is outside the search path'
    ELSE '' END,
  (SELECT json_agg(ARRAY[pn.nspname, p.relname] ORDER BY i.inhseqno)::text
    FROM pg_inherits i JOIN pg_class p ON p.oid = i.inhparent
    JOIN pg_namespace pn ON pn.oid = p.relnamespace WHERE i.inhrelid = c.oid),
  (n.nspname, c.relname) IN (SELECT schemaname, tablename FROM pg_publication_tables),
    c.oid IN (SELECT stxrelid FROM pg_statistic_ext),
  COALESCE((SELECT string_agg(pg_get_indexdef(indexrelid), ' ') FROM pg_index
    WHERE indrelid = c.oid AND (indexprs IS NOT NULL OR indpred IS NOT NULL
    OR EXISTS (SELECT FROM pg_opclass o WHERE o.oid = ANY (indclass) AND NOT o.opcdefault))), '')
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE c.relkind IN ('r', 'p') AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema' ORDER BY 3, 4
