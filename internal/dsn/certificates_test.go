package dsn_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// writeCertificates writes NAME.pem, NAME.key and NAME.pk8 for a CA, a server
// and a client that it signed, and an unrelated CA. The server's is valid for
// 127.0.0.1 and not for localhost.
func writeCertificates(t *testing.T, dir string) {
	var ca *x509.Certificate
	var caKey *ecdsa.PrivateKey
	for _, name := range []string{"other", "ca", "server", "client"} {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		require.NoError(t, err)
		cert := &x509.Certificate{
			Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
			NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
			IsCA: name == "other" || name == "ca", BasicConstraintsValid: true,
		}
		if cert.IsCA {
			cert.KeyUsage = x509.KeyUsageCertSign
			ca, caKey = cert, key
		}
		certDER, err := x509.CreateCertificate(rand.Reader, cert, ca, key.Public(), caKey)
		require.NoError(t, err)
		keyDER, err := x509.MarshalPKCS8PrivateKey(key)
		require.NoError(t, err)
		for extension, data := range map[string][]byte{
			".pem": pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
			".key": pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}),
			".pk8": keyDER,
		} {
			require.NoError(t, os.WriteFile(filepath.Join(dir, name+extension), data, 0o644))
		}
	}
}

// tlsServer is a server of the test's own, whose folder also holds the certificates.
type tlsServer struct {
	name, dir string
	port      int
}

func startTLSServer(t *testing.T, name string) tlsServer {
	dir, err := os.MkdirTemp("", "gormflake") // t.TempDir is closed to the user postgres, and too long for a socket
	require.NoError(t, err)
	require.NoError(t, os.Chmod(dir, 0o755))
	writeCertificates(t, dir)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	s := tlsServer{name, dir, listener.Addr().(*net.TCPAddr).Port}
	require.NoError(t, listener.Close())
	t.Cleanup(func() {
		s.run(t, "crash", "")
		require.NoError(t, os.RemoveAll(dir))
	})
	s.run(t, "start", dir)
	return s
}

func (s tlsServer) run(t *testing.T, action, certificates string) {
	first := s.port - map[string]int{"mariadb": 1, "postgres": 2}[s.name] // the script counts from MySQL's port
	cmd := exec.Command("../../scripts/servers", action, s.name)
	cmd.Env = append(os.Environ(),
		"GORMFLAKE_SERVERS_DIR="+s.dir, fmt.Sprint("GORMFLAKE_SERVERS_PORT=", first),
		"GORMFLAKE_SERVERS_TLS="+certificates)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
}
