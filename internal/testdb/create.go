package testdb

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/dsn"
)

// Create is [On] for a program that is not a test. For SQLite, server is an
// empty folder, which the caller removes.
func Create(engine dialect.Engine, server string) (db *DB, drop func() error, err error) {
	remove := func() error { return nil }
	if setups[engine].inFile {
		path := filepath.Join(server, "test.db")
		db = &DB{
			Engine: engine, Name: path, URL: "sqlite:" + path,
			Driver: "sqlite3", Source: path + "?_foreign_keys=1&_busy_timeout=20000&_synchronous=OFF",
		}
	} else if db, remove, err = createOnServer(engine, server); err != nil {
		return nil, nil, err
	}
	pool, err := sql.Open(db.Driver, db.Source)
	if err == nil {
		err = pool.Ping() // creates a SQLite file
	}
	if err != nil {
		return nil, nil, errors.Join(err, remove())
	}
	db.DB = pool
	return db, func() error { _ = pool.Close(); return remove() }, nil
}

func createOnServer(engine dialect.Engine, server string) (db *DB, remove func() error, err error) {
	db = &DB{Engine: engine, Name: "gormflake_test_" + strings.ToLower(rand.Text()[:12])}
	db.URL = withDatabase(server, db.Name)
	target, err := dsn.Parse(db.URL)
	if err != nil {
		return nil, nil, err
	}
	admin, setup := server, setups[engine]
	if setup.adminDatabase != "" {
		admin = withDatabase(server, setup.adminDatabase)
	}
	separator := "?"
	if strings.Contains(target.Source[strings.LastIndex(target.Source, db.Name):], "?") {
		separator = "&"
	}
	db.Driver, db.Source = target.Driver, target.Source+separator+setup.driverOption
	remove = func() error { return execute(admin, "DROP DATABASE IF EXISTS "+db.Name+setup.dropOption) }
	return db, remove, execute(admin, "CREATE DATABASE "+db.Name)
}

func execute(server, statement string) error {
	target, err := dsn.Parse(server)
	if err != nil {
		return err
	}
	pool, err := target.Open(context.Background())
	if err != nil {
		return err
	}
	defer pool.Close()
	for { // MySQL 8.0 can end a DROP DATABASE as a deadlock
		if _, err = pool.Exec(statement); !dialect.Is(err, dialect.Deadlock) {
			return err
		}
	}
}

// withDatabase puts a name into a URL or a MySQL driver DSN.
func withDatabase(server, name string) string {
	if strings.Contains(server, "dbname=") || strings.HasPrefix(server, "host=") {
		u := url.URL{Scheme: "postgres", Path: "/" + name}
		options := url.Values{}
		for field := range strings.FieldsSeq(server) {
			if key, value, _ := strings.Cut(field, "="); key != "dbname" {
				options.Set(key, value)
			}
		}
		u.RawQuery = options.Encode()
		return u.String()
	}
	address, options, _ := strings.Cut(server, "?")
	if slash := strings.LastIndex(address, "/"); slash > strings.Index(address, "://")+2 {
		address = address[:slash]
	}
	return strings.TrimSuffix(address+"/"+name+"?"+options, "?")
}
