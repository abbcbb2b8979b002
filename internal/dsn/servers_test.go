package dsn_test

import (
	"database/sql"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/dsn"
	"github.com/gormflake/gormflake/internal/testdb"
)

// What the server says of a session, or a part of the error.
const (
	plain      = "session in plain text"
	encrypted  = "session encrypted"
	identified = "session with a client certificate"
	untrusted  = "unknown authority"
	wrongHost  = "wanted to match localhost"
	noTLS      = "asks for TLS"
)

// expect connects with each DSN, in which PORT, DIR and NAME stand for the server's.
func (s tlsServer) expect(t *testing.T, query string, cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		var got string
		db, err := s.open(t, text)
		if err == nil {
			err = db.QueryRow(query).Scan(&got)
			require.NoError(t, db.Close())
		}
		if err != nil {
			got = err.Error()
		}
		assert.Contains(t, got, want, text)
	}
}

func (s tlsServer) open(t *testing.T, text string) (*sql.DB, error) {
	text = strings.NewReplacer("PORT", strconv.Itoa(s.port), "DIR", s.dir, "NAME", s.name).Replace(text)
	target, err := dsn.Parse(text)
	if err != nil {
		return nil, err
	}
	return target.Open(t.Context())
}

const (
	myURL      = "mysql://root@127.0.0.1:PORT/mysql?"
	myMisnamed = "mysql://root@localhost:PORT/mysql?"
	myJDBC     = "jdbc:mysql://localhost:PORT/mysql?user=root&"
	mariaJDBC  = "jdbc:mariadb://localhost:PORT/mysql?user=root&"
	myDriver   = "root@tcp(127.0.0.1:PORT)/mysql?"
	myHolder   = "mysql://holder@127.0.0.1:PORT/information_schema?"
)

var mysqlCases = map[string]string{
	myURL: encrypted, myJDBC: encrypted, myDriver: encrypted,

	myURL + "ssl-mode=DISABLED":                           plain,
	myURL + "ssl-mode=DISABLED&ssl-ca=DIR/other.pem":      plain,
	myURL + "ssl=false":                                   plain,
	myURL + "ssl_disabled=True":                           plain,
	myDriver + "tls=false":                                plain,
	myJDBC + "useSSL=false&verifyServerCertificate=false": plain,
	myJDBC + "useSSL=false&trustCertificateKeyStoreUrl=x": plain,
	myURL + "unix_socket=DIR/NAME/socket":                 plain,

	myURL + "sslMode=Preferred":                                                encrypted,
	myURL + "ssl_mode=required":                                                encrypted,
	myURL + "sslaccept=accept_invalid_certs&sslcert=DIR/other.pem":             encrypted,
	myURL + `ssl={"rejectUnauthorized":false}`:                                 encrypted,
	myJDBC + "useSSL=false&requireSSL=true":                                    encrypted,
	myJDBC + "useSSL=false&sslMode=REQUIRED":                                   encrypted,
	myJDBC + "sslMode=DISABLED&sslMode=REQUIRED":                               encrypted,
	myJDBC + "useSSL=true&enabledTLSProtocols=TLSv1.3":                         encrypted,
	mariaJDBC + "useSsl=true&trustServerCertificate=true":                      encrypted,
	mariaJDBC + "sslMode=verify-ca&serverSslCert=DIR/ca.pem":                   encrypted,
	myMisnamed + "ssl-mode=VERIFY_CA&ssl-ca=DIR/ca.pem":                        encrypted,
	myMisnamed + "ssl-ca=DIR/ca.pem":                                           encrypted,
	myURL + "ssl-mode=VERIFY_IDENTITY&ssl-ca=DIR/ca.pem":                       encrypted,
	myURL + "sslaccept=strict&sslcert=DIR/ca.pem":                              encrypted,
	myDriver + "tls=true&ssl-ca=DIR/ca.pem":                                    encrypted,
	myHolder + "ssl-cert=DIR/client.pem&ssl-key=DIR/client.key":                encrypted,
	myHolder + "sslca=DIR/ca.pem&sslcert=DIR/client.pem&sslkey=DIR/client.key": encrypted,
	myHolder + "ssl-mode=REQUIRED":                                             "Access denied",

	myURL + "ssl-ca=DIR/other.pem":                              untrusted,
	myURL + "ssl-mode=VERIFY_CA":                                untrusted,
	myURL + "ssl-mode=VERIFY_CA&sslaccept=accept_invalid_certs": untrusted,
	myURL + "sslaccept=strict":                                  untrusted,
	myURL + `ssl={"rejectUnauthorized":true}`:                   untrusted,
	myDriver + "tls=true":                                       untrusted,
	myJDBC + "useSSL=true&verifyServerCertificate=true":         untrusted,

	myMisnamed + "ssl-mode=VERIFY_IDENTITY&ssl-ca=DIR/ca.pem":                              wrongHost,
	myMisnamed + "ssl_ca=DIR/ca.pem&ssl_verify_identity=true":                              wrongHost,
	mariaJDBC + "useSsl=true&serverSslCert=DIR/ca.pem":                                     wrongHost,
	"mysql+pymysql://root@localhost:PORT/mysql?ssl_ca=DIR/ca.pem":                          wrongHost,
	"mysql+pymysql://root@localhost:PORT/mysql?ssl_ca=DIR/ca.pem&ssl_check_hostname=false": encrypted,
}

func TestMySQLProtection(t *testing.T) {
	testdb.Env(t, "restarts")
	t.Parallel()
	for name, status := range map[string]string{"mysql": "performance_schema", "mariadb": "information_schema"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startTLSServer(t, name)
			admin, err := s.open(t, myURL)
			require.NoError(t, err)
			defer admin.Close()
			run := func(statements ...string) {
				for _, statement := range statements {
					_, err := admin.Exec(statement)
					require.NoError(t, err, statement)
				}
			}
			run("CREATE USER holder@localhost REQUIRE X509")
			query := fmt.Sprintf("SELECT IF(VARIABLE_VALUE = '', '%s', '%s') FROM %s.session_status "+
				"WHERE VARIABLE_NAME = 'Ssl_cipher'", plain, encrypted, status)
			s.expect(t, query, mysqlCases)

			if name == "mysql" {
				run("SET GLOBAL tls_version = 'TLSv1.2', ssl_cipher = 'ECDHE-RSA-AES128-GCM-SHA256'", // not for our key
					"ALTER INSTANCE RELOAD TLS")
				s.expect(t, query, map[string]string{myURL: plain, myDriver: plain, myURL + "ssl-mode=REQUIRED": noTLS})
				run("SET GLOBAL ssl_cert = 'missing'", "ALTER INSTANCE RELOAD TLS NO ROLLBACK ON ERROR")
			} else {
				s.run(t, "crash", "")
				s.run(t, "start", "")
			}
			s.expect(t, query, map[string]string{
				myURL: plain, myJDBC: plain, myURL + "ssl-mode=PREFERRED": plain,
				myJDBC + "useSSL=true&requireSSL=false":                   plain,
				myDriver + "tls=true&allowFallbackToPlaintext=true":       plain,
				myJDBC + "requireSSL=true":                                noTLS,
				myJDBC + "useUnicode=true&amp;useSSL=true":                noTLS,
				myURL + "ssl-ca=DIR/ca.pem":                               noTLS,
				myURL + "ssl-mode=REQUIRED&allowFallbackToPlaintext=true": noTLS,
			})
		})
	}
}

func TestPostgresProtection(t *testing.T) {
	testdb.Env(t, "restarts")
	t.Parallel()
	const (
		uri      = "postgres://postgres@127.0.0.1:PORT/postgres?"
		misnamed = "postgres://postgres@localhost:PORT/postgres?"
		jdbc     = "jdbc:postgresql://localhost:PORT/postgres?user=postgres&"
		keywords = "application_name=shop user=postgres port=PORT "
	)
	s := startTLSServer(t, "postgres")
	query := fmt.Sprintf("SELECT CASE WHEN client_dn IS NOT NULL THEN '%s' WHEN ssl THEN '%s' ELSE '%s' END "+
		"FROM pg_stat_ssl WHERE pid = pg_backend_pid()", identified, encrypted, plain)
	s.expect(t, query, map[string]string{
		uri: encrypted, jdbc + "ssl=false": encrypted, uri + "ssl=false": plain, jdbc + "sslmode=disable": plain,
		"postgres://postgres@" + url.PathEscape(s.dir+"/postgres") + ":PORT/postgres": plain,

		uri + "ssl=false&sslmode=require":                                        encrypted,
		uri + "sslmode=no-verify&gssencmode=prefer":                              encrypted,
		uri + "sslmode=verify-full&sslrootcert=DIR/ca.pem":                       encrypted,
		uri + "sslaccept=strict&sslcert=DIR/ca.pem":                              encrypted,
		uri + "sslaccept=accept_invalid_certs&sslcert=DIR/other.pem":             encrypted,
		misnamed + "sslMode=VERIFY_CA&sslrootcert=DIR/ca.pem":                    encrypted,
		jdbc + "ssl=true&sslmode=require&targetServerType=primary":               encrypted,
		jdbc + "ssl=true&sslfactory=org.postgresql.ssl.NonValidatingFactory":     encrypted,
		keywords + "hostaddr=127.0.0.1 ssl_min_protocol_version=TLSv1.3":         encrypted,
		jdbc + "sslcert=DIR/client.pem&sslkey=DIR/client.pk8":                    identified,
		jdbc + "sslcert=DIR/client.pem&sslkey=DIR/client.key":                    identified,
		keywords + "host=127.0.0.1 sslcert=DIR/client.pem sslkey=DIR/client.key": identified,

		uri + "sslmode=require&sslrootcert=DIR/other.pem":                                         untrusted,
		uri + "sslmode=require&sslcert=DIR/other.pem":                                             untrusted,
		uri + "sslaccept=strict":                                                                  untrusted,
		jdbc + "ssl=true&sslrootcert=DIR/ca.pem":                                                  wrongHost,
		jdbc + "ssl&sslrootcert=DIR/ca.pem":                                                       wrongHost,
		keywords + "host=localhost hostaddr=127.0.0.1 sslmode=verify-full sslrootcert=DIR/ca.pem": wrongHost,

		jdbc + "targetServerType=secondary":                   "not read only",
		jdbc + "sslcert=DIR/client.pem&sslkey=DIR/server.pk8": "option sslkey cannot",
	})
	s.run(t, "crash", "")
	s.run(t, "start", "")
	s.expect(t, query, map[string]string{
		uri: plain, jdbc + "ssl=true&sslmode=prefer": plain,
		uri + "ssl=true": noTLS, jdbc + "ssl=true": noTLS, keywords + "host=127.0.0.1 requiressl=1": noTLS,
	})
}

func TestOptionsReachTheSession(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		options := "?time_zone='%2B08:00'&sql_mode='ANSI_QUOTES'&charset=utf8mb4,utf8&reconnect=true&timezone=Z"
		tlsServer{}.expect(t, "SELECT CONCAT(@@time_zone, @@sql_mode)", map[string]string{
			strings.Split(db.URL, "?")[0] + options:    "+08:00ANSI_QUOTES",
			strings.Split(db.Source, "?")[0] + options: "+08:00ANSI_QUOTES",
		})
	}, dialect.MySQL, dialect.MariaDB)

	address := strings.Split(testdb.New(t, dialect.Postgres).URL, "?")[0]
	tlsServer{}.expect(t, "SELECT current_setting('lock_timeout') || current_setting('app.cert')", map[string]string{
		address + "?lock_timeout=7s&app.cert=x&pgbouncer=true&keepalives=1&pool_max_conns=4": "7sx",
	})
	tlsServer{}.expect(t, "SELECT count(*) || ' prepared' FROM pg_prepared_statements WHERE statement LIKE '%pg_prep%'",
		map[string]string{address: "0 prepared", address + "?default_query_exec_mode=cache_statement": "1 prepared"})
}
