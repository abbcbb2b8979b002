package sqlscan

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestScan(t *testing.T) {
	letters := map[Kind]string{Word: "w:", QuotedName: "n:", String: "s:", Comment: "c:", Unclosed: "u:"}
	for _, c := range []struct {
		rules     Rules
		sql, want string
	}{
		{MySQL, "a.`b``c`>=größe_$1", "w:a|.|n:b`c|>|=|w:größe_$1"},
		{MySQL, `'a''b\'c\n' "d" '\\'`, "s:a'b'c\n|s:d|s:\\"},
		{MySQL, "`a\\` 1--2 -- it's\n#x\ny", "n:a\\|w:1|-|-|w:2|c:-- it's|c:#x|w:y"},
		{MySQL, "/*!50100 BY '*/' */ /*M!1 a*/ /* /* */ */", "c:/*!50100|w:BY|s:*/|c:*/|c:/*M!1|w:a|c:*/|c:/* /* */|*|/"},
		{Postgres, `'a\' E'b\'' "c""d" #`, `s:a\|s:b'|n:c"d|#`},
		{Postgres, "$1 $$'$$ $a$ $$ $a$ a$$ $b$", "w:$1|s:'|s: $$ |w:a$$|u:$b$"},
		{Postgres, "/* /* */ ' */ 1--2\na[1]", "c:/* /* */ ' */|w:1|c:--2|w:a|[|w:1|]"},
		{SQLite, "[a ']] `b` \"c\" '' /*! x", "n:a '|]|n:b|n:c|s:|c:/*! x"},
		{SQLite, "it's \xff", "w:it|u:'|w:s|\xff"},
	} {
		var got []string
		for _, token := range c.rules.Scan(c.sql) {
			if token.Kind != Space {
				got = append(got, letters[token.Kind]+token.Value)
			}
		}
		assert.Equal(t, c.want, strings.Join(got, "|"), c.sql)
	}
}

func TestDepth(t *testing.T) {
	var depths []int
	for _, token := range SQLite.Scan("a(b,(')'))c") {
		depths = append(depths, token.Depth)
	}
	assert.Equal(t, []int{0, 0, 1, 1, 1, 2, 1, 0, 0}, depths)
}

func TestIndex(t *testing.T) {
	code := MySQL.Scan("`for` each row 'FOR EACH ROW' for /* ! */ Each\nROW").Code()
	assert.Equal(t, 4, code.Index("FOR", "EACH", "ROW"))
	assert.Equal(t, -1, code.Index("ROW", "FOR"))
}

func TestWordsOf(t *testing.T) {
	want := Words{"execute": true, "drop": true, "a b": true, "c`": true, "it": true, "s": true}
	assert.Equal(t, want, WordsOf("EXECUTE 'DROP \"A b\"', `c``` -- it's"))
}

func FuzzScan(f *testing.F) {
	f.Add("/*!1 `a` */ E'\\'' $a$ [b] $a$ -- \"")
	f.Fuzz(func(t *testing.T, sql string) {
		for _, rules := range []Rules{MySQL, Postgres, SQLite} {
			tokens := rules.Scan(sql)
			assert.Equal(t, sql, tokens.String())
			for _, token := range tokens {
				assert.Equal(t, token.Text, sql[token.Start:token.End()])
			}
		}
	})
}
