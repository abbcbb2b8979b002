-- Each row says that one object would have to go if another were dropped or, for
-- a column, changed its type. Objects are named by keys:
--
--   column:TABLE:NUMBER   a column of a table
--   table:TABLE           a table's row type, which changes with any column
--   replaced              any part of a table whose OID $1 lists, or the sequence of one of its identities
--   CATALOG:OID           anything else; a view stands for its query, columns and row type
WITH replaced (oid) AS (
  SELECT json_array_elements_text($1::text::json)::oid
), identity (oid) AS (
  SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND refclassid = classid
    AND refobjid IN (TABLE replaced) AND refobjsubid > 0 AND deptype = 'i'
), dependency AS (
  SELECT d.classid, d.objid, d.objsubid, d.refclassid, d.refobjid, d.refobjsubid,
         used.oid AS used_oid, used.relkind AS used_kind,
         -- The object that is dropped in place of a part of it.
         CASE WHEN w.rulename = '_RETURN' THEN 'pg_class:' || w.ev_class
              WHEN g.attgenerated <> '' THEN 'column:' || g.attrelid || ':' || g.attnum
              WHEN o.relkind IN ('v', 'm') THEN 'pg_class:' || o.oid
              WHEN d.objsubid > 0 THEN 'unknown:' || d.objid || ':' || d.objsubid
              ELSE d.classid::regclass || ':' || d.objid END AS user_key,
         CASE WHEN w.rulename = '_RETURN' THEN pg_describe_object('pg_class'::regclass, w.ev_class, 0)
              WHEN g.attgenerated <> '' THEN 'generated '
                || pg_describe_object('pg_class'::regclass, g.attrelid, g.attnum)
              WHEN o.relkind IN ('v', 'm') THEN pg_describe_object('pg_class'::regclass, o.oid, 0)
              ELSE pg_describe_object(d.classid, d.objid, d.objsubid) END AS label,
         COALESCE(g.attgenerated <> '', false) AS user_generated, o.relkind AS user_kind,
         COALESCE(u.attgenerated <> '', false) AS used_generated
  FROM pg_depend d
  LEFT JOIN pg_type t ON d.refclassid = 'pg_type'::regclass AND t.oid = d.refobjid
  LEFT JOIN pg_type element ON element.oid = t.typelem
  LEFT JOIN pg_class used ON used.oid =
    CASE WHEN d.refclassid = 'pg_class'::regclass THEN d.refobjid ELSE COALESCE(element.typrelid, t.typrelid) END
  LEFT JOIN pg_attribute u ON d.refclassid = 'pg_class'::regclass
    AND u.attrelid = d.refobjid AND u.attnum = d.refobjsubid
  LEFT JOIN pg_rewrite w ON d.classid = 'pg_rewrite'::regclass AND w.oid = d.objid
  LEFT JOIN pg_attrdef f ON d.classid = 'pg_attrdef'::regclass AND f.oid = d.objid
  LEFT JOIN pg_class o ON d.classid = 'pg_class'::regclass AND o.oid = d.objid
  -- Up to version 14 it is the generated column that depends, and then its expression.
  LEFT JOIN pg_attribute g ON g.attrelid = COALESCE(f.adrelid, o.oid) AND g.attnum = COALESCE(f.adnum, d.objsubid)
  LEFT JOIN pg_trigger tg ON d.classid = 'pg_trigger'::regclass AND tg.oid = d.objid
  WHERE d.objid >= 16384 AND d.refobjid >= 16384 AND d.deptype IN ('n', 'a')
    AND ($2::oid[] IS NULL OR d.refobjid = ANY ($2::oid[]))  -- if given, only what rests on these
    AND (used.relkind IN ('r', 'p', 'v', 'm') OR d.refclassid = 'pg_proc'::regclass
      OR used.oid IN (TABLE identity) AND (f.oid IS NULL
        OR (SELECT relkind NOT IN ('r', 'p') FROM pg_class WHERE oid = f.adrelid)))
    AND (f.oid IS NULL OR g.attgenerated <> '' OR d.deptype = 'n')  -- a view's defaults come with the view
    AND NOT EXISTS (SELECT FROM pg_depend p WHERE p.classid = d.classid
      AND p.objid = d.objid AND p.deptype = 'P')  -- a partition's copy
    AND tg.tgisinternal IS NOT TRUE
    AND NOT EXISTS (SELECT FROM pg_constraint k WHERE d.classid = 'pg_constraint'::regclass
      AND k.oid = d.objid AND k.contype = 'n')  -- a not-null constraint comes with its column
), edge AS (
  SELECT user_key, label,
         CASE WHEN used_oid IS NULL THEN 'pg_proc:' || refobjid
              WHEN used_kind IN ('v', 'm') THEN 'pg_class:' || used_oid
              WHEN refclassid = 'pg_type'::regclass THEN 'table:' || used_oid
              ELSE 'column:' || used_oid || ':' || refobjsubid END AS used_key
  FROM dependency
  WHERE used_oid IS NULL OR used_kind IN ('v', 'm') OR used_generated
     -- A row type stands in the way only where it is stored.
     OR refclassid = 'pg_type'::regclass AND user_kind IN ('r', 'p', 'm')
     -- ALTER TABLE rebuilds indexes, statistics and constraints by itself.
     OR refobjsubid > 0 AND (user_generated
       OR classid::regclass::text NOT IN ('pg_class', 'pg_constraint', 'pg_statistic_ext'))
  UNION ALL
  SELECT user_key, label, 'replaced' FROM dependency
  WHERE used_oid IN (TABLE replaced UNION ALL TABLE identity) AND CASE
    WHEN refclassid = 'pg_type'::regclass THEN true
    WHEN classid = 'pg_class'::regclass THEN user_kind NOT IN ('i', 'S') AND NOT user_generated
    WHEN classid = 'pg_constraint'::regclass THEN EXISTS (SELECT FROM pg_constraint
      WHERE oid = objid AND used_oid NOT IN (conrelid, confrelid))
    ELSE NOT user_generated AND classid::regclass::text NOT IN ('pg_statistic_ext', 'pg_publication_rel') END
)
SELECT user_key, used_key, label FROM edge WHERE user_key <> used_key GROUP BY 1, 2, 3
-- Generated columns are dropped last to first, and so come back in their order.
ORDER BY CASE WHEN user_key LIKE 'column:%' THEN split_part(user_key, ':', 3)::int END DESC, 3, 1, 2
