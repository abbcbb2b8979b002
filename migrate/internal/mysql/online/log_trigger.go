package online

import (
	"fmt"
	"strings"
)

// logTrigger is a trigger that writes the log.
type logTrigger struct{ name, table, create string }

// logTriggers returns the triggers of the shadowed tables and of the parents whose cascades reach them.
//
// Each also mentions all tables that the swap locks, in code that never runs. The server then takes a
// transaction's metadata locks on all of them at its first write, where it can still back off without an error.
// Taken one by one, those locks could end in a deadlock with the swap, which the application would lose.
func (l *layout) logTriggers() (all []logTrigger) {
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
			if body := l.logStatements(table.Table, event); body != "" {
				name := fmt.Sprint(l.Prefix, strings.ToLower(event), "_", i)
				create := fmt.Sprintf("CREATE TRIGGER %s AFTER %s ON %s FOR EACH ROW BEGIN %s%sEND",
					quote(name), event, quote(table.Table), body, mentions)
				all = append(all, logTrigger{name, table.Table, create})
			}
		}
	}
	return all
}

// logStatements returns a trigger's statements, which log the row's primary key and the values that cascade.
func (l *layout) logStatements(table, event string) (body string) {
	add := func(c cascade, always bool) {
		before, after := entryOf("OLD.", c.Columns), entryOf("NEW.", c.Columns)
		log := func(entry string) string {
			return fmt.Sprintf("INSERT INTO %s VALUES (UUID_SHORT(), %d, %s); ", quote(l.log()), c.Scope, entry)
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
