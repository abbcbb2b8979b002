package dsn

// postgresOptions come from libpq, pgJDBC, pgx, Rails, Prisma, Doctrine, SQLAlchemy, Django and node-postgres.
var postgresOptions = newOptionTable([]row{
	{"user username", passAs("user")},
	{"password", passAs("password")},
	{"host", passAs("host")},
	{"port", passAs("port")},
	{"dbname database", passAs("dbname")},
	{"hostaddr", store(func(s *settings) *string { return &s.address.hostIP })},
	{"currentSchema schema schemaSearchPath", passAs("search_path")},
	{"options", passAs("options")},
	{"applicationName", passAs("application_name")},
	{"targetSessionAttrs", passAs("target_session_attrs")},
	{"targetServerType", choice(map[string]rule{
		"any": harmless, "primary": writable, "master": writable, "preferprimary": writable,
		"secondary": readOnly, "slave": readOnly, "prefersecondary": preferStandby, "preferslave": preferStandby,
	})},

	{"ssl", modeOr(postgresSSL)},
	{"sslRootCert sslCA", caFile},
	{"sslCert", certFile},
	{"sslKey", keyFile},
	{"sslPassword", passAs("sslpassword")},
	{"sslCertMode", passAs("sslcertmode")},
	{"sslNegotiation", passAs("sslnegotiation")},
	{"sslSNI", passAs("sslsni")},
	{"channelBinding", passAs("channel_binding")},
	{"requireAuth", passAs("require_auth")},
	{"sslFactory", choice(map[string]rule{
		"org.postgresql.ssl.libpqfactory":          harmless,
		"org.postgresql.ssl.jdbc4.libpqfactory":    harmless,
		"org.postgresql.ssl.nonvalidatingfactory":  waive(required),
		"org.postgresql.ssl.defaultjavasslfactory": imply(verifyCA),
	})},
	{"gssEncMode", choice(map[string]rule{
		"disable": harmless, "allow": harmless, "prefer": harmless,
		"require": refuse("gormflake has no GSSAPI encryption: use sslmode=verify-full instead"),
	})},

	{`keepalives keepalivesIdle keepalivesInterval keepalivesCount fallbackApplicationName loadBalanceHosts
		gssLib gssDelegation sslCompression sslRenegotiationLimit sslResponseTimeout useLibpqCompat
		pgbouncer supa charset timeout minMessages loginTimeout prepareThreshold preferQueryMode stringType
		reWriteBatchedInserts binaryParameters preferSimpleProtocol statementCacheMode preparedStatementCacheSize
		poolMaxConns poolMinConns poolMinIdleConns poolMaxConnLifetime poolMaxConnLifetimeJitter
		poolMaxConnIdleTime poolHealthCheckPeriod poolPingTimeout`, harmless},

	{"requirePeer", refuse("gormflake cannot check who owns a socket: remove it, or connect with sslmode=verify-full")},
})

var (
	writable      = passFixed("target_session_attrs", "read-write")
	readOnly      = passFixed("target_session_attrs", "read-only")
	preferStandby = passFixed("target_session_attrs", "prefer-standby")
)

// postgresSSL follows pgJDBC, where false leaves the default, or else libpq and node-postgres.
func postgresSSL(s *settings, o option) error {
	if s.jdbc {
		return boolean(verifyByDefault, harmless)(s, o)
	}
	return boolean(ask(required), ask(disabled))(s, o)
}
