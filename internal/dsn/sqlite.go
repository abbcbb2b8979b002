package dsn

import (
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
)

// ErrNoSQLite is why a program that was built without cgo cannot open an SQLite file.
var ErrNoSQLite = errors.New("this gormflake was built without cgo, which SQLite's driver needs; " +
	"for SQLite, install Go and a C compiler, and build it with cgo:\n" +
	"  CGO_ENABLED=1 go install github.com/gormflake/gormflake/cmd/gormflake@latest")

// parseSQLite drops the options: they belong to the application's driver, and
// some, such as the journal mode, would change the file.
func parseSQLite(path string, uri bool) (*Target, error) {
	var options string
	given := "sqlite:" + path
	if _, err := os.Stat(path); err != nil || uri {
		path, options, _ = strings.Cut(path, "?")
	}
	if uri {
		path = unescape(path)
	}
	if path == "" || path == ":memory:" || strings.Contains(options, "mode=memory") {
		return nil, errors.New("an in-memory SQLite database cannot be reached from another process: " +
			"give the path of a file")
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	t := &Target{Engine: dialect.SQLite, Name: "sqlite:" + path, Driver: "sqlite3"}
	t.Source = dialect.SQLiteURI(path) + "?mode=rw"
	t.probe = "SELECT COUNT(*) FROM sqlite_master" // reads the file's header
	t.failure = "cannot open %s: %s; check the path and its permissions"
	shown := path
	if masked := Mask(given); masked != given { // a file that is missing may be a mistyped DSN
		shown = masked
	}
	t.open = func() (*sql.DB, error) {
		_, err := os.Stat(path)
		missing := errors.Is(err, fs.ErrNotExist) || err != nil && shown != path
		switch {
		case missing && !hasSQLite:
			return nil, fmt.Errorf("the SQLite file %s does not exist: for a server %s\nBesides, %w",
				shown, forms, ErrNoSQLite)
		case missing:
			return nil, fmt.Errorf("the SQLite file %s does not exist: check the path, or for a server %s",
				shown, forms)
		case !hasSQLite:
			return nil, fmt.Errorf("cannot open %s: %w", t.Name, ErrNoSQLite)
		}
		return sql.Open(t.Driver, t.Source)
	}
	return t, nil
}
