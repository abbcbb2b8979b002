-- Everything that an online widening has to know, as one JSON value: see the type survey.
-- $1 lists the columns to widen. Statements that set up a shadow call it by its own name.
WITH col AS (
  SELECT a.*, x.shadow, x.place, c.oid::regclass::text AS tab, c.relowner, s.attnum AS shadow_num,
    format('ALTER TABLE %s ALTER COLUMN %I ', c.oid::regclass, x.shadow) AS altering
  FROM json_to_recordset($1::text::json) x (rel oid, name name, shadow name, place int)
  JOIN pg_class c ON c.oid = x.rel JOIN pg_attribute a ON a.attrelid = x.rel AND a.attname = x.name
  LEFT JOIN pg_attribute s ON s.attrelid = x.rel AND s.attname = x.shadow
), tab AS (
  SELECT c.*, c.oid::regclass::text AS name FROM pg_class c WHERE c.oid IN (SELECT attrelid FROM col)
), used AS (
  SELECT d.classid, d.objid, d.deptype, col.place FROM col
  JOIN pg_depend d ON d.refclassid = 'pg_class'::regclass AND d.refobjid = col.attrelid AND d.refobjsubid = col.attnum
), idx AS (
  SELECT i.*, x.relname, x.reltablespace, x.oid::regclass::text AS name, k.oid AS con, k.contype
  FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid
  LEFT JOIN pg_constraint k ON k.conrelid = i.indrelid AND k.conindid = i.indexrelid AND k.contype IN ('p', 'u', 'x')
  WHERE i.indrelid IN (SELECT oid FROM tab) AND x.relname !~ '^gormflake_'
    AND (('pg_class'::regclass, x.oid) IN (SELECT classid, objid FROM used)
      OR ('pg_constraint'::regclass, k.oid) IN (SELECT classid, objid FROM used))
), con AS (
  SELECT k.* FROM pg_constraint k WHERE k.conname !~ '^gormflake_' AND (
    k.contype IN ('c', 'f') AND k.oid IN (SELECT objid FROM used WHERE classid = 'pg_constraint'::regclass)
    OR k.contype = 'f' AND k.conindid IN (SELECT indexrelid FROM idx))
), locked AS (
  SELECT c.*, c.oid::regclass::text AS name FROM pg_class c
  WHERE c.oid IN (SELECT oid FROM tab UNION SELECT conrelid FROM con UNION SELECT confrelid FROM con)
), seq AS (
  SELECT s.*, q.relname, q.relacl, q.relowner, q.oid::regclass::text AS name, u.deptype,
    u.place, format('%s.gormflake_old_sequence', q.relnamespace::regnamespace) AS aside
  FROM used u JOIN pg_class q ON u.classid = 'pg_class'::regclass AND q.oid = u.objid
    JOIN pg_sequence s ON s.seqrelid = q.oid
), granted (place, target, grantor, owner, statement, n) AS (
  SELECT g.place, g.target, x.grantor, g.owner, format('GRANT %s %s TO %s%s', x.privilege_type, g.target,
    CASE x.grantee WHEN 0 THEN 'PUBLIC' ELSE x.grantee::regrole::text END,
      CASE WHEN x.is_grantable THEN ' WITH GRANT OPTION' END), x.ordinality
  FROM (SELECT place, format('(%I) ON %s', shadow, tab), attacl, relowner FROM col
    UNION ALL SELECT place, 'ON SEQUENCE ' || name, COALESCE(relacl, acldefault('s', relowner)), relowner FROM seq
      WHERE deptype = 'i' AND (relacl IS NOT NULL OR EXISTS (SELECT FROM pg_default_acl WHERE defaclobjtype = 'S'))
  ) g (place, target, acl, owner), aclexplode(g.acl) WITH ORDINALITY x
), obstacle (reason) AS (
  SELECT name || CASE WHEN relkind = 'p'
    OR relispartition THEN ' is partitioned or a partition' ELSE ' takes part in inheritance' END
  FROM locked WHERE relkind = 'p' OR EXISTS (SELECT FROM pg_inherits WHERE oid IN (inhrelid, inhparent))
  UNION ALL SELECT format('%s is in the publication %I, whose subscribers would stop at the extra column',
    t.name, p.pubname)
  FROM tab t JOIN pg_namespace n ON n.oid = t.relnamespace
    JOIN pg_publication_tables p ON p.schemaname = n.nspname AND p.tablename = t.relname
  UNION ALL SELECT format('%s.%I is a generated column', tab, attname) FROM col WHERE attgenerated <> ''
  UNION ALL SELECT format('%s.%I has a security label', tab, attname) FROM col
  WHERE EXISTS (SELECT FROM pg_seclabel
    WHERE classoid = 'pg_class'::regclass AND objoid = attrelid AND objsubid = attnum)
  UNION ALL SELECT format('the role %s has passed on a privilege on %s.%I, and only it could do that again',
    g.grantor::regrole, tab, attname)
  FROM granted g JOIN col USING (place) WHERE g.grantor <> g.owner
  UNION ALL SELECT CASE WHEN contype = 'x'
    THEN format('the exclusion constraint %I cannot be built without a lock', relname)
    WHEN NOT indimmediate THEN format('the constraint %I is deferrable, and its new index could not be', relname)
    WHEN NOT indisvalid THEN format('the index %s is invalid (drop it or rebuild it)', name) END FROM idx
  UNION ALL SELECT format('%s uses the identity sequence %s, which has to be replaced',
    pg_describe_object(d.classid, d.objid, d.objsubid), s.name)
  FROM seq s JOIN pg_depend d ON d.refclassid = 'pg_class'::regclass AND d.refobjid = s.seqrelid WHERE s.deptype = 'i'
  UNION ALL SELECT format('%s takes the rows of the function %s by position',
    pg_describe_object(d.classid, d.objid, 0), p.oid::regprocedure)
  FROM tab t JOIN pg_proc p ON p.prorettype = t.reltype
    JOIN pg_depend d ON d.refclassid = 'pg_proc'::regclass AND d.refobjid = p.oid
  UNION ALL SELECT format('%s builds rows of %s by position', pg_describe_object(d.classid, d.objid, 0), t.name)
  FROM tab t JOIN pg_depend d ON d.refclassid = 'pg_type'::regclass AND d.refobjid = t.reltype
  WHERE d.classid = 'pg_rewrite'::regclass
    OR d.classid = 'pg_proc'::regclass AND EXISTS (SELECT FROM pg_proc WHERE oid = d.objid AND prosqlbody IS NOT NULL
      AND (prorettype = t.reltype OR t.reltype <> ALL (proargtypes)))
  UNION ALL SELECT format('%s uses the extra column %I (name its columns)',
    pg_describe_object(d.classid, d.objid, 0), col.shadow)
  FROM col JOIN pg_depend d ON d.refclassid = 'pg_class'::regclass
    AND d.refobjid = col.attrelid AND d.refobjsubid = col.shadow_num
  WHERE (pg_identify_object(d.classid, d.objid, 0)).identity !~ 'gormflake'
  -- Whatever would go with the old column unnoticed.
  UNION ALL SELECT format('gormflake cannot move %s', pg_describe_object(classid, objid, 0)) FROM used
  WHERE classid::regclass::text NOT IN ('pg_class', 'pg_constraint', 'pg_attrdef',
    'pg_statistic_ext', 'pg_rewrite', 'pg_trigger', 'pg_policy', 'pg_proc')
  -- The rest depends on the user. One who does not own the tables can only plan, for somebody who does.
  UNION ALL SELECT reason FROM (
    SELECT format('this user does not own %s, whose foreign key has to be added again', name)
      FROM locked WHERE NOT pg_has_role(relowner, 'USAGE')
    UNION ALL SELECT format('this user lacks CREATE on the schema %s', relnamespace::regnamespace)
      FROM tab WHERE NOT has_schema_privilege(relnamespace, 'CREATE')
    UNION ALL SELECT 'this user lacks USAGE on the language plpgsql'
      WHERE NOT has_language_privilege('plpgsql', 'USAGE')
    UNION ALL SELECT format('this user lacks %s on %s', p, name)
      FROM locked, unnest(ARRAY['SELECT', 'UPDATE', 'REFERENCES', 'TRIGGER']) p WHERE NOT has_table_privilege(oid, p)
    UNION ALL SELECT format('this user does not own the %s', pg_describe_object(u.classid, u.objid, 0))
    FROM used u JOIN pg_statistic_ext x ON u.classid = 'pg_statistic_ext'::regclass AND x.oid = u.objid
      WHERE NOT pg_has_role(x.stxowner, 'USAGE')
    UNION ALL SELECT format('row-level security hides rows of %s from this user, who would need BYPASSRLS', name)
      FROM locked WHERE row_security_active(oid)
    UNION ALL SELECT format('the rule %I on %s would rewrite the copy%s', w.rulename, t.name,
      CASE w.ev_enabled WHEN 'O' THEN ', unless this user may set session_replication_role' END)
    FROM tab t JOIN pg_rewrite w ON w.ev_class = t.oid
    WHERE w.ev_type = '2' AND w.ev_enabled::text IN ('A',
      CASE current_setting('session_replication_role') WHEN 'replica' THEN 'R' ELSE 'O' END)
  ) x (reason) WHERE (SELECT bool_and(pg_has_role(relowner, 'USAGE')) FROM tab)
)
SELECT json_build_object(
  'Obstacles', ARRAY(SELECT reason FROM obstacle WHERE reason IS NOT NULL),
  'Timeout', (SELECT CASE reset_val WHEN '0' THEN '0' ELSE reset_val || ' ms' END
    FROM pg_settings WHERE name = 'statement_timeout'),
  'Locked', ARRAY(SELECT oid::int8 FROM pg_class WHERE relkind = 'r' AND oid IN (SELECT oid FROM locked
    UNION SELECT polrelid FROM pg_policy WHERE ('pg_policy'::regclass, oid) IN (SELECT classid, objid FROM used)
    UNION SELECT ev_class FROM pg_rewrite WHERE ('pg_rewrite'::regclass, oid) IN (SELECT classid, objid FROM used))
      ORDER BY oid::regclass::text),
  'Columns', ARRAY(SELECT json_build_object(
    'Table', attrelid::int8, 'Shadow', shadow, 'Spelling', quote_ident(attname),
      'Number', attnum, 'Type', format_type(atttypid, atttypmod),
    'NotNull', attnotnull, 'Shadowed', shadow_num IS NOT NULL,
    'NotNullName', (SELECT conname FROM pg_constraint
      WHERE conrelid = attrelid AND contype = 'n' AND conkey = ARRAY[attnum]),
    'Identity', (SELECT name FROM seq WHERE place = col.place AND deptype = 'i'),
    'AnalyzeSQL', array_remove(ARRAY[altering || 'SET STATISTICS ' || NULLIF(attstattarget, -1),
      altering || 'SET (' || array_to_string(attoptions, ', ') || ')'], NULL),
    'TransferSQL', array_remove(ARRAY[
        (SELECT altering || 'SET DEFAULT ' || pg_get_expr(adbin, adrelid)
          FROM pg_attrdef WHERE adrelid = attrelid AND adnum = attnum),
        format('COMMENT ON COLUMN %s.%I IS ', tab, shadow) || quote_literal(col_description(attrelid, attnum))]
      || ARRAY(SELECT format('ALTER SEQUENCE %s OWNED BY %s.%I', name, tab, shadow)
        FROM seq WHERE place = col.place AND deptype = 'a')
      -- An identity's sequence cannot change hands. A bound that was its type's becomes the new type's.
      || (SELECT ARRAY[format('ALTER SEQUENCE %s RENAME TO gormflake_old_sequence', s.name),
          format('%sADD GENERATED %s AS IDENTITY (SEQUENCE NAME %s START WITH %s INCREMENT BY %s%s%s CACHE %s%s)',
            altering,
            CASE attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END, s.name, seqstart, seqincrement,
            ' MINVALUE ' || CASE seqmin WHEN -b.bound THEN -9223372036854775808 ELSE seqmin END,
              ' MAXVALUE ' || NULLIF(seqmax, b.bound - 1),
            seqcache, CASE WHEN seqcycle THEN ' CYCLE' END),
          format('SELECT setval(%L, last_value, is_called) FROM %s', s.name, s.aside),
          format('ALTER TABLE %s ALTER COLUMN %I DROP IDENTITY', tab, attname),
          format('COMMENT ON SEQUENCE %s IS ', s.name) || quote_literal(obj_description(seqrelid, 'pg_class')),
          CASE WHEN EXISTS (SELECT FROM granted WHERE target = 'ON SEQUENCE ' || s.name) THEN
            format('REVOKE ALL ON SEQUENCE %s FROM PUBLIC, %s',
              s.name, (SELECT string_agg(r::regrole::text, ', ') FROM (
              SELECT (aclexplode(defaclacl)).grantee FROM pg_default_acl
                WHERE defaclobjtype = 'S' UNION SELECT s.relowner) x (r) WHERE r <> 0)) END]
        FROM seq s, LATERAL (SELECT trunc(2::numeric ^ (8 * typlen - 1)) AS bound FROM pg_type WHERE oid = s.seqtypid) b
          WHERE s.place = col.place AND s.deptype = 'i')
      || ARRAY(SELECT statement FROM granted WHERE place = col.place ORDER BY target, n), NULL))
        FROM col ORDER BY place),
  'Sequences', ARRAY(SELECT json_build_object('OID', seqrelid::int8,
    'Statement', format('ALTER SEQUENCE %s OWNER TO %s', name, relowner::regrole),
    'Weak', 'SELECT FROM ' || name) FROM seq ORDER BY name),
  'Indexes', ARRAY(SELECT json_build_object(
    'Table', indrelid::int8, 'Name', relname, 'Definition', pg_get_indexdef(indexrelid), 'Unique', indisunique,
    'Constraint', CASE contype WHEN 'p' THEN 'PRIMARY KEY' WHEN 'u' THEN 'UNIQUE' END,
    'Tablespace', (SELECT spcname FROM pg_tablespace
      WHERE oid = CASE WHEN reltablespace = 0 AND current_setting('default_tablespace') <> ''
      THEN (SELECT dattablespace FROM pg_database WHERE datname = current_database()) ELSE reltablespace END),
    'Holds', ARRAY(SELECT shadow FROM col WHERE attrelid = indrelid AND (attnum = ANY (indkey) OR EXISTS (
      SELECT FROM pg_attribute a WHERE a.attrelid = indexrelid AND a.attname = col.attname
        AND starts_with(ltrim(pg_get_indexdef(indexrelid, a.attnum, false), '('), quote_ident(col.attname) || ')::')))
          ORDER BY place),
    'RestoreSQL', array_remove(ARRAY[
        CASE WHEN indisclustered THEN format('ALTER TABLE %s CLUSTER ON %I', indrelid::regclass, relname) END,
        CASE WHEN indisreplident
          THEN format('ALTER TABLE %s REPLICA IDENTITY USING INDEX %I', indrelid::regclass, relname) END,
        format('COMMENT ON INDEX %s IS ', name) || quote_literal(obj_description(indexrelid, 'pg_class')),
        format('COMMENT ON CONSTRAINT %I ON %s IS ', relname, indrelid::regclass)
          || quote_literal(obj_description(con, 'pg_constraint'))]
      || ARRAY(SELECT format('ALTER INDEX %s ALTER COLUMN %s SET STATISTICS %s', name, attnum, attstattarget)
        FROM pg_attribute WHERE attrelid = indexrelid AND attstattarget >= 0 ORDER BY attnum), NULL))
          FROM idx ORDER BY indexrelid),
  -- In the order of their making, which is the order in which their cascades run.
  'Constraints', ARRAY(SELECT json_build_object(
    'Table', conrelid::int8, 'Name', conname, 'Definition', pg_get_constraintdef(oid), 'Valid', convalidated,
    'Comment', quote_literal(obj_description(oid, 'pg_constraint'))) FROM con ORDER BY oid),
  'DoubtfulChecks', ARRAY(SELECT json_build_object('Table', conrelid::int8,
    'Name', conname, 'Definition', pg_get_expr(conbin, conrelid))
    FROM pg_constraint WHERE conrelid IN (SELECT oid FROM tab
      WHERE has_table_privilege(oid, 'SELECT') AND NOT row_security_active(oid))
      AND contype = 'c' AND conname !~ '^gormflake_'
        AND (NOT convalidated OR conbin::text ~ 'SQLVALUEFUNCTION' OR EXISTS (
        SELECT FROM regexp_matches(conbin::text, 'funcid ([0-9]+)', 'g') m
          JOIN pg_proc p ON p.oid = m[1]::oid WHERE p.provolatile <> 'i' OR p.oid >= 16384)) ORDER BY oid),
  'Statistics', ARRAY(SELECT json_build_object('Drop', 'DROP ' || k.target,
    'Create', array_remove(ARRAY[pg_get_statisticsobjdef(x.oid),
      format('ALTER %s OWNER TO %s', k.target, stxowner::regrole),
        format('ALTER %s SET STATISTICS ', k.target) || NULLIF(stxstattarget, -1),
      format('COMMENT ON %s IS ', k.target) || quote_literal(obj_description(x.oid, 'pg_statistic_ext'))], NULL))
    FROM pg_statistic_ext x,
      LATERAL (SELECT format('STATISTICS %s.%I', stxnamespace::regnamespace, stxname) AS target) k
    WHERE x.oid IN (SELECT objid FROM used WHERE classid = 'pg_statistic_ext'::regclass) ORDER BY x.oid),
  'ShadowIndexes', ARRAY(SELECT json_build_object('Table', indrelid::int8, 'Name', relname, 'Valid', indisvalid)
    FROM pg_index JOIN pg_class x ON x.oid = indexrelid
      WHERE indrelid IN (SELECT oid FROM tab) AND relname ~ '^gormflake_twin_' ORDER BY relname),
  'EqualChecks', ARRAY(SELECT json_build_object('Table', conrelid::int8, 'Name', conname, 'Valid', convalidated)
    FROM pg_constraint WHERE conrelid IN (SELECT oid FROM tab) AND conname ~ '^gormflake_equal_' ORDER BY conname)
)::text
