package dsn_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dsn"
)

// These tests only parse: nothing connects to the hosts that they name.
var servers = []struct{ text, name, user, password string }{
	{"mysql://app:s3cret@db/shop", "mysql://db:3306/shop", "app", "s3cret"},
	{" 'MySQL://app:s3cret@db:3307/shop?ssl-mode=REQUIRED'\r\n", "mysql://db:3307/shop", "app", "s3cret"},
	{"mysql://app:s3cret%40%2F@[::1]/shop", "mysql://[::1]:3306/shop", "app", "s3cret@/"},
	{"mysql://app:s3cret@#/?:%z@db/shop", "mysql://db:3306/shop", "app", "s3cret@#/?:%z"},
	{"mysql+pymysql://app:s3cret@db/shop?charset=utf8mb4", "mysql://db:3306/shop", "app", "s3cret"},
	{"mariadb://app@db/%E8%AE%A2%E5%8D%95", "mysql://db:3306/订单", "app", ""},
	{"mysql://app:s3cret@tcp(db:3306)/shop", "mysql://db:3306/shop", "app", "s3cret"},
	{"app:s3cret@/x@tcp(db)/shop?parseTime=True&loc=Local", "mysql://db:3306/shop", "app", "s3cret@/x"},
	{"app:s3cret@unix(/run/db.sock)/shop", "mysql:///run/db.sock/shop", "app", "s3cret"},
	{"jdbc:mysql://db:3306/shop?useSSL=false&serverTimezone=Asia/Shanghai&user=app&password=s3cret@+", "mysql://db:3306/shop", "app", "s3cret@+"},
	{"postgres://app:s3cret@db/shop?sslmode=disable", "postgres://db:5432/shop", "app", "s3cret"},
	{"postgres://app:s3cret@db/shop?application_name=a@b", "postgres://db:5432/shop", "app", "s3cret"},
	{"postgresql://app:s3cret @#/@db:6432/shop", "postgres://db:6432/shop", "app", "s3cret @#/"},
	{"jdbc:postgresql://db/shop?user=app&password=s3cret&currentSchema=sales&reWriteBatchedInserts=true", "postgres://db:5432/shop?search_path=sales", "app", "s3cret"},
	{"mysql://app:s3cret@db/shop?serverVersion=8.0.32&charset=utf8mb4", "mysql://db:3306/shop", "app", "s3cret"},
	{"mysql2://app:s3cret@db/shop?reconnect=true&encoding=utf8mb4&pool=5&timeout=5000&strict=true", "mysql://db:3306/shop", "app", "s3cret"},
	{"mysql://app:s3cret@db/shop?connection_limit=5&sslaccept=accept_invalid_certs&pool_timeout=2", "mysql://db:3306/shop", "app", "s3cret"},
	{"mysql+pymysql://app:s3cret@/shop?unix_socket=/run/db.sock", "mysql:///run/db.sock/shop", "app", "s3cret"},
	{"mysql://app:s3cret@localhost/shop?socket=(/run/db.sock)", "mysql:///run/db.sock/shop", "app", "s3cret"},
	{"mysql://app:s3cret@%2Frun%2Fdb.sock/shop", "mysql:///run/db.sock/shop", "app", "s3cret"},
	{"pdo-mysql://app:s3cret,1;2@db/shop", "mysql://db:3306/shop", "app", "s3cret,1;2"},
	{"mysql://app:s3cret@tcp(db)/shop?parseTime=true", "mysql://db:3306/shop", "app", "s3cret"},
	{"app:s3cret@tcp(db)/shop?loc=Asia/Shanghai&strict=true", "mysql://db:3306/shop", "app", "s3cret"},
	{"jdbc:mysql://db/shop?user=app&amp;password=s3cret&amp;sslMode=REQUIRED", "mysql://db:3306/shop", "app", "s3cret"},
	{"postgres://app:s3cret@%2Frun%2Fpg:1a:6432/shop", "postgres://[/run/pg:1a]:6432/shop", "app", "s3cret"},
	{"postgres://app:s3cret@db:6432,other/shop", "postgres://db:6432/shop", "app", "s3cret"},
	{"postgres://app:s3cret@db/shop?pgbouncer=true&connection_limit=1&pool_max_conns=9&ssl=false", "postgres://db:5432/shop", "app", "s3cret"},
	{"postgis://app:s3cret@db/shop?serverVersion=16&charset=utf8&keepalives=1&gssencmode=disable", "postgres://db:5432/shop", "app", "s3cret"},
	{`application_name='a b' host = db user=app password=s3cret\ \'&= dbname=shop keepalives_idle=9`, "postgres://db:5432/shop", "app", "s3cret '&="},
	{"host=db user=app password='s3cret x' dbname=shop TimeZone=Asia/Shanghai", "postgres://db:5432/shop", "app", "s3cret x"},
}

func TestServerForms(t *testing.T) {
	for _, c := range servers {
		target, err := dsn.Parse(c.text)
		require.NoError(t, err, c.text)
		assert.Equal(t, c.name, target.Name)
		if target.Driver == "mysql" {
			config, err := mysql.ParseDSN(target.Source)
			require.NoError(t, err)
			assert.Equal(t, []string{c.user, c.password}, []string{config.User, config.Passwd})
			assert.Empty(t, config.Params, "the server would be sent these")
			assert.Equal(t, strings.Contains(c.text, "REQUIRED"), config.TLS != nil)
		} else {
			config, err := pgx.ParseConfig(target.Source)
			require.NoError(t, err)
			assert.Equal(t, []string{c.user, c.password}, []string{config.User, config.Password})
			for name := range config.RuntimeParams {
				assert.Contains(t, []string{"application_name", "search_path", "TimeZone"}, name, "the server would be sent it")
			}
		}
	}
}

func TestPastedDSNsMeanTheSame(t *testing.T) {
	for _, text := range []string{
		"mysql://app:s3cret@db/shop?ssl-mode=REQUIRED", "app:s3cret@tcp(db)/shop?tls=true",
		"jdbc:postgresql://db/shop?user=app&ssl=true", "host=db user=app dbname=shop sslmode=require",
	} {
		want, err := dsn.Parse(text)
		require.NoError(t, err)
		forms := []string{"\ufeff%s\r\n", "\u00a0%s\u200b", "“%s”", "`%s`", `" %s "`, "\t'%s'\n"}
		if !strings.HasPrefix(text, "host=") {
			forms = append(forms, `export DATABASE_URL="%s"`, "spring.datasource.url = %s")
		}
		for _, form := range forms {
			got, err := dsn.Parse(fmt.Sprintf(form, text))
			require.NoError(t, err, form)
			assert.Equal(t, want.Source, got.Source, form)
		}
	}
}

func TestSQLiteForms(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	t.Chdir(dir)
	path := filepath.Join(dir, "my shop#1.db")
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	for _, text := range []string{
		path, "my shop#1.db", "./my shop#1.db?_fk=1", "sqlite:" + path, "sqlite://" + path, "sqlite3:my shop#1.db", "jdbc:sqlite:" + path, "file:my%20shop%231.db?cache=shared",
	} {
		target, err := dsn.Parse(text)
		require.NoError(t, err, text)
		assert.Equal(t, "sqlite:"+path, target.Name)
		db, err := target.Open(t.Context())
		require.NoError(t, err)
		require.NoError(t, db.Close())
	}

	require.NoError(t, os.WriteFile("notes.txt", []byte(strings.Repeat("text ", 100)), 0o600))
	for text, message := range map[string]string{"missing.db": "missing.db does not exist", "notes.txt": "not a database"} {
		target, err := dsn.Parse(text)
		require.NoError(t, err)
		_, err = target.Open(t.Context())
		require.ErrorContains(t, err, message)
	}
	assert.NoFileExists(t, "missing.db")
}

var refusals = map[string]string{
	"":                             "empty",
	":memory:":                     "in-memory",
	"app:s3cret@db:3306/shop":      "not in a known form",
	"Server=db;Uid=app;Pwd=s3cret": "not in a known form",
	"mysql:/app:s3cret":            "not in a known form",
	"oracle://app:s3cret@db/shop":  "not a supported database",
	"mysql://app:s3cret@db":        "names no database",
	"mysql://app@db/shop?password=x@s3cret/y":                       "two ways",
	"mysql://app:123/s3cret?a=b@db/shop":                            "two ways",
	"mysql://app:s3cret/shop":                                       "not host:port",
	"mysql://app:s3cret@db:port/shop":                               "not host:port",
	"mysql://app:s3cret@a,b/shop":                                   "only the primary",
	"jdbc:mysql://db/shop;password=s3cret":                          "not host:port",
	"app:s3cret@tcp(db)shop":                                        "is not user:password@tcp",
	"app:s3cret@tcp(db)/shop?timeout=x":                             "option's value",
	"mysql://app:s3cret@db/shop?sslmode=maybe":                      "is not DISABLED",
	"postgres://app:s3cret@db/shop?sslmode=x":                       "is not DISABLED",
	"postgres://app:s3cret@db/shop?port=x":                          "DSN is invalid",
	"postgres://app:1/s3cret?a=b@db":                                "two ways",
	"mysql://db/shop?ssl-mode%3DREQUIRED":                           "run into each other",
	"host=db search_path= password=s3cret":                          "run into each other",
	"jdbc:mysql://db/shop?useUnicode=true;requireSSL=true":          "run into each other",
	"jdbc:mysql://db/shop?requireSSL=s3cret":                        "option requireSSL cannot",
	"jdbc:mysql://db/shop?trustCertificateKeyStoreUrl=file:ca.jks":  "option trustCertificateKeyStoreUrl cannot",
	"jdbc:mysql://db/shop?clientCertificateKeyStorePassword=s3cret": "option clientCertificateKeyStorePassword cannot",
	"jdbc:mariadb://db/shop?trustStore=ca.jks":                      "option trustStore cannot",
	"jdbc:postgresql://db/shop?sslfactory=com.example.Pinned":       "option sslfactory cannot",
	"jdbc:postgresql://db/shop?socketFactory=com.example.Tunnel":    "option socketFactory cannot",
	"mysql://app:s3cret@db/shop?sslidentity=client.p12":             "option sslidentity cannot",
	"mysql://app:s3cret@db/shop?ssl-crl=crl.pem":                    "option ssl-crl cannot",
	"mysql://app:s3cret@db/shop?ssl-ca=/missing/s3cret":             "that the DSN's ssl-ca names: no such file",
	"mysql://app:s3cret@db/shop?read_default_file=my.cnf":           "option read_default_file cannot",
	"app:s3cret@tcp(db)/shop?tls=custom":                            "option tls cannot",
	"host=db password=s3cret sslrootcert=/missing":                  "that the DSN's sslrootcert names: no such file",
	"host=db password=s3cret gssencmode=require":                    "option gssencmode cannot",
	"host=db password=s3cret sslcrl=crl.pem":                        "option sslcrl cannot",
	"host=db user= password=s3cret dbname=shop":                     "leave no value empty",
	"host=db password='s3cret":                                      "DSN is invalid",
	strings.Repeat("x", 9000):                                       "longer than",
}

func TestRefusalsShowNoPassword(t *testing.T) {
	for text, message := range refusals {
		_, err := dsn.Parse(text)
		require.ErrorContains(t, err, message, text)
		assert.NotContains(t, err.Error(), "s3cret")
	}
}

func TestRedact(t *testing.T) {
	for _, c := range servers {
		assert.NotContains(t, dsn.Redact(fmt.Sprintf("unknown command %q, or %[1]s", c.text), "--dns="+c.text), "s3cret")
		assert.NotContains(t, dsn.Mask(c.text), "s3cret")
	}
	assert.Equal(t, `"app:***@db"`, dsn.Redact(`"app:s\"x@db"`, `app:s"x@db`))
	const plain = "Access denied for user 'root'@'localhost' (using password: YES)"
	assert.Equal(t, plain, dsn.Redact(plain, "mysql://root:root@db/shop"))
}

func FuzzParse(f *testing.F) {
	for _, c := range servers {
		f.Add(c.text)
	}
	for text := range refusals {
		f.Add(text)
	}
	f.Add("useSSL=false&tls=preferred&allowFallbackToPlaintext=true&sslaccept=accept_invalid_certs")
	f.Fuzz(func(t *testing.T, text string) {
		if target, err := dsn.Parse(text); err == nil {
			require.NotEmpty(t, target.Source)
		}
		// Whatever the password, neither of its ends is in the name, the error or the masked text.
		password := "hunter1" + text + "hunter2"
		for _, form := range []string{
			"mysql://app:%@db/shop", "postgres://app:%@db/shop", "app:%@tcp(db)/shop",
			"jdbc:mysql://db/shop?password=%", "host=db password=%",
		} {
			whole := strings.Replace(form, "%", password, 1)
			require.NotContains(t, dsn.Mask(whole), "hunter")
			if strings.HasSuffix(form, "%") { // here the text could go on to name another host or database
				continue
			}
			target, err := dsn.Parse(whole)
			if err != nil {
				require.NotRegexp(t, "hunter[12]", err.Error())
			} else {
				require.NotRegexp(t, "hunter[12]", target.Name)
			}
		}
		// No other option takes away the protection that one asks for.
		if target, err := dsn.Parse("mysql://db/shop?ssl-mode=VERIFY_IDENTITY&" + text); err == nil && !strings.Contains(text, "@") {
			require.Contains(t, target.Source, "tls=true")
			require.NotContains(t, target.Source, "allowFallbackToPlaintext=true")
		}
	})
}
