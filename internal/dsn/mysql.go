package dsn

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"net"
	"regexp"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/gormflake/gormflake/internal/dialect"
)

var (
	// driverParts splits the Go driver's form after the database. Unlike the driver, it allows a / in an option.
	driverParts   = regexp.MustCompile(`(?s)^(.*(?:\)|@(?:tcp[46]?|unix)?)/[^?/]*)(?:\?(.*))?$`)
	driverAddress = regexp.MustCompile(`^@?(tcp[46]?|unix)\(|^@tcp/`)
)

// parseMySQL reads the Go driver's form.
func parseMySQL(text string) (*Target, error) {
	malformed := errors.New("the MySQL DSN is not user:password@tcp(host:port)/database?options")
	parts := driverParts.FindStringSubmatch(text)
	if parts == nil || strings.Contains(parts[2][strings.LastIndex(parts[2], "@")+1:], "tcp(") {
		return nil, malformed
	}
	address, err := mysql.ParseDSN(parts[1])
	if err != nil { // its text can quote the password
		return nil, malformed
	}
	address.DBName = strings.TrimSuffix(address.DBName, "@primary") // Vitess's default, spelled out
	var query []string
	for text := range strings.SplitSeq(parts[2], "&") {
		if strings.Contains(text, "=") { // the driver skips the others
			query = append(query, text)
		}
	}
	options := splitOptions(strings.Join(query, "&"), func(text string) string {
		return unescape(strings.ReplaceAll(text, "+", " "))
	})
	return mysqlTarget(address, client{}, options)
}

func parseMySQLURL(rest string, from client) (*Target, error) {
	afterUser := rest[max(strings.LastIndex(rest, "@"), 0):]
	if driverAddress.MatchString(afterUser) || driverForm.MatchString(afterUser) && !upToOptions.MatchString(rest) {
		return parseMySQL(rest) // mysql://user@tcp(host)/db
	}
	u, err := SplitURL(rest)
	if err != nil {
		return nil, err
	}
	if strings.Contains(u.Host, ",") {
		return nil, errors.New("the DSN lists several hosts: give only the primary")
	}
	address := &mysql.Config{User: u.User.Username(), DBName: strings.TrimPrefix(u.Path, "/")}
	address.Passwd, _ = u.User.Password()
	setMySQLHost(address, u.Hostname(), u.Port())
	return mysqlTarget(address, from, splitOptions(u.RawQuery, unescape))
}

func setMySQLHost(config *mysql.Config, host, port string) {
	config.Net, config.Addr = "tcp", net.JoinHostPort(cmp.Or(host, "127.0.0.1"), cmp.Or(port, "3306"))
	if strings.Contains(host, "/") {
		config.Net, config.Addr = "unix", strings.Trim(host, "()") // Prisma puts a socket in parentheses
	}
}

// mysqlConfig joins the address and the options, except those for TLS.
func mysqlConfig(address *mysql.Config, s *settings) (*mysql.Config, error) {
	config, err := mysql.ParseDSN("/?" + joinOptions(s.passed))
	if err != nil {
		return nil, errors.New("the MySQL DSN is invalid: an option's value is not one that the Go driver takes")
	}
	config.User, config.Passwd = cmp.Or(address.User, s.address.user), cmp.Or(address.Passwd, s.address.password)
	config.Net, config.Addr, config.DBName = address.Net, address.Addr, cmp.Or(address.DBName, s.address.database)
	if host, port, err := net.SplitHostPort(config.Addr); err == nil && s.address.host+s.address.port != "" {
		setMySQLHost(config, cmp.Or(s.address.host, host), cmp.Or(s.address.port, port))
	}
	if s.address.socket != "" {
		config.Net, config.Addr = "unix", strings.Trim(s.address.socket, "()")
	}
	if config.DBName == "" {
		return nil, errors.New("the MySQL DSN names no database: add /NAME after the address")
	}
	if config.Net != "unix" && !strings.HasPrefix(config.Net, "tcp") ||
		strings.Contains(config.Addr+config.DBName, "@") || swallowed.MatchString(config.Addr+" "+config.DBName) {
		return nil, errors.New("the MySQL DSN is not user:password@tcp(host:port)/database")
	}
	return config, nil
}

func mysqlTarget(address *mysql.Config, from client, options []option) (*Target, error) {
	s, err := mysqlOptions.read(from, options)
	if err != nil {
		return nil, err
	}
	config, err := mysqlConfig(address, s)
	if err != nil {
		return nil, err
	}
	demand, err := s.resolve()
	if err != nil {
		return nil, err
	}
	config.TLSConfig = map[tlsMode]string{
		allowed: "preferred", preferred: "preferred", required: "skip-verify", verifyCA: "true", verifyIdentity: "true",
	}[demand.mode]
	// The driver's allowFallbackToPlaintext qualifies its own tls option, and no other.
	config.AllowFallbackToPlaintext = config.AllowFallbackToPlaintext && demand.by == "tls"
	t := &Target{
		Engine: dialect.MySQL, Name: "mysql://" + config.Addr + "/" + config.DBName,
		Driver: "mysql", Source: config.FormatDSN(), probe: "SELECT 1", failure: serverFailure + demand.explain(),
	}

	config.Logger = &mysql.NopLogger{} // errors are returned too
	// Limits and habits that suit the application would cut off or hold back a migration.
	config.MultiStatements = false
	delete(config.Params, "autocommit")
	plain, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	connector := plain
	if demand.mode > disabled || demand.mode == unstated && config.Net != "unix" {
		host, _, _ := net.SplitHostPort(config.Addr)
		if config.TLS, err = s.config(demand.mode, cmp.Or(host, "localhost")); err != nil {
			return nil, err
		}
		config.AllowFallbackToPlaintext = config.AllowFallbackToPlaintext || demand.mode < required
		if connector, err = mysql.NewConnector(config); err != nil {
			return nil, err
		}
		if demand.mode == unstated && !s.jdbc && s.minVersion == 0 {
			connector = optionalTLS{connector, plain}
		}
	}
	t.open = func() (*sql.DB, error) { return sql.OpenDB(connector), nil }
	return t, nil
}

// optionalTLS serves a DSN that says nothing of TLS. It still reaches an old
// server that offers only versions or ciphers that Go lacks.
type optionalTLS struct {
	driver.Connector
	plain driver.Connector
}

func (c optionalTLS) Connect(ctx context.Context) (driver.Conn, error) {
	const badHandshake = 1043
	conn, err := c.Connector.Connect(ctx)
	var answer *mysql.MySQLError
	if err == nil || errors.As(err, &answer) && answer.Number != badHandshake {
		return conn, err
	}
	return c.plain.Connect(ctx)
}
