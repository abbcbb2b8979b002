-- The routines that may see rows of the tables whose OIDs $1 lists, as one JSON array: see the type Routine.
WITH RECURSIVE used (oid) AS (SELECT json_array_elements_text($1::text::json)::oid
  UNION SELECT w.ev_class FROM used JOIN pg_depend d ON d.refclassid = 'pg_class'::regclass
    AND d.refobjid = used.oid AND d.classid = 'pg_rewrite'::regclass
    JOIN pg_rewrite w ON w.oid = d.objid AND w.rulename = '_RETURN'
), rel AS (SELECT c.* FROM used JOIN pg_class c USING (oid)
), carrier (type, rel) AS (SELECT reltype, oid FROM rel
  UNION ALL SELECT unnest('{record,anyelement,anynonarray,anycompatible}'::regtype[])::oid, 0
), code AS (SELECT p.*, l.lanname, lower(p.prosrc) AS source,
    prorettype IN (SELECT type FROM carrier) AND (prorettype <> 'record'::regtype OR proallargtypes IS NULL) AS gives
  FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang
  WHERE p.oid >= 16384 AND l.lanname NOT IN ('c', 'internal') AND p.prosrc <> '' AND p.proname !~ '^gormflake_'
    AND NOT EXISTS (SELECT FROM pg_namespace WHERE oid = p.pronamespace AND nspname ~ '^pg_')
), taker AS MATERIALIZED (SELECT oid, lower(proname) AS name FROM code
  WHERE proargtypes::oid[] && ARRAY(SELECT type FROM carrier)
), reached (oid) AS (SELECT oid FROM code p
  WHERE EXISTS (SELECT FROM rel WHERE strpos(source, lower(relname)) > 0 OR reltype = p.prorettype
    OR reltype = ANY (p.proargtypes) OR EXISTS (SELECT FROM pg_trigger WHERE tgfoid = p.oid AND tgrelid = rel.oid))
  UNION SELECT handed.oid FROM reached
    JOIN code p USING (oid), LATERAL (SELECT oid FROM taker WHERE strpos(p.source, name) > 0
    UNION ALL SELECT oid FROM code WHERE p.gives AND strpos(source, lower(p.proname)) > 0) handed)
SELECT json_agg(json_build_object('Name', format('%s.%I(%s)',
  p.pronamespace::regnamespace, p.proname, oidvectortypes(p.proargtypes)),
  'Language', p.lanname, 'Owned', pg_has_role(p.proowner, 'USAGE'),
  'Security', CASE WHEN p.prosecdef THEN 'DEFINER' ELSE 'INVOKER' END) ORDER BY p.oid::regprocedure::text)::text
FROM reached JOIN code p USING (oid)
