// Package sqlscan splits SQL text into tokens. It knows each engine's quotes
// and comments but no grammar, and it touches no database.
package sqlscan

import (
	"cmp"
	"regexp"
	"strings"
	"unicode/utf8"
)

// Rules say how an engine writes quotes and comments. For another mode, such as
// MySQL's ANSI_QUOTES, change a copy.
type Rules struct {
	// NameQuotes and StringQuotes list the characters that open a quoted name or a string.
	NameQuotes, StringQuotes string
	// Backslashes escape the next character in every string.
	Backslashes bool
	// Comments start with -- or /*.
	Comments bool
	// MySQLComments adds # comments and versioned comments, and needs a space after --.
	MySQLComments bool
	// PostgresForms adds dollar quotes, E'...' strings and nested comments.
	PostgresForms bool
}

// The rules of each engine in its default mode. MariaDB's are MySQL's.
var (
	MySQL    = Rules{NameQuotes: "`", StringQuotes: `'"`, Backslashes: true, Comments: true, MySQLComments: true}
	Postgres = Rules{NameQuotes: `"`, StringQuotes: "'", Comments: true, PostgresForms: true}
	SQLite   = Rules{NameQuotes: "\"`[", StringQuotes: "'", Comments: true}
)

var (
	word        = regexp.MustCompile(`^[\pL\pM\pN_$]+`)
	space       = regexp.MustCompile(`^\s+`)
	dollarQuote = regexp.MustCompile(`^\$(?:[\pL_][\pL\pM\pN_]*)?\$`)
	versionMark = regexp.MustCompile(`^/\*M?!\d*`)
	mysqlLine   = regexp.MustCompile(`^(?:#|--(?:\s|$))`)
)

// Scan splits any text into tokens that join to the same text. The server runs
// what stands in a versioned comment (/*!50100 ... */), so that is scanned as
// code, and only the two marks around it are comments.
func (r Rules) Scan(sql string) Tokens {
	var tokens Tokens
	depth, versioned := 0, false
	for start := 0; start < len(sql); {
		rest := sql[start:]
		var t Token
		switch {
		case r.MySQLComments && rest[0] == '/' && versionMark.MatchString(rest):
			t, versioned = Token{Kind: Comment, Text: versionMark.FindString(rest)}, true
		case versioned && strings.HasPrefix(rest, "*/"):
			t, versioned = Token{Kind: Comment, Text: "*/"}, false
		default:
			t = r.first(rest)
		}
		if t.Text == ")" {
			depth--
		}
		t.Start, t.Depth = start, depth
		if t.Text == "(" {
			depth++
		}
		if t.Kind != QuotedName && t.Kind != String {
			t.Value = t.Text
		}
		tokens, start = append(tokens, t), t.End()
	}
	return tokens
}

// first returns the token that the text starts with.
func (r Rules) first(text string) Token {
	switch {
	case strings.IndexByte(r.NameQuotes, text[0]) >= 0:
		return quoted(QuotedName, text, 0, false)
	case strings.IndexByte(r.StringQuotes, text[0]) >= 0:
		return quoted(String, text, 0, r.Backslashes)
	case r.PostgresForms && (strings.HasPrefix(text, "E'") || strings.HasPrefix(text, "e'")):
		return quoted(String, text, 1, true)
	case r.PostgresForms && text[0] == '$' && dollarQuote.MatchString(text):
		mark := dollarQuote.FindString(text)
		if body, _, closed := strings.Cut(text[len(mark):], mark); closed {
			return Token{Kind: String, Text: text[:len(body)+2*len(mark)], Value: body}
		}
		return Token{Kind: Unclosed, Text: mark}
	case r.Comments && strings.HasPrefix(text, "/*"):
		return Token{Kind: Comment, Text: blockComment(text, r.PostgresForms)}
	case r.MySQLComments && mysqlLine.MatchString(text),
		r.Comments && !r.MySQLComments && strings.HasPrefix(text, "--"):
		line, _, _ := strings.Cut(text, "\n")
		return Token{Kind: Comment, Text: line}
	}
	if found := word.FindString(text); found != "" {
		return Token{Kind: Word, Text: found}
	}
	if found := space.FindString(text); found != "" {
		return Token{Kind: Space, Text: found}
	}
	_, size := utf8.DecodeRuneInString(text)
	return Token{Kind: Symbol, Text: text[:size]}
}

// escapes are the letters that stand for a control character after a backslash.
var escapes = map[byte]string{'0': "\x00", 'b': "\b", 'n': "\n", 'r': "\r", 't': "\t", 'Z': "\x1a"}

// quoted reads a name or a string whose opening mark is text[open].
func quoted(kind Kind, text string, open int, backslashes bool) Token {
	mark, doubles := text[open], true
	if mark == '[' {
		mark, doubles = ']', false
	}
	var value strings.Builder
	for i := open + 1; i < len(text); i++ {
		last := i+1 == len(text)
		switch {
		case backslashes && text[i] == '\\' && !last:
			i++
			value.WriteString(cmp.Or(escapes[text[i]], text[i:i+1]))
		case text[i] != mark:
			value.WriteByte(text[i])
		case doubles && !last && text[i+1] == mark:
			i++
			value.WriteByte(mark)
		default:
			return Token{Kind: kind, Text: text[:i+1], Value: value.String()}
		}
	}
	return Token{Kind: Unclosed, Text: text[:open+1]}
}

// blockComment returns the /* comment that the text starts with. One that is not closed runs to the end.
func blockComment(text string, nested bool) string {
	for i, depth := 2, 1; i < len(text); i++ {
		if nested && strings.HasPrefix(text[i:], "/*") {
			i, depth = i+1, depth+1
		} else if strings.HasPrefix(text[i:], "*/") {
			i, depth = i+1, depth-1
			if depth == 0 {
				return text[:i+1]
			}
		}
	}
	return text
}
