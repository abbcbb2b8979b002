// Package catalog asks each engine, in its own SQL, about a table that the plugin writes to.
// It runs in the caller's transaction, so a question changes nothing. On PostgreSQL, where a
// failure would abort that transaction, a missing table or privilege is never an error.
package catalog

import (
	"context"
	"database/sql"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
)

// Table is a table on a connection.
type Table struct {
	DB     dialect.BasicQuerier
	Engine dialect.Engine
	// Name is TABLE or SCHEMA.TABLE without quotes, and SQL the same for a query.
	Name, SQL string
}

// Column describes a column.
type Column struct {
	Name            string
	Type            string // in lower case, such as "bigint(20) unsigned"
	Primary         bool   // it is part of the primary key
	AutoIncrement   bool   // set on MySQL and MariaDB only
	HasCounter      bool   // as a key, it is filled by the database
	GeneratedAlways bool   // it is a PostgreSQL identity that takes no value
	Unreadable      bool   // the user is known to lack the right to read it
}

// Locate returns the table's schema and its bare name. The schema is empty for a missing
// table on PostgreSQL, and elsewhere for a name that leaves it to the connection.
func (t Table) Locate(ctx context.Context) (schema, name string, err error) {
	schema, name, qualified := strings.Cut(t.Name, ".")
	if !qualified {
		schema, name = "", t.Name
	}
	if t.Engine != dialect.Postgres {
		return schema, name, nil
	}
	records, err := t.query(ctx, `SELECT nspname, relname FROM pg_catalog.pg_class c
		JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace WHERE c.oid = to_regclass($1)`, t.SQL)
	if len(records) == 0 {
		return "", name, err
	}
	return records[0]["nspname"], records[0]["relname"], nil
}

// Place returns a text that differs between connections on which a name can lead to different tables.
func (t Table) Place(ctx context.Context) (place string, err error) {
	switch {
	case t.Engine == dialect.Postgres:
		err = dialect.ScanRow(ctx, t.DB, &place, "SELECT current_schemas(false)::text")
	case t.Engine.MySQLFamily():
		err = dialect.ScanRow(ctx, t.DB, &place, "SELECT COALESCE(DATABASE(), '')")
	}
	return place, err
}

// BypassedSchema returns PostgreSQL's default schema, if the user may use it and the search_path leaves it out.
func (t Table) BypassedSchema(ctx context.Context) (schema string, err error) {
	if t.Engine == dialect.Postgres {
		err = dialect.ScanRow(ctx, t.DB, &schema, `SELECT COALESCE(min(nspname::text), '') FROM pg_catalog.pg_namespace
			WHERE nspname = 'public' AND nspname <> ALL (current_schemas(false))
				AND has_schema_privilege(oid, 'USAGE')`)
	}
	return schema, err
}

// LockForWriting takes SQLite's write lock, with a statement that changes no row, because a
// transaction that reads first cannot wait for another writer. column is one of the table's,
// or empty if none is known. The other engines need no such lock.
func (t Table) LockForWriting(ctx context.Context, column string) error {
	if !t.Engine.SingleWriter() {
		return nil
	}
	statement := "DELETE FROM " + t.SQL + " WHERE 0"
	if column != "" {
		statement = "INSERT INTO " + t.SQL + " (" + t.Engine.Quote(column) + ") SELECT NULL WHERE 0"
	}
	_, err := t.DB.ExecContext(ctx, statement)
	return err
}

// Columns returns the columns by their lower-case names. A missing table has
// none, or on MySQL and MariaDB is an error.
func (t Table) Columns(ctx context.Context) (map[string]Column, error) {
	query, args := "SHOW COLUMNS FROM "+t.SQL, []any(nil)
	switch t.Engine {
	case dialect.SQLite:
		query = "SELECT name AS field, type, CASE WHEN pk THEN 'PRI' END AS key FROM pragma_table_info(?)"
		args = []any{t.Name}
	case dialect.Postgres:
		query, args = `SELECT attname AS field, format_type(atttypid, atttypmod) AS type, attidentity::text AS identity,
			NOT has_column_privilege(attrelid, attnum, 'SELECT') AS unreadable,
			atthasdef OR attidentity <> '' AS filled,
			(SELECT 'PRI' FROM pg_catalog.pg_constraint
				WHERE conrelid = attrelid AND contype = 'p' AND attnum = ANY (conkey)) AS key
		FROM pg_catalog.pg_attribute WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped`, []any{t.SQL}
	}
	records, err := t.query(ctx, query, args...)
	columns := make(map[string]Column, len(records))
	for _, r := range records {
		autoIncrement := strings.Contains(r["extra"], "auto_increment")
		rowID := t.Engine == dialect.SQLite && strings.EqualFold(r["type"], "integer")
		columns[strings.ToLower(r["field"])] = Column{
			Name:            r["field"],
			Primary:         r["key"] == "PRI",
			Type:            strings.ToLower(r["type"]),
			AutoIncrement:   autoIncrement,
			HasCounter:      autoIncrement || rowID || r["filled"] == "true",
			GeneratedAlways: r["identity"] == "a",
			Unreadable:      r["unreadable"] == "true",
		}
	}
	return columns, err
}

var (
	narrowType = regexp.MustCompile(`^((tiny|small|medium)?int(eger)?|float|double|real)\b`)
	sizedType  = regexp.MustCompile(`^(?:decimal|numeric|(?:var)?char|character(?: varying)?)\((\d+)(?:,(\d+))?\)`)
	sqliteReal = regexp.MustCompile(`real|float|double`)
)

// Narrow reports whether the column would refuse, clamp or round a 63-bit integer.
func (c Column) Narrow(engine dialect.Engine) bool {
	if engine == dialect.SQLite {
		return !strings.Contains(c.Type, "int") && sqliteReal.MatchString(c.Type)
	}
	if size := sizedType.FindStringSubmatch(c.Type); size != nil {
		digits, _ := strconv.Atoi(size[1])
		scale, _ := strconv.Atoi(size[2])
		return digits-scale < len("9223372036854775807")
	}
	return narrowType.MatchString(c.Type)
}

// Extreme returns a column's MIN or MAX, up to a limit. It is 0 without rows.
func (t Table) Extreme(ctx context.Context, function, column string, limit int64) (int64, error) {
	column = t.Engine.Quote(column)
	var extreme sql.NullInt64
	err := dialect.ScanRow(ctx, t.DB, &extreme, "SELECT "+function+"("+column+") FROM "+t.SQL+
		" WHERE "+column+" <= "+strconv.FormatInt(limit, 10))
	return extreme.Int64, err
}

// Counter returns the next auto-increment key on MySQL, MariaDB or SQLite, or 0
// if the table has no counter. key is its key column.
func (t Table) Counter(ctx context.Context, key Column) (int64, error) {
	if t.Engine == dialect.SQLite {
		return t.sqliteCounter(ctx)
	}
	if !key.AutoIncrement {
		return 0, nil
	}
	return t.mysqlCounter(ctx)
}

func (t Table) sqliteCounter(ctx context.Context) (int64, error) {
	declared, err := t.query(ctx, `SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ? COLLATE NOCASE
		AND sql LIKE '%AUTOINCREMENT%' AND EXISTS (SELECT 1 FROM sqlite_master WHERE name = 'sqlite_sequence')`, t.Name)
	if len(declared) == 0 {
		return 0, err
	}
	var last sql.NullInt64
	const query = "SELECT MAX(seq) FROM sqlite_sequence WHERE name = ? COLLATE NOCASE"
	err = dialect.ScanRow(ctx, t.DB, &last, query, t.Name)
	return min(last.Int64, math.MaxInt64-1) + 1, err
}

// query returns rows as text by lower-case column name, since the columns of
// SHOW differ between releases. NULL is empty.
func (t Table) query(ctx context.Context, query string, args ...any) ([]map[string]string, error) {
	rows, err := t.DB.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	names, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	values, targets := make([]sql.NullString, len(names)), make([]any, len(names))
	for i := range values {
		targets[i] = &values[i]
	}
	var records []map[string]string
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return nil, err
		}
		record := make(map[string]string, len(names))
		for i, name := range names {
			record[strings.ToLower(name)] = values[i].String
		}
		records = append(records, record)
	}
	return records, rows.Err()
}
