package online

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	shared "github.com/gormflake/gormflake/migrate/internal/online"
)

func FuzzLogEntry(f *testing.F) {
	f.Add("2D31,323032302D30312D3031,27")
	f.Add("31204F522031,27,")
	s := scope{Columns: []keyColumn{{"n", formNumber}, {"day", formPlain}, {"name", "latin1"}}}
	literals := regexp.MustCompile(`^-?[\d.]+\|'[^'\\]+'\|_latin1 X'[\da-f]*'$`)
	f.Fuzz(func(t *testing.T, entry string) {
		if k, err := s.parse(entry); err == nil {
			assert.Regexp(t, literals, strings.Join(k, "|"))
		} else {
			assert.ErrorIs(t, err, shared.ErrStartOver)
		}
	})
}

func FuzzTriggerHead(f *testing.F) {
	f.Add("for each row", "SET @a = 'FOR EACH ROW'")
	f.Add("a`b'c", "/* */ DO 1")
	f.Fuzz(func(t *testing.T, name, body string) {
		head := "CREATE TRIGGER " + quote(name) + " /* for each row */ BEFORE INSERT ON t FOR\nEACH ROW"
		require.Equal(t, head, triggerHead(head+" "+body))
	})
}

func TestOnlyAFreshListChangesWhatTheSwapWaitsFor(t *testing.T) {
	var older oldTransactions
	assert.Contains(t, older.narrow(nil, false)[0], "too often")
	assert.Equal(t, []string{"dump", "short"}, older.narrow([]string{"dump", "short"}, true))
	assert.Equal(t, []string{"dump", "short"}, older.narrow(nil, false))
	assert.Equal(t, []string{"dump"}, older.narrow([]string{"dump", "younger"}, true))
	assert.Empty(t, older.narrow([]string{"younger"}, true))
}
