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
			assert.NotContains(t, config.RuntimeParams, "reWriteBatchedInserts")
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
	"mysql://app@db/shop?password=x@s3cret/y":   "two ways",
	"mysql://app:123/s3cret?a=b@db/shop":        "two ways",
	"mysql://app:s3cret/shop":                   "not host:port",
	"mysql://app:s3cret@db:port/shop":           "not host:port",
	"mysql://app:s3cret@a,b/shop":               "only the primary",
	"jdbc:mysql://db/shop;password=s3cret":      "not host:port",
	"app:s3cret@tcp(db)shop":                    "is not user:password@tcp",
	"app:s3cret@tcp(db)/shop?timeout=x":         "option's value",
	"mysql://app:s3cret@db/shop?sslmode=maybe":  "is not DISABLED",
	"postgres://app:s3cret@db/shop?sslmode=x":   "DSN is invalid",
	"host=db user= password=s3cret dbname=shop": "leave no value empty",
	"host=db password='s3cret":                  "DSN is invalid",
	strings.Repeat("x", 9000):                   "longer than",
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
	f.Fuzz(func(t *testing.T, text string) {
		if target, err := dsn.Parse(text); err == nil {
			require.NotEmpty(t, target.Source)
		}
		// Whatever the password, it stays out of the name and the error.
		for _, form := range []string{"mysql://app:%@db/shop", "postgres://app:%@db/shop", "app:%@tcp(db)/shop"} {
			target, err := dsn.Parse(strings.Replace(form, "%", "x"+text+"hunter2", 1))
			if err != nil {
				require.NotContains(t, err.Error(), "hunter2")
			} else {
				require.NotContains(t, target.Name, "hunter2")
			}
		}
	})
}
