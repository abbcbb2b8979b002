package mysql

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// scope is some columns of a shadowed table. A log entry gives values for a scope,
// and says that the rows which have them, in the table or its shadow, may differ.
type scope struct {
	// Table is an index into layout.Tables.
	Table   int         `json:"table"`
	Columns []keyColumn `json:"columns"`
}

// keyColumn is a column whose values can make the trip through an entry and back into SQL.
type keyColumn struct {
	Name string `json:"name"`
	// Form is formNumber, formPlain or a character set.
	Form string `json:"form"`
}

const formNumber, formPlain = "number", "plain"

var keyForms = map[string]string{
	"tinyint": formNumber, "smallint": formNumber, "mediumint": formNumber, "int": formNumber, "bigint": formNumber, "decimal": formNumber, "year": formNumber,
	"date": formPlain, "datetime": formPlain, "time": formPlain, "uuid": formPlain, "inet4": formPlain, "inet6": formPlain,
	"binary": "binary", "varbinary": "binary",
}

// keyType is a column's type, and its keyColumn.Form if it has one.
type keyType struct{ name, form string }

type keyTypes map[[2]string]keyType

func (e *Engine) keyTypes(ctx context.Context, tables []schema.Name) (keyTypes, error) {
	types := keyTypes{}
	var table, column, base, charset string
	err := engine.Query(ctx, e.conn, `SELECT table_name, column_name, data_type, COALESCE(character_set_name, '') FROM information_schema.columns
		WHERE table_schema = DATABASE() AND table_name IN (`+joined(tables, ", ", func(n schema.Name) string { return literal(n.Table) })+")",
		[]any{&table, &column, &base, &charset}, func() {
			if base != "char" && base != "varchar" {
				charset = ""
			}
			types[[2]string{table, column}] = keyType{base, cmp.Or(keyForms[base], charset)}
		})
	return types, err
}

// addScope returns the index of a scope, which it adds if it is new.
func (l *layout) addScope(types keyTypes, table int, columns []string) (int, error) {
	s := scope{Table: table}
	for _, column := range columns {
		t := types[[2]string{l.Tables[table].Name, column}]
		if t.form == "" {
			return 0, unsupported("%s.%s is part of a key, and its type is %s", l.Tables[table].Name, column, t.name)
		}
		s.Columns = append(s.Columns, keyColumn{column, t.form})
	}
	if i := slices.IndexFunc(l.Scopes, func(o scope) bool { return o.Table == table && slices.Equal(o.Columns, s.Columns) }); i >= 0 {
		return i, nil
	}
	l.Scopes = append(l.Scopes, s)
	return len(l.Scopes) - 1, nil
}

func (s scope) names() []string { return mapped(s.Columns, func(c keyColumn) string { return c.Name }) }

// entryOf returns the SQL that spells a row's columns as an entry: the hex of each
// one's text, between commas. It is NULL if any is. row is empty or ends in a dot.
func entryOf(row string, columns []string) string {
	return "CONCAT(" + joined(columns, ", ',', ", func(c string) string { return "HEX(CONCAT(" + row + quote(c) + "))" }) + ")"
}

// key is an entry's values as SQL literals. A nil key is no bound of a range.
type key []string

var (
	numberText = regexp.MustCompile(`^-?\d+(\.\d+)?$`)
	plainText  = regexp.MustCompile(`^[-\da-f:. ]+$`)
)

// parse lets nothing through but literals, whatever is in the log.
func (s scope) parse(entry string) (key, error) {
	k := key(splitCommas(entry))
	for i := range k {
		text, err := hex.DecodeString(k[i])
		switch {
		case err != nil || len(k) != len(s.Columns):
		case s.Columns[i].Form == formNumber && numberText.Match(text):
			k[i] = string(text)
			continue
		case s.Columns[i].Form == formPlain && plainText.Match(text):
			k[i] = "'" + string(text) + "'"
			continue
		case s.Columns[i].Form != formNumber && s.Columns[i].Form != formPlain:
			k[i] = fmt.Sprintf("_%s X'%x'", s.Columns[i].Form, text)
			continue
		}
		return nil, fmt.Errorf("%.40q is no value of %s: %w", entry, engine.List(s.names()), errStartOver)
	}
	return k, nil
}

// among returns the condition that the scope has one of the values.
func (s scope) among(keys []key) string {
	if len(s.Columns) == 1 {
		return quote(s.Columns[0].Name) + " IN (" + joined(keys, ", ", func(k key) string { return k[0] }) + ")"
	}
	return "(" + joined(keys, " OR ", func(k key) string { return s.prefix(k, len(k)-1, "=") }) + ")"
}

// prefix returns the condition that the first n columns equal k's, and the next compares so.
func (s scope) prefix(k key, n int, operator string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, "%s = %s AND ", quote(s.Columns[i].Name), k[i])
	}
	return text.String() + quote(s.Columns[n].Name) + " " + operator + " " + k[n]
}

// between returns the condition for the rows after one key and up to another. It is
// spelled out, because the servers use no index to compare rows.
func (s scope) between(after, upTo key) string {
	side := func(k key, operator, last string) string {
		if k == nil {
			return "TRUE"
		}
		var cases []string
		for n := range len(k) - 1 {
			cases = append(cases, s.prefix(k, n, operator))
		}
		return "(" + strings.Join(append(cases, s.prefix(k, len(k)-1, last)), " OR ") + ")"
	}
	return side(after, ">", ">") + " AND " + side(upTo, "<", "<=")
}

// keyAt returns the primary key of the row that comes offset rows after the first
// that meets the condition, in the direction ASC or DESC, or nil.
func (w *widening) keyAt(ctx context.Context, table int, from, where, direction string, offset int) (key, error) {
	s := w.Scopes[table]
	entries, err := engine.Strings(ctx, w.conn, fmt.Sprintf("SELECT %s FROM %s FORCE INDEX (PRIMARY) WHERE %s ORDER BY %s LIMIT 1 OFFSET %d",
		entryOf("", s.names()), quote(from), where, joined(s.names(), ", ", func(c string) string { return quote(c) + " " + direction }), offset))
	if len(entries) == 0 || err != nil {
		return nil, err
	}
	return s.parse(entries[0])
}
