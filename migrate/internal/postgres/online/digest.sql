-- A digest of what can change around the tables {tables} although they are locked against DDL:
-- their grants, and which objects depend on them, with the definitions, grants and comments of those.
WITH RECURSIVE object (class, id) AS (
  SELECT 'pg_class'::regclass::oid, unnest({tables}::regclass[])::oid
  UNION SELECT next.* FROM object, LATERAL (
    SELECT classid, objid FROM pg_catalog.pg_depend WHERE refclassid = class AND refobjid = id
    UNION ALL SELECT refclassid, refobjid FROM pg_catalog.pg_depend
      WHERE class = 'pg_rewrite'::regclass AND classid = class AND objid = id AND deptype = 'i') next
)
SELECT sum(hashtextextended(concat(class, ' ', id,
  ARRAY(SELECT xmin FROM pg_catalog.pg_description WHERE objoid = id AND classoid = class ORDER BY objsubid),
  CASE class WHEN 'pg_class'::regclass THEN
    (SELECT (relname, relowner, relacl, reloptions, CASE relkind WHEN 'm' THEN xmin END)::text
      FROM pg_catalog.pg_class WHERE oid = id)
      || ARRAY(SELECT xmin FROM pg_catalog.pg_attribute WHERE attrelid = id AND attnum > 0 ORDER BY attnum)::text
  WHEN 'pg_rewrite'::regclass THEN (SELECT xmin::text FROM pg_catalog.pg_rewrite WHERE oid = id)
  WHEN 'pg_policy'::regclass THEN (SELECT xmin::text FROM pg_catalog.pg_policy WHERE oid = id)
  WHEN 'pg_proc'::regclass THEN (SELECT xmin::text FROM pg_catalog.pg_proc WHERE oid = id) END), 0))::text
FROM object
