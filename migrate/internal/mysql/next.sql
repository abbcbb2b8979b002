CREATE FUNCTION gormflake_next() RETURNS BIGINT
-- It writes too, but a server with a binary log refuses MODIFIES SQL DATA. That rule protects
-- statement-based logging, which the function refuses by itself.
NOT DETERMINISTIC READS SQL DATA SQL SECURITY DEFINER COMMENT {comment}
BEGIN
  -- The counter holds a tick and a sequence as one number, and so do lowest and drawn.
  DECLARE lowest, drawn, clock_tick, own_slot, own_highest, own_server, own_start BIGINT;
  -- These bits tell the server and the time at which it started.
  DECLARE this_start BIGINT DEFAULT UUID_SHORT() >> 24;
  DECLARE epoch, tick_length, from_tick, to_tick, width, tick_shift, shift, worker_field, shard_width BIGINT;
  DECLARE pause DOUBLE;
  DECLARE lock_name VARCHAR(64) CHARACTER SET ascii;
  DECLARE CONTINUE HANDLER FOR NOT FOUND BEGIN END;

  IF @@log_bin AND @@sql_log_bin AND @@binlog_format = 'STATEMENT' THEN
    SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT =
      'gormflake_next() is unsafe under statement-based logging: set binlog_format to ROW or MIXED';
  END IF;

  -- A locking read sees the present worker, however old the caller's snapshot is.
  SELECT s.epoch_ms, s.tick_ms, s.first_tick, s.end_tick, s.sequence_bits, s.time_shift,
    s.sequence_shift, s.worker << s.worker_shift, s.shard_bits, RIGHT(s.holder, 64)
  INTO epoch, tick_length, from_tick, to_tick, width, tick_shift, shift, worker_field, shard_width, lock_name
  FROM gormflake_next_settings s WHERE s.id = 1 LOCK IN SHARE MODE;
  IF epoch IS NULL THEN
    SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'gormflake_next() has no settings: run gormflake migrate switch';
  END IF;

  -- Only SYSDATE moves during a statement, and it gives local time. Each way to measure it from the statement's
  -- start is an hour off around some change of daylight saving time, and the lesser of the two is never ahead.
  SET clock_tick = (FLOOR(@@timestamp * 1000 + LEAST(TIMESTAMPDIFF(MICROSECOND, NOW(6), SYSDATE(6)) / 1000,
    (UNIX_TIMESTAMP(SYSDATE(6)) - UNIX_TIMESTAMP(NOW(6))) * 1000)) - epoch) DIV tick_length;
  SET lowest = LEAST(GREATEST(clock_tick, from_tick), to_tick) << width;

  -- A session keeps the lowest free slot until it ends. SKIP LOCKED has no effect inside a function.
  SET own_slot = COALESCE(@gormflake_slot, 0);
  WHILE own_slot < {slots} AND NOT (IS_USED_LOCK(CONCAT('gormflake slot ', own_slot)) <=> CONNECTION_ID()
    OR GET_LOCK(CONCAT('gormflake slot ', own_slot), 0)) DO
    SET own_slot = own_slot + 1;
  END WHILE;
  SET @gormflake_slot = own_slot, own_slot = IF(own_slot < {slots}, own_slot, CONNECTION_ID() % {slots});
  SELECT highest, server, started INTO own_highest, own_server, own_start
  FROM gormflake_next_counter WHERE slot = own_slot FOR UPDATE;
  IF own_highest IS NULL THEN
    SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'gormflake_next() has lost its slots: run gormflake migrate switch';
  END IF;

  {draw}
  IF {counter is behind} THEN
    SELECT GREATEST(lowest, own_highest + 1, MAX(highest) + 1) INTO lowest FROM gormflake_next_counter;
  END IF;
  -- A crash or a failover can lose the last draws of transactions that never committed. If the
  -- clock has been set back too, it does not protect those, so two seconds of IDs are left out.
  IF own_start <> this_start AND own_highest >> width > clock_tick THEN
    SET lowest = GREATEST(lowest, ((own_highest >> width) + 2000 DIV tick_length + 1) << width);
  END IF;
  IF drawn < lowest THEN
    {move}
    {draw}
  END IF;
  IF drawn IS NULL OR drawn < lowest THEN
    SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT =
      'gormflake_next() cannot move its counter: drop gormflake_next_counter and run gormflake migrate switch';
  ELSEIF drawn >> width >= to_tick THEN
    SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT =
      'gormflake_next() has reached the end of its layout: check the clock of the server';
  END IF;

  -- Ahead of the clock, callers take turns at half the layout's rate. So the clock catches up
  -- with a burst, and a clock that was set back stops nobody.
  IF drawn >> width > clock_tick THEN
    SET pause = 2e-3 * tick_length * @@auto_increment_increment / (1 << width);
    DO GET_LOCK(lock_name, CEIL(pause * 1000)), SLEEP(pause), RELEASE_LOCK(lock_name);
  END IF;
  -- A run of draws visits each shard once. The hash picks where it starts, which keeps scattered calls even too.
  RETURN (drawn >> width << tick_shift) | worker_field | ((drawn & ((1 << width) - 1)) << shift)
    | ((drawn + CRC32(CAST(drawn >> shard_width AS BINARY))) & ((1 << shard_width) - 1));
END
