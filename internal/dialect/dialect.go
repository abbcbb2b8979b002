// Package dialect tells the supported engines apart and knows their spelling.
// It imports no driver.
package dialect

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"
)

// Engine is a database product.
type Engine string

// The supported engines.
const (
	SQLite   Engine = "sqlite"
	MySQL    Engine = "mysql"
	MariaDB  Engine = "mariadb"
	Postgres Engine = "postgres"
)

// Querier is what *sql.DB, *sql.Conn, *sql.Tx and gorm.ConnPool share.
type Querier interface {
	BasicQuerier
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// Detect asks the database what it is, since wrapped drivers hide their type.
func Detect(ctx context.Context, db Querier) (Engine, error) {
	var version string
	if err := db.QueryRowContext(ctx, "SELECT version()").Scan(&version); err != nil {
		if ctx.Err() == nil && Is(err, MissingFunction) {
			return SQLite, nil
		}
		return "", fmt.Errorf("cannot query the database: %w", err)
	}
	switch {
	case strings.HasPrefix(version, "PostgreSQL"):
		return Postgres, nil
	case strings.Contains(version, "MariaDB"):
		return MariaDB, nil
	case version != "" && '0' <= version[0] && version[0] <= '9':
		return MySQL, nil
	}
	return "", fmt.Errorf("the database says it is %q; gormflake supports MySQL, MariaDB, PostgreSQL and SQLite",
		version)
}

// Server returns a text that is the same for all connections to one server, and differs on its replicas.
func (e Engine) Server(ctx context.Context, db Querier) (identity string, err error) {
	query := "SELECT CONCAT_WS(' ', @@hostname, @@port, @@server_id, @@datadir)"
	if e == Postgres {
		query = "SELECT extract(epoch FROM pg_postmaster_start_time())::text"
	}
	err = db.QueryRowContext(ctx, query).Scan(&identity)
	return identity, err
}

// MySQLFamily reports whether e is MySQL or MariaDB.
func (e Engine) MySQLFamily() bool { return e == MySQL || e == MariaDB }

// Quote joins names into one qualified identifier. Empty names are left out.
func (e Engine) Quote(names ...string) string {
	mark := `"`
	if e.MySQLFamily() {
		mark = "`"
	}
	quoted := make([]string, 0, len(names))
	for _, name := range names {
		if name != "" {
			quoted = append(quoted, mark+strings.ReplaceAll(name, mark, mark+mark)+mark)
		}
	}
	return strings.Join(quoted, ".")
}

// Bind rewrites ? placeholders for the engine. It reads no quotes, so query
// must not contain a name or text from outside.
func (e Engine) Bind(query string) string {
	if e != Postgres {
		return query
	}
	var b strings.Builder
	for i, part := range strings.Split(query, "?") {
		if i > 0 {
			b.WriteString("$" + strconv.Itoa(i))
		}
		b.WriteString(part)
	}
	return b.String()
}

// HasTable reports whether an unqualified name resolves to a table. MySQL and
// MariaDB hide tables on which the user has no privilege.
func (e Engine) HasTable(ctx context.Context, db BasicQuerier, name string) (bool, error) {
	return e.HasTableIn(ctx, db, "", name)
}

// HasTableIn is HasTable in the given schema, unless that is empty.
func (e Engine) HasTableIn(ctx context.Context, db BasicQuerier, schema, name string) (bool, error) {
	query := "SELECT COUNT(*) FROM information_schema.tables WHERE table_name = ? AND table_schema = DATABASE()"
	args := []any{name}
	switch {
	case e == SQLite:
		query = "SELECT COUNT(*) FROM " + e.Quote(schema, "sqlite_master") +
			" WHERE type = 'table' AND name = ? COLLATE NOCASE"
	case e == Postgres && schema == "":
		query = "SELECT COUNT(*) FROM pg_catalog.pg_class WHERE relname = $1 AND pg_catalog.pg_table_is_visible(oid)"
	case e == Postgres:
		query = "SELECT COUNT(*) FROM pg_catalog.pg_tables WHERE tablename = $1 AND schemaname = $2"
		args = append(args, schema)
	case schema != "":
		query, args = strings.Replace(query, "DATABASE()", "?", 1), append(args, schema)
	}
	var n int
	err := ScanRow(ctx, db, &n, query, args...)
	return n > 0, err
}
