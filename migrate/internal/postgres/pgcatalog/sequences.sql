-- The sequences that fill columns, through a default or as an identity.
SELECT u.rel::int8, a.attname, s.seqrelid::regclass::text,
  format_type(s.seqtypid, NULL), u.expression, a.attidentity = 'a',
  pg_has_role(q.relowner, 'USAGE'),
  CASE WHEN s.seqmax IN (32767, 2147483647, 9223372036854775807)
    AND s.seqmax::numeric + 1 = 2::numeric ^ (8 * t.typlen - 1) THEN 0 ELSE s.seqmax END,
  format('START WITH %s INCREMENT BY %s MINVALUE %s CACHE %s%s',
    s.seqstart, s.seqincrement, s.seqmin, s.seqcache, CASE WHEN s.seqcycle THEN ' CYCLE' END),
  (SELECT json_agg(statement)::text FROM (
    SELECT format('COMMENT ON SEQUENCE %s IS ', s.seqrelid::regclass)
      || quote_literal(obj_description(s.seqrelid, 'pg_class'))
    UNION ALL SELECT format('DO %L',
      format('BEGIN GRANT %s ON SEQUENCE %s TO %s%s; EXCEPTION WHEN undefined_object THEN NULL; END', privilege_type,
      s.seqrelid::regclass, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
        CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END))
    FROM aclexplode(q.relacl) WHERE grantee <> q.relowner) x (statement)
      WHERE statement IS NOT NULL AND a.attidentity <> ''),
  LEAST(9223372036854775807, COALESCE(CASE WHEN has_sequence_privilege(s.seqrelid, 'SELECT, USAGE')
    AND has_schema_privilege(q.relnamespace, 'USAGE') AND NOT (q.relpersistence = 'u' AND pg_is_in_recovery())
    THEN COALESCE(pg_sequence_last_value(s.seqrelid)::numeric + s.seqincrement,
      CASE WHEN has_sequence_privilege(s.seqrelid, 'SELECT') THEN
      substring(query_to_xml('SELECT last_value FROM ' || s.seqrelid::regclass, false, true, '')::text
        FROM '<last_value>(-?\d+)')::numeric END)
    END, s.seqstart))::int8
FROM (SELECT f.adrelid, f.adnum, d.refobjid, pg_get_expr(f.adbin, f.adrelid) FROM pg_attrdef f
    JOIN pg_depend d ON d.classid = 'pg_attrdef'::regclass AND d.objid = f.oid
      AND d.refclassid = 'pg_class'::regclass AND d.refobjid <> f.adrelid
  UNION ALL SELECT refobjid, refobjsubid, objid, '' FROM pg_depend
    WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_class'::regclass
      AND deptype = 'i' AND refobjsubid > 0) u (rel, num, seq, expression)
JOIN pg_sequence s ON s.seqrelid = u.seq JOIN pg_class q ON q.oid = u.seq JOIN pg_type t ON t.oid = s.seqtypid
JOIN pg_attribute a ON a.attrelid = u.rel AND a.attnum = u.num WHERE q.relpersistence <> 't'
ORDER BY u.rel::regclass::text, u.num
