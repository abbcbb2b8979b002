package postgres

import (
	"regexp"
	"slices"
	"strings"
)

// token splits a definition that the server has written into strings, names and single other characters.
var token = regexp.MustCompile(`(?s)'(?:[^']|'')*'|"(?:[^"]|"")*"|[\w$]+|.`)

// cutAt splits a definition before the first keywords that stand between spaces, outside any quotes.
func cutAt(definition, keywords string) (before, rest string) {
	for _, span := range token.FindAllStringIndex(definition, -1) {
		if strings.HasPrefix(definition[span[0]:], " "+keywords+" ") {
			return definition[:span[0]], definition[span[0]:]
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
	tokens := token.FindAllString(definition, -1)
	for i, name := range tokens {
		if to := renames[name]; to != "" && isColumn(tokens[:i], tokens[i+1:]) {
			tokens[i] = to
		}
	}
	head, predicate := cutAt(strings.Join(tokens, ""), "WHERE")
	if tablespace != "" {
		head += " TABLESPACE " + quote(tablespace)
	}
	return strings.TrimPrefix(head+predicate, " ")
}

// isColumn tells a column from a method, function, schema, type, field, option,
// collation or operator class of the same name, by the tokens around it.
func isColumn(before, after []string) bool {
	if len(before) < 2 || len(after) > 0 && slices.Contains([]string{"(", ".", "="}, after[0]) {
		return false
	}
	previous, earlier := before[len(before)-1], before[len(before)-2]
	if previous != " " {
		return previous != "." && previous != ":" && earlier != "EXTRACT"
	}
	// After a space it follows an operator, a comma or a keyword, which the server writes in capitals.
	return earlier == strings.ToUpper(earlier) && !slices.Contains([]string{"USING", "COLLATE", ")"}, earlier) && !strings.HasPrefix(earlier, `"`)
}
