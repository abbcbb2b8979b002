package create

import (
	"database/sql"
	"slices"
	"strconv"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/internal/dialect/catalog"
)

// These sizes keep a query within every engine's limits.
const (
	idsPerQuery  = 5000
	rowsPerQuery = 100
)

// query builds SQL in which a question mark in a name or expression stays text.
type query struct{ gorm.Statement }

func (q *query) text(parts ...string) { q.SQL.WriteString(strings.Join(parts, "")) }

func (q *query) values(values ...any) { q.AddVar(&q.Statement, values...) }

func (in *insert) newQuery() *query {
	return &query{gorm.Statement{DB: in.stmt.DB, Context: in.stmt.Context}}
}

// selectIDs starts a SELECT of a label and the filled columns, up to its condition.
func (in *insert) selectIDs(q *query, label string) {
	q.text("SELECT ", label)
	for _, f := range in.Fields {
		q.text(", ", q.Quote(f.DBName))
	}
	q.text(" FROM ", in.table.SQL, " WHERE ")
}

// findByID resolves the rows whose first filled field is stored.
func (in *insert) findByID(rows []int) error {
	column := in.stmt.Quote(in.Fields[0].DBName)
	for chunk := range slices.Chunk(rows, idsPerQuery) {
		q, labels, ids := in.newQuery(), map[int]int64{}, make([]any, len(chunk))
		for i, row := range chunk {
			labels[row] = in.id(row, in.Fields[0])
			ids[i] = labels[row]
		}
		in.selectIDs(q, column)
		q.text(column, " IN (")
		q.values(ids...)
		q.text(")")
		if err := in.resolveFound(q, labels); err != nil {
			return err
		}
	}
	return nil
}

// findByKey resolves the rows that agree with exactly one stored row in key. The
// database does the comparing, since only it knows its collations and types.
// latest also finds rows that are newer than the snapshot of the transaction.
func (in *insert) findByKey(rows []int, key catalog.Key, latest bool) error {
	opening, closing := in.table.Engine.UnionBranch(latest)
	rows = slices.DeleteFunc(slices.Clone(rows), func(row int) bool { // skip a row that sent nothing to compare
		return !slices.ContainsFunc(key.Parts, func(part catalog.Part) bool { return in.inputs(row, part) != nil })
	})
	for chunk := range slices.Chunk(rows, rowsPerQuery) {
		q, labels := in.newQuery(), map[int]int64{}
		for i, row := range chunk {
			labels[row] = int64(i)
			if i > 0 {
				q.text(" UNION ALL ")
			}
			q.text(opening)
			in.selectIDs(q, strconv.Itoa(i))
			in.matchKey(q, row, key)
			q.text(" LIMIT 2", closing)
		}
		if err := in.resolveFound(q, labels); err != nil {
			return err
		}
	}
	return nil
}

// inputs returns the positions in the INSERT of the row's values that a part may depend on.
func (in *insert) inputs(row int, part catalog.Part) (places []int) {
	for i, column := range in.values.Columns {
		expr, _ := in.values.Values[row][i].(clause.Expr)
		mentioned := part.Column == "" && strings.Contains(strings.ToLower(part.SQL), strings.ToLower(column.Name))
		if expr.SQL != "DEFAULT" && (mentioned || strings.EqualFold(part.Column, column.Name)) {
			places = append(places, i)
		}
	}
	return places
}

// matchKey writes the condition under which a stored row collides with row in key.
func (in *insert) matchKey(q *query, row int, key catalog.Key) {
	q.text("1 = 1")
	for _, part := range key.Parts {
		switch {
		case in.inputs(row, part) != nil:
			q.text(" AND (")
			in.compare(q, row, part, " = ")
			if key.NullsCollide { // IS NOT DISTINCT FROM alone would not use the index
				q.text(" OR ", part.SQL, " IS NULL AND ")
				in.compare(q, row, part, " IS NOT DISTINCT FROM ")
			}
			q.text(")")
		case !key.NullsCollide: // whatever the database supplied, a NULL collides with nothing
			q.text(" AND ", part.SQL, " IS NOT NULL")
		}
	}
	if key.Where != "" { // both rows must be in a partial index
		condition := catalog.Part{SQL: "(" + key.Where + ")"}
		q.text(" AND ", condition.SQL)
		if in.inputs(row, condition) != nil {
			q.text(" AND ")
			in.evaluate(q, row, condition)
		}
	}
}

func (in *insert) compare(q *query, row int, part catalog.Part, operator string) {
	q.text(part.SQL, operator, part.Before)
	in.evaluate(q, row, part)
	q.text(part.After)
}

// evaluate writes the value that part has for a row of the INSERT.
func (in *insert) evaluate(q *query, row int, part catalog.Part) {
	var names []string
	var values []any
	for _, i := range in.inputs(row, part) {
		names = append(names, q.Quote(in.values.Columns[i].Name))
		values = append(values, in.values.Values[row][i])
	}
	if part.Column != "" {
		q.values(values[0])
		return
	}
	// The empty half of the union lends the values their columns' names and types.
	q.text("(SELECT ", part.SQL, " FROM (SELECT ", strings.Join(names, ", "))
	q.text(" FROM ", in.table.SQL, " WHERE 1 = 0 UNION ALL SELECT ")
	q.values(values...)
	q.text(") AS proposed)")
}

// resolveFound runs q, whose first column is a label, and resolves each row whose label comes back exactly once.
func (in *insert) resolveFound(q *query, labels map[int]int64) error {
	result, err := in.table.DB.QueryContext(in.stmt.Context, q.SQL.String(), q.Vars...)
	if err != nil {
		return err
	}
	defer result.Close()
	columns, targets := make([]sql.NullInt64, 1+len(in.Fields)), make([]any, 1+len(in.Fields))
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
	in.pending = slices.DeleteFunc(in.pending, func(row int) bool {
		label, asked := labels[row]
		if !asked || len(found[label]) != len(in.Fields) {
			return false
		}
		in.setStoredIDs(row, found[label])
		return true
	})
	return nil
}
