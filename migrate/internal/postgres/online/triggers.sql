-- The triggers of the table $1, as one JSON array: see the type trigger.
-- A trigger on a generated column can fire for an UPDATE of any other.
SELECT json_agg(json_build_object('Name', tgname, 'Definition', pg_get_triggerdef(oid), 'Enabled', tgenabled,
  'Early', tgtype & 3 = 3 AND tgtype & 20 <> 0, 'Constraint', tgconstraint <> 0,
  'Fires', tgtype & 16 <> 0
    AND tgenabled::text IN ('A', CASE current_setting('session_replication_role') WHEN 'replica' THEN 'R' ELSE 'O' END)
    AND (tgattr = '' OR EXISTS (SELECT FROM pg_catalog.pg_attribute
      WHERE attrelid = tgrelid AND attnum = ANY (tgattr) AND attgenerated <> '')),
  'SkipCopy', format($$(concat(CURRENT_USER, '/', current_setting('gormflake.copy'::text, true)) <> %L::text)$$,
    CURRENT_USER || '/on')) ORDER BY tgname)::text
FROM pg_catalog.pg_trigger WHERE tgrelid = $1::int8::oid AND NOT tgisinternal
