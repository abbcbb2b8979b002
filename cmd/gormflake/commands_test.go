package main

import (
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/lease/sqllease"
	"github.com/gormflake/gormflake/snowflake"
)

func TestNextAndWorkers(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		assert.Contains(t, execute(t, "", "workers", "--dsn", db.URL).stdout, "has no ID space yet")

		r := execute(t, "", "next", "--dsn", db.URL, "-n", "5000", "--layout", "twitter", "--workers", "700")
		require.Equal(t, result{0, r.stdout, ""}, r)
		ids := strings.Fields(r.stdout)
		assert.True(t, slices.IsSorted(ids))
		assert.Len(t, slices.Compact(ids), 5000)
		assert.Contains(t, execute(t, "", "decode", "--layout", "twitter", ids[0]).stdout, "worker 700 ")

		store, err := sqllease.New(t.Context(), db.DB)
		require.NoError(t, err)
		gen, err := snowflake.New(t.Context(), store)
		require.NoError(t, err)
		defer gen.Close()
		t.Setenv("GORMFLAKE_DSN", db.URL)
		r = execute(t, "", "workers")
		assert.Contains(t, r.stdout, "layout  "+snowflake.Twitter().String())
		assert.Regexp(t, fmt.Sprintf(`\n%d +held +20.* pid `, gen.Stats().Worker), r.stdout)

		r = execute(t, "", "next", "--layout", "jssafe")
		assert.Equal(t, 1, r.status)
		assert.Contains(t, r.stderr, "the ID space has the layout")
	})
}

func TestBadDSNsGetOneLineWithoutThePassword(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	go func() { // a server that hangs up
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close()
		}
	}()
	missing := filepath.Join(t.TempDir(), "missing.db")
	for text, message := range map[string]string{
		"mysql://app:s3cret@" + listener.Addr().String() + "/shop":    "cannot connect to mysql://127.0.0.1",
		"postgres://app:s3cret@" + listener.Addr().String() + "/shop": "cannot connect to postgres://127.0.0.1",
		"app:s3cret@db/shop": "not in a known form",
		missing:              "does not exist",
	} {
		for _, command := range []string{"next", "workers"} {
			r := execute(t, "", command, "--dsn", text)
			assert.Equal(t, result{1, "", r.stderr}, r)
			assert.Contains(t, r.stderr, message)
			assert.NotContains(t, r.stderr, "s3cret")
			assert.Equal(t, 1, strings.Count(r.stderr, "\n"), r.stderr)
		}
	}
	assert.NoFileExists(t, missing)

	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		r := execute(t, "", "next", "--dsn", strings.Replace(db.URL, db.Name, "no_such_database", 1))
		assert.Equal(t, 1, r.status)
		assert.Contains(t, r.stderr, "no_such_database")
	}, dialect.MySQL, dialect.MariaDB, dialect.Postgres)
}

func TestWrongUsage(t *testing.T) {
	t.Setenv("GORMFLAKE_DSN", "")
	const secret = "mysql://app:s3cret@db/shop"
	for _, args := range [][]string{
		{"nxt"}, {secret}, {"next"}, {"next", secret}, {"next", "--dns=" + secret},
		{"next", "-dsn", secret}, {"next", "-n", secret},
		{"next", "--dsn", "x.db", "-n", "0"}, {"next", "--dsn", "x.db", "-n", "999999999999"},
		{"decode", "--layout", secret, "1"}, {"decode"},
	} {
		r := execute(t, "", args...)
		assert.Equal(t, result{2, "", r.stderr}, r, args)
		assert.Contains(t, r.stderr, "--help")
		assert.NotContains(t, r.stderr, "s3cret")
	}
}

func TestHelpAndVersion(t *testing.T) {
	t.Setenv("GORMFLAKE_DSN", "mysql://app:s3cret@db/shop")
	assert.Regexp(t, `^gormflake version \S+\n$`, execute(t, "", "--version").stdout)
	for _, command := range newRootCommand().Commands() {
		r := execute(t, "", command.Name(), "--help")
		assert.Zero(t, r.status)
		assert.Contains(t, r.stdout, "Examples:", command.Name())
		assert.NotContains(t, r.stdout, "s3cret")
	}
}

func TestDecode(t *testing.T) {
	assert.Equal(t, result{0, `{"id":"1050118621198921728","time":"2018-10-10T20:19:24.211Z",` +
		`"worker":347,"sequence":0}` + "\n", ""},
		execute(t, "", "decode", "--layout", "twitter", "--json", "1050118621198921728"))

	const a, b = "847212617206819187", "847212617206819188"
	want := result{0, a + "  2026-12-25T12:40:28.391Z  worker 374 (datacenter 11, machine 22)  sequence 2419\n" +
		b + "  2026-12-25T12:40:28.391Z  worker 374 (datacenter 11, machine 22)  sequence 2420\n", ""}
	assert.Equal(t, want, execute(t, "", "decode", a, b))
	assert.Equal(t, want, execute(t, b, "decode", a, "-"))
	for _, pasted := range []string{
		a + "\n" + b, "\ufeff" + a + "\r\n\r\n" + b + "\r\n", a + "\r" + b, ` "` + a + `" ,` + "\n\t'" + b + "\u00a0\n",
		`["` + a + `","` + b + `"]`, "“" + a + "”\n=\"" + b + "\"", "| " + a + " |\n| " + b + "\u200b |",
		"\xff\xfe" + strings.Join(strings.Split(a+"\r\n"+b, ""), "\x00") + "\x00",
	} {
		assert.Equal(t, want, execute(t, pasted, "decode"), "%q", pasted)
	}

	r := execute(t, "id\r\n"+a+"\r\n\r\n8.47213E+17\n9000000000000000001\n"+
		"847,212,617,206,819,187\n-4\n847212617206819187,00\n8,47213E+17\n"+b, "decode")
	assert.Equal(t, result{1, want.stdout, r.stderr}, r)
	assert.Regexp(t, `line 1: "id" is not an ID.*\n.*line 4: .*floating-point.*\n`+
		`.*line 5: .*legacy band.*\n.*line 6: .*digits only\n`+
		`.*line 7: .*positive\n.*line 8: .*\n.*line 9: .*\n.*7 of 9 could not be decoded\n$`, r.stderr)
	assert.Contains(t, execute(t, strings.Repeat("1", 2<<20), "decode").stderr, "line 1 is longer than")
}
