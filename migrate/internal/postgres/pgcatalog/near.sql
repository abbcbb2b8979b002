-- The OIDs of the tables $1 and of all that rests on them, however indirectly.
-- A rule brings its view along, and a default its table, since those are what others rest on.
WITH RECURSIVE near (catalog, id) AS (
  SELECT 'pg_class'::regclass::oid, unnest($1::text::oid[])
  UNION
  SELECT x.catalog, x.id FROM near
    JOIN pg_depend d ON d.refclassid = near.catalog AND d.refobjid = near.id,
    LATERAL (SELECT d.classid, d.objid
      UNION ALL SELECT 'pg_class'::regclass::oid, ev_class FROM pg_rewrite
        WHERE d.classid = 'pg_rewrite'::regclass AND oid = d.objid
      UNION ALL SELECT 'pg_class'::regclass::oid, adrelid FROM pg_attrdef
        WHERE d.classid = 'pg_attrdef'::regclass AND oid = d.objid) x (catalog, id))
SELECT id::text FROM near
