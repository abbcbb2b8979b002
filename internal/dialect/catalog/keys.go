package catalog

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/sqlscan"
)

// Key is a unique index, described so that a query can find the row that
// another would collide with.
type Key struct {
	Name         string
	Parts        []Part
	Where        string // the condition of a partial index
	NullsCollide bool   // NULLS NOT DISTINCT; in any other index a row with a NULL collides with none
}

// Part is a column or an expression of an index.
type Part struct {
	Column        string // empty for an expression
	SQL           string // the indexed value of a stored row
	Before, After string // surround a new row's value, to compare it as the index does
}

// PlainKey returns a key on whole columns.
func PlainKey(engine dialect.Engine, columns ...string) (key Key) {
	for _, column := range columns {
		key.Parts = append(key.Parts, Part{Column: column, SQL: engine.Quote(column)})
	}
	return key
}

// UniqueKeys returns the unique indexes; on MySQL and MariaDB, in the order in
// which an upsert tries them. A SQLite rowid has no index.
func (t Table) UniqueKeys(ctx context.Context) ([]Key, error) {
	switch t.Engine {
	case dialect.SQLite:
		return t.sqliteKeys(ctx)
	case dialect.Postgres:
		return t.postgresKeys(ctx)
	case dialect.MySQL, dialect.MariaDB:
		return t.mysqlKeys(ctx)
	}
	return nil, nil
}

// addPart extends the last key, or starts the next.
func addPart(keys []Key, name, where string, part Part) []Key {
	if len(keys) == 0 || keys[len(keys)-1].Name != name {
		keys = append(keys, Key{Name: name, Where: where})
	}
	last := &keys[len(keys)-1]
	last.Parts = append(last.Parts, part)
	return keys
}

func (t Table) postgresKeys(ctx context.Context) (keys []Key, err error) {
	records, err := t.query(ctx, `SELECT c.relname AS name, a.attname AS field,
			pg_get_indexdef(i.indexrelid, n, false) AS part, pg_get_expr(i.indpred, i.indrelid) AS predicate,
			NULLIF(i.indcollation[n - 1], 0)::regcollation::text AS collation,
			format_type(a.atttypid, a.atttypmod) AS type, to_jsonb(i) ->> 'indnullsnotdistinct' AS nulls
		FROM pg_catalog.pg_index i JOIN pg_catalog.pg_class c ON c.oid = i.indexrelid
		CROSS JOIN generate_series(1, i.indnkeyatts) AS n
		LEFT JOIN pg_catalog.pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = i.indkey[n - 1]
		WHERE i.indrelid = to_regclass($1) AND i.indisunique ORDER BY i.indexrelid, n`, t.SQL)
	for _, r := range records {
		part := Part{Column: r["field"], SQL: "(" + r["part"] + ")"}
		if r["collation"] != "" {
			part.SQL += " COLLATE " + r["collation"]
		}
		if postgresRounded.MatchString(r["type"]) {
			part.Before, part.After = "CAST(", " AS "+r["type"]+")"
		}
		keys = addPart(keys, r["name"], r["predicate"], part)
		keys[len(keys)-1].NullsCollide = r["nulls"] == "true" // since PostgreSQL 15
	}
	return keys, err
}

// These match the types that round what they store.
var (
	mysqlRounded    = regexp.MustCompile(`^(date|datetime|timestamp|decimal)\b(\([\d,]+\))?`)
	postgresRounded = regexp.MustCompile(`^(timestamp|time|numeric)\(`)
)

func (t Table) mysqlKeys(ctx context.Context) ([]Key, error) {
	columns, err := t.Columns(ctx)
	if err != nil {
		return nil, err
	}
	records, err := t.query(ctx, "SHOW INDEX FROM "+t.SQL+" WHERE Non_unique = 0")
	var whole, cut []Key
	for _, r := range records {
		column := r["column_name"]
		part := Part{Column: column, SQL: t.Engine.Quote(column)}
		if column == "" {
			part.SQL = "(" + strings.ReplaceAll(r["expression"], `\'`, "'") + ")"
		} else if rounded := mysqlRounded.FindString(columns[strings.ToLower(column)].Type); rounded != "" {
			part.Before, part.After = "CAST(", " AS "+strings.Replace(rounded, "timestamp", "datetime", 1)+")"
		}
		whole = addPart(whole, r["key_name"], "", part)
		if length := r["sub_part"]; length != "" {
			part.Before, part.After = "LEFT(", ", "+length+")"
			part.SQL = part.Before + part.SQL + part.After
		}
		cut = addPart(cut, r["key_name"], "", part)
	}
	// Comparing prefixes cannot use the index, so it is the last resort.
	keys := whole
	for i, key := range cut {
		if !slices.Equal(key.Parts, whole[i].Parts) {
			keys = append(keys, key)
		}
	}
	return keys, err
}

func (t Table) sqliteKeys(ctx context.Context) (keys []Key, err error) {
	records, err := t.query(ctx, `SELECT i.name, x.name AS field, x.coll, m.sql
		FROM pragma_index_list(?) AS i JOIN pragma_index_xinfo(i.name) AS x
		LEFT JOIN sqlite_master AS m ON m.name = i.name AND m.type = 'index'
		WHERE i."unique" AND x."key" ORDER BY i.seq, x.seqno`, t.Name)
	position := map[string]int{}
	for _, r := range records {
		parts, where := splitIndex(r["sql"])
		part := Part{Column: r["field"], SQL: t.Engine.Quote(r["field"])}
		part.After = " COLLATE " + t.Engine.Quote(r["coll"])
		if part.Column == "" {
			part.SQL = "NULL" // a temporary index's text is elsewhere, and this matches nothing
			if i := position[r["name"]]; i < len(parts) {
				part.SQL = "(" + parts[i] + ")"
			}
		}
		position[r["name"]]++
		keys = addPart(keys, r["name"], where, part)
	}
	return keys, err
}

// splitIndex takes apart a CREATE INDEX statement, which is the only record
// that SQLite keeps of an index's expressions and condition.
func splitIndex(statement string) (parts []string, where string) {
	text, afterParts := "", false
	for _, t := range sqlscan.SQLite.Scan(statement) {
		switch {
		case t.Kind == sqlscan.Comment:
			text += " "
		case afterParts:
			text += t.Text
		case t.Depth == 0 && t.Is("("):
			text = ""
		case t.Depth == 1 && t.Is(","), t.Depth == 0 && t.Is(")"):
			parts = append(parts, trim(text, sortOrder))
			text, afterParts = "", t.Is(")")
		default:
			text += t.Text
		}
	}
	if !afterParts {
		return nil, ""
	}
	return parts, trim(text, whereWord)
}

var sortOrder, whereWord = regexp.MustCompile(`(?i)\b(ASC|DESC)$`), regexp.MustCompile(`(?i)^WHERE\b`)

func trim(text string, keyword *regexp.Regexp) string {
	return strings.TrimSpace(keyword.ReplaceAllString(strings.TrimSpace(text), ""))
}
