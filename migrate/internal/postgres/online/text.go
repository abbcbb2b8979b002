package online

import (
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/sqlscan"
)

// cutAt splits a definition before the first keywords that stand between spaces, outside any quotes.
func cutAt(definition, keywords string) (before, rest string) {
	for _, t := range sqlscan.Postgres.Scan(definition) {
		if strings.HasPrefix(definition[t.Start:], " "+keywords+" ") {
			return definition[:t.Start], definition[t.Start:]
		}
	}
	return definition, ""
}

// splitTrigger returns a trigger's definition up to its WHEN, the condition, and what follows that.
func splitTrigger(definition string) (head, condition, action string) {
	head, action = cutAt(definition, "EXECUTE FUNCTION")
	head, condition = cutAt(head, "WHEN")
	return head, strings.TrimSuffix(strings.TrimPrefix(condition, " WHEN ("), ")"), action
}

// indexOn returns an index's definition from USING on, with columns renamed.
func indexOn(definition string, renames map[string]string, tablespace string) string {
	_, definition = cutAt(definition, "USING")
	tokens := sqlscan.Postgres.Scan(definition)
	for i, t := range tokens {
		if to := renames[t.Text]; to != "" && isColumn(tokens[:i], tokens[i+1:]) {
			tokens[i].Text = to
		}
	}
	head, predicate := cutAt(tokens.String(), "WHERE")
	if tablespace != "" {
		head += " TABLESPACE " + quote(tablespace)
	}
	return strings.TrimPrefix(head+predicate, " ")
}

// isColumn tells a column from a method, function, schema, type, field, option,
// collation or operator class of the same name, by the tokens around it.
func isColumn(before, after sqlscan.Tokens) bool {
	if len(before) < 2 || len(after) > 0 && slices.Contains([]string{"(", ".", "="}, after[0].Text) {
		return false
	}
	previous, earlier := before[len(before)-1].Text, before[len(before)-2].Text
	if previous != " " {
		return previous != "." && previous != ":" && earlier != "EXTRACT"
	}
	// After a space it follows an operator, a comma or a keyword, which the server writes in capitals.
	return earlier == strings.ToUpper(earlier) &&
		!slices.Contains([]string{"USING", "COLLATE", ")"}, earlier) && !strings.HasPrefix(earlier, `"`)
}
