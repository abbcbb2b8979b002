-- The columns of the user's tables, with what could keep their types from changing.
SELECT a.attrelid::int8, a.attnum, a.attname, format_type(a.atttypid, a.atttypmod), NOT a.attnotnull, a.attinhcount > 0,
  format_type(COALESCE(NULLIF(t.typbasetype, 0), t.oid), NULL),
    GREATEST(a.atttypmod, t.typtypmod), t.typtype = 'd', c.reloftype <> 0,
  a.attgenerated <> '', COALESCE(pg_get_expr(d.adbin, d.adrelid), ''),
  c.relkind = 'p' AND EXISTS (SELECT FROM pg_depend
    WHERE classid = 'pg_class'::regclass AND objid = c.oid AND objsubid = a.attnum AND deptype = 'i'),
  c.relkind = 'p' AND EXISTS (SELECT FROM pg_partitioned_table
    WHERE partrelid = c.oid AND partattrs[0] = a.attnum AND partstrat <> 'h' AND partdefid = 0)
    AND NOT EXISTS (SELECT FROM pg_inherits JOIN pg_class part ON part.oid = inhrelid
      WHERE inhparent = c.oid AND pg_get_expr(part.relpartbound, part.oid) LIKE '% TO (MAXVALUE%')
FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid
  JOIN pg_namespace n ON n.oid = c.relnamespace JOIN pg_type t ON t.oid = a.atttypid
LEFT JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
WHERE c.relkind IN ('r', 'p') AND a.attnum > 0 AND NOT a.attisdropped AND n.nspname !~ '^pg_'
  AND n.nspname <> 'information_schema' ORDER BY n.nspname, c.relname, a.attnum
