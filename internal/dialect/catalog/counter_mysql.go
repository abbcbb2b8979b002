package catalog

import (
	"cmp"
	"context"
	"database/sql"
	"regexp"
	"strconv"
	"strings"
)

// The table's options follow its columns, on a line that starts with a bracket.
var mysqlOptions = regexp.MustCompile(`(?m)^\) ENGINE=\w+(?: AUTO_INCREMENT=(\d+))?`)

// mysqlCounter reads SHOW CREATE TABLE, which is always up to date. But sql_mode can make that leave the
// options out, as ANSI and ORACLE do, or spell them otherwise, and then it asks information_schema.
func (t Table) mysqlCounter(ctx context.Context) (int64, error) {
	records, err := t.query(ctx, "SHOW CREATE TABLE "+t.SQL)
	if len(records) == 0 {
		return 1, err
	}
	var text string
	if found := mysqlOptions.FindStringSubmatch(records[0]["create table"]); found != nil {
		text = found[1]
	} else {
		text, err = t.listedCounter(ctx)
	}
	next, _ := strconv.ParseInt(cmp.Or(text, "1"), 10, 64) // an unsigned counter is clamped
	return next, err
}

// listedCounter reads information_schema. MySQL's may be a day old, unless the session asks otherwise.
// So it changes that setting for one query; if it cannot be set back, it only makes such queries slower.
func (t Table) listedCounter(ctx context.Context) (next string, err error) {
	pool, _ := t.DB.(*sql.DB)
	if wrapper, ok := t.DB.(interface{ GetDBConn() (*sql.DB, error) }); ok {
		if _, inTransaction := t.DB.(interface{ Commit() error }); !inTransaction {
			pool, _ = wrapper.GetDBConn() // without one, the wrapper has to do
		}
	}
	if pool != nil {
		conn, err := pool.Conn(ctx)
		if err != nil {
			return "", err
		}
		defer conn.Close()
		t.DB = conn
	}
	const expiry = "information_schema_stats_expiry"
	settings, err := t.query(ctx, "SHOW SESSION VARIABLES LIKE '"+expiry+"'")
	if err != nil {
		return "", err
	}
	if len(settings) > 0 {
		set := func(ctx context.Context, seconds string) error {
			_, err := t.DB.ExecContext(ctx, "SET SESSION "+expiry+" = "+seconds)
			return err
		}
		if err := set(ctx, "0"); err != nil {
			return "", err
		}
		defer func() { err = cmp.Or(err, set(context.WithoutCancel(ctx), settings[0]["value"])) }()
	}
	query, args := "SELECT auto_increment FROM information_schema.tables WHERE table_name = ? AND table_schema = "+
		"DATABASE()", []any{t.Name}
	if schema, name, qualified := strings.Cut(t.Name, "."); qualified {
		query, args = strings.Replace(query, "DATABASE()", "?", 1), []any{name, schema}
	}
	records, err := t.query(ctx, query, args...)
	if len(records) == 0 {
		return "", err
	}
	return records[0]["auto_increment"], err
}
