package dsn

import (
	"cmp"
	"context"
	"crypto/tls"
	"database/sql"
	"errors"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/gormflake/gormflake/internal/dialect"
)

var (
	// keywordPair is libpq's key=value. pgx has a parser too, but it does not export the pairs.
	keywordPair = regexp.MustCompile(
		`(?s)^([^\s=]+)\s*=\s*(?:'((?:[^'\\]|\\.)*)'|((?:[^\s'\\]|\\.)(?:[^\s\\]|\\.)*)\\?|$)\s*`)
	backslashed = regexp.MustCompile(`(?s)\\(.)`)

	errPostgres = errors.New("the PostgreSQL DSN is invalid: " +
		"check its port, its options and the files it names, and put a value with spaces in single quotes")
)

func parsePostgresKeywords(text string) (*Target, error) {
	var options []option
	for text != "" {
		m := keywordPair.FindStringSubmatch(text)
		if m == nil {
			return nil, errPostgres
		}
		if o := (option{m[1], backslashed.ReplaceAllString(m[2]+m[3], "$1")}); o != (option{name: "user"}) {
			options = append(options, o)
		}
		text = text[len(m[0]):]
	}
	return postgresTarget(&url.URL{}, client{}, options)
}

func parsePostgresURL(rest string, from client) (*Target, error) {
	u, err := SplitURL(rest)
	if err != nil {
		return nil, err
	}
	options := splitOptions(u.RawQuery, unescape)
	if strings.HasPrefix(u.Host, "/") { // as an option, the folder may have a colon in its name
		socket := []option{{"host", u.Hostname()}}
		if u.Port() != "" {
			socket = append(socket, option{"port", u.Port()})
		}
		u.Host, options = "", append(socket, options...)
	}
	return postgresTarget(u, from, options)
}

func postgresTarget(u *url.URL, from client, options []option) (*Target, error) {
	s, err := postgresOptions.read(from, options)
	if err != nil {
		return nil, err
	}
	u.Scheme, u.Path = "postgres", cmp.Or(u.Path, "/")
	if s.address.hostIP != "" && u.Host == "" && !s.has("host") {
		s.passed = append(s.passed, option{"host", s.address.hostIP})
	}
	t, err := newPostgresTarget(*u, *s)
	if err != nil && !s.jdbc && s.cert.value != "" && s.key.value == "" && s.ca.value == "" {
		// Not even the environment has a key for the certificate, so this is Prisma's sslcert, which is the CA.
		s.ca, s.cert = s.cert, option{}
		s.implied.raise(verifyCA, s.ca.name)
		if s.ceiling == required && s.asked.mode < verifyCA {
			s.ca = option{} // pgx would check against it
		}
		return newPostgresTarget(*u, *s)
	}
	return t, err
}

func newPostgresTarget(u url.URL, s settings) (*Target, error) {
	demand, err := s.resolve()
	if err != nil {
		return nil, err
	}
	certificates, err := s.passPostgresTLS(demand.mode)
	if err != nil {
		return nil, err
	}
	u.RawQuery = joinOptions(s.passed)
	config, err := pgx.ParseConfig(u.String())
	if err != nil { // its text can quote the password
		_, rootsErr := s.roots()
		_, certErr := s.clientCertificates()
		return nil, cmp.Or(rootsErr, certErr, errPostgres)
	}
	// After a space too few or too many, a password can land in another field.
	if strings.ContainsAny(config.Host+config.User+config.Database, "=") {
		return nil, errors.New("the PostgreSQL DSN is invalid: " +
			"separate its key=value pairs with spaces, and leave no value empty")
	}
	attempts := []*tls.Config{config.TLSConfig}
	for _, fallback := range config.Fallbacks {
		attempts = append(attempts, fallback.TLSConfig)
	}
	for _, attempt := range attempts {
		if attempt != nil {
			attempt.MinVersion, attempt.Certificates = s.minVersion, certificates
		}
	}
	if ip := s.address.hostIP; ip != "" {
		if net.ParseIP(ip) == nil {
			return nil, refusal("hostaddr", "it must be one IP address")
		}
		config.LookupFunc = func(context.Context, string) ([]string, error) { return []string{ip}, nil }
	}
	if !slices.ContainsFunc(s.passed, func(o option) bool { return o.name == "default_query_exec_mode" }) {
		// Named prepared statements break behind a transaction pooler, and when a column's type changes.
		config.DefaultQueryExecMode = pgx.QueryExecModeExec
	}
	name := "postgres://" + net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port))) +
		"/" + cmp.Or(config.Database, config.User)
	if path := config.RuntimeParams["search_path"]; path != "" {
		name += "?search_path=" + path
	}
	return &Target{
		Engine: dialect.Postgres, Name: name, Driver: "pgx", Source: u.String(),
		probe: "SELECT 1", failure: serverFailure + demand.explain(),
		open: func() (*sql.DB, error) { return stdlib.OpenDB(*config), nil },
	}, nil
}

// passPostgresTLS leaves TLS to pgx, which knows libpq's variables and default
// files. It returns the client certificate if pgx cannot read its key.
func (s *settings) passPostgresTLS(mode tlsMode) (certificates []tls.Certificate, err error) {
	options := []option{
		{"sslmode", []string{"", "disable", "allow", "prefer", "require", "verify-ca", "verify-full"}[mode]},
		{"sslrootcert", s.ca.value},
	}
	key, keyErr := readFile(s.key)
	if keyErr == nil && !isPEM(key) && mode != disabled {
		certificates, err = s.clientCertificates()
	} else {
		options = append(options, option{"sslcert", s.cert.value}, option{"sslkey", s.key.value})
	}
	for _, o := range options {
		// An empty file name counts, because it turns off the default file.
		if o.value != "" || o.name != "sslmode" && slices.Contains(s.given, o) {
			s.passed = append(s.passed, o)
		}
	}
	return certificates, err
}
