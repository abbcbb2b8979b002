-- The objects that can be dropped and created again, under the keys of dependencies.sql:
-- key, name, kind, whether the user owns it, its owner, the DROP, and the statements that create it.
WITH relation AS (
  SELECT c.*, c.oid::regclass::text AS name, pg_has_role(c.relowner, 'USAGE') AS owned
  FROM pg_class c WHERE c.oid >= 16384 AND c.relpersistence <> 't'
), column_setting AS NOT MATERIALIZED (
  SELECT attrelid, attnum, format('ALTER TABLE %s ALTER COLUMN %I SET %s', attrelid::regclass, attname, setting) AS statement
  FROM pg_attribute a JOIN pg_type t ON t.oid = atttypid, unnest(ARRAY['(' || array_to_string(attoptions, ', ') || ')',
    'COMPRESSION ' || CASE to_json(a) ->> 'attcompression' WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END,
    'STORAGE ' || CASE NULLIF(attstorage, typstorage)
      WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' WHEN 'x' THEN 'EXTENDED' END]) setting
  WHERE attnum > 0 AND setting IS NOT NULL
), object (catalog, oid, number, name, kind, owned, target, removal, creation) AS (
  SELECT 'pg_class', c.oid, 0, c.relname, CASE c.relkind WHEN 'v' THEN 'view' ELSE 'matview' END,
    c.owned AND has_schema_privilege(c.relnamespace, 'CREATE'), k.word || c.name, NULL,
    ARRAY[concat('CREATE ', k.word, c.name, ' WITH (' || array_to_string(c.reloptions, ', ') || ')',
            (SELECT ' TABLESPACE ' || quote_ident(spcname) FROM pg_tablespace WHERE oid = c.reltablespace),
            ' AS', rtrim(pg_get_viewdef(c.oid), ';'), CASE c.relkind WHEN 'm' THEN ' WITH NO DATA' END),
          format('ALTER %s%s OWNER TO %s', k.word, c.name, c.relowner::regrole),
          CASE WHEN c.relkind = 'm' AND c.relispopulated THEN 'REFRESH MATERIALIZED VIEW ' || c.name END]
    || ARRAY(SELECT format('ALTER VIEW %s ALTER COLUMN %I SET DEFAULT %s',
      c.name, a.attname, pg_get_expr(d.adbin, d.adrelid))
             FROM pg_attrdef d JOIN pg_attribute a ON a.attrelid = d.adrelid AND a.attnum = d.adnum
               WHERE d.adrelid = c.oid ORDER BY a.attnum)
    || ARRAY(SELECT format('ALTER TABLE %s ALTER COLUMN %I SET STATISTICS %s', c.name, attname, attstattarget)
             FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND attstattarget >= 0 ORDER BY attnum)
    || ARRAY(SELECT statement FROM column_setting WHERE attrelid = c.oid AND c.relkind = 'm' ORDER BY attnum, 1)
    || ARRAY(SELECT format('COMMENT ON COLUMN %s.%I IS %L', c.name, attname, col_description(c.oid, attnum))
             FROM pg_attribute WHERE attrelid = c.oid AND col_description(c.oid, attnum) IS NOT NULL ORDER BY attnum)
  FROM relation c, LATERAL (SELECT CASE c.relkind WHEN 'v' THEN 'VIEW ' ELSE 'MATERIALIZED VIEW ' END AS word) k
    WHERE c.relkind IN ('v', 'm')
UNION ALL
  SELECT 'pg_proc', p.oid, 0, p.proname, 'function',
    pg_has_role(p.proowner, 'USAGE') AND has_schema_privilege(p.pronamespace, 'CREATE'),
      'ROUTINE ' || p.oid::regprocedure, NULL,
    ARRAY[rtrim(pg_get_functiondef(p.oid), E'\n'),
      format('ALTER ROUTINE %s OWNER TO %s', p.oid::regprocedure, p.proowner::regrole)]
  FROM pg_proc p WHERE p.oid >= 16384 AND p.prokind IN ('f', 'p')
UNION ALL
  SELECT 'pg_rewrite', w.oid, 0, w.rulename, 'rule', c.owned, format('RULE %I ON %s', w.rulename, c.name), NULL,
    ARRAY[rtrim(pg_get_ruledef(w.oid), ';'), 'ALTER TABLE ' || c.name || ' ' ||
          CASE w.ev_enabled WHEN 'D' THEN 'DISABLE' WHEN 'R' THEN 'ENABLE REPLICA'
            WHEN 'A' THEN 'ENABLE ALWAYS' END || ' RULE ' || quote_ident(w.rulename)]
  FROM pg_rewrite w JOIN relation c ON c.oid = w.ev_class WHERE w.rulename <> '_RETURN'
UNION ALL
  SELECT 'pg_trigger', g.oid, 0, g.tgname, 'trigger', c.owned, format('TRIGGER %I ON %s', g.tgname, c.name), NULL,
    ARRAY[pg_get_triggerdef(g.oid), 'ALTER TABLE ' || c.name || ' ' ||
          CASE g.tgenabled WHEN 'D' THEN 'DISABLE' WHEN 'R' THEN 'ENABLE REPLICA'
            WHEN 'A' THEN 'ENABLE ALWAYS' END || ' TRIGGER ' || quote_ident(g.tgname)]
  FROM pg_trigger g JOIN relation c ON c.oid = g.tgrelid WHERE NOT g.tgisinternal
UNION ALL
  SELECT 'pg_policy', p.oid, 0, p.polname, 'policy', c.owned, format('POLICY %I ON %s', p.polname, c.name), NULL,
    ARRAY[concat(format('CREATE POLICY %I ON %s', p.polname, c.name),
      CASE WHEN NOT p.polpermissive THEN ' AS RESTRICTIVE' END,
          ' FOR ', CASE p.polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT'
            WHEN 'w' THEN 'UPDATE' WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
          ' TO ', (SELECT string_agg(CASE r WHEN 0 THEN 'PUBLIC' ELSE r::regrole::text END, ', ')
            FROM unnest(p.polroles) r),
          ' USING (' || pg_get_expr(p.polqual, p.polrelid) || ')',
            ' WITH CHECK (' || pg_get_expr(p.polwithcheck, p.polrelid) || ')')]
  FROM pg_policy p JOIN relation c ON c.oid = p.polrelid
UNION ALL
  SELECT 'pg_class', x.oid, 0, x.relname, 'index', c.owned, 'INDEX ' || x.name, NULL,
    ARRAY[pg_get_indexdef(x.oid),
          (SELECT format('ALTER INDEX %s SET TABLESPACE %I', x.name, spcname)
            FROM pg_tablespace WHERE oid = x.reltablespace),
          CASE WHEN i.indisclustered THEN format('ALTER TABLE %s CLUSTER ON %I', c.name, x.relname) END,
          CASE WHEN i.indisreplident
            THEN format('ALTER TABLE %s REPLICA IDENTITY USING INDEX %I', c.name, x.relname) END]
    || ARRAY(SELECT format('ALTER INDEX %s ALTER COLUMN %s SET STATISTICS %s', x.name, attnum, attstattarget)
             FROM pg_attribute WHERE attrelid = x.oid AND attstattarget >= 0 ORDER BY attnum)
  FROM pg_index i JOIN relation x ON x.oid = i.indexrelid JOIN relation c ON c.oid = i.indrelid WHERE x.relkind = 'i'
UNION ALL
  SELECT 'pg_statistic_ext', s.oid, 0, s.stxname, 'statistics', pg_has_role(s.stxowner, 'USAGE'), k.target, NULL,
    ARRAY[pg_get_statisticsobjdef(s.oid), format('ALTER %s OWNER TO %s', k.target, s.stxowner::regrole),
          format('ALTER %s SET STATISTICS ', k.target) || NULLIF(to_json(s) ->> 'stxstattarget', '-1')]
  FROM pg_statistic_ext s,
    LATERAL (SELECT format('STATISTICS %s.%I', s.stxnamespace::regnamespace, s.stxname) AS target) k
UNION ALL
  -- Those that other objects can rest on, such as a primary key, are left out.
  SELECT 'pg_constraint', k.oid, 0, k.conname, 'constraint', c.owned, format('CONSTRAINT %I ON %s', k.conname, c.name),
    format('ALTER TABLE %s DROP CONSTRAINT %I', c.name, k.conname),
    ARRAY[format('ALTER TABLE %s ADD CONSTRAINT %I %s', c.name, k.conname, pg_get_constraintdef(k.oid))]
  FROM pg_constraint k JOIN relation c ON c.oid = k.conrelid
  WHERE k.coninhcount = 0 AND (k.contype IN ('c', 'f') OR k.contype = 'u'
    AND NOT EXISTS (SELECT FROM pg_constraint f WHERE f.contype = 'f' AND f.conindid = k.conindid)
    AND NOT EXISTS (SELECT FROM pg_index WHERE indexrelid = k.conindid AND (indisreplident OR indisclustered)))
UNION ALL
  SELECT 'pg_class', c.oid, a.attnum, a.attname, 'generated', c.owned, format('COLUMN %s.%I', c.name, a.attname),
    format('ALTER TABLE %s DROP COLUMN %I', c.name, a.attname),
    ARRAY[concat(format('ALTER TABLE %s ADD COLUMN %I %s', c.name, a.attname, format_type(a.atttypid, a.atttypmod)),
          (SELECT ' COLLATE ' || a.attcollation::regcollation FROM pg_type
            WHERE oid = a.atttypid AND typcollation <> a.attcollation),
          ' GENERATED ALWAYS AS (', pg_get_expr(d.adbin, d.adrelid),
            CASE a.attgenerated WHEN 's' THEN ') STORED' ELSE ') VIRTUAL' END,
          CASE WHEN a.attnotnull AND k.oid IS NULL THEN ' NOT NULL' END),
          format('ALTER TABLE %s ADD CONSTRAINT ', c.name)
            || quote_ident(k.conname) || ' ' || pg_get_constraintdef(k.oid),
          'COMMENT ON CONSTRAINT ' || quote_ident(k.conname) || ' ON ' || c.name || ' IS '
            || quote_literal(obj_description(k.oid, 'pg_constraint')),
          CASE WHEN a.attstattarget >= 0
            THEN format('ALTER TABLE %s ALTER COLUMN %I SET STATISTICS %s', c.name, a.attname, a.attstattarget) END]
    || ARRAY(SELECT statement FROM column_setting WHERE attrelid = c.oid AND attnum = a.attnum)
  FROM pg_attribute a JOIN relation c ON c.oid = a.attrelid
    JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
    LEFT JOIN pg_constraint k ON k.conrelid = c.oid AND k.contype = 'n' AND k.conkey = ARRAY[a.attnum]
  WHERE a.attgenerated <> '' AND NOT EXISTS (SELECT FROM pg_inherits WHERE c.oid IN (inhrelid, inhparent))
), secured (catalog, oid, target, owner, acl, standard, type, namespace) AS (
  SELECT 'pg_class', oid, 'TABLE ' || name, relowner, relacl, acldefault('r', relowner), 'r', relnamespace
    FROM relation WHERE relkind IN ('v', 'm')
  UNION ALL
  SELECT 'pg_proc', oid, 'ROUTINE ' || oid::regprocedure, proowner,
    proacl, acldefault('f', proowner), 'f', pronamespace FROM pg_proc WHERE oid >= 16384
), passer (role, wrapping) AS (
  -- A privilege that was passed on is granted by the same role again if the user may act as that, or else by the owner.
  -- So is one that comes before the grant option which it rests on, since that role would then grant nothing.
  SELECT oid, replace(format('SET LOCAL ROLE %I; ', rolname), '%', '%%') || '%s'
    || replace(format('; SET LOCAL ROLE %I', current_user), '%', '%%')
  FROM pg_roles WHERE pg_has_role(session_user, oid,
    CASE WHEN current_setting('server_version_num')::int < 160000 THEN 'MEMBER' ELSE 'SET' END)
)
SELECT CASE WHEN o.number > 0 THEN 'column:' || o.oid || ':' || o.number ELSE o.catalog || ':' || o.oid END,
  o.name, o.kind, o.owned, concat(s.owner::regrole), COALESCE(o.removal, 'DROP ' || o.target),
  array_to_json(array_remove(o.creation
    || (SELECT format('COMMENT ON %s IS %L', o.target, description) FROM pg_description
        WHERE classoid = o.catalog::regclass AND objoid = o.oid AND objsubid = o.number)
    || ARRAY(SELECT format('SECURITY LABEL FOR %I ON %s IS %L', provider,
          COALESCE('COLUMN ' || attrelid::regclass || '.' || quote_ident(attname), o.target), label)
        FROM pg_seclabel LEFT JOIN pg_attribute ON attrelid = objoid AND attnum = objsubid
        WHERE classoid = o.catalog::regclass AND objoid = o.oid AND o.number IN (0, objsubid) ORDER BY 1)
    -- A new object has its creator's default privileges, which the old one may not have had.
    || CASE WHEN s.acl IS NOT NULL OR EXISTS (SELECT FROM pg_default_acl WHERE defaclobjtype::text = s.type) THEN
         format('REVOKE ALL ON %s FROM PUBLIC, %s', s.target, (SELECT string_agg(DISTINCT r::regrole::text, ', ') FROM (
           SELECT (aclexplode(defaclacl)).grantee FROM pg_default_acl
             WHERE defaclobjtype::text = s.type UNION SELECT s.owner) x (r) WHERE r <> 0))
         || ARRAY(SELECT format(COALESCE(wrapping, '%s'),
                    format('GRANT %s ON %s TO %s%s', string_agg(privilege_type, ', ' ORDER BY n), s.target,
                    CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
                      CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END))
                  FROM aclexplode(COALESCE(s.acl, s.standard)) WITH ORDINALITY x (grantor,
                    grantee, privilege_type, is_grantable, n)
                    LEFT JOIN passer ON role = grantor AND role <> s.owner
                      AND has_schema_privilege(role, s.namespace, 'USAGE')
                      AND EXISTS (SELECT FROM aclexplode(s.acl) WITH ORDINALITY y WHERE y.ordinality < n
                        AND (y.grantee, y.privilege_type, y.is_grantable) = (role, x.privilege_type, true))
                  GROUP BY wrapping, grantee, is_grantable ORDER BY MIN(n))
       END
    || ARRAY(SELECT format(COALESCE((SELECT wrapping FROM passer WHERE role = x.grantor AND role <> s.owner
                 AND has_schema_privilege(role, s.namespace, 'USAGE')
                 AND EXISTS (SELECT FROM aclexplode(s.acl || a.attacl) WITH ORDINALITY y
                   WHERE y.ordinality < x.ordinality + (SELECT count(*) FROM aclexplode(s.acl))
                   AND (y.grantee, y.privilege_type, y.is_grantable) = (role, x.privilege_type, true))), '%s'),
               format('GRANT %s (%I) ON %s TO %s%s', x.privilege_type, a.attname, a.attrelid::regclass,
               CASE x.grantee WHEN 0 THEN 'PUBLIC' ELSE x.grantee::regrole::text END,
                 CASE WHEN x.is_grantable THEN ' WITH GRANT OPTION' END))
             FROM pg_attribute a, aclexplode(a.attacl) WITH ORDINALITY x
               WHERE o.catalog = 'pg_class' AND a.attrelid = o.oid AND o.number IN (0, a.attnum)),
    NULL))::text
FROM object o LEFT JOIN secured s ON s.catalog = o.catalog AND s.oid = o.oid
WHERE NOT EXISTS (SELECT FROM pg_depend WHERE classid = o.catalog::regclass AND objid = o.oid AND deptype = 'e')
  AND ($1::oid[] IS NULL OR o.oid = ANY ($1::oid[]))  -- if given, only these
ORDER BY o.target
