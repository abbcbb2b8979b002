package dsn

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/gormflake/gormflake/internal/dialect"
)

func parseMySQL(text string) (*Target, error) {
	config, err := mysql.ParseDSN(text)
	if err != nil { // its text can quote the password
		return nil, errors.New("the MySQL DSN is not user:password@tcp(host:port)/database?options, " +
			"or an option's value is invalid")
	}
	return mysqlTarget(config)
}

func mysqlTarget(config *mysql.Config) (*Target, error) {
	if config.DBName == "" {
		return nil, errors.New("the MySQL DSN names no database: add /NAME after the address")
	}
	if config.Net != "unix" && !strings.HasPrefix(config.Net, "tcp") ||
		strings.Contains(config.Addr+config.DBName, "@") {
		return nil, errors.New("the MySQL DSN is not user:password@tcp(host:port)/database")
	}
	t := &Target{
		Engine: dialect.MySQL, Name: "mysql://" + config.Addr + "/" + config.DBName,
		Driver: "mysql", Source: config.FormatDSN(), probe: "SELECT 1", failure: serverFailure,
	}
	t.open = func() (*sql.DB, error) {
		own := config.Clone()
		own.Logger = &mysql.NopLogger{} // errors are returned too
		// Limits and habits that suit the application would cut off or hold back a migration.
		own.ReadTimeout, own.WriteTimeout, own.MultiStatements = 0, 0, false
		delete(own.Params, "autocommit")
		connector, err := mysql.NewConnector(own)
		if err != nil {
			return nil, err
		}
		return sql.OpenDB(connector), nil
	}
	return t, nil
}

func parseMySQLURL(rest string, jdbc bool) (*Target, error) {
	if driverForm.MatchString(rest[max(strings.LastIndex(rest, "@"), 0):]) && !upToOptions.MatchString(rest) {
		return parseMySQL(rest) // mysql://user@tcp(host)/db
	}
	u, err := SplitURL(rest)
	if err != nil {
		return nil, err
	}
	if strings.Contains(u.Host, ",") {
		return nil, errors.New("the DSN lists several hosts: give only the primary")
	}
	given := u.Query()
	options, err := mysqlOptions(given, jdbc)
	if err != nil {
		return nil, err
	}
	config, err := mysql.ParseDSN("/?" + options.Encode())
	if err != nil {
		return nil, errors.New("an option of the MySQL DSN has an invalid value")
	}
	password, _ := u.User.Password()
	config.User, config.Passwd = cmp.Or(u.User.Username(), given.Get("user")), cmp.Or(password, given.Get("password"))
	config.Addr = net.JoinHostPort(cmp.Or(u.Hostname(), "127.0.0.1"), cmp.Or(u.Port(), "3306"))
	config.DBName, config.TLS = strings.TrimPrefix(u.Path, "/"), nil // TLS is derived again, for the real host
	if socket := given.Get("socket"); socket != "" {
		config.Net, config.Addr = "unix", socket
	}
	return mysqlTarget(config)
}

// mysqlOptions translates other clients' options. The Go driver would send one
// that it does not know to the server, as a variable.
func mysqlOptions(given url.Values, jdbc bool) (url.Values, error) {
	options := url.Values{}
	if jdbc {
		options.Set("tls", "preferred") // Connector/J's default
	}
	if use := strings.ToLower(cmp.Or(given.Get("useSSL"), given.Get("useSsl"))); use != "" {
		options.Set("tls", map[bool]string{true: "skip-verify", false: "false"}[use == "true"])
	}
	if given.Get("verifyServerCertificate") == "true" {
		options.Set("tls", "true")
	}
	for key := range given {
		switch value := given.Get(key); strings.ToLower(key) {
		case "sslmode", "ssl-mode", "ssl_mode":
			tls, known := map[string]string{
				"disabled": "false", "disable": "false", "preferred": "preferred",
				"required": "skip-verify", "require": "skip-verify",
				"trust": "skip-verify", "verify_ca": "true", "verify_identity": "true", "verify_full": "true",
			}[strings.ReplaceAll(strings.ToLower(value), "-", "_")]
			if !known {
				return nil, fmt.Errorf(
					"the DSN's %s is not DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY", key)
			}
			options.Set("tls", tls)
		case "user", "password", "socket", "usessl", "verifyservercertificate",
			"useunicode", "characterencoding", "servertimezone", "allowpublickeyretrieval":
		default:
			if !jdbc {
				options.Set(key, value)
			}
		}
	}
	return options, nil
}
