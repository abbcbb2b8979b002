// Package sqltext finds tables and columns in SQL, or in a fragment of it such as a condition. It
// reads as much as it understands and passes over the rest, since the text may be only partly known.
package sqltext

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Column is a column with its table, which is empty if the text does not say.
type Column struct{ Table, Name string }

// Parameter is a placeholder that is compared with a column or stored in it.
type Parameter struct {
	Column
	Index    int
	Operator string
}

// Output is an item of a select list. Its Column is empty unless it gives a column's own values.
type Output struct {
	Column
	As string
}

// Insert is an INSERT or a REPLACE.
type Insert struct {
	Table      string
	Columns    []string // those that get a value other than NULL or DEFAULT
	Positional bool     // it lists no columns, and its first value may be a key
}

// Text is what was found.
type Text struct {
	Table       string // the first one
	Parameters  []Parameter
	Outputs     []Output
	Inserts     []Insert
	Sums        []Column // the columns that something is added to or subtracted from
	ReadsLastID bool
}

var (
	token = regexp.MustCompile(`(?s)--[^\n]*|/\*.*?\*/|'(?:[^']|'')*'|[?$]\d*|[<>!=]+|` +
		"(?:[\\pL\\d_.]|`[^`]*`|\"[^\"]*\")+|\\S")
	name      = regexp.MustCompile(`^[\pL_][\pL\d_.]*$`)
	statement = regexp.MustCompile(`(?is)^(\s|--[^\n]*\n|/\*.*?\*/)*(select|insert|replace|update|delete|with|begin)\b`)
	unquote   = strings.NewReplacer("`", "", `"`, "")
	operators = strings.Fields("= <> != < > <= >= in between")
	// keepsValue lists the functions that return one of the values of their first argument.
	keepsValue = strings.Fields("max min coalesce ifnull distinct")
	lastID     = strings.Fields("last_insert_id last_insert_rowid lastval currval")
)

// IsStatement reports whether text begins as a query or a change of rows does.
func IsStatement(text string) bool { return statement.MatchString(text) }

type reader struct {
	Text
	words   []string
	indexes map[int]int // a placeholder's position among the words, to its argument
	aliases map[string]string
}

// Read reads text. The context holds other parts of the same query, which may define aliases.
func Read(text string, context ...string) Text {
	r := reader{words: split(text), indexes: map[int]int{}, aliases: map[string]string{}}
	for _, other := range context {
		r.readTables(split(other))
	}
	r.Table = r.readTables(r.words)
	for i, word := range r.words {
		if word[0] != '?' && word[0] != '$' {
			continue
		}
		number, err := strconv.Atoi(word[1:])
		if err != nil {
			number = len(r.indexes) + 1
		}
		r.indexes[i] = number - 1
	}
	table := r.Table
	for i, word := range r.words {
		_, placeholder := r.indexes[i]
		switch {
		case placeholder:
			r.readCondition(i, table)
		case word == "from" || word == "update" && r.at(i-1) != "key" && r.at(i-1) != "do":
			table = lastPart(r.at(i + 1))
		case word == "insert" || word == "replace" && r.at(i+1) == "into":
			r.readInsert(i)
		case word == "select" && r.Outputs == nil || word == "returning":
			r.readOutputs(i + 1)
		case word == "+" || word == "-":
			r.readSum(i, table)
		case slices.Contains(lastID, word):
			r.ReadsLastID = true
		}
	}
	return r.Text
}

func split(text string) (words []string) {
	for _, word := range token.FindAllString(strings.ToLower(text), -1) {
		word = unquote.Replace(word)
		if word != "" && !strings.HasPrefix(word, "--") && !strings.HasPrefix(word, "/*") {
			words = append(words, word)
		}
	}
	return words
}

func lastPart(name string) string { return name[strings.LastIndex(name, ".")+1:] }

func (r *reader) at(i int) string {
	if i < 0 || i >= len(r.words) {
		return ""
	}
	return r.words[i]
}

// readTables records the aliases, and returns the first table.
func (r *reader) readTables(words []string) (first string) {
	words = slices.DeleteFunc(slices.Clone(words), func(word string) bool { return word == "as" })
	for i := 0; i+1 < len(words); i++ {
		if !slices.Contains([]string{"from", "join", "update", "into"}, words[i]) || !name.MatchString(words[i+1]) {
			continue
		}
		table := lastPart(words[i+1])
		r.aliases[table] = table
		if i+2 < len(words) {
			r.aliases[words[i+2]] = table
		}
		if first == "" && words[i] != "join" {
			first = table
		}
	}
	return first
}

func (r *reader) column(word, table string) Column {
	if !name.MatchString(word) {
		return Column{}
	}
	if qualifier, ok := strings.CutSuffix(word, "."+lastPart(word)); ok {
		table = lastPart(qualifier)
		if known, ok := r.aliases[table]; ok {
			table = known
		}
	}
	return Column{table, lastPart(word)}
}

func (r *reader) readCondition(placeholder int, table string) {
	for i := placeholder - 1; i > 0; i-- {
		word := r.words[i]
		if slices.Contains(operators, word) {
			if r.at(i-1) == "not" {
				i--
			}
			if column := r.column(r.at(i-1), table); column.Name != "" {
				r.Parameters = append(r.Parameters, Parameter{column, r.indexes[placeholder], word})
			}
			return
		}
		_, other := r.indexes[i]
		if !other && word != "(" && word != "," && word != "any" && (word != "and" || r.at(i-2) != "between") {
			return
		}
	}
}

func (r *reader) readSum(operator int, table string) {
	i := operator - 1
	if r.at(i) == ")" {
		// The operand is the innermost first argument, as in COALESCE(MAX(id), 0).
		for depth := 1; depth > 0 && i > 0; {
			i--
			depth -= nesting(r.words[i])
		}
		for i--; slices.Contains(keepsValue, r.at(i)) && r.at(i+1) == "("; {
			i += 2
		}
	}
	if column := r.column(r.at(i), table); column.Name != "" {
		r.Sums = append(r.Sums, column)
	}
}

func nesting(word string) int { return strings.Count(word, "(") - strings.Count(word, ")") }

// list returns where each item of the list at start begins, and last where a further one would.
func (r *reader) list(start int) []int {
	starts, depth := []int{start}, 0
	for i := start; ; i++ {
		word := r.at(i)
		if word == "" || depth == 0 && (word == ")" || word == "from" || word == ";") {
			return append(starts, i+1)
		}
		if len(word) == 1 {
			depth += nesting(word)
		}
		if depth == 0 && word == "," {
			starts = append(starts, i+1)
		}
	}
}

func (r *reader) readOutputs(start int) {
	r.Outputs = nil
	starts := r.list(start)
	for n, i := range starts[:len(starts)-1] {
		last := starts[n+1] - 2
		for slices.Contains(keepsValue, r.at(i)) || r.at(i) == "(" {
			i++
		}
		output := Output{As: lastPart(r.at(last))}
		computed := i > last || slices.ContainsFunc(r.words[i:last+1], func(word string) bool {
			return len(word) == 1 && strings.ContainsAny(word, "(+-*/%")
		})
		if output.As == "*" || !computed {
			output.Column = r.column(r.at(i), r.Table) // For t.* it has a table and no name.
		}
		r.Outputs = append(r.Outputs, output)
	}
}

func (r *reader) readInsert(i int) {
	into := slices.Index(r.words[i:min(i+5, len(r.words))], "into")
	if into < 0 {
		return
	}
	i += into + 2
	insert := Insert{Table: lastPart(r.at(i - 1))}
	if r.at(i) == "as" {
		i += 2
	}
	isEmpty := func(i int) bool { return slices.Contains([]string{"null", "default", "0"}, r.at(i)) }
	switch r.at(i) {
	case "(":
		columns := r.list(i + 1)
		var values []int
		if end := columns[len(columns)-1]; strings.HasPrefix(r.at(end), "value") {
			values = r.list(end + 2)
		}
		for n, at := range columns[:len(columns)-1] {
			column := Column{insert.Table, r.at(at)}
			if !name.MatchString(column.Name) && column.Name != ")" {
				return // The list is built at run time.
			}
			if n < len(values)-1 {
				if index, ok := r.indexes[values[n]]; ok {
					r.Parameters = append(r.Parameters, Parameter{column, index, "="})
				}
				if isEmpty(values[n]) {
					continue
				}
			}
			insert.Columns = append(insert.Columns, column.Name)
		}
	case "set":
		columns := r.list(i + 1)
		for _, at := range columns[:len(columns)-1] {
			insert.Columns = append(insert.Columns, r.at(at))
		}
	case "default":
	default:
		insert.Positional = !strings.HasPrefix(r.at(i), "value") || !isEmpty(i+2)
	}
	r.Inserts = append(r.Inserts, insert)
}
