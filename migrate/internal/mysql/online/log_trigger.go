package online

import (
	"context"
	"fmt"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// logTrigger is a trigger that writes the log.
type logTrigger struct{ name, table, create string }

// logTriggers returns the triggers of the shadowed tables and of the parents whose cascades reach them.
//
// Each also mentions all tables that the swap locks, in code that never runs. The server then takes a
// transaction's metadata locks on all of them at its first write, where it can still back off without an error.
// Taken one by one, those locks could end in a deadlock with the swap, which the application would lose.
//
// A dump of one table restores the triggers without their log, and a renamed column is lost to them. The write then
// goes through unlogged, unless a run is relying on the log. The next run compares all rows, and finds the difference.
func (l *layout) logTriggers(callProcedure bool) (all []logTrigger) {
	const noSuchTable, noSuchColumn, noSuchProcedure = "1146", "1054", "1305"
	handler := fmt.Sprintf(
		"DECLARE EXIT HANDLER FOR %s, %s, %s IF IS_USED_LOCK(%s) IS NOT NULL THEN RESIGNAL; END IF; ",
		noSuchTable, noSuchColumn, noSuchProcedure, l.proofLock())
	tables := l.locked()
	for i, table := range tables {
		var mentions string
		for _, other := range tables {
			if other != table {
				mentions += "DO (SELECT 1 FROM " + quote(other.Table) + " FOR UPDATE); "
			}
		}
		if mentions != "" {
			mentions = "IF FALSE THEN " + mentions + "END IF; "
		}
		for _, event := range []string{"INSERT", "UPDATE", "DELETE"} {
			if body := l.logStatements(table.Table, event, callProcedure); body != "" {
				name := fmt.Sprint(l.Prefix, strings.ToLower(event), "_", i)
				create := fmt.Sprintf("CREATE TRIGGER %s AFTER %s ON %s FOR EACH ROW BEGIN %s%s%sEND",
					quote(name), event, quote(table.Table), handler, body, mentions)
				all = append(all, logTrigger{name, table.Table, create})
			}
		}
	}
	return all
}

// logStatements returns a trigger's statements, which log the row's primary key and the values that cascade.
func (l *layout) logStatements(table, event string, callProcedure bool) (body string) {
	add := func(c cascade, always bool) {
		before, after := entryOf("OLD.", c.Columns), entryOf("NEW.", c.Columns)
		log := func(entry string) string {
			insert := fmt.Sprintf("INSERT INTO %s VALUES (UUID_SHORT(), %d, %s); ", quote(l.log()), c.Scope, entry)
			if !callProcedure {
				return insert
			}
			return fmt.Sprintf("BEGIN DECLARE EXIT HANDLER FOR 1442 CALL %s(%d, %s); %sEND; ",
				quote(l.procedure()), c.Scope, entry, insert)
		}
		changed := "IF NOT (" + before + " <=> " + after + ") THEN "
		switch {
		case event == "INSERT" && (always || c.Chained):
			body += log(after)
		case event == "DELETE" && (always || c.OnDelete):
			body += log(before)
		case event == "UPDATE" && always:
			body += log(after) + changed + log(before) + "END IF; "
		case event == "UPDATE" && (c.OnUpdate || c.Chained):
			body += changed + log(before) + log(after) + "END IF; "
		}
	}
	if i := l.index(table); i >= 0 {
		add(cascade{Columns: l.Scopes[i].names(), Scope: i}, true)
	}
	for _, c := range l.Cascades {
		if c.Table == table {
			add(c, false)
		}
	}
	return body
}

// withRenewals has each table's last trigger created twice on MariaDB, which prepares a statement again only for a
// trigger whose CREATE began after it was prepared. One that is prepared in the course of the first CREATE would
// otherwise never open the log.
func (s Server) withRenewals(triggers []logTrigger) (all []logTrigger) {
	for i, t := range triggers {
		all = append(all, t)
		if s.OnMariaDB() && (i+1 == len(triggers) || triggers[i+1].table != t.table) {
			t.create = "CREATE OR REPLACE" + strings.TrimPrefix(t.create, "CREATE")
			all = append(all, t)
		}
	}
	return all
}

// FindStrays implements engine.StrayFinder.
func (s Server) FindStrays(ctx context.Context) (map[schema.Name][]string, error) {
	var table, trigger string
	repairs := map[schema.Name][]string{}
	err := engine.Query(ctx, s.Conn, `SELECT event_object_table, trigger_name FROM information_schema.triggers
		WHERE trigger_schema = DATABASE()
		AND trigger_name REGEXP '^gormflake_[0-9a-f]{8}_(insert|update|delete)_[0-9]+$'
		AND HEX(CONCAT(SUBSTRING_INDEX(trigger_name, '_', 2), '_log')) NOT IN (
			SELECT HEX(table_name) FROM information_schema.tables WHERE table_schema = DATABASE())
		ORDER BY 2`, []any{&table, &trigger}, func() {
		repairs[named(table)] = append(repairs[named(table)], "DROP TRIGGER "+quote(trigger))
	})
	return repairs, err
}
