package dsn

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
)

// tlsMode is how much protection a connection has, in rising order.
type tlsMode int

const (
	unstated tlsMode = iota
	disabled
	allowed
	preferred
	required
	verifyCA
	verifyIdentity
)

// modeNames are the folded words of MySQL's and MariaDB's clients, libpq and node-postgres.
var modeNames = map[string]tlsMode{
	"disabled": disabled, "disable": disabled, "none": disabled, "allow": allowed,
	"preferred": preferred, "prefer": preferred,
	"required": required, "require": required, "trust": required, "noverify": required, "skipverify": required,
	"verifyca": verifyCA, "verifyidentity": verifyIdentity, "verifyfull": verifyIdentity,
}

// demand is a mode, and the option that it comes from.
type demand struct {
	mode tlsMode
	by   string
}

func (d *demand) raise(mode tlsMode, by string) {
	if mode > d.mode {
		*d = demand{mode, by}
	}
}

// explain ends the message of a failed connection.
func (d demand) explain() string {
	needs := map[tlsMode]string{
		required:       "TLS",
		verifyCA:       "TLS and a certificate from a trusted CA",
		verifyIdentity: "TLS and a certificate for this host from a trusted CA",
	}[d.mode]
	if needs == "" {
		return ""
	}
	return fmt.Sprintf("; its option %s asks for %s", d.by, needs)
}

// tlsRequest collects what a DSN's options say about TLS.
type tlsRequest struct {
	// asked is the strongest mode that an option states, so that of two that contradict each other the safer wins.
	asked demand
	// implied is what an option such as a CA file brings by default. It yields to "disabled" and to ceiling.
	implied demand
	ceiling tlsMode

	ca, cert, key option
	minVersion    uint16
	// unusable is an option that cannot be honoured, which matters unless TLS is disabled.
	unusable string
}

// resolve returns the mode to connect with.
func (r *tlsRequest) resolve() (demand, error) {
	d := r.asked
	if d.mode == disabled {
		return d, nil
	}
	if r.unusable != "" {
		return d, refusal(r.unusable, "gormflake reads no key store, revocation list or list of ciphers; "+
			"remove it, and give PEM files as sslrootcert, sslcert and sslkey, and the checks as sslmode")
	}
	d.raise(min(r.implied.mode, cmp.Or(r.ceiling, verifyIdentity)), r.implied.by)
	return d, nil
}

func ask(mode tlsMode) rule {
	return func(s *settings, o option) error {
		s.asked.raise(mode, o.name)
		return nil
	}
}

func imply(mode tlsMode) rule {
	return func(s *settings, o option) error {
		s.implied.raise(mode, o.name)
		return nil
	}
}

// waive gives up the checks above a mode, unless another option asks for them outright.
func waive(above tlsMode) rule {
	return func(s *settings, _ option) error {
		s.ceiling = min(cmp.Or(s.ceiling, above), above)
		return nil
	}
}

func ifTrue(mode tlsMode) rule { return boolean(ask(mode), harmless) }

func mode(s *settings, o option) error {
	mode, known := modeNames[foldValue(o.value)]
	if !known && o.value != "" {
		return fmt.Errorf("the DSN's %s is not DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY, "+
			"nor disable, allow, prefer, require, verify-ca or verify-full", o.name)
	}
	return ask(mode)(s, o)
}

// modeOr takes the name of a mode, and leaves other values to a rule.
func modeOr(other rule) rule {
	return func(s *settings, o option) error {
		if mode, known := modeNames[foldValue(o.value)]; known {
			return ask(mode)(s, o)
		}
		return other(s, o)
	}
}

// verifyByDefault is a switch for TLS in a Java driver that checks the host unless sslmode says otherwise.
func verifyByDefault(s *settings, o option) error {
	if s.has("sslMode") {
		return ask(preferred)(s, o)
	}
	s.implied.raise(verifyIdentity, o.name)
	return ask(required)(s, o)
}

// minVersion reads a version or a list of them. Go itself goes no lower than TLS 1.2.
func minVersion(s *settings, o option) error {
	if strings.Contains(o.value, "1.3") && !strings.Contains(o.value, "1.2") {
		s.minVersion = tls.VersionTLS13
	}
	return nil
}

func needsPEM(s *settings, o option) error {
	if o.value != "" {
		s.unusable = cmp.Or(s.unusable, o.name)
	}
	return nil
}

func caFile(s *settings, o option) error   { s.ca = o; return nil }
func certFile(s *settings, o option) error { s.cert = o; return nil }
func keyFile(s *settings, o option) error  { s.key = o; return nil }

// readFile reads the file that an option names.
func readFile(o option) ([]byte, error) {
	data, err := os.ReadFile(o.value)
	var pathErr *fs.PathError
	if errors.As(err, &pathErr) {
		return nil, fmt.Errorf("cannot read the file that the DSN's %s names: %w; check its path", o.name, pathErr.Err)
	}
	return data, err
}

// roots returns nil for the system's CAs.
func (r *tlsRequest) roots() (*x509.CertPool, error) {
	if r.ca.value == "" || r.ca.value == "system" {
		return nil, nil
	}
	data, err := readFile(r.ca)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(data) {
		return nil, refusal(r.ca.name, "its file holds no certificate in PEM format; convert it with openssl x509")
	}
	return roots, nil
}

// clientCertificates also takes one file for both parts, and a key in DER format, which is what pgJDBC reads.
func (r *tlsRequest) clientCertificates() ([]tls.Certificate, error) {
	if r.cert.value == "" && r.key.value == "" {
		return nil, nil
	}
	if r.cert.value == "" {
		r.cert = r.key
	} else if r.key.value == "" {
		r.key = r.cert
	}
	cert, err := readFile(r.cert)
	if err != nil {
		return nil, err
	}
	key, err := readFile(r.key)
	if err != nil {
		return nil, err
	}
	if !isPEM(key) {
		key = pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return nil, refusal(r.key.name, "a client certificate needs sslcert in PEM format and its unencrypted key "+
			"as sslkey; export them from a key store with openssl pkcs12")
	}
	return []tls.Certificate{pair}, nil
}

func isPEM(data []byte) bool {
	block, _ := pem.Decode(data)
	return block != nil
}

// config is for a mode above disabled.
func (r *tlsRequest) config(mode tlsMode, host string) (*tls.Config, error) {
	roots, err := r.roots()
	if err != nil {
		return nil, err
	}
	certificates, err := r.clientCertificates()
	if err != nil {
		return nil, err
	}
	config := &tls.Config{
		ServerName: host, RootCAs: roots, Certificates: certificates, MinVersion: r.minVersion,
		InsecureSkipVerify: mode < verifyIdentity,
	}
	if mode == verifyCA { // crypto/tls has no setting that checks the chain without the host name
		config.VerifyConnection = func(state tls.ConnectionState) error {
			options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
			for _, cert := range state.PeerCertificates[1:] {
				options.Intermediates.AddCert(cert)
			}
			_, err := state.PeerCertificates[0].Verify(options)
			return err
		}
	}
	return config, nil
}
