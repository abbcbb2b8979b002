-- A change of type makes the inherited constraints of the table $1 anew, as copies of its parent's.
-- This selects, for each of those on the columns $2:
--   the statements that restore its comment and its validity;
--   its name, if that is lost;
--   the constraints above it, from the top, if the server would trip over its having a name of its own.
SELECT array_to_json(ARRAY(SELECT 'DO ' || quote_literal(format(
      'BEGIN EXECUTE (SELECT format(%L, conname, conrelid::regclass, %L) FROM pg_catalog.pg_constraint '
      'WHERE conrelid = %L::regclass AND %s); END', statement, description, $1::text,
      CASE k.contype WHEN 'n' THEN format('contype = ''n'' AND conkey = %L', k.conkey)
        ELSE format('conname = %L', k.conname) END))
    FROM unnest(ARRAY[CASE WHEN description IS NOT NULL THEN 'COMMENT ON CONSTRAINT %I ON %s IS %L' END,
      CASE WHEN k.convalidated AND NOT above.valid THEN 'ALTER TABLE %2$s VALIDATE CONSTRAINT %1$I' END]) statement
    WHERE statement IS NOT NULL))::text,
  CASE WHEN k.conislocal OR above.namesake THEN '' ELSE k.conname::text END,
  CASE WHEN k.conislocal AND above.stranger THEN above.alterations::text END
FROM pg_catalog.pg_constraint k, obj_description(k.oid, 'pg_constraint') description, LATERAL (
  WITH RECURSIVE ancestor (id, height) AS (SELECT k.conrelid, 0
    UNION SELECT inhparent, height + 1 FROM pg_catalog.pg_inherits JOIN ancestor ON inhrelid = id)
  SELECT bool_and(p.convalidated) AS valid,
    bool_or(p.conislocal AND p.conname = k.conname) AS namesake, bool_or(p.conname <> k.conname) AS stranger,
    json_agg(format('ALTER TABLE %s.%I ALTER CONSTRAINT %I', c.relnamespace::regnamespace, c.relname, p.conname)
      ORDER BY a.height DESC, c.relname) AS alterations
  FROM (SELECT id, max(height) AS height FROM ancestor WHERE height > 0 GROUP BY id) a
    JOIN pg_catalog.pg_class c ON c.oid = a.id JOIN pg_catalog.pg_constraint p ON p.conrelid = a.id
  WHERE p.contype = k.contype AND NOT p.connoinherit AND CASE k.contype
    WHEN 'n' THEN (SELECT count(DISTINCT attname) = 1 FROM pg_catalog.pg_attribute
      WHERE (attrelid, attnum) IN ((p.conrelid, p.conkey[1]), (k.conrelid, k.conkey[1])))
    ELSE p.conname = k.conname END) above
WHERE k.conrelid = $1::text::regclass AND k.contype IN ('c', 'n') AND k.coninhcount > 0
  AND k.conkey && $2::text::int2[]
ORDER BY k.conname
