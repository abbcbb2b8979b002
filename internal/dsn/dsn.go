// Package dsn reads the connection strings that users already have, and opens
// them. None of its names or errors holds a password.
package dsn

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"
	"unicode"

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
	// For MySQL it lacks what only Open can set: certificate files, and TLS that was not asked for.
	Driver, Source string

	open func() (*sql.DB, error)
	// probe is the query that shows whether the database answers. failure is the
	// message if it does not, as a format of the name and the cause.
	probe, failure string
}

// String returns the name, so that printing a Target shows no password.
func (t *Target) String() string { return t.Name }

var (
	schemeForm  = regexp.MustCompile(`(?is)^(jdbc:)?(([a-z][\w-]*)(?:\+\w+)?)://(.*)$`)
	sqliteForm  = regexp.MustCompile(`(?is)^(?:jdbc:)?(?:sqlite3?|file):(?://)?(.*)$`)
	keywordForm = regexp.MustCompile(
		`(?s)^(\w+\s*=.*\s)?(host|hostaddr|port|user|password|dbname|database|sslmode|service|application_name)\s*=`)
	driverForm = regexp.MustCompile(`(^|@)(tcp[46]?|unix)?\(.*\)|@(tcp)?/`)
	// assignment starts a line of a .env or .properties file.
	assignment = regexp.MustCompile(`(?i)^(export\s+)?[\w.-]*(url|uri|dsn)\s*=\s*`)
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
		from := client{jdbc: m[1] != "", scheme: strings.ToLower(m[2])}
		switch scheme := strings.ToLower(m[3]); fold(scheme) {
		case "mysql", "mysql2", "mariadb", "mysqli", "pdomysql", "mysqlgis", "mysqlconnector", "trilogy":
			return parseMySQLURL(m[4], from)
		case "postgres", "postgresql", "pgsql", "pdopgsql", "postgis":
			return parsePostgresURL(m[4], from)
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
		return parsePostgresKeywords(text)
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

// Clean removes what pasting adds: spaces, invisible marks, quotes, and the NAME= before a URL.
func Clean(text string) string {
	text = unquote(text)
	if name := assignment.FindString(text); name != "" {
		if value := unquote(text[len(name):]); schemeForm.MatchString(value) || driverForm.MatchString(value) {
			return value
		}
	}
	return text
}

func unquote(text string) string {
	text = strings.TrimFunc(text, isBlank)
	for _, quotes := range [][2]string{{`"`, `"`}, {"'", "'"}, {"`", "`"}, {"“", "”"}, {"‘", "’"}} {
		inner, opened := strings.CutPrefix(text, quotes[0])
		if inner, closed := strings.CutSuffix(inner, quotes[1]); opened && closed {
			return strings.TrimFunc(inner, isBlank)
		}
	}
	return text
}

func isBlank(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) }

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
