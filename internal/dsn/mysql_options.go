package dsn

import (
	"slices"
	"strconv"
	"strings"
)

// mysqlOptions come from Connector/J of MySQL and MariaDB, the mysql client,
// go-sql-driver, Rails, Prisma, Doctrine, SQLAlchemy, Django and Node's mysql2.
var mysqlOptions = newOptionTable([]row{
	{"user username", store(func(s *settings) *string { return &s.address.user })},
	{"password passwd", store(func(s *settings) *string { return &s.address.password })},
	{"host", store(func(s *settings) *string { return &s.address.host })},
	{"socket unixSocket localSocket socketPath", store(func(s *settings) *string { return &s.address.socket })},
	{"port", store(func(s *settings) *string { return &s.address.port })},
	{"database dbname", store(func(s *settings) *string { return &s.address.database })},

	{"tls", modeOr(goDriverTLS)},
	{"ssl", modeOr(mysqlSSL)},
	{"useSSL", boolean(useSSL, ask(disabled))},
	{"sslDisabled skipSSL", ifTrue(disabled)},
	{"verifyServerCertificate sslVerifyCert", boolean(ask(verifyCA), waive(required))},
	{"sslVerify sslVerifyServerCert", boolean(ask(verifyIdentity), waive(required))},
	{"sslVerifyIdentity sslCheckHostname", boolean(ask(verifyIdentity), waive(verifyCA))},
	{"trustServerCertificate", boolean(waive(required), harmless)},
	{"disableSslHostnameVerification", boolean(waive(verifyCA), harmless)},
	{"sslCA sslRootCert serverSslCert", mysqlCA},
	{"sslCert", mysqlCert},
	{"sslKey", keyFile},
	{"fallbackToSystemTrustStore", boolean(harmless, needsPEM)},

	{"timeout", mysqlTimeout},
	{"time_zone", sessionVariable}, // folded, it would be Node's timezone

	{`connectTimeout readTimeout writeTimeout serverTimezone connectionTimeZone timezone allowPublicKeyRetrieval
		getServerPublicKey fallbackToSystemKeyStore zeroDateTimeBehavior rewriteBatchedStatements allowMultiQueries
		useServerPrepStmts cachePrepStmts prepStmtCacheSize prepStmtCacheSqlLimit useLegacyDatetimeCode
		sessionVariables strict secureAuth localInfile binaryPrefix isolationLevel preferSocket programName
		multipleStatements dateStrings supportBigNumbers bigNumberStrings waitForConnections queueLimit`, harmless},

	{"initCommand", refuse("gormflake runs no statement from a DSN: write each variable as an option, NAME=VALUE")},
	{"readDefaultFile readDefaultGroup defaultFile defaultGroup defaultsFile defaultsExtraFile loginPath",
		refuse("gormflake reads no option file: put its settings in the DSN")},
	{"serverPubKey serverRSAPublicKeyFile serverPublicKeyPath",
		refuse("gormflake cannot pin the server's RSA key: use ssl-mode=VERIFY_CA and ssl-ca instead")},
})

func sessionVariable(s *settings, o option) error {
	if s.jdbc {
		return nil
	}
	return pass(s, o)
}

// mysqlTimeout passes the Go driver's duration, and drops Rails' number.
func mysqlTimeout(s *settings, o option) error {
	if _, err := strconv.Atoi(o.value); err == nil {
		return nil
	}
	return sessionVariable(s, o)
}

func goDriverTLS(s *settings, o option) error {
	if o.value != "" && boolean(ask(verifyIdentity), ask(disabled))(s, o) != nil {
		return refusal(o.name, "it names a configuration that only the application has; "+
			"give ssl-mode, ssl-ca, ssl-cert and ssl-key instead")
	}
	return nil
}

// mysqlSSL reads a truth value, or the JSON that Node's mysql2 takes.
func mysqlSSL(s *settings, o option) error {
	switch strings.NewReplacer(`"`, "", " ", "").Replace(o.value) {
	case "{rejectUnauthorized:true}", "{}":
		return ask(verifyIdentity)(s, o)
	case "{rejectUnauthorized:false}":
		return ask(required)(s, o)
	}
	return boolean(ask(required), ask(disabled))(s, o)
}

// useSSL requires TLS unless another option decides that. MariaDB's driver also checks the certificate.
func useSSL(s *settings, o option) error {
	switch {
	case s.jdbc && s.scheme == "mariadb":
		return verifyByDefault(s, o)
	case s.has("requireSSL") || s.has("sslMode"):
		return ask(preferred)(s, o)
	}
	return ask(required)(s, o)
}

// mysqlCA turns on the check against the file, as the mysql client does. PyMySQL checks the host name too.
func mysqlCA(s *settings, o option) error {
	if o.value == "" {
		return nil
	}
	s.ca = o
	if o.value == "system" || strings.HasSuffix(s.scheme, "+pymysql") && !s.has("sslMode") {
		return imply(verifyIdentity)(s, o)
	}
	return imply(verifyCA)(s, o)
}

// mysqlCert tells Prisma's sslcert, which is the CA, from the client certificate of the others, which has a key.
func mysqlCert(s *settings, o option) error {
	if o.value == "" {
		return nil
	}
	if o.name == "sslcert" && !slices.ContainsFunc([]string{"sslKey", "sslCA", "sslRootCert"}, s.has) {
		return mysqlCA(s, o)
	}
	s.cert = o
	return imply(required)(s, o)
}
