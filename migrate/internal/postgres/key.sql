DECLARE
  id int8;
BEGIN
  -- The first test ignores the snapshot, which may be older than the fence.
  IF (pg_sequence_parameters($1)).increment <> {closed} THEN
    IF NOT EXISTS (SELECT FROM {fences} WHERE sequence = $1) THEN
      RAISE 'gormflake has not fenced the sequence %', $1
        USING HINT = 'Call gormflake_next(), or run gormflake migrate switch.';
    END IF;
  END IF;
  -- lastval() reads the sequence of the last nextval, and the table's own refuses that call.
  id := nextval({lastval});
  id := setval({lastval}, {next}());
  RETURN setval($1, id);
END
