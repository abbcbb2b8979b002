package main

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
)

func TestTheNextCommandKeepsTheFlagsAndNoSecret(t *testing.T) {
	for args, want := range map[string]string{
		"--dsn shop.db orders -v --layout jssafe":           "--dsn shop.db --layout jssafe orders",
		"--dsn mysql://app@db:3306/shop --all":              "--dsn mysql://app@db:3306/shop --all",
		"--dsn mysql://app:s3cret@db/shop orders":           `--dsn "$DSN" orders`,
		"--dsn postgres://db/shop?password=s3cret orders":   `--dsn "$DSN" orders`,
		"--dsn a:s3cret@tcp(a)/a --dsn password=s3cret t":   `--dsn "$DSN1" --dsn "$DSN2" t`,
		"--store redis://s3cret@r/0 --replica a:s3cret@/ t": `--store "$STORE" --replica "$REPLICA" t`,
		"--ref a.$b=c --skip-ref d.e -- it's -x":            `--ref 'a.$b=c' --skip-ref d.e -- 'it'\''s' -x`,
	} {
		cmd := newPlanCommand()
		require.NoError(t, cmd.ParseFlags(strings.Fields(args)))
		assert.Equal(t, "gormflake migrate apply "+want, sameCommand(cmd))
	}
}

func TestNoLineOfProseIsTooLong(t *testing.T) {
	db := testdb.New(t, dialect.SQLite)
	fillShop(t, db, 0)
	var out strings.Builder
	for _, args := range []string{"plan orders", "apply orders --yes", "rekey orders", "prepare items --yes"} {
		words := append([]string{"migrate", "--dsn", db.URL}, strings.Fields(args)...)
		run(t.Context(), words, strings.NewReader(""), &out, io.Discard) // a log keeps its long lines
	}
	assert.Contains(t, out.String(), "Done in")
	assert.NotContains(t, out.String(), "CREATE TRIGGER")
	for line := range strings.Lines(out.String()) {
		if !strings.Contains(line, db.Name) {
			assert.NotRegexp(t, `.{101}`, line)
		}
	}
}

func TestUnderYesTheQuestionsArePrintedLast(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		fillShop(t, db, 0)
		const last = `(?s)Open questions.*--ref orders.n=orders\s+or\s+--skip-ref orders.n\n$`
		assert.Regexp(t, last, runMigrate(t, db, 0, "plan", "orders").stdout)
		printed := runMigrate(t, db, 0, "apply", "orders", "--yes").stdout
		assert.Regexp(t, "(?s)Done in .*"+last, printed)
		assert.Equal(t, 1, strings.Count(printed, "Open questions"))
		assert.Regexp(t, last, runMigrate(t, db, 0, "apply", "orders", "--yes", "--json").stderr)
	}, dialect.MariaDB)
}
