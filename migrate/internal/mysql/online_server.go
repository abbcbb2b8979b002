package mysql

import (
	"context"
	"regexp"
	"slices"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// checkServer refuses a server or a user that cannot carry the layout out.
func (e *Engine) checkServer(ctx context.Context, l layout) (warnings []string, err error) {
	var name, value, user string
	settings := map[string]string{}
	err = engine.Query(ctx, e.conn, "SHOW GLOBAL VARIABLES WHERE variable_name IN "+
		"('log_bin', 'binlog_format', 'log_bin_trust_function_creators', 'wsrep_on', 'group_replication_single_primary_mode')",
		[]any{&name, &value}, func() { settings[name] = value })
	if err != nil {
		return nil, err
	}
	if err := e.conn.QueryRowContext(ctx, "SELECT CURRENT_USER()").Scan(&user); err != nil {
		return nil, err
	}
	missing, err := e.onlinePrivileges(ctx, l)
	if err != nil {
		return nil, err
	}
	replica, unsure := e.isReplica(ctx)
	global := e.grants.global
	switch logged := settings["log_bin"] == "ON"; {
	case settings["wsrep_on"] == "ON" || settings["group_replication_single_primary_mode"] == "OFF":
		return nil, unsupported("a table lock does not hold the writers of a cluster's other nodes")
	case replica:
		return nil, errReplica
	case logged && settings["binlog_format"] == "STATEMENT":
		return nil, unsupported("binlog_format is STATEMENT, and it needs ROW or MIXED")
	case len(missing) > 0:
		return nil, unsupported("the user lacks %s", engine.List(missing))
	case logged && settings["log_bin_trust_function_creators"] != "ON" && !global("SUPER"):
		return nil, unsupported("with the binary log on, creating a trigger needs SUPER or log_bin_trust_function_creators")
	}
	for _, t := range l.Tables {
		for _, trigger := range t.Triggers {
			if trigger.Definer != user && !global("SUPER", "SET USER", "SET_USER_ID", "SET_ANY_DEFINER") {
				return nil, unsupported("the trigger %s belongs to %s, and creating it again needs SET_ANY_DEFINER, SET USER or SUPER", trigger.Name, trigger.Definer)
			}
		}
	}
	names := engine.List(l.names())
	if unsure != nil {
		warnings = append(warnings, "This user cannot see whether the server is a replica. Writes that arrive by row-based replication fire no triggers, "+
			"so none may reach "+names+": grant SELECT on performance_schema to have that checked.")
	}
	if global("PROCESS") {
		return append(warnings, "The swap waits for older transactions, such as a dump's. A REPEATABLE READ transaction that first reads "+names+
			" after the swap can still miss rows, if it began just before the swap or was left idle in another database."), e.checkHiddenChildren(ctx, l)
	}
	warnings = append(warnings, "A REPEATABLE READ transaction that began before the swap, and first reads "+names+" after it, can miss rows: "+
		"let no dump or report span the migration, or grant PROCESS to have the swap wait for them.")
	if !global("SELECT") {
		warnings = append(warnings, "This user cannot see every database. If a table in another has a foreign key to "+names+
			", the swap leaves it pointing at the old table: grant PROCESS to have that checked.")
	}
	return warnings, nil
}

const errReplica = engine.Unsupported("the server applies another's writes, which fire no triggers. " +
	"Migrate the source or, if this server is the source of these tables, stop its replication meanwhile")

// isReplica fails for a user who may not look. A group's own channels are idle on its primary.
func (e *Engine) isReplica(ctx context.Context) (bool, error) {
	query := "SELECT 1 FROM performance_schema.replication_applier_status WHERE service_state = 'ON' AND channel_name NOT LIKE 'group_replication_%'"
	if e.s.Dialect == dialect.MariaDB {
		query = "SELECT 1 FROM information_schema.global_status WHERE variable_name = 'SLAVES_RUNNING' AND variable_value <> '0'"
	}
	running, err := engine.Strings(ctx, e.conn, query)
	return len(running) > 0, err
}

func (e *Engine) onlinePrivileges(ctx context.Context, l layout) ([]string, error) {
	privileges := []string{"SELECT", "INSERT", "UPDATE", "DELETE", "CREATE", "ALTER", "DROP", "TRIGGER", "LOCK TABLES"}
	if e.s.Dialect == dialect.MySQL {
		privileges = append(privileges, "REFERENCES")
	}
	tables := append(l.locked(), schema.Name{Table: l.log()})
	missing, err := e.lacks(ctx, tables, privileges...)
	if err != nil || len(missing) > 0 || e.s.Dialect == dialect.MySQL {
		return missing, err
	}
	// On MariaDB a trigger runs without its definer's roles, and would fail every write.
	lines, err := engine.Strings(ctx, e.conn, "SHOW GRANTS FOR CURRENT_USER")
	own := parseGrants(lines)
	for _, privilege := range []string{"TRIGGER", "SELECT", "INSERT"} {
		if slices.ContainsFunc(tables, func(t schema.Name) bool { return !own.allow(privilege, e.database, t.Table) }) {
			missing = append(missing, privilege+" on "+e.database+" as a grant of its own, not a role's")
		}
	}
	return missing, err
}

// respelled matches what InnoDB encodes in a name, as the file system needs.
var respelled = regexp.MustCompile(`\W+`)

// checkHiddenChildren asks InnoDB for foreign keys from other databases, which the
// catalog shows only to a user with privileges there.
func (e *Engine) checkHiddenChildren(ctx context.Context, l layout) error {
	view := "innodb_foreign"
	if e.s.Dialect == dialect.MariaDB {
		view = "innodb_sys_foreign"
	}
	stored := func(name string) string { return respelled.ReplaceAllString(name, "@[^/]+") }
	pattern := "^" + stored(e.database) + "/(" + joined(l.Tables, "|", func(t shadowed) string { return stored(t.Name) }) + ")$"
	children, err := engine.Strings(ctx, e.conn, "SELECT for_name FROM information_schema."+view+
		" WHERE SUBSTRING_INDEX(for_name, '/', 1) <> SUBSTRING_INDEX(ref_name, '/', 1) AND ref_name REGEXP "+literal(pattern))
	if err == nil && len(children) > 0 {
		return unsupported("%s, in another database, has a foreign key to it", children[0])
	}
	return err
}
