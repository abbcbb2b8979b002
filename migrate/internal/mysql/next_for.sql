-- The key comes as text, because outside strict mode a BIGINT would take '' or 'abc' for 0.
CREATE FUNCTION gormflake_next_for(shard_key TEXT CHARACTER SET utf8mb4) RETURNS BIGINT
NOT DETERMINISTIC READS SQL DATA SQL SECURITY DEFINER COMMENT {comment}
BEGIN
  DECLARE drawn, shards BIGINT;
  DECLARE problem VARCHAR(128) CHARACTER SET utf8mb4;

  IF shard_key IS NULL OR shard_key NOT REGEXP '^ *[0-9]{1,20}([.]0*)? *$' THEN
    SET problem = CONCAT('gormflake_next_for() needs a shard key of 0 or more, and got ', QUOTE(LEFT(shard_key, 30)));
    SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = problem;
  END IF;
  SET drawn = gormflake_next();
  SELECT 1 << s.shard_bits INTO shards FROM gormflake_next_settings s WHERE s.id = 1 LOCK IN SHARE MODE;
  IF shards = 1 THEN
    SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT =
      'gormflake_next_for() needs a layout with shard bits, and this ID space has none: call gormflake_next()';
  END IF;
  -- An ID is unique without its shard bits, so they can be replaced.
  RETURN drawn - drawn % shards + CAST(TRIM(shard_key) AS DECIMAL(20)) % shards;
END
