-- What the twins of the views $1 need, to read the shadows of the tables $2. Both list names.
WITH twin AS (
  SELECT * FROM pg_class WHERE oid IN (SELECT json_array_elements_text($1::text::json)::regclass)
), tab AS (
  SELECT c.*, value AS shadow FROM json_each_text($2::text::json) JOIN pg_class c ON c.oid = key::regclass
), reader AS (
  -- A view reads with its owner's privileges, or with those of the materialized view above it.
  SELECT v.oid::regclass AS view, r.oid::regrole AS role, r.rolsuper OR r.rolbypassrls AS bypasses, t.*
  FROM twin v JOIN pg_roles r ON r.oid = v.relowner, tab t
), lent AS (
  SELECT role, shadow, string_agg(DISTINCT quote_ident(attname), ', ') AS columns
  FROM reader r JOIN pg_attribute ON attrelid = r.oid AND attnum > 0 AND NOT attisdropped
  WHERE has_column_privilege(role, r.oid, attnum, 'SELECT') AND NOT pg_has_role(role, relowner, 'USAGE')
  GROUP BY role, shadow
), used AS (
  SELECT v.oid::regclass AS view, t.oid, t.reltype, ev_action::text AS query
  FROM twin v JOIN pg_rewrite w ON w.ev_class = v.oid AND w.rulename = '_RETURN', tab t
  WHERE (w.oid, t.oid) IN (SELECT objid, refobjid FROM pg_depend
    WHERE classid = 'pg_rewrite'::regclass AND refclassid = 'pg_class'::regclass)
)
SELECT json_build_object(
  'Obstacles', ARRAY(
    SELECT format('%s takes whole rows of %s, and those of the shadow have an extra column', view, oid::regclass)
      FROM used WHERE query ~ format(':varattno 0 :vartype %s ', reltype)
    UNION ALL SELECT format('%s names %s as a regclass', view, oid::regclass)
      FROM used WHERE strpos(pg_get_viewdef(view), quote_literal(oid::regclass::text) || '::regclass') > 0
    -- The twin's query is made by replacing qualified names, and such a column is spelled like one.
    UNION ALL SELECT format('%s has a table or alias with a column that reads like the relation %s',
        ev_class::regclass, r.oid::regclass)
      FROM pg_rewrite, pg_class r JOIN pg_namespace n ON n.oid = r.relnamespace
      WHERE ev_class IN (SELECT oid FROM twin) AND r.oid IN (SELECT oid FROM twin UNION SELECT oid FROM tab)
        AND ev_action::text ~ format(':aliasname %s :colnames \([^)]*"%s"',
          regexp_replace(nspname, '\W', '\\\\?\\\&', 'g'), regexp_replace(relname, '\W', '\\\\?\\\&', 'g'))
    UNION ALL SELECT format('row-level security decides what %s holds of %s', view, oid::regclass) FROM reader
      WHERE oid IN (SELECT oid FROM used) AND relrowsecurity AND NOT bypasses
        AND (relforcerowsecurity OR NOT pg_has_role(role, relowner, 'USAGE'))
    UNION ALL SELECT format('%s uses the sequence %s, which is replaced', ev_class::regclass, s.objid::regclass)
      FROM pg_rewrite w JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = w.oid
        JOIN pg_depend s ON s.classid = d.refclassid AND s.objid = d.refobjid AND s.deptype = 'i'
      WHERE ev_class IN (SELECT oid FROM twin) AND s.refobjid IN (SELECT oid FROM tab) AND s.refobjsubid > 0
    ORDER BY 1),
  'Lack', CASE WHEN NOT has_database_privilege(current_database(), 'CREATE')
    THEN format('GRANT CREATE ON DATABASE %I TO %I', current_database(), current_user) END,
  'Owners', ARRAY(SELECT DISTINCT relowner::regrole::text FROM twin ORDER BY 1),
  'Lend', ARRAY(SELECT format('GRANT SELECT (%s) ON %s TO %s', columns, shadow, role) FROM lent ORDER BY 1),
  'TakeBack', ARRAY(SELECT format('REVOKE SELECT (%s) ON %s FROM %s', columns, shadow, role) FROM lent ORDER BY 1)
)::text
