-- Everything that an online widening has to know, as one JSON value: see the type survey.
-- $1 lists the tables. The statements for the swap run once a shadow has its table's name.
WITH tab AS (
  SELECT c.*, c.oid::regclass::text AS name, x.*, to_regclass(x.shadow) AS shadow_oid, to_regclass(x.log) AS log_oid
  FROM json_to_recordset($1::text::json) x (source text, shadow text, log text, hash text, types jsonb, n int)
  JOIN pg_class c ON c.oid = to_regclass(x.source)
), col AS (
  SELECT a.*, t.name AS tab, t.relowner, t.types ? a.attname AS widened, pg_get_expr(d.adbin, d.adrelid) AS expression,
    COALESCE(t.types ->> a.attname, format_type(a.atttypid, a.atttypmod)) AS type, y.typcollation, y.typstorage
  FROM tab t JOIN pg_attribute a ON a.attrelid = t.oid AND a.attnum > 0 AND NOT a.attisdropped
  JOIN pg_type y ON y.oid = a.atttypid LEFT JOIN pg_attrdef d ON d.adrelid = t.oid AND d.adnum = a.attnum
  WHERE a.attname !~ '^gormflake_.*_[0-9a-f]{8}$' -- see legacy.go
), idx AS (
  SELECT i.*, x.relname, x.reloptions, x.oid::regclass::text AS name,
    k.oid AS con, k.contype, k.condeferrable, k.condeferred,
    COALESCE((SELECT spcname FROM pg_tablespace WHERE oid = x.reltablespace), '') AS tablespace,
    concat(indexprs, indpred) ~ ':varattno 0 ' AS whole_row, indisunique AND indisready OR k.oid IS NOT NULL AS enforced
  FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid
  LEFT JOIN pg_constraint k ON k.conrelid = i.indrelid AND k.conindid = i.indexrelid AND k.contype IN ('p', 'u', 'x')
  WHERE i.indrelid IN (SELECT oid FROM tab) AND x.relname !~ '^gormflake_twin_'
), con AS (
  SELECT k.* FROM pg_constraint k WHERE k.conname !~ '^gormflake_equal_' AND k.contype IN ('c', 'f')
    AND (k.conparentid = 0 AND k.conrelid IN (SELECT oid FROM tab) OR k.confrelid IN (SELECT oid FROM tab))
), not_null AS (
  -- These have been constraints since version 18.
  SELECT * FROM pg_constraint WHERE contype = 'n' AND conrelid IN (SELECT oid FROM tab)
), used AS (
  SELECT d.* FROM pg_depend d WHERE d.refclassid = 'pg_class'::regclass AND d.refobjid IN (SELECT oid FROM tab)
), seq AS (
  SELECT s.*, q.relacl, q.relowner, q.relpersistence, q.oid::regclass::text AS name,
    u.deptype, col.attrelid, col.attname, col.tab,
    col.attidentity, col.widened, format('%s.gormflake_old_sequence_%s', q.relnamespace::regnamespace, q.oid) AS aside
  FROM used u JOIN pg_class q ON u.classid = 'pg_class'::regclass AND q.oid = u.objid
    JOIN pg_sequence s ON s.seqrelid = q.oid JOIN col ON col.attrelid = u.refobjid AND col.attnum = u.refobjsubid
), borrower AS (
  -- The defaults of tables that use an identity's sequence. Its other users are among the dependants.
  SELECT f.* FROM seq s JOIN pg_depend d ON d.refclassid = 'pg_class'::regclass AND d.refobjid = s.seqrelid
    JOIN pg_attrdef f ON d.classid = 'pg_attrdef'::regclass AND f.oid = d.objid JOIN pg_class c ON c.oid = f.adrelid
  WHERE s.deptype = 'i' AND c.relkind IN ('r', 'p')
), altered AS (
  SELECT c.*, c.oid::regclass::text AS name FROM pg_class c
  WHERE c.oid IN (SELECT oid FROM tab UNION SELECT conrelid FROM con UNION SELECT adrelid FROM borrower)
), labelled (rel, class, id, number, target) AS (
  SELECT oid, 'pg_class', oid, 0, 'TABLE ' || name FROM tab
  UNION ALL SELECT oid, 'pg_type', reltype, 0, 'TYPE ' || name FROM tab
  UNION ALL SELECT attrelid, 'pg_class', attrelid, attnum, format('COLUMN %s.%I', tab, attname) FROM col
  UNION ALL SELECT attrelid, 'pg_class', seqrelid, 0, 'SEQUENCE ' || name FROM seq WHERE deptype = 'i'
), secured (rel, target, columns, acl, owner) AS (
  SELECT oid, 'TABLE ' || name, NULL, relacl, relowner FROM tab WHERE relacl IS NOT NULL
  UNION ALL SELECT attrelid, 'TABLE ' || tab, format(' (%I)', attname), attacl, relowner FROM col
  UNION ALL SELECT t.oid, 'TYPE ' || name, NULL, typacl, relowner FROM tab t JOIN pg_type y ON y.oid = t.reltype
    WHERE typacl IS NOT NULL
  UNION ALL SELECT attrelid, 'SEQUENCE ' || name, NULL, COALESCE(relacl, acldefault('s', relowner)), relowner FROM seq
    WHERE deptype = 'i' AND (relacl IS NOT NULL OR EXISTS (SELECT FROM pg_default_acl WHERE defaclobjtype = 'S'))
), pub AS (
  SELECT t.oid AS rel, t.name, p.pubname, p.pubowner, r.oid IS NOT NULL AND NOT p.puballtables AS listed,
    -- Column lists and row filters came with version 15.
    CASE WHEN to_jsonb(r) ->> 'prattrs' IS NOT NULL THEN (SELECT ' (' || string_agg(quote_ident(a), ', ') || ')'
      FROM jsonb_array_elements_text(to_jsonb(v) -> 'attnames') a) END AS columns,
    ' WHERE (' || (to_jsonb(v) ->> 'rowfilter') || ')' AS filter
  FROM tab t JOIN pg_namespace n ON n.oid = t.relnamespace
    JOIN pg_publication_tables v ON v.schemaname = n.nspname AND v.tablename = t.relname
    JOIN pg_publication p USING (pubname) LEFT JOIN pg_publication_rel r ON r.prpubid = p.oid AND r.prrelid = t.oid
), obstacle (reason) AS (
  SELECT name || CASE WHEN relkind = 'p'
    OR relispartition THEN ' is partitioned or a partition' ELSE ' takes part in inheritance' END
  FROM tab WHERE relkind = 'p' OR EXISTS (SELECT FROM pg_inherits WHERE oid IN (inhrelid, inhparent))
  UNION ALL SELECT format('the publication %I takes in every new table, so its subscribers would stop at the '
    'shadow of %s', pubname, name) FROM pub WHERE NOT listed
  UNION ALL SELECT format('a subscription fills %s, and would not follow it through the swap '
    '(stop the writes at its publisher, drop it, and afterwards create it again with copy_data = false)', name)
  FROM tab WHERE oid IN (SELECT srrelid FROM pg_subscription_rel)
  UNION ALL SELECT format('%s belongs to an extension (take it out with ALTER EXTENSION, and add it again afterwards)',
    name) FROM tab
  WHERE oid IN (SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'e')
  -- The server records no dependency for a stored regclass. The swap itself moves those of the fences.
  UNION ALL SELECT format('%s.%I holds the OID of %s, which the swap would change '
    '(make that column text for the time being)', c.oid::regclass, attname, t.name)
  FROM tab t, pg_attribute a JOIN pg_class c ON c.oid = attrelid
  WHERE atttypid IN (WITH RECURSIVE holder (type) AS (SELECT 'regclass'::regtype::oid
      UNION SELECT oid FROM pg_type, holder WHERE type IN (typelem, typbasetype)) TABLE holder)
    AND CASE WHEN c.relkind = 'r' AND c.relpersistence <> 't'
    AND c.relname !~ '^gormflake_' AND has_schema_privilege(c.relnamespace, 'USAGE')
    AND has_column_privilege(c.oid, attnum, 'SELECT') AND NOT row_security_active(c.oid)
    THEN query_to_xml(format('SELECT 1 FROM ONLY %s WHERE jsonb_path_exists(to_jsonb(%I), %L, '
      'jsonb_build_object(''name'', %s::regclass)) LIMIT 1', c.oid::regclass, attname, '$.** ? (@ == $name)', t.oid),
      false, true, '')::text <> '' END
  UNION ALL SELECT format('%s is OF a type (run ALTER TABLE with NOT OF)', name) FROM tab WHERE reloftype <> 0
  UNION ALL SELECT format('the index %s enforces a rule on whole rows, which no index of a shadow could '
    '(replace it with one that names its columns)', name) FROM idx WHERE whole_row AND enforced
  -- Grants are made again in the order of their list, and a role that lacks the option grants nothing.
  UNION ALL SELECT format('what %s has granted to %s on %s is older than its own grant option '
    '(as that role, revoke all of it and grant it again)', x.grantor::regrole,
    CASE x.grantee WHEN 0 THEN 'PUBLIC' ELSE x.grantee::regrole::text END, concat(s.target, s.columns))
  FROM secured s, aclexplode(s.acl) WITH ORDINALITY x WHERE x.grantor <> s.owner AND NOT EXISTS (
    SELECT FROM secured b, aclexplode(b.acl) WITH ORDINALITY y
    WHERE (b.target, y.grantee, y.privilege_type, y.is_grantable) = (s.target, x.grantor, x.privilege_type, true)
      AND CASE WHEN b.columns IS DISTINCT FROM s.columns THEN b.columns IS NULL ELSE y.ordinality < x.ordinality END)
  UNION ALL SELECT format('the trigger %I on %s has a name that gormflake keeps for itself', tgname, tgrelid::regclass)
  FROM pg_trigger WHERE tgrelid IN (SELECT oid FROM tab) AND tgname ~ '^gormflake_(?!log_)'
  UNION ALL SELECT format('%s.%I has been renamed, dropped or widened meanwhile', name, key)
  FROM tab t, jsonb_each_text(types) WHERE NOT EXISTS (
    SELECT FROM col WHERE attrelid = t.oid AND attname = key AND format_type(atttypid, atttypmod) <> value)
), lack (reason) AS (
  SELECT format('this user does not own %s, whose foreign key or default has to be added again (GRANT %s TO %I)',
    name, relowner::regrole, current_user) FROM altered WHERE NOT pg_has_role(relowner, 'USAGE')
  UNION ALL SELECT format('the role %s has passed on a privilege on %s, and only it can do that again '
    '(GRANT %1$s TO %3$I)', grantor::regrole, target, session_user) FROM secured, aclexplode(acl)
    WHERE grantor <> owner AND NOT pg_has_role(session_user, grantor,
      CASE WHEN current_setting('server_version_num')::int < 160000 THEN 'MEMBER' ELSE 'SET' END)
  UNION ALL SELECT format('the role %s has passed on a privilege on %s, and lacks USAGE on its schema to do that again',
    grantor::regrole, target) FROM secured JOIN tab t ON t.oid = rel, aclexplode(acl)
    WHERE grantor <> owner AND NOT has_schema_privilege(grantor, relnamespace, 'USAGE')
  UNION ALL SELECT format('this user lacks CREATE on the schema %s', relnamespace::regnamespace)
    FROM tab WHERE NOT has_schema_privilege(relnamespace, 'CREATE')
  UNION ALL SELECT format('%s, who owns %s, lacks CREATE on its schema', relowner::regrole, name) FROM tab
    WHERE NOT has_schema_privilege(relowner, relnamespace, 'CREATE') AND current_setting('is_superuser') = 'off'
  UNION ALL SELECT format('this user lacks CREATE on the tablespace %I', spcname) FROM pg_tablespace s
    WHERE (oid IN (SELECT reltablespace FROM tab) OR spcname IN (SELECT tablespace FROM idx))
      AND NOT has_tablespace_privilege(oid, 'CREATE')
  UNION ALL SELECT 'this user lacks USAGE on the language plpgsql' WHERE NOT has_language_privilege('plpgsql', 'USAGE')
  UNION ALL SELECT format('this user lacks %s on %s', p, name)
    FROM tab, unnest(ARRAY['SELECT', 'UPDATE', 'REFERENCES', 'TRIGGER']) p WHERE NOT has_table_privilege(oid, p)
  UNION ALL SELECT format('this user lacks REFERENCES on %s', confrelid::regclass)
    FROM con, unnest(confkey) k WHERE NOT has_column_privilege(confrelid, k, 'REFERENCES')
  UNION ALL SELECT format('this user lacks EXECUTE on %s', tgfoid::regprocedure) FROM pg_trigger
    WHERE tgrelid IN (SELECT oid FROM tab) AND NOT has_function_privilege(tgfoid, 'EXECUTE')
  UNION ALL SELECT format('this user does not own the statistics object %I (GRANT %s TO %I)',
    stxname, stxowner::regrole, current_user)
    FROM pg_statistic_ext WHERE stxrelid IN (SELECT oid FROM tab) AND NOT pg_has_role(stxowner, 'USAGE')
  UNION ALL SELECT format('this user does not own the publication %I (GRANT %s TO %I)',
    pubname, pubowner::regrole, current_user)
    FROM pub WHERE NOT pg_has_role(pubowner, 'USAGE')
  UNION ALL SELECT format('row-level security hides rows of %s from this user, who would need BYPASSRLS', name)
    FROM altered WHERE row_security_active(oid)
)
SELECT json_build_object(
  'Obstacles', ARRAY(SELECT reason FROM obstacle),
  'Lacks', ARRAY(SELECT reason FROM lack),
  'Owner', (SELECT bool_and(pg_has_role(relowner, 'USAGE')) FROM tab),
  'Tables', ARRAY(SELECT json_build_object(
    'OID', t.oid::int8, 'Number', t.n, 'Owner', t.relowner::regrole::text, 'Unlogged', t.relpersistence = 'u',
    'Spelling', t.name,
    'Columns', ARRAY(SELECT json_build_object('Name', quote_ident(attname), 'Type', type,
      'Generated', attgenerated <> '', 'Virtual', attgenerated = 'v', 'Attributes', concat(
        CASE WHEN attcollation <> typcollation THEN ' COLLATE ' || attcollation::regcollation END,
        CASE attgenerated WHEN 's' THEN format(' GENERATED ALWAYS AS (%s) STORED', expression)
          WHEN 'v' THEN format(' GENERATED ALWAYS AS (%s) VIRTUAL', expression) END,
        CASE WHEN attnotnull AND convalidated IS NOT FALSE THEN concat(' CONSTRAINT ' || quote_ident(conname),
          ' NOT NULL', CASE WHEN connoinherit THEN ' NO INHERIT' END) END))
      FROM col LEFT JOIN not_null ON conrelid = attrelid AND conkey = ARRAY[attnum]
      WHERE attrelid = t.oid ORDER BY attnum),
    'Method', (SELECT quote_ident(amname) FROM pg_am WHERE oid = t.relam),
    'Tablespace', (SELECT spcname FROM pg_tablespace WHERE oid = t.reltablespace),
    'Settings', ARRAY(SELECT format('SET (%s%I = %L)', prefix, option_name, option_value) FROM (
        SELECT '', t.reloptions UNION ALL SELECT 'toast.', reloptions FROM pg_class WHERE oid = t.reltoastrelid
      ) x (prefix, options), pg_options_to_table(options))
      || ARRAY(SELECT format('ALTER COLUMN %I %s', attname, setting) FROM col, unnest(ARRAY[
        'SET STATISTICS ' || NULLIF(attstattarget, -1), 'SET (' || array_to_string(attoptions, ', ') || ')',
        'SET COMPRESSION ' || CASE attcompression WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END,
        'SET STORAGE ' || CASE NULLIF(attstorage, typstorage)
          WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' WHEN 'x' THEN 'EXTENDED' END]) setting
        WHERE attrelid = t.oid AND setting IS NOT NULL ORDER BY attnum, setting),
    -- A trigger that was disabled and enabled again has a new xmin, and a table that was truncated a new file.
    'Identity', concat_ws(' ', t.oid, t.relfilenode, pg_relation_filenode(shadow_oid), pg_relation_filenode(log_oid),
      ARRAY(SELECT (attnum, atttypid) FROM col WHERE attrelid = t.oid ORDER BY attnum),
      (SELECT (xmin, tgenabled) FROM pg_trigger WHERE tgrelid = t.oid AND tgname = 'gormflake_log_' || t.hash)),
    'Direct', EXISTS (SELECT FROM pg_trigger WHERE tgrelid = log_oid),
    'Built', ARRAY(SELECT relname FROM pg_index JOIN pg_class x ON x.oid = indexrelid
      WHERE indrelid = shadow_oid AND relname ~ '^gormflake_index_' ORDER BY 1),
    'Indexes', ARRAY(SELECT json_build_object('Name', relname, 'Unique', indisunique, 'Tablespace', tablespace,
      'Spelling', name, 'Invalid', NOT indisvalid, 'Late', (whole_row OR NOT indisvalid) AND NOT enforced,
      'Definition', pg_get_indexdef(indexrelid),
      'Exclusion', CASE WHEN indisexclusion THEN pg_get_constraintdef(con) END,
      'Constraint', CASE contype WHEN 'p' THEN 'PRIMARY KEY' WHEN 'u' THEN 'UNIQUE' END,
      'Timing', CASE WHEN condeferred THEN ' DEFERRABLE INITIALLY DEFERRED' WHEN condeferrable THEN ' DEFERRABLE' END,
      'RestoreSQL', array_remove(ARRAY[
          -- The definition of a key WITHOUT OVERLAPS lacks the options of its index.
          CASE WHEN indisexclusion AND contype <> 'x'
            THEN format('ALTER INDEX %s SET (', name) || array_to_string(idx.reloptions, ', ') || ')' END,
          CASE WHEN indisclustered THEN format('ALTER TABLE %s CLUSTER ON %I', t.name, relname) END,
          CASE WHEN indisreplident THEN format('ALTER TABLE %s REPLICA IDENTITY USING INDEX %I', t.name, relname) END,
          format('COMMENT ON INDEX %s IS ', name) || quote_literal(obj_description(indexrelid, 'pg_class')),
          format('COMMENT ON CONSTRAINT %I ON %s IS ', relname, t.name)
            || quote_literal(obj_description(con, 'pg_constraint'))]
        || ARRAY(SELECT format('ALTER INDEX %s ALTER COLUMN %s SET STATISTICS %s', name, attnum, attstattarget)
          FROM pg_attribute WHERE attrelid = indexrelid AND attstattarget >= 0 ORDER BY attnum), NULL))
      FROM idx WHERE indrelid = t.oid ORDER BY indexrelid),
    'SequenceSQL', ARRAY(SELECT statement FROM seq s,
      -- An identity's sequence cannot change hands. A bound that was its type's becomes the new type's.
      LATERAL (SELECT CASE WHEN widened THEN trunc(2::numeric ^ (8 * typlen - 1)) END AS bound
        FROM pg_type WHERE oid = s.seqtypid) b,
      unnest(CASE deptype WHEN 'a' THEN ARRAY[format('ALTER SEQUENCE %s OWNED BY %s.%I', s.name, tab, attname)]
        ELSE ARRAY[format('ALTER SEQUENCE %s RENAME TO gormflake_old_sequence_%s', s.name, seqrelid),
          format('ALTER TABLE %s ALTER COLUMN %I ADD GENERATED %s AS IDENTITY '
            '(SEQUENCE NAME %s START WITH %s INCREMENT BY %s%s%s CACHE %s%s)', tab, attname,
            CASE attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END, s.name, seqstart, seqincrement,
            ' MINVALUE ' || CASE seqmin WHEN -b.bound THEN -9223372036854775808 ELSE seqmin END,
            ' MAXVALUE ' || NULLIF(seqmax, b.bound - 1), seqcache, CASE WHEN seqcycle THEN ' CYCLE' END),
          CASE WHEN s.relpersistence <> t.relpersistence AND current_setting('server_version_num')::int >= 150000 THEN
            format('ALTER SEQUENCE %s SET %sLOGGED', s.name, CASE s.relpersistence WHEN 'u' THEN 'UN' END) END,
          format('SELECT setval(%L, last_value, is_called) FROM %s', s.name, s.aside),
          format('COMMENT ON SEQUENCE %s IS ', s.name) || quote_literal(obj_description(seqrelid, 'pg_class'))]
      END) WITH ORDINALITY x (statement, i) WHERE attrelid = t.oid AND statement IS NOT NULL ORDER BY seqrelid, i),
    'Clauses', array_remove(ARRAY[
        -- An event trigger may have turned it on for the shadow, as for every new table.
        CASE WHEN t.relrowsecurity THEN 'ENABLE' ELSE 'DISABLE' END || ' ROW LEVEL SECURITY',
        CASE WHEN t.relforcerowsecurity THEN 'FORCE' ELSE 'NO FORCE' END || ' ROW LEVEL SECURITY',
        'REPLICA IDENTITY ' || CASE t.relreplident WHEN 'f' THEN 'FULL' WHEN 'n' THEN 'NOTHING' END], NULL)
      || ARRAY(SELECT format('ALTER COLUMN %I SET DEFAULT %s', attname, expression) FROM col
        WHERE attrelid = t.oid AND attgenerated = '' AND expression IS NOT NULL ORDER BY attnum)
      || ARRAY(SELECT format('ADD CONSTRAINT %I %s', conname, pg_get_constraintdef(oid)) FROM not_null
        WHERE conrelid = t.oid AND NOT convalidated ORDER BY conname),
    'RestoreSQL', array_remove(ARRAY[
        format('COMMENT ON TABLE %s IS ', t.name) || quote_literal(obj_description(t.oid, 'pg_class')),
        format('COMMENT ON TYPE %s IS ', t.name) || quote_literal(obj_description(t.reltype, 'pg_type'))]
      || ARRAY(SELECT format('SECURITY LABEL FOR %I ON %s IS %L', provider, target, label) FROM labelled
        JOIN pg_seclabel ON classoid = class::regclass AND objoid = id AND objsubid = number
        WHERE rel = t.oid ORDER BY 1)
      || ARRAY(SELECT format('COMMENT ON COLUMN %s.%I IS ', tab, attname)
        || quote_literal(col_description(attrelid, attnum)) FROM col WHERE attrelid = t.oid ORDER BY attnum)
      || ARRAY(SELECT format('COMMENT ON CONSTRAINT %I ON %s IS ', conname, t.name)
        || quote_literal(obj_description(oid, 'pg_constraint')) FROM not_null WHERE conrelid = t.oid ORDER BY conname)
      -- A new sequence has its creator's default privileges, which the old one may not have had.
      -- A shadow has what was granted ON ALL TABLES during the copy, even if its table has lost that since.
      || ARRAY(SELECT format('REVOKE ALL ON %s FROM PUBLIC, %s', target, (SELECT string_agg(r::regrole::text, ', ')
          FROM (SELECT (aclexplode(defaclacl)).grantee FROM pg_default_acl WHERE defaclobjtype = 'S'
            UNION SELECT (aclexplode(relacl)).grantee FROM pg_class WHERE oid = t.shadow_oid
            UNION SELECT owner) x (r) WHERE r <> 0)) FROM secured WHERE rel = t.oid AND columns IS NULL ORDER BY 1)
      -- A grant that was passed on is made by the same role again, after the one that it rests on.
      || ARRAY(SELECT format(CASE grantor WHEN owner THEN '%3$s'
          ELSE 'SET LOCAL ROLE %1$s; %3$s; SET LOCAL ROLE %2$I' END, grantor::regrole, current_user,
        format('GRANT %s ON %s TO %s%s', string_agg(concat(privilege_type, columns), ', '), target,
          CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
          CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END))
        FROM secured, aclexplode(acl) WITH ORDINALITY WHERE rel = t.oid
        GROUP BY target, columns, owner, grantor, grantee, is_grantable
        ORDER BY target, columns NULLS FIRST, min(ordinality))
      || ARRAY(SELECT format('ALTER PUBLICATION %I ADD TABLE %s%s%s', pubname, name, columns, filter)
        FROM pub WHERE rel = t.oid ORDER BY pubname), NULL)) FROM tab t ORDER BY t.n),
  'Neighbours', ARRAY(SELECT json_build_object('OID', c.oid::int8, 'Schema', nspname, 'Table', relname,
      'Lockable', has_table_privilege(c.oid, 'UPDATE, DELETE, TRUNCATE'))
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p') AND c.oid NOT IN (SELECT oid FROM tab)
      AND c.oid IN (SELECT oid FROM altered UNION SELECT confrelid FROM con
      UNION SELECT polrelid FROM pg_policy WHERE ('pg_policy'::regclass, oid) IN (SELECT classid, objid FROM used)
      UNION SELECT ev_class FROM pg_rewrite WHERE ('pg_rewrite'::regclass, oid) IN (SELECT classid, objid FROM used))
    ORDER BY nspname, relname),
  'Sequences', ARRAY(SELECT json_build_object('OID', seqrelid::int8,
    'Statement', format('ALTER SEQUENCE %s OWNER TO %s', name, relowner::regrole),
    'Weak', 'SELECT FROM ' || name) FROM seq ORDER BY name),
  'DefaultsSQL', ARRAY(SELECT DISTINCT format('ALTER TABLE ONLY %s ALTER COLUMN %I SET DEFAULT %s',
    adrelid::regclass, attname, pg_get_expr(adbin, adrelid))
    FROM borrower JOIN pg_attribute ON attrelid = adrelid AND attnum = adnum ORDER BY 1),
  'Identities', ARRAY(SELECT name FROM seq WHERE deptype = 'i' ORDER BY name),
  -- In the order of their making, which is the order in which their cascades run.
  'Constraints', ARRAY(SELECT json_build_object('Schema', nspname, 'Table', relname, 'Name', conname,
    'Definition', pg_get_constraintdef(k.oid), 'Valid', convalidated, 'Foreign', contype = 'f',
    'Drop', CASE conparentid WHEN 0 THEN format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname) END,
    'Parent', confrelid::regclass::text,
    'Depth', CASE relkind WHEN 'p' THEN (SELECT count(*) FROM pg_partition_ancestors(conrelid)) END,
    'RestoreSQL', array_remove(ARRAY[format('COMMENT ON CONSTRAINT %I ON %s IS ', conname, conrelid::regclass)
        || quote_literal(obj_description(k.oid, 'pg_constraint'))]
      -- A parent that stays has other children, and its triggers fire in the order of their names.
      || ARRAY(SELECT 'DO ' || quote_literal(format('BEGIN EXECUTE (SELECT format(%L, tgname, tgrelid::regclass, %L) '
          'FROM pg_catalog.pg_trigger JOIN pg_catalog.pg_constraint k ON k.oid = tgconstraint '
          'WHERE conrelid = %L::regclass AND conname = %L AND tgrelid = %s AND tgtype = %s); END',
          'ALTER TRIGGER %I ON %s RENAME TO %I', tgname, conrelid::regclass, conname, tgrelid, tgtype))
        FROM pg_trigger JOIN pg_class p ON p.oid = tgrelid WHERE tgconstraint = k.oid AND tgrelid = confrelid
          AND p.oid NOT IN (SELECT oid FROM tab) AND p.relkind = 'r' AND pg_has_role(p.relowner, 'USAGE')
          AND EXISTS (SELECT FROM pg_constraint o WHERE o.confrelid = p.oid AND o.oid NOT IN (SELECT oid FROM con))
        ORDER BY tgname), NULL))
    FROM con k JOIN pg_class c ON c.oid = conrelid JOIN pg_namespace n ON n.oid = relnamespace ORDER BY k.oid),
  'StatisticsSQL', ARRAY(SELECT statement FROM pg_statistic_ext x,
    format('STATISTICS %s.%I', stxnamespace::regnamespace, stxname) target,
    unnest(ARRAY[pg_get_statisticsobjdef(x.oid), format('ALTER %s OWNER TO %s', target, stxowner::regrole),
      format('ALTER %s SET STATISTICS ', target) || NULLIF(stxstattarget, -1),
      format('COMMENT ON %s IS ', target) || quote_literal(obj_description(x.oid, 'pg_statistic_ext'))]
    ) WITH ORDINALITY s (statement, i)
    WHERE stxrelid IN (SELECT oid FROM tab) AND statement IS NOT NULL ORDER BY x.oid, i)
)::text
