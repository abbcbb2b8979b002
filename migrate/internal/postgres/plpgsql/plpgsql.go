// Package plpgsql cuts the body of a PL/pgSQL or SQL routine into queries that the server can resolve without
// running them, with a typed NULL for each variable. It knows little grammar: a query that comes out wrong
// fails with the old types as well as with the new, and so proves nothing.
package plpgsql

import (
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/sqlscan"
)

// Piece is a call or a whole statement, from one token of a Body up to another.
type Piece struct {
	From, To  int
	statement bool
}

// Body is a routine's code.
type Body struct {
	tokens sqlscan.Tokens // without white space and comments
	// Variables maps names to types as they were declared, such as integer, orders%ROWTYPE or new.id%TYPE.
	Variables map[string]string
	// Pieces has every piece after those inside it.
	Pieces []Piece
}

// Parse reads a routine's source.
func Parse(source string) *Body {
	b := &Body{Variables: map[string]string{}}
	end := 0
	for _, t := range sqlscan.Postgres.Scan(source).Code() {
		gap := t.Start > end
		end = t.End()
		if t.Kind == sqlscan.Word {
			t.Value = strings.ToLower(t.Text)
		}
		t.Start = 0 // from here on, the number of spaces before it
		if gap {
			t.Start = 1
		}
		b.tokens = append(b.tokens, t)
	}
	b.findCalls()
	b.findStatements()
	return b
}

func (b *Body) is(i int, words ...string) bool {
	return i >= 0 && i < len(b.tokens) && slices.ContainsFunc(words, b.tokens[i].Is)
}

func (b *Body) isName(i int) bool {
	return i >= 0 && i < len(b.tokens) && (b.tokens[i].Kind == sqlscan.Word || b.tokens[i].Kind == sqlscan.QuotedName)
}

func (b *Body) findCalls() {
	var open []int
	for i, t := range b.tokens {
		if t.Is("(") {
			open = append(open, i)
		}
		if !t.Is(")") || len(open) == 0 {
			continue
		}
		name := open[len(open)-1] - 1
		open = open[:len(open)-1]
		if !b.isName(name) || b.is(name, "values", "in", "if", "and", "or", "not", "exists", "return", "where") {
			continue
		}
		if b.is(name-1, ".") {
			name -= 2
		}
		b.Pieces = append(b.Pieces, Piece{From: max(name, 0), To: i + 1})
	}
}

// until returns the first of the words from a token on that is outside parentheses and CASE expressions.
func (b *Body) until(from int, words ...string) int {
	cases := 0
	for i := from; i < len(b.tokens); i++ {
		switch {
		case b.is(i, ";"), cases == 0 && b.tokens[i].Depth == 0 && b.is(i, words...):
			return i
		case b.is(i, "case"):
			cases++
		case b.is(i, "end"):
			cases--
		}
	}
	return len(b.tokens)
}

func (b *Body) findStatements() {
	declaring := false
	for i := 0; i < len(b.tokens); i++ {
		from, to := i, b.until(i)
		switch {
		case b.is(i, "<") && b.is(i+1, "<"): // a label
			from, to = i+4, i+4
		case b.is(i, "declare", "begin", "else", "loop", "exception"):
			declaring, to = b.is(i, "declare"), i
		case declaring:
			from = b.declare(i)
		case b.is(i, "if", "elsif", "elseif", "while", "when", "case"):
			from, to = i+1, b.until(i+1, "then", "loop")
		case b.is(i, "for", "foreach"):
			from, to = b.until(i, "in")+1, b.until(i, "loop")
		case b.is(i, "return") && b.is(i+1, "query", "next"):
			from = i + 2
		case b.is(i, "perform", "return"):
			from = i + 1
		case !b.is(i, "select", "insert", "update", "delete", "with"):
			from = b.until(i, "=") + 1
		}
		if from < to {
			b.Pieces = append(b.Pieces, Piece{from, to, true})
		}
		i = to
	}
}

// declare notes a variable, and returns where its first value starts.
func (b *Body) declare(name int) int {
	from := name + 1
	if b.is(from, "constant") {
		from++
	}
	declared := b.Text(Piece{From: from, To: b.until(from, ":", "=", "default", "not", "collate")})
	if earlier, found := b.Variables[b.tokens[name].Value]; found && earlier != declared {
		declared = "record" // two blocks use the name, so its type is unknown
	}
	b.Variables[b.tokens[name].Value] = declared
	return b.until(name, "=", "default") + 1
}

// Text returns a piece as it was written, on one line.
func (b *Body) Text(p Piece) string {
	var text strings.Builder
	for i := p.From; i < p.To; i++ {
		text.WriteString(strings.Repeat(" ", b.tokens[i].Start) + b.tokens[i].Text)
	}
	return strings.TrimSpace(text.String())
}

// Name is a name in the code with the one that follows its dot, if any, both as the catalog spells them.
type Name struct {
	First, Second string
	// At is the token. Read means that it follows FROM or JOIN, and Aliased that another name follows it.
	At            int
	Read, Aliased bool
}

var afterTable = strings.Fields("where join left right full inner cross natural on using group order having " +
	"limit offset union except intersect for into loop returning window")

// Query returns a piece as a query. replace gives the SQL to put for a name, or "" to leave it.
func (b *Body) Query(p Piece, replace func(Name) string) string {
	var query strings.Builder
	complete := p.statement && b.is(p.From, "select", "with", "insert", "update", "delete")
	if !complete {
		query.WriteString("SELECT ")
	}
	for i := p.From; i < p.To; i++ {
		t := b.tokens[i]
		if t.Is("into") && !b.is(i-1, "insert") { // the variables that take the result
			for i++; b.is(i, "strict") || b.is(i+1, ",", "."); i++ {
				if !b.is(i, "strict") {
					i++
				}
			}
			continue
		}
		text := t.Text
		named := b.is(i+1, "=") && b.is(i+2, ">") || b.is(i+1, ":") && b.is(i+2, "=")
		if b.isName(i) && !named && !b.is(i+1, "(") && !b.is(i-1, ".", ":", "as") {
			name, last := Name{First: t.Value, At: i, Read: b.is(i-1, "from", "join") && !b.is(i-2, "delete")}, i
			if b.is(i+1, ".") && b.isName(i+2) {
				name.Second, last = b.tokens[i+2].Value, i+2
			}
			name.Aliased = b.isName(last+1) && !b.is(last+1, afterTable...)
			if other := replace(name); other != "" {
				text, i = other, last
			}
		}
		query.WriteString(strings.Repeat(" ", t.Start) + text)
	}
	return query.String()
}

// Conditional reports whether the routine catches errors, or asks which table or arguments its trigger has.
// Code that cannot be resolved may then never run, or do no harm.
func (b *Body) Conditional() bool {
	for i := range b.tokens {
		if b.is(i, "exception") && b.is(i+1, "when") {
			for j := i; j < len(b.tokens); j++ {
				if b.is(j, "others", "undefined_function", "sqlstate") {
					return true
				}
			}
		}
		if b.is(i, "if", "elsif", "elseif", "case", "when") {
			for j, end := i, b.until(i+1, "then"); j < end; j++ {
				if b.is(j, "tg_table_name", "tg_relname", "tg_relid", "tg_table_schema", "tg_name", "tg_argv") {
					return true
				}
			}
		}
	}
	return false
}

// Calls reports whether the routine calls one of that name.
func (b *Body) Calls(name string) bool {
	for i, t := range b.tokens {
		if t.Value == name && b.isName(i) && b.is(i+1, "(") {
			return true
		}
	}
	return false
}
