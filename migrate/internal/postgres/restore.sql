-- Puts back what remember.sql noted. The new indexes first step aside, since one may have taken another's name.
DO $$
DECLARE
  kept record;
  fixes text[] := '{}';
  fix text;
BEGIN
  FOR kept IN SELECT * FROM json_to_recordset(current_setting('gormflake.rebuilt')::json) AS k (was oid, root text, rel oid, fixes text[])
      WHERE was NOT IN (SELECT oid FROM pg_statistic_ext) AND NOT EXISTS (SELECT FROM pg_class WHERE oid = was)
      ORDER BY root IS NOT NULL LOOP -- a partitioned index passes its target on, so it goes before its partitions
    IF kept.root IS NOT NULL THEN
      EXECUTE (SELECT format('ALTER INDEX %s RENAME TO gormflake_index_%s', relid, kept.was)
               FROM pg_partition_tree(kept.root::regclass) JOIN pg_index ON indexrelid = relid WHERE indrelid = kept.rel);
    END IF;
    fixes := fixes || array_remove(kept.fixes, NULL);
  END LOOP;
  FOREACH fix IN ARRAY fixes LOOP
    EXECUTE fix;
  END LOOP;
END $$
