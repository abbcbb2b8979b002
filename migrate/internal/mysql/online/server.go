package online

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
	"github.com/gormflake/gormflake/migrate/internal/mysql/lock"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// Server implements engine.Online, with what a widening needs from the rest of the engine.
type Server struct {
	*lock.Locker
	Grants
	Definitions *ddl.Reader
}

// Grants tells what the session's user may do.
type Grants interface {
	// MissingOnline lists the privileges that the user lacks for widening the tables online.
	MissingOnline(ctx context.Context, tables []schema.Name) ([]string, error)
	// HasGlobal reports whether the user has any of the privileges on the whole server. Call MissingOnline first.
	HasGlobal(privileges ...string) bool
	// HasWithoutRoles reports whether the user has all the privileges on the database, even in a trigger on MariaDB.
	HasWithoutRoles(ctx context.Context, privileges ...string) (bool, error)
}

func (s Server) reload(ctx context.Context, table string) (*ddl.Definition, error) {
	return s.Definitions.Reload(ctx, named(table))
}

// anyRow reports whether a query of one column returns a row.
func (s Server) anyRow(ctx context.Context, query string) (bool, error) {
	rows, err := engine.Strings(ctx, s.Conn, query)
	return len(rows) > 0, err
}

func unsupported(format string, args ...any) error {
	return engine.Unsupported(fmt.Sprintf(format, args...))
}

func unprivileged(format string, args ...any) error {
	return engine.Unprivileged{Unsupported: engine.Unsupported(fmt.Sprintf(format, args...))}
}

// check refuses a server or a user that cannot carry the layout out, and warns of what the user cannot see.
func (s Server) check(ctx context.Context, l layout) (warnings []hazard.Hazard, err error) {
	var name, value, user string
	settings := map[string]string{}
	err = engine.Query(ctx, s.Conn, `SHOW GLOBAL VARIABLES WHERE variable_name IN ('log_bin', 'binlog_format',
		'log_bin_trust_function_creators', 'wsrep_on', 'group_replication_single_primary_mode')`,
		[]any{&name, &value}, func() { settings[name] = value })
	if err != nil {
		return nil, err
	}
	if err := s.Conn.QueryRowContext(ctx, "SELECT CURRENT_USER()").Scan(&user); err != nil {
		return nil, err
	}
	missing, err := s.MissingOnline(ctx, l.locked(l.log()))
	if err != nil {
		return nil, err
	}
	replica, unsure := s.isReplica(ctx)
	switch logged := settings["log_bin"] == "ON"; {
	case settings["wsrep_on"] == "ON" || settings["group_replication_single_primary_mode"] == "OFF":
		return nil, unsupported("a table lock does not hold the writers of a cluster's other nodes")
	case replica:
		return nil, errReplica
	case logged && settings["binlog_format"] == "STATEMENT":
		return nil, unsupported("binlog_format is STATEMENT, and it needs ROW or MIXED")
	case len(missing) > 0:
		return nil, unprivileged("the user lacks %s", engine.List(missing))
	case logged && settings["log_bin_trust_function_creators"] != "ON" && !s.HasGlobal("SUPER"):
		return nil, unprivileged("with the binary log on, creating a trigger needs " +
			"SUPER or log_bin_trust_function_creators")
	}
	for _, t := range l.Tables {
		for _, trigger := range t.Triggers {
			if trigger.Definer == user {
				continue
			}
			if err := s.checkDefiner(ctx, trigger); err != nil {
				return nil, err
			}
		}
	}
	names := engine.List(l.names())
	if unsure != nil {
		warnings = append(warnings, hazard.New(hazard.Unprivileged, l.names(),
			"This user cannot see whether the server is a replica. "+
				"Writes that arrive by row-based replication fire no triggers, so none may reach "+names+
				": grant SELECT on performance_schema to have that checked."))
	}
	if s.HasGlobal("PROCESS") {
		return warnings, s.checkHiddenChildren(ctx, l.names())
	}
	warnings = append(warnings, hazard.Unprivileged.On("",
		"Without PROCESS the swap cannot wait for a dump, which then fails with error 1412. "+
			"It also goes through small tables under its lock, which then lasts longer."))
	if !s.HasGlobal("SELECT") {
		warnings = append(warnings, hazard.New(hazard.Unprivileged, l.names(),
			"This user cannot see every database. If a table in another has a foreign key to "+
				names+", the swap leaves it pointing at the old table: grant PROCESS to have that checked."))
	}
	return warnings, nil
}

// warnings returns what the widening can do to the application, whoever runs it.
func (s Server) warnings(l layout, g *engine.Group) []hazard.Hazard {
	names := engine.List(l.names())
	all := []hazard.Hazard{hazard.New(hazard.Deadlock, l.names(),
		"While "+names+" are widened, to alter or truncate them makes the copy start over. "+
			"They are locked a few times for a moment, each time between transactions if there is such a gap. "+
			"If not, a transaction that is under way can get a deadlock error, as with any ALTER TABLE.")}
	all = append(all, hazard.New(hazard.OldSnapshot, l.names(),
		"A REPEATABLE READ transaction that began before the swap, and first reads "+names+
			" after it, can get error 1412, as with any ALTER TABLE that copies."))
	extra := slices.DeleteFunc(l.names(), func(n schema.Name) bool { return slices.Contains(g.Names(), n) })
	if len(extra) > 0 {
		all = append(all,
			hazard.New(hazard.ExtraCopy, extra,
				"No column of "+engine.List(extra)+" changes, but foreign keys make it necessary to copy them too."))
	}
	if len(l.Parents) > 0 {
		all = append(all, hazard.New(hazard.AroundSwap, l.Parents,
			"Around the swap, the foreign keys of a spare table can refuse a delete or a key change in "+
				engine.List(l.Parents)+": for a moment on MariaDB, and if the command is killed just then, "+
				"until it is run again."))
	}
	if !s.OnMariaDB() && slices.ContainsFunc(l.Tables, func(t shadowed) bool { return len(t.Triggers) > 0 }) {
		all = append(all, hazard.New(hazard.AroundSwap, l.names(),
			"If the command is killed just as a trigger of "+names+" gets its name back, "+
				"a transaction that is open at that moment can fire that trigger twice."))
	}
	return all
}

const errReplica = engine.Unsupported("the server applies another's writes, which fire no triggers. " +
	"Migrate the source or, if this server is the source of these tables, stop its replication meanwhile")

// isReplica fails for a user who may not look. It leaves out Group Replication, whose channels are idle on a primary.
func (s Server) isReplica(ctx context.Context) (bool, error) {
	if s.OnMariaDB() {
		return s.anyRow(ctx, `SELECT 1 FROM information_schema.global_status
			WHERE variable_name = 'SLAVES_RUNNING' AND variable_value <> '0'`)
	}
	return s.anyRow(ctx, `SELECT 1 FROM performance_schema.replication_applier_status
		WHERE service_state = 'ON' AND channel_name NOT LIKE 'group_replication_%'`)
}

// encodedCharacters matches what InnoDB encodes in a name, as the file system needs.
var encodedCharacters = regexp.MustCompile(`\W+`)

// storedNames returns, as a literal, a pattern that matches InnoDB's names of the tables. If one has
// characters that InnoDB encodes, it also matches other names that have such characters in the same places.
func (s Server) storedNames(tables []schema.Name) string {
	stored := func(name string) string { return encodedCharacters.ReplaceAllString(name, "@[^/]+") }
	names := ddl.Join(tables, "|", func(t schema.Name) string { return stored(t.Table) })
	return ddl.Literal("^" + stored(s.Database) + "/(" + names + ")$")
}

// innoDBView returns the name of one of InnoDB's views of its dictionary, which need PROCESS.
func (s Server) innoDBView(name string) string {
	if s.OnMariaDB() {
		return "information_schema.innodb_sys_" + name
	}
	return "information_schema.innodb_" + name
}

// checkHiddenChildren asks InnoDB for foreign keys from other databases, which the
// catalog shows only to a user with privileges there.
func (s Server) checkHiddenChildren(ctx context.Context, tables []schema.Name) error {
	children, err := engine.Strings(ctx, s.Conn, "SELECT for_name FROM "+s.innoDBView("foreign")+
		" WHERE SUBSTRING_INDEX(for_name, '/', 1) <> SUBSTRING_INDEX(ref_name, '/', 1) AND ref_name REGEXP "+
		s.storedNames(tables))
	if err == nil && len(children) > 0 {
		return unsupported("%s, in another database, has a foreign key to it", children[0])
	}
	return err
}
