package schema

import (
	"regexp"
	"strings"
)

var word = regexp.MustCompile("`(?:[^`]|``)+`" + `|"(?:[^"]|"")+"|[\pL\pN_$]+`)

// Words is the names and keywords in a piece of SQL, in lower case. It is no
// parser: it also holds the words of comments and strings, where dynamic SQL hides.
type Words map[string]bool

// WordsOf splits SQL into words.
func WordsOf(sql string) Words {
	words := Words{}
	for _, w := range word.FindAllString(strings.ToLower(sql), -1) {
		if mark := w[:1]; mark == "`" || mark == `"` {
			w = strings.ReplaceAll(w[1:len(w)-1], mark+mark, mark)
		}
		words[w] = true
	}
	return words
}

// Has reports whether the name occurs.
func (w Words) Has(name string) bool { return w[strings.ToLower(name)] }
