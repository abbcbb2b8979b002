-- {settings}
DECLARE
  slot int8; -- a tick, and below it a number within that tick
  micros int8;
  tick int8;
  due int8;
BEGIN
  BEGIN
    PERFORM pg_advisory_xact_lock({lock});
    -- nextval would change the caller's lastval(), and would not log every value.
    slot := COALESCE(pg_sequence_last_value({ticks}), 0) + 1;
    tick := slot >> {sequenceBits};
    micros := (date_part('epoch', clock_timestamp()) * 1e6)::int8 - ({epochMicros});
    due := GREATEST(micros / {tickMicros}, {firstTick});
    IF GREATEST(tick, due) >= {endTick} THEN
      RAISE 'gormflake_next(): the layout has run out of IDs' USING ERRCODE = 'sequence_generator_limit_exceeded';
    ELSIF tick < due THEN
      -- After an idle tick, a scattered start keeps id % n even.
      slot := (due << {sequenceBits}) + CASE WHEN tick < due - 1 THEN micros & ({maxSequence} >> 1) ELSE 0 END;
    ELSIF slot & {maxSequence} = 0 THEN
      -- The last tick is spent. Waiting one tick at most keeps the pace of a clock that was set back.
      PERFORM pg_sleep(LEAST(tick::float8 * {tickMicros} - micros, {tickMicros}) / 1e6);
    END IF;
    slot := setval({ticks}, slot);
    -- Rolling the block back frees the lock now, and leaves the sequence and the variables as they are.
    RAISE SQLSTATE 'GF000';
  EXCEPTION WHEN SQLSTATE 'GF000' THEN
  END;
  -- A run of slots visits each shard once. The hash picks where it starts, which keeps scattered calls even too.
  RETURN ((slot >> {sequenceBits}) << {timeShift}) | ((slot & {maxSequence}) << {sequenceShift}) | {worker}
    | ((slot + hashint8(slot >> {shardBits})) & {maxShard});
END
