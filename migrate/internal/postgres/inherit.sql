DECLARE
  old regclass := {old};
  new regclass := {new};
  statement text;
BEGIN
  FOR statement IN
    SELECT format('ALTER SEQUENCE %s OWNER TO %s', new, relowner::regrole) FROM pg_class WHERE oid = old
    UNION ALL SELECT format('COMMENT ON SEQUENCE %s IS %L', new, obj_description(old, 'pg_class'))
  LOOP
    EXECUTE statement;
  END LOOP;
  -- Default privileges may have given the new sequence grants that the old one lacks.
  FOR statement IN
    SELECT format(CASE c.oid WHEN new THEN 'REVOKE %s ON SEQUENCE %s FROM %s'
        ELSE 'GRANT %s ON SEQUENCE %s TO %s%s' END,
      a.privilege_type, new, CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END,
      CASE WHEN a.is_grantable THEN ' WITH GRANT OPTION' END)
    FROM pg_class c, aclexplode(c.relacl) WITH ORDINALITY a
    WHERE c.oid IN (old, new) AND a.grantee <> c.relowner ORDER BY c.oid = old, a.ordinality
  LOOP
    EXECUTE statement;
  END LOOP;
END
