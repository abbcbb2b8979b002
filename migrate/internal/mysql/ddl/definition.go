package ddl

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/sqlscan"
)

// Definition is the output of SHOW CREATE TABLE. MODIFY drops every attribute of a
// column that it does not repeat, and only this text has them all.
type Definition struct {
	head  string           // up to and including the opening parenthesis
	items []sqlscan.Tokens // the columns, indexes and constraints, with their white space
	tail  string           // the closing parenthesis and the table options
}

// The depths of tokens: in an item, and in an index's list of columns.
const itemDepth, keyPartDepth = 1, 2

func parse(text string) (*Definition, error) {
	tokens := Scan(text)
	open := tokens.Index("(")
	end := slices.IndexFunc(tokens, func(t sqlscan.Token) bool {
		return t.Kind == sqlscan.Unclosed || t.Is(")") && t.Depth < itemDepth
	})
	if open < 0 || end < open || !tokens[end].Is(")") {
		return nil, errors.New("its quotes or parentheses do not match")
	}
	return &Definition{text[:tokens[open].End()], Split(tokens[open+1 : end]), text[tokens[end].Start:]}, nil
}

// Find returns the first column, index or constraint that starts with the text, or nil.
func (d *Definition) Find(prefix string) sqlscan.Tokens {
	for _, item := range d.items {
		if strings.HasPrefix(item.String(), prefix) {
			return item
		}
	}
	return nil
}

var (
	integerType = regexp.MustCompile(`^ (?:tiny|small|medium|big)?int(?:\(\d+\))?(?: unsigned)?(?: zerofill)?`)
	// innoDB matches the storage engine and the auto-increment counter among the table options.
	innoDB = regexp.MustCompile(`^(\)(?: /\*!.*?\*/)? ENGINE=InnoDB)(?: AUTO_INCREMENT=(\d+))?`)
)

// column returns an integer column's definition with another type, and with or without AUTO_INCREMENT.
func (d *Definition) column(name, newType string, autoIncrement bool) (string, error) {
	item := d.Find(Quote(name) + " ")
	if item == nil || !integerType.MatchString(item[1:].String()) {
		return "", fmt.Errorf("it has no integer column %s", Quote(name))
	}
	attributes := item[1:]
	if i := attributes.Index(" ", "AUTO_INCREMENT"); i >= 0 && attributes[i].Depth == itemDepth {
		attributes = slices.Concat(attributes[:i], attributes[i+2:])
	}
	if autoIncrement {
		newType += " AUTO_INCREMENT" // first, since MariaDB takes nothing after a column's CHECK
	}
	return Quote(name) + " " + newType + integerType.ReplaceAllString(attributes.String(), ""), nil
}

// rebuildFunctionalIndexes returns the clauses that rebuild the indexes on expressions of
// the columns. MySQL would otherwise keep the expression's old type, in which no ID fits.
func (d *Definition) rebuildFunctionalIndexes(columns []string) (clauses []string) {
	inExpression := func(t sqlscan.Token) bool {
		return t.Depth > keyPartDepth && t.Kind == sqlscan.QuotedName && slices.Contains(columns, t.Value)
	}
	for _, item := range d.items {
		key := item.Index("KEY")
		if (key == 0 || key > 0 && item[0].Is("UNIQUE")) && slices.ContainsFunc(item, inExpression) {
			clauses = append(clauses, "DROP INDEX "+item[key+2].Text, "ADD "+item.String())
		}
	}
	return clauses
}

// keepIndexes returns the clauses that keep the indexes on a foreign key's columns as they are. Adding
// the key again would replace an index that the server made for it, under another name. A rename, even
// to the same name, makes the server treat the index as the user's.
func (d *Definition) keepIndexes(columns []string) (clauses []string) {
	for _, item := range d.items {
		if len(item) > 4 && item[0].Is("KEY") && item[4:].String() == "("+Join(columns, ",", Quote)+")" {
			clauses = append(clauses, "RENAME INDEX "+item[2].Text+" TO "+item[2].Text)
		}
	}
	return clauses
}

// Constraint is a foreign key or a CHECK constraint. Clause is what follows its name.
type Constraint struct {
	Name   string
	Clause sqlscan.Tokens
}

// Constraints returns the constraints of a kind, which is FOREIGN or CHECK.
func (d *Definition) Constraints(kind string) (all []Constraint) {
	for _, item := range d.items {
		if len(item) > 4 && item[0].Is("CONSTRAINT") && item[4].Is(kind) {
			all = append(all, Constraint{item[2].Value, item[4:]})
		}
	}
	return all
}

// Parent returns the table that a foreign key refers to, if both are in one database.
func (c Constraint) Parent() string { return c.Clause[c.Clause.Index("REFERENCES")+2].Value }

// WithParent returns a foreign key's clause with another table for its parent.
func (c Constraint) WithParent(table string) string {
	parent := c.Clause.Index("REFERENCES") + 2
	return c.Clause[:parent].String() + Quote(table) + c.Clause[parent+1:].String()
}

// IsInnoDB reports whether that is the table's storage engine.
func (d *Definition) IsInnoDB() bool { return innoDB.MatchString(d.tail) }

// AutoIncrement returns an InnoDB table's next auto-increment value, or "" if that is 1 or there is none.
func (d *Definition) AutoIncrement() string {
	if m := innoDB.FindStringSubmatch(d.tail); m != nil {
		return m[2]
	}
	return ""
}

// Digest changes with an InnoDB table's definition, and not with its counter. The journal stores it.
func (d *Definition) Digest() string {
	text := Join(d.items, ",", sqlscan.Tokens.String) + innoDB.ReplaceAllString(d.tail, "$1")
	return fmt.Sprintf("%x", sha256.Sum256([]byte(text)))
}

// WithoutStrings returns the items, one on each line, and the table options, without any string literal.
func (d *Definition) WithoutStrings() string {
	tokens := Scan(Join(d.items, "\n", sqlscan.Tokens.String) + d.tail)
	return slices.DeleteFunc(tokens, func(t sqlscan.Token) bool { return t.Kind == sqlscan.String }).String()
}

// HasPrefixInPrimaryKey reports whether the primary key holds only the start of some column.
func (d *Definition) HasPrefixInPrimaryKey() bool {
	return slices.ContainsFunc(d.Find("PRIMARY KEY"), func(t sqlscan.Token) bool { return t.Depth > keyPartDepth })
}

// UsesTogether reports whether one item, such as an index, names both columns.
func (d *Definition) UsesTogether(a, b string) bool {
	return slices.ContainsFunc(d.items, func(item sqlscan.Tokens) bool {
		return item.Index(Quote(a)) >= 0 && item.Index(Quote(b)) >= 0
	})
}

// MergedTables returns the tables behind a MERGE table that are in its own database.
func (d *Definition) MergedTables() (tables []string) {
	options := Scan(d.tail)
	start := options.Index("UNION", "=", "(")
	if start < 0 {
		return nil
	}
	for _, member := range Split(options[start+3:]) {
		if len(member) > 0 && member[0].Kind == sqlscan.QuotedName && member.Index(".") != 1 {
			tables = append(tables, member[0].Value)
		}
	}
	return tables
}

// TemporaryBody returns what follows the name in the CREATE of a temporary table like this one, with
// new types for some columns. Such a table can have no foreign key, full-text index or partition.
func (d *Definition) TemporaryBody(newTypes map[string]string) string {
	var items []string
	for _, item := range d.items {
		switch {
		case len(item) == 0 || item[0].Is("CONSTRAINT") || item[0].Is("FULLTEXT"):
		case item[0].Kind == sqlscan.QuotedName && newTypes[item[0].Value] != "":
			text, _ := d.column(item[0].Value, newTypes[item[0].Value], false) // planning the step reports a failure
			items = append(items, text)
		default:
			items = append(items, item.String())
		}
	}
	options, _, _ := strings.Cut(d.tail, "\n") // PARTITION BY starts a new line
	return "(" + strings.Join(items, ", ") + options
}
