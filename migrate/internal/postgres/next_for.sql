BEGIN
  IF {maxShard} = 0 THEN
    RAISE 'gormflake_next_for() needs a layout with shard bits, and this ID space has none: call gormflake_next()'
      USING ERRCODE = 'object_not_in_prerequisite_state';
  ELSIF $1 IS NULL OR $1 < 0 THEN
    RAISE 'gormflake_next_for() needs a shard key of 0 or more, and got %', COALESCE($1::text, 'NULL')
      USING ERRCODE = 'invalid_parameter_value';
  END IF;
  -- An ID is unique without its shard bits, so they can be replaced.
  RETURN ({next}() & ~({maxShard}::int8)) | ($1 & {maxShard});
END
