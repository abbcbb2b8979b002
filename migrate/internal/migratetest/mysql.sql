SELECT table_name, view_definition, check_option, definer, security_type
FROM information_schema.views WHERE table_schema = DATABASE() ORDER BY 1;

SELECT trigger_name, event_object_table, event_manipulation, action_timing, action_order, action_statement,
  sql_mode, definer
FROM information_schema.triggers WHERE trigger_schema = DATABASE() ORDER BY 1;

SELECT routine_name, routine_definition FROM information_schema.routines WHERE routine_schema = DATABASE() ORDER BY 1;
