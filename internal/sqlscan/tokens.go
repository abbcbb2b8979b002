package sqlscan

import (
	"slices"
	"strings"
)

// Kind is the class of a token.
type Kind int

// The kinds of token.
const (
	Symbol     Kind = iota // one character of punctuation, or of an operator
	Word                   // a keyword, a bare name, a run of digits, or a parameter such as $1
	QuotedName             // with its quotes
	String                 // with its quotes
	Space                  // a run of white space
	Comment                // without the newline that ends it
	Unclosed               // an opening quote that nothing closes; scanning goes on after it
)

// Token is a piece of SQL text.
type Token struct {
	Kind Kind
	// Text is the token as written. Value is the same without the quotes and
	// escapes of a name or a string. Numeric escapes are not decoded.
	Text, Value string
	// Start is the offset of its first byte.
	Start int
	// Depth counts the parentheses around it. A parenthesis is outside its own pair.
	Depth int
}

// End returns the offset after the token's last byte.
func (t Token) End() int { return t.Start + len(t.Text) }

// Is reports whether the token is the given keyword or symbol, in any case.
func (t Token) Is(text string) bool { return strings.EqualFold(t.Text, text) }

// Tokens is a run of tokens.
type Tokens []Token

// String joins the tokens as they were written.
func (ts Tokens) String() string {
	var text strings.Builder
	for _, t := range ts {
		text.WriteString(t.Text)
	}
	return text.String()
}

// Code returns a copy without white space and comments.
func (ts Tokens) Code() Tokens {
	return slices.DeleteFunc(slices.Clone(ts), func(t Token) bool { return t.Kind == Space || t.Kind == Comment })
}

// Index returns where the keywords or symbols first follow one another, or -1.
// Call it on [Tokens.Code] to find a phrase however it is spaced.
func (ts Tokens) Index(phrase ...string) int {
	for i := 0; i+len(phrase) <= len(ts); i++ {
		if slices.EqualFunc(ts[i:i+len(phrase)], phrase, Token.Is) {
			return i
		}
	}
	return -1
}

// Words is a set of names and keywords, in lower case.
type Words map[string]bool

// WordsOf returns the names and keywords in any engine's SQL. It includes those
// in comments and strings, because a string can hold dynamic SQL.
func WordsOf(sql string) Words {
	words := Words{}
	for _, t := range (Rules{NameQuotes: "`\""}).Scan(strings.ToLower(sql)) {
		if t.Kind == Word || t.Kind == QuotedName {
			words[t.Value] = true
		}
	}
	return words
}

// Has reports whether the name occurs, in any case.
func (w Words) Has(name string) bool { return w[strings.ToLower(name)] }
