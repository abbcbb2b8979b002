package mysql

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// definition is the output of SHOW CREATE TABLE. MODIFY forgets whatever it is
// not told again, and only this text holds everything.
type definition struct {
	// Head + Items, joined by commas, + Tail is the statement. Head ends with the
	// opening parenthesis and Tail starts with the closing one.
	Head, Tail string
	Items      []item
}

// item is a column, an index or a constraint, as tokens that join to its text.
type item []string

func (it item) String() string { return strings.Join(it, "") }

// token matches a quoted name, a string, a word, white space, or one other character.
var token = regexp.MustCompile("(?s)`(?:[^`]|``)*`" + `|'(?:[^'\\]|\\.|'')*'|\w+|\s+|.`)

func parseDefinition(text string) (*definition, error) {
	d := new(definition)
	tokens := token.FindAllString(text, -1)
	depth, start := 0, 0
	for i, t := range tokens {
		if depth == 1 && (t == "," || t == ")") {
			d.Items = append(d.Items, trim(tokens[start:i]))
			start = i + 1
		}
		switch t {
		case "(":
			if depth++; depth == 1 {
				d.Head, start = item(tokens[:i+1]).String(), i+1
			}
		case ")":
			if depth--; depth == 0 {
				d.Tail = item(tokens[i:]).String()
				return d, nil
			}
		}
		if depth < 0 || t == "`" || t == "'" {
			break
		}
	}
	return nil, errors.New("its quotes or parentheses do not match")
}

func trim(it item) item {
	for len(it) > 0 && strings.TrimSpace(it[0]) == "" {
		it = it[1:]
	}
	for len(it) > 0 && strings.TrimSpace(it[len(it)-1]) == "" {
		it = it[:len(it)-1]
	}
	return it
}

// find returns the item that starts with the text, or nil.
func (d *definition) find(prefix string) item {
	if i := slices.IndexFunc(d.Items, func(it item) bool { return strings.HasPrefix(it.String(), prefix) }); i >= 0 {
		return d.Items[i]
	}
	return nil
}

var integerType = regexp.MustCompile(`^ (?:tiny|small|medium|big)?int(?:\(\d+\))?(?: unsigned)?(?: zerofill)?`)

// column returns an integer column's definition with another type, and with or
// without auto-increment.
func (d *definition) column(name, newType string, auto bool) (string, error) {
	it := d.find(quote(name) + " ")
	if it == nil || !integerType.MatchString(it[1:].String()) {
		return "", fmt.Errorf("it has no integer column %s", quote(name))
	}
	var rest strings.Builder
	depth := 0
	for i, t := range it[1:] {
		switch {
		case t == "(":
			depth++
		case t == ")":
			depth--
		case depth == 0 && (t == "AUTO_INCREMENT" || t == " " && i+2 < len(it) && it[i+2] == "AUTO_INCREMENT"):
			continue
		}
		rest.WriteString(t)
	}
	if auto {
		newType += " AUTO_INCREMENT" // first, since MariaDB takes nothing after a column's CHECK
	}
	return it[0] + " " + newType + integerType.ReplaceAllString(rest.String(), ""), nil
}

// rebuildFunctional returns the clauses that rebuild the indexes on expressions of
// changed columns. MySQL would otherwise keep their old type, in which no ID fits.
func (d *definition) rebuildFunctional(retypes []engine.Retype) (clauses []string) {
	for _, it := range d.Items {
		key := slices.Index(it, "KEY")
		if key < 0 || key+5 > len(it) || it[0] != "KEY" && it[0] != "UNIQUE" {
			continue
		}
		depth, functional := 0, false
		for _, t := range it[key+3:] {
			switch t {
			case "(":
				depth++
			case ")":
				depth--
			}
			functional = functional || depth > 1 && slices.ContainsFunc(retypes, func(r engine.Retype) bool { return quote(r.Column) == t })
		}
		if functional {
			clauses = append(clauses, "DROP INDEX "+it[key+2], "ADD "+it.String())
		}
	}
	return clauses
}

// definition returns a table's definition as of the latest Inspect.
func (e *Engine) definition(ctx context.Context, table schema.Name) (*definition, error) {
	if d := e.definitions[table]; d != nil {
		return d, nil
	}
	d, err := e.readDefinition(ctx, table)
	e.definitions[table] = d
	return d, err
}

func (e *Engine) readDefinition(ctx context.Context, table schema.Name) (d *definition, err error) {
	var text string
	err = e.s.Retry(ctx, []schema.Name{table}, func() error {
		return e.s.Conn.QueryRowContext(ctx, "SHOW CREATE TABLE "+e.Quote(table)).Scan(new(string), &text)
	})
	if err == nil {
		d, err = parseDefinition(text)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the definition of %s: %w", table, err)
	}
	return d, nil
}

// modify returns the clause that changes a column's type or auto-increment, and nothing else.
func (e *Engine) modify(ctx context.Context, c *schema.Column, newType string, auto bool) (string, error) {
	d, err := e.definition(ctx, c.Table.Name)
	if err != nil {
		return "", err
	}
	text, err := d.column(c.Name, newType, auto)
	if err != nil {
		return "", fmt.Errorf("cannot read the definition of %s: %w", c.Table.Name, err)
	}
	return "MODIFY " + text, nil
}
