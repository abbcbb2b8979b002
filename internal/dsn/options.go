package dsn

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// option is one name=value of a DSN, without its escapes.
type option struct{ name, value string }

// client is the program that a DSN was written for, where that changes what an option means.
type client struct {
	jdbc bool
	// scheme is in lower case and includes SQLAlchemy's driver, as in mysql+pymysql.
	scheme string
}

// settings are what the options of a DSN come to.
type settings struct {
	client
	tlsRequest
	given []option
	// passed goes to the driver, which sends the names that it does not know to the server as variables.
	passed []option
	// address holds parts of the address that were given as options.
	address struct{ user, password, host, port, socket, database, hostIP string }
}

// rule honours an option, ignores it or refuses it. Its error must not quote
// the value, where a misplaced password can end up.
type rule func(*settings, option) error

// optionTable finds a rule by an option's name, in lower case or folded.
type optionTable map[string]rule

// row gives one rule to the names, which are separated by spaces.
type row struct {
	names string
	rule  rule
}

func newOptionTable(rows []row) optionTable {
	table := optionTable{}
	for _, row := range slices.Concat(commonOptions, rows) {
		for name := range strings.FieldsSeq(row.names) {
			table[strings.ToLower(name)] = row.rule
		}
	}
	return table
}

// commonOptions mean the same for both engines. Names are written without - and _, and match with them.
var commonOptions = []row{
	{"sslMode", mode},
	{"requireSSL sslRequired", ifTrue(required)},
	{"sslAccept", choice(map[string]rule{"strict": ask(verifyIdentity), "acceptinvalidcerts": waive(required)})},
	{"tlsVersion tlsVersions enabledTLSProtocols enabledSslProtocolSuites sslMinProtocolVersion", minVersion},

	// The application's pool, retries, time limits and text encoding are not ours.
	{`pool poolSize poolTimeout poolRecycle poolPrePing maxOverflow connectionLimit maxConnections minConnections
		maxConnectionLifetime maxIdleConnectionLifetime checkoutTimeout idleTimeout reapingFrequency connMaxAge
		connHealthChecks atomicRequests reconnect autoReconnect persistent socketTimeout tcpKeepAlive
		serverVersion encoding characterEncoding useUnicode preparedStatements statementLimit statementCacheSize
		advisoryLocks sslMaxProtocolVersion`, harmless},

	{"socketFactory", refuse("gormflake cannot load a Java class: connect through the provider's proxy instead")},
	{"sslIdentity", needsPEM},
}

var (
	// aboutTLS matches options that may ask for protection, and so cannot be dropped or left to the server.
	aboutTLS = regexp.MustCompile(`(?i)ssl|tls|cert|keystore|truststore|keypassword`)
	// swallowed matches a value that ran on into a password or a TLS option.
	swallowed  = regexp.MustCompile(`(?i)(^|[\s;,&?])\w*(password|pwd)\s*=|[;?][\w-]*(ssl|tls)[\w-]*=`)
	optionName = regexp.MustCompile(`^[\w.@-]+$`)
	fold       = strings.NewReplacer("-", "", "_", "").Replace
)

// read applies the table. An option outside it is a property of the Java driver
// in a JDBC URL, and elsewhere belongs to the Go driver or the server.
func (table optionTable) read(from client, options []option) (*settings, error) {
	s := &settings{client: from, given: options}
	for _, o := range options {
		name := strings.ToLower(o.name)
		garbled := aboutTLS.MatchString(name) && !optionName.MatchString(name)
		if garbled || !strings.Contains(name, "password") && swallowed.MatchString(o.value) {
			return nil, errors.New("the DSN's options run into each other: " +
				"separate them with & in a URL and with spaces in key=value pairs, and leave no value empty")
		}
		apply := table[name]
		if apply == nil {
			apply = table[fold(name)]
		}
		switch {
		case apply != nil:
		case aboutTLS.MatchString(name) && (s.jdbc || !strings.Contains(name, ".")): // a.b is a custom variable
			apply = needsPEM
		case s.jdbc:
			apply = harmless
		default:
			apply = pass
		}
		if err := apply(s, o); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// has reports whether the DSN has the option, by its folded name.
func (s *settings) has(name string) bool {
	return slices.ContainsFunc(s.given, func(o option) bool { return strings.EqualFold(fold(o.name), name) })
}

// splitOptions keeps the order, and takes the &amp; of a URL that was copied from XML.
func splitOptions(query string, unescape func(string) string) []option {
	var options []option
	for text := range strings.SplitSeq(strings.ReplaceAll(query, "&amp;", "&"), "&") {
		name, value, _ := strings.Cut(text, "=")
		if name = strings.TrimFunc(unescape(name), isBlank); name != "" {
			options = append(options, option{name, unescape(value)})
		}
	}
	return options
}

// joinOptions writes a query that both drivers read. Commas and @ stay, because the
// MySQL driver unescapes neither its list of character sets nor a variable's name.
func joinOptions(options []option) string {
	var texts []string
	for _, o := range options {
		texts = append(texts, url.QueryEscape(o.name)+"="+url.QueryEscape(o.value))
	}
	return strings.NewReplacer("+", "%20", "%2C", ",", "%40", "@").Replace(strings.Join(texts, "&"))
}

func harmless(*settings, option) error { return nil }

func pass(s *settings, o option) error {
	s.passed = append(s.passed, o)
	return nil
}

// passAs passes the value under the driver's name for it.
func passAs(name string) rule {
	return func(s *settings, o option) error { return pass(s, option{name, o.value}) }
}

// passFixed passes an option of the driver in place of the given one.
func passFixed(name, value string) rule {
	return func(s *settings, _ option) error { return pass(s, option{name, value}) }
}

func store(field func(*settings) *string) rule {
	return func(s *settings, o option) error {
		*field(s) = o.value
		return nil
	}
}

func refuse(remedy string) rule {
	return func(_ *settings, o option) error { return refusal(o.name, remedy) }
}

func refusal(name, remedy string) error {
	return fmt.Errorf("the DSN's option %s cannot be honoured: %s", name, remedy)
}

// foldValue makes one word of VERIFY_CA, verify-ca and 'VerifyCA'.
func foldValue(value string) string { return fold(strings.ToLower(Clean(value))) }

// choice picks a rule by the folded value.
func choice(rules map[string]rule) rule {
	return func(s *settings, o option) error {
		if apply := rules[foldValue(o.value)]; apply != nil {
			return apply(s, o)
		}
		return refusal(o.name, "gormflake does not know its value; check the spelling, or remove the option")
	}
}

// boolean picks a rule by a truth value. A name without a value is true.
func boolean(yes, no rule) rule {
	return choice(map[string]rule{
		"": yes, "true": yes, "1": yes, "yes": yes, "on": yes, "false": no, "0": no, "no": no, "off": no,
	})
}
