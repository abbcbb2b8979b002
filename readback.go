package gormflake

import (
	"database/sql"
	"slices"
	"strconv"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/internal/dialect"
)

// These sizes keep a query within every engine's limits.
const (
	idsPerQuery  = 5000
	rowsPerQuery = 100
)

// query builds SQL in which a question mark in a name or expression stays text.
type query struct{ gorm.Statement }

func (s *settlement) newQuery() *query {
	return &query{gorm.Statement{DB: s.stmt.DB, Context: s.stmt.Context}}
}

func (q *query) text(parts ...string) {
	for _, part := range parts {
		q.SQL.WriteString(part)
	}
}

func (q *query) values(values ...any) { q.AddVar(&q.Statement, values...) }

// selectIDs starts a SELECT of a label and the filled columns, up to its condition.
func (s *settlement) selectIDs(q *query, label string) {
	q.text("SELECT ", label)
	for _, f := range s.fields {
		q.text(", ", q.Quote(f.DBName))
	}
	q.text(" FROM ", s.table.SQL, " WHERE ")
}

// findByID settles the rows whose first filled field is stored.
func (s *settlement) findByID(rows []int) error {
	column := s.stmt.Quote(s.fields[0].DBName)
	for chunk := range slices.Chunk(rows, idsPerQuery) {
		q, labels, ids := s.newQuery(), map[int]int64{}, make([]any, len(chunk))
		for i, row := range chunk {
			labels[row], _ = s.id(row, s.fields[0])
			ids[i] = labels[row]
		}
		s.selectIDs(q, column)
		q.text(column, " IN (")
		q.values(ids...)
		q.text(")")
		if err := s.adoptFound(q, labels); err != nil {
			return err
		}
	}
	return nil
}

// findByKey settles the rows that agree with exactly one stored row in key. The
// database does the comparing, since only it knows its collations and types.
// latest asks for rows that are newer than the transaction's snapshot too;
// PostgreSQL and SQLite fail an upsert that meets such a row.
func (s *settlement) findByKey(rows []int, key catalog.Key, latest bool) error {
	opening, closing := "(", " LIMIT 2)"
	if s.table.Engine == dialect.SQLite {
		opening = "SELECT * FROM ("
	} else if latest && s.table.Engine.MySQLFamily() {
		closing = " LIMIT 2 LOCK IN SHARE MODE)"
	}
	rows = slices.DeleteFunc(slices.Clone(rows), func(row int) bool { return s.knowsNone(row, key) })
	for chunk := range slices.Chunk(rows, rowsPerQuery) {
		q, labels := s.newQuery(), map[int]int64{}
		for i, row := range chunk {
			if labels[row] = int64(i); i > 0 {
				q.text(" UNION ALL ")
			}
			q.text(opening)
			s.selectIDs(q, strconv.Itoa(i))
			s.matchKey(q, row, key)
			q.text(closing)
		}
		if err := s.adoptFound(q, labels); err != nil {
			return err
		}
	}
	return nil
}

// column returns a column's place in the INSERT, or -1.
func (s *settlement) column(name string) int {
	return slices.IndexFunc(s.values.Columns, func(c clause.Column) bool { return strings.EqualFold(c.Name, name) })
}

// inputs returns the places of the row's values that a part may depend on.
func (s *settlement) inputs(row int, part catalog.Part) (places []int) {
	for i, column := range s.values.Columns {
		expr, _ := s.values.Values[row][i].(clause.Expr)
		mentioned := part.Column == "" && strings.Contains(strings.ToLower(part.SQL), strings.ToLower(column.Name))
		if expr.SQL != "DEFAULT" && (mentioned || strings.EqualFold(part.Column, column.Name)) {
			places = append(places, i)
		}
	}
	return places
}

// knowsNone reports whether the database supplied all of a row's values in key.
func (s *settlement) knowsNone(row int, key catalog.Key) bool {
	return !slices.ContainsFunc(key.Parts, func(part catalog.Part) bool { return s.inputs(row, part) != nil })
}

func (s *settlement) matchKey(q *query, row int, key catalog.Key) {
	q.text("1 = 1")
	for _, part := range key.Parts {
		switch known := s.inputs(row, part) != nil; {
		case known:
			q.text(" AND (")
			s.compare(q, row, part, " = ")
			if key.NullsCollide { // IS NOT DISTINCT FROM alone would not use the index
				q.text(" OR ", part.SQL, " IS NULL AND ")
				s.compare(q, row, part, " IS NOT DISTINCT FROM ")
			}
			q.text(")")
		case !key.NullsCollide: // whatever the database supplied, it met no NULL
			q.text(" AND ", part.SQL, " IS NOT NULL")
		}
	}
	if key.Where != "" { // both rows must be in a partial index
		condition := catalog.Part{SQL: "(" + key.Where + ")"}
		q.text(" AND ", condition.SQL)
		if s.inputs(row, condition) != nil {
			q.text(" AND ")
			s.evaluate(q, row, condition)
		}
	}
}

func (s *settlement) compare(q *query, row int, part catalog.Part, operator string) {
	q.text(part.SQL, operator, part.Before)
	s.evaluate(q, row, part)
	q.text(part.After)
}

// evaluate writes the value that part has for a row of the INSERT.
func (s *settlement) evaluate(q *query, row int, part catalog.Part) {
	var names []string
	var values []any
	for _, i := range s.inputs(row, part) {
		names, values = append(names, q.Quote(s.values.Columns[i].Name)), append(values, s.values.Values[row][i])
	}
	if part.Column != "" {
		q.values(values[0])
		return
	}
	// The empty half of the union lends the values their columns' names and types.
	q.text("(SELECT ", part.SQL, " FROM (SELECT ", strings.Join(names, ", "), " FROM ", s.table.SQL, " WHERE 1 = 0 UNION ALL SELECT ")
	q.values(values...)
	q.text(") AS proposed)")
}

// adoptFound runs q, and settles each row whose label it returns exactly once.
func (s *settlement) adoptFound(q *query, labels map[int]int64) error {
	result, err := s.table.DB.QueryContext(s.stmt.Context, q.SQL.String(), q.Vars...)
	if err != nil {
		return err
	}
	defer result.Close()
	columns, targets := make([]sql.NullInt64, 1+len(s.fields)), make([]any, 1+len(s.fields))
	for i := range columns {
		targets[i] = &columns[i]
	}
	found := map[int64][]int64{}
	for result.Next() {
		if err := result.Scan(targets...); err != nil {
			return err
		}
		for _, id := range columns[1:] {
			found[columns[0].Int64] = append(found[columns[0].Int64], id.Int64)
		}
	}
	if err := result.Err(); err != nil {
		return err
	}
	s.pending = slices.DeleteFunc(s.pending, func(row int) bool {
		label, asked := labels[row]
		if !asked || len(found[label]) != len(s.fields) {
			return false
		}
		s.adopt(row, found[label])
		return true
	})
	return nil
}
