// Package dsn reads the connection strings that users already have, and opens
// them. None of its names or errors holds a password.
package dsn

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/dialect"
)

const (
	maxLength      = 8192
	connectTimeout = 10 * time.Second
	serverFailure  = "cannot connect to %s: %s; " +
		"check that the server is running, and the DSN's address, user, password and database"
	forms = "write mysql://user:password@host:3306/db, " +
		"user:password@tcp(host:3306)/db, jdbc:mysql://host/db?user=NAME, " +
		"postgres://user:password@host/db, 'host=HOST dbname=DB' or sqlite:PATH"
)

// Target is a parsed DSN.
type Target struct {
	// Engine is MySQL for MariaDB too: only the server can tell.
	Engine dialect.Engine
	// Name identifies the database to people. It has no credentials or options.
	Name string
	// Driver and Source are the arguments of sql.Open. Source holds the password.
	Driver, Source string

	open func() (*sql.DB, error)
	// probe is the query that shows whether the database answers. failure is the
	// message if it does not, as a format of the name and the cause.
	probe, failure string
}

// String returns the name, so that printing a Target shows no password.
func (t *Target) String() string { return t.Name }

var (
	schemeForm  = regexp.MustCompile(`(?is)^(jdbc:)?([a-z][a-z0-9]*)(?:\+\w+)?://(.*)$`)
	sqliteForm  = regexp.MustCompile(`(?is)^(?:jdbc:)?(?:sqlite3?|file):(?://)?(.*)$`)
	keywordForm = regexp.MustCompile(`^(host|hostaddr|port|user|password|dbname|sslmode|service)\s*=`)
	driverForm  = regexp.MustCompile(`(^|@)(tcp[46]?|unix)?\(.*\)|@(tcp)?/`)
)

// Parse recognises a DSN by its form. It does not connect.
func Parse(text string) (*Target, error) {
	if len(text) > maxLength {
		return nil, fmt.Errorf("the DSN is longer than %d bytes", maxLength)
	}
	text = Clean(text)
	if m := sqliteForm.FindStringSubmatch(text); m != nil {
		return parseSQLite(m[1], strings.HasPrefix(text, "file:"))
	}
	if m := schemeForm.FindStringSubmatch(text); m != nil {
		switch scheme := strings.ToLower(m[2]); scheme {
		case "mysql", "mysql2", "mariadb":
			return parseMySQLURL(m[3], m[1] != "")
		case "postgres", "postgresql":
			return parsePostgresURL(m[3], m[1] != "")
		default:
			return nil, fmt.Errorf("a %s:// address is not a supported database: %s", scheme, forms)
		}
	}
	_, statErr := os.Stat(text)
	switch {
	case text == "":
		return nil, errors.New("the DSN is empty: " + forms)
	case statErr == nil:
		return parseSQLite(text, false)
	case keywordForm.MatchString(text):
		return parsePostgres(text)
	case driverForm.MatchString(text):
		return parseMySQL(text)
	}
	// Anything but a plain path could be a mistyped DSN, and must not be echoed.
	path, _, _ := strings.Cut(text, "?")
	if strings.ContainsAny(path, "@=;") || strings.LastIndex(path, ":") > 1 && path != ":memory:" {
		return nil, errors.New("the DSN is not in a known form: " + forms)
	}
	return parseSQLite(text, false)
}

// Clean removes what pasting adds: a byte order mark, spaces and quotes.
func Clean(text string) string {
	text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	if n := len(text); n >= 2 && text[0] == text[n-1] && (text[0] == '"' || text[0] == '\'') {
		return text[1 : n-1]
	}
	return text
}

// Open connects. It creates nothing.
func (t *Target) Open(ctx context.Context) (*sql.DB, error) {
	db, err := t.open()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if err := db.QueryRowContext(ctx, t.probe).Scan(new(int)); err != nil {
		_ = db.Close()
		return nil, fmt.Errorf(t.failure, t.Name, strings.Join(strings.Fields(err.Error()), " "))
	}
	return db, nil
}

// upToOptions matches a well-formed address and the name of its first option.
var upToOptions = regexp.MustCompile(`^(?:[^/?]*@)?(?:\[[^\]]*\]|[^:/@?]*)(?::\d+)?(?:/[^@?]*)?\?[\w.-]+=`)

// SplitURL parses what follows "://". Unlike url.Parse it takes a password as
// people type it, with @, #, / or ? unescaped, and its error repeats nothing.
func SplitURL(rest string) (*url.URL, error) {
	var user *url.Userinfo
	at := strings.LastIndex(rest, "@")
	if address := upToOptions.FindString(rest); address != "" && at >= len(address) {
		if strings.Contains(rest[at:], "/") { // a guess could send the password to the wrong host
			return nil, errors.New("the DSN can be read in two ways: " +
				"in its password and options, write @ as %40 and ? as %3F")
		}
		at = strings.LastIndex(address, "@")
	}
	if at >= 0 {
		name, password, hasPassword := strings.Cut(rest[:at], ":")
		if user = url.User(unescape(name)); hasPassword {
			user = url.UserPassword(unescape(name), unescape(password))
		}
		rest = rest[at+1:]
	}
	rest, query, _ := strings.Cut(rest, "?")
	u, err := url.Parse("x://" + rest)
	if err != nil || u.Fragment != "" || u.User != nil || strings.ContainsAny(u.Path, ";&=") {
		return nil, errors.New("the DSN's address is not host:port/database?options")
	}
	options := url.Values{}
	for option := range strings.SplitSeq(query, "&") {
		if key, value, _ := strings.Cut(option, "="); key != "" {
			options.Add(unescape(key), unescape(value))
		}
	}
	u.User, u.RawQuery = user, strings.ReplaceAll(options.Encode(), "+", "%20")
	return u, nil
}

// unescape leaves text that is not percent-encoded as it is.
func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

// secrets match a password, with what marks it on either side.
var secrets = []*regexp.Regexp{
	regexp.MustCompile(`(?s)^(?:[^@]*?://)?[^:]*(:)(.+)(@)`),
	regexp.MustCompile(`(?is)((?:password|pwd)\s*=\s*)('(?:[^'\\]|\\.)*'|\S+)()`),
}

// Redact masks the passwords of inputs in a message, which may quote a DSN that
// was typed where something else belongs.
func Redact(message string, inputs ...string) string {
	for _, input := range inputs {
		for _, secret := range secrets {
			if m := secret.FindStringSubmatch(input); m != nil {
				found, masked := m[1]+m[2]+m[3], m[1]+"***"+m[3]
				quoted := strconv.Quote(found)
				message = strings.NewReplacer(found, masked, quoted[1:len(quoted)-1], masked).Replace(message)
			}
		}
	}
	return message
}
