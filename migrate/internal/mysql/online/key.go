package online

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
	shared "github.com/gormflake/gormflake/migrate/internal/online"
)

// scope is some columns of a shadowed table. A log entry gives values for a scope,
// and says that the rows which have them, in the table or its shadow, may differ.
type scope struct {
	Table   int         `json:"table"` // an index into layout.Tables
	Columns []keyColumn `json:"columns"`
}

// keyColumn is a column whose values can be written to the log as text, and turned back into literals.
type keyColumn struct {
	Name string `json:"name"`
	Form string `json:"form"` // formNumber, formPlain or a character set
}

const formNumber, formPlain = "number", "plain"

// keyForms has the form of each type whose form is not its character set.
var keyForms = map[string]string{
	"tinyint": formNumber, "smallint": formNumber, "mediumint": formNumber, "int": formNumber, "bigint": formNumber,
	"decimal": formNumber, "year": formNumber, "date": formPlain, "datetime": formPlain, "time": formPlain,
	"uuid": formPlain, "inet4": formPlain, "inet6": formPlain, "binary": "binary", "varbinary": "binary",
}

// keyType is a column's type, and its keyColumn.Form if it has one.
type keyType struct{ name, form string }

type keyTypes map[[2]string]keyType // by table and column

func (s Server) keyTypes(ctx context.Context, l layout) (keyTypes, error) {
	types := keyTypes{}
	var table, column, name, charset string
	query := `SELECT table_name, column_name, data_type,
		COALESCE(IF(data_type IN ('char', 'varchar'), character_set_name, ''), '')
		FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name IN (` +
		ddl.Join(l.Tables, ", ", func(t shadowed) string { return ddl.Literal(t.Name) }) + ")"
	err := engine.Query(ctx, s.Conn, query, []any{&table, &column, &name, &charset}, func() {
		types[[2]string{table, column}] = keyType{name, cmp.Or(keyForms[name], charset)}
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
	i := slices.IndexFunc(l.Scopes, func(other scope) bool { return reflect.DeepEqual(other, s) })
	if i < 0 {
		i, l.Scopes = len(l.Scopes), append(l.Scopes, s)
	}
	return i, nil
}

func (s scope) names() []string {
	return ddl.Map(s.Columns, func(c keyColumn) string { return c.Name })
}

// entryOf returns the SQL that spells a row's columns as an entry: the hex of each
// one's text, between commas. It is NULL if any is. row is empty or ends in a dot.
func entryOf(row string, columns []string) string {
	inHex := func(column string) string { return "HEX(CONCAT(" + row + quote(column) + "))" }
	return "CONCAT(" + ddl.Join(columns, ", ',', ", inHex) + ")"
}

// key is an entry's values as SQL literals. As the bound of a range, a nil key leaves that side open.
type key []string

var (
	numberText = regexp.MustCompile(`^-?\d+(\.\d+)?$`)
	plainText  = regexp.MustCompile(`^[-\da-f:. ]+$`)
)

// parse lets nothing through but literals, whatever is in the log.
func (s scope) parse(entry string) (key, error) {
	k := key(strings.Split(entry, ","))
	for i := range k {
		text, err := hex.DecodeString(k[i])
		valid := err == nil && len(k) == len(s.Columns)
		switch {
		case !valid:
		case s.Columns[i].Form == formNumber:
			k[i], valid = string(text), numberText.Match(text)
		case s.Columns[i].Form == formPlain:
			k[i], valid = "'"+string(text)+"'", plainText.Match(text)
		default:
			k[i] = fmt.Sprintf("_%s X'%x'", s.Columns[i].Form, text)
		}
		if !valid {
			return nil, fmt.Errorf("%.40q is no value of %s: %w", entry, engine.List(s.names()), shared.ErrStartOver)
		}
	}
	return k, nil
}

// queryKeys parses the entries that a query selects.
func (s scope) queryKeys(ctx context.Context, q dialect.Querier, query string) ([]key, error) {
	entries, err := engine.Strings(ctx, q, query)
	keys := make([]key, len(entries))
	for i := 0; i < len(keys) && err == nil; i++ {
		keys[i], err = s.parse(entries[i])
	}
	return keys, err
}

// among returns the condition that the scope has one of the values.
func (s scope) among(keys []key) string {
	if len(s.Columns) == 1 {
		return quote(s.Columns[0].Name) + " IN (" + ddl.Join(keys, ", ", func(k key) string { return k[0] }) + ")"
	}
	return "(" + ddl.Join(keys, " OR ", func(k key) string { return s.compareAt(k, len(k)-1, "=") }) + ")"
}

// compareAt returns the condition that the first n columns equal k's, and the next compares by the operator.
func (s scope) compareAt(k key, n int, operator string) (condition string) {
	for i := range n {
		condition += quote(s.Columns[i].Name) + " = " + k[i] + " AND "
	}
	return condition + quote(s.Columns[n].Name) + " " + operator + " " + k[n]
}

// between returns the condition for the rows after one key and up to another. It is
// spelled out, because the servers use no index to compare row constructors.
func (s scope) between(after, upTo key) string {
	side := func(k key, operator, last string) string {
		if k == nil {
			return "TRUE"
		}
		var cases []string
		for n := range len(k) - 1 {
			cases = append(cases, s.compareAt(k, n, operator))
		}
		return "(" + strings.Join(append(cases, s.compareAt(k, len(k)-1, last)), " OR ") + ")"
	}
	return side(after, ">", ">") + " AND " + side(upTo, "<", "<=")
}

// keyAt returns the primary key of the row that comes offset rows after the first
// that meets the condition, in the direction ASC or DESC, or nil.
func (s scope) keyAt(ctx context.Context, q dialect.Querier, from, where, direction string, offset int) (key, error) {
	const query = "SELECT %s FROM %s FORCE INDEX (PRIMARY) WHERE %s ORDER BY %s LIMIT 1 OFFSET %d"
	order := ddl.Join(s.names(), ", ", func(c string) string { return quote(c) + " " + direction })
	keys, err := s.queryKeys(ctx, q, fmt.Sprintf(query, entryOf("", s.names()), quote(from), where, order, offset))
	if len(keys) == 0 || err != nil {
		return nil, err
	}
	return keys[0], nil
}

// firstKeys returns the first primary key, in the direction ASC or DESC, of a shadow and of its table.
func (w *widening) firstKeys(ctx context.Context, table int, direction string) (ofShadow, ofTable key, err error) {
	ofShadow, err = w.Scopes[table].keyAt(ctx, w.Conn, w.Tables[table].Shadow, "TRUE", direction, 0)
	if err == nil {
		ofTable, err = w.Scopes[table].keyAt(ctx, w.Conn, w.Tables[table].Name, "TRUE", direction, 0)
	}
	return ofShadow, ofTable, err
}
