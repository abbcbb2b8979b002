package dsn

import (
	"cmp"
	"database/sql"
	"errors"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/gormflake/gormflake/internal/dialect"
)

func parsePostgresURL(rest string, jdbc bool) (*Target, error) {
	u, err := SplitURL(rest)
	if err != nil {
		return nil, err
	}
	options := url.Values{}
	for key, values := range u.Query() {
		switch key {
		case "currentSchema", "schema": // JDBC, Prisma
			options["search_path"] = values
		case "user", "password", "sslmode", "sslrootcert", "options":
			options[key] = values
		default:
			if !jdbc {
				options[key] = values
			} else if key == "ssl" && values[0] != "false" && !u.Query().Has("sslmode") {
				options.Set("sslmode", "verify-full")
			}
		}
	}
	u.Scheme, u.RawQuery = "postgres", strings.ReplaceAll(options.Encode(), "+", "%20")
	if u.Host == "" && u.Path == "" {
		u.Path = "/"
	}
	return parsePostgres(u.String())
}

func parsePostgres(text string) (*Target, error) {
	config, err := pgx.ParseConfig(text)
	if err != nil { // its text can quote the password
		return nil, errors.New("the PostgreSQL DSN is invalid: " +
			"check its port, its sslmode and the files it names, and put a value with spaces in single quotes")
	}
	// After a space too few or too many, a password can land in another field.
	if strings.ContainsAny(config.Host+config.User+config.Database, "=") {
		return nil, errors.New("the PostgreSQL DSN is invalid: " +
			"separate its key=value pairs with spaces, and leave no value empty")
	}
	name := "postgres://" + net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port))) +
		"/" + cmp.Or(config.Database, config.User)
	if path := config.RuntimeParams["search_path"]; path != "" {
		name += "?search_path=" + path
	}
	// Named prepared statements break behind a transaction pooler, and when a column's type changes.
	config.DefaultQueryExecMode = pgx.QueryExecModeExec
	return &Target{
		Engine: dialect.Postgres, Name: name, Driver: "pgx", Source: text, probe: "SELECT 1", failure: serverFailure,
		open: func() (*sql.DB, error) { return stdlib.OpenDB(*config), nil },
	}, nil
}
