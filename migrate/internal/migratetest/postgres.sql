-- The objects that users create have OIDs from 16384 up.
SELECT c.oid::regclass::text, c.relkind::text, c.relowner::regrole::text,
  COALESCE(c.relacl, acldefault('r', c.relowner))::text, c.reloptions::text,
  c.relrowsecurity, c.relreplident::text, c.relispopulated, obj_description(c.oid, 'pg_class'),
  pg_get_viewdef(c.oid), pg_get_indexdef(c.oid),
  (SELECT (indisvalid, indisclustered, indisreplident)::text FROM pg_index WHERE indexrelid = c.oid)
FROM pg_class c WHERE c.oid >= 16384 AND c.relnamespace <> 'pg_toast'::regnamespace ORDER BY 1;

SELECT c.oid::regclass::text, a.attname, format_type(a.atttypid, a.atttypmod), a.attnotnull,
  a.attidentity::text, a.attgenerated::text, a.attacl::text,
  a.attstattarget, pg_get_expr(d.adbin, d.adrelid), col_description(c.oid, a.attnum)
FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid
LEFT JOIN pg_attrdef d ON d.adrelid = c.oid AND d.adnum = a.attnum
WHERE c.oid >= 16384 AND c.relnamespace <> 'pg_toast'::regnamespace
  AND c.relkind IN ('r', 'p', 'v', 'm') AND a.attnum > 0 AND NOT a.attisdropped ORDER BY 1, 2;

-- A fenced sequence starts at a snowflake of the moment.
SELECT seqrelid::regclass::text, seqtypid::regtype::text, CASE WHEN seqincrement < 2 ^ 62 THEN seqstart END,
  seqincrement, seqmin, seqmax, seqcache, seqcycle,
  (SELECT pg_describe_object(refclassid, refobjid, refobjsubid)
    FROM pg_depend WHERE objid = seqrelid AND deptype IN ('a', 'i'))
FROM pg_sequence ORDER BY 1;

SELECT conrelid::regclass::text, conname, pg_get_constraintdef(oid), obj_description(oid, 'pg_constraint')
FROM pg_constraint WHERE oid >= 16384 ORDER BY 1, 2;

SELECT pg_get_triggerdef(oid), tgenabled::text, obj_description(oid, 'pg_trigger')
FROM pg_trigger WHERE NOT tgisinternal ORDER BY 1;

SELECT pg_get_ruledef(oid), ev_enabled::text, obj_description(oid, 'pg_rewrite')
FROM pg_rewrite WHERE oid >= 16384 AND rulename <> '_RETURN' ORDER BY 1;

SELECT p::text FROM pg_policies p ORDER BY 1;

SELECT pg_get_statisticsobjdef(oid), stxowner::regrole::text, stxstattarget FROM pg_statistic_ext ORDER BY 1;

SELECT pg_get_functiondef(oid), proowner::regrole::text, COALESCE(proacl, acldefault('f', proowner))::text,
  obj_description(oid, 'pg_proc')
FROM pg_proc WHERE oid >= 16384 AND prokind IN ('f', 'p') ORDER BY 1;
