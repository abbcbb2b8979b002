-- The user's routines that are kept as text, once for each trigger that runs them: see the type routine.
SELECT json_agg(json_build_object('Name', p.proname, 'Source', p.prosrc, 'Table', g.tgrelid::int8,
  'Fires', g.tgenabled IN ('O', 'A'), 'Transitions', ARRAY[g.tgoldtable, g.tgnewtable],
  'Overloaded', EXISTS (SELECT FROM pg_catalog.pg_proc o WHERE o.proname = p.proname AND o.oid <> p.oid),
  'SearchPath', (SELECT substr(s, 13) FROM unnest(p.proconfig) s WHERE s LIKE 'search\_path=%'),
  'Parameters', (SELECT json_object_agg(name, format_type(type, NULL))
    FROM unnest(COALESCE(p.proallargtypes, p.proargtypes::oid[]), p.proargnames) WITH ORDINALITY a (type, given, n),
    unnest(ARRAY[given, '$' || n]) name WHERE name <> '')) ORDER BY p.proname, p.oid, g.oid)::text
FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_language l ON l.oid = p.prolang
  LEFT JOIN pg_catalog.pg_trigger g ON g.tgfoid = p.oid
WHERE p.oid >= 16384 AND l.lanname IN ('plpgsql', 'sql') AND p.proname !~ '^gormflake_'
  AND NOT EXISTS (SELECT FROM pg_catalog.pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e')
