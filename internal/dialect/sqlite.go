package dialect

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"net/url"
	"path/filepath"
)

// SQLiteFileQuery selects the path of the main database, which is empty if that is in memory.
const SQLiteFileQuery = "SELECT file FROM pragma_database_list WHERE name = 'main'"

// SQLiteSideFile returns the path of the file that holds the leases of the database at path.
func SQLiteSideFile(path string) string { return path + "-gormflake" }

// SQLiteURI names a file so that no character of its path reads as an option.
func SQLiteURI(path string) string {
	return "file:" + (&url.URL{Path: filepath.ToSlash(path)}).EscapedPath()
}

// OpenBeside opens another SQLite database through db's driver, whichever that
// is. It has one connection, so that a PRAGMA holds for later statements.
func OpenBeside(db *sql.DB, uri string) *sql.DB {
	other := sql.OpenDB(connector{db.Driver(), uri})
	other.SetMaxOpenConns(1)
	return other
}

type connector struct {
	driver driver.Driver
	name   string
}

func (c connector) Connect(context.Context) (driver.Conn, error) { return c.driver.Open(c.name) }
func (c connector) Driver() driver.Driver                        { return c.driver }
