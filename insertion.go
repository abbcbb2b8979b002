package gormflake

import (
	"reflect"
	"slices"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
)

// insertion takes the outcome of an INSERT out of GORM's hands. GORM tells
// inserted rows from skipped ones by their empty keys, hands returned rows out
// by position, and overwrites a map's ID with LastInsertId; none of which works
// once the keys are filled.
//
// So while the SQL is built, when GORM has read the rows and has yet to send
// them, the statement's destination is swapped for a scratch one.
type insertion struct {
	*creation
	// values has one entry for each row, and sent are the rows in the INSERT.
	values clause.Values
	sent   []int
	// returning are the columns that the INSERT returns into scratch.
	returning []string
	scratch   reflect.Value

	callers struct {
		dest    any
		value   reflect.Value
		clauses map[string]clause.Clause
	}
}

// rewrittenClauses are given back afterwards, since a caller may reuse the statement.
var rewrittenClauses = [...]string{"VALUES", "ON CONFLICT", "RETURNING"}

// isUpsert reports whether a row may end up as one that is stored already.
func isUpsert(stmt *gorm.Statement) bool {
	insert, _ := stmt.Clauses["INSERT"].Expression.(clause.Insert)
	return insert.Modifier != "" || stmt.Clauses["ON CONFLICT"].Expression != nil // a modifier such as IGNORE
}

func intercept(c *creation) *insertion {
	in, stmt := &insertion{creation: c}, c.stmt
	in.callers.dest, in.callers.value, in.callers.clauses = stmt.Dest, stmt.ReflectValue, map[string]clause.Clause{}
	for _, name := range rewrittenClauses {
		if given, ok := stmt.Clauses[name]; ok {
			in.callers.clauses[name] = given
		}
	}
	values := stmt.Clauses["VALUES"]
	values.Builder = in.build
	stmt.Clauses["VALUES"] = values
	return in
}

// release gives the statement back to GORM.
func (in *insertion) release() {
	stmt := in.stmt
	stmt.Dest, stmt.ReflectValue = in.callers.dest, in.callers.value
	for _, name := range rewrittenClauses {
		if given, ok := in.callers.clauses[name]; ok {
			stmt.Clauses[name] = given
		} else {
			delete(stmt.Clauses, name)
		}
	}
}

// build writes the VALUES clause, which comes before those that it changes.
func (in *insertion) build(c clause.Clause, builder clause.Builder) {
	c.Builder = in.callers.clauses["VALUES"].Builder
	if values, ok := c.Expression.(clause.Values); ok && len(values.Values) == in.count {
		in.values = values
		c.Expression = in.chooseRows()
		in.keepStoredIDs()
		in.divert()
	}
	c.Build(builder)
}

// chooseRows sends a struct once that an upsert has twice, as when two rows
// share a new association. PostgreSQL would refuse to update it again.
func (in *insertion) chooseRows() clause.Values {
	values := clause.Values{Columns: in.values.Columns}
	distinct, seen := in.repeats && isUpsert(in.stmt), map[uintptr]bool{}
	for i, row := range in.values.Values {
		if distinct {
			if seen[in.address(i)] {
				continue
			}
			seen[in.address(i)] = true
		}
		in.sent, values.Values = append(in.sent, i), append(values.Values, row)
	}
	return values
}

// keepStoredIDs stops an upsert from replacing a stored ID with one just drawn.
func (in *insertion) keepStoredIDs() {
	c := in.stmt.Clauses["ON CONFLICT"]
	conflict, ok := c.Expression.(clause.OnConflict)
	if !ok {
		return
	}
	conflict.DoUpdates = slices.Clone(conflict.DoUpdates)
	for i, update := range conflict.DoUpdates {
		k := slices.IndexFunc(in.fields, func(f *field) bool { return f.DBName == update.Column.Name })
		if k < 0 {
			continue
		}
		var drawn []int64
		for _, row := range in.sent {
			if id := in.drawnID(row, in.fields[k]); id != 0 {
				drawn = append(drawn, id)
			}
		}
		var proposed any = clause.Column{Table: "excluded", Name: update.Column.Name}
		source, _ := update.Value.(clause.Column)
		copies := proposed == source
		if len(drawn) == 0 || !copies && !in.fields[k].PrimaryKey {
			continue
		}
		if engineOf(in.stmt.DB).MySQLFamily() {
			proposed = gorm.Expr("VALUES(?)", clause.Column{Name: update.Column.Name})
		}
		if copies {
			update.Value = proposed
		}
		stored := clause.Column{Table: clause.CurrentTable, Name: update.Column.Name}
		conflict.DoUpdates[i].Value = stored
		if len(drawn) < len(in.sent) {
			conflict.DoUpdates[i].Value = gorm.Expr("CASE WHEN ? IN ? THEN ? ELSE ? END", proposed, drawn, stored, update.Value)
		}
	}
	c.Expression = conflict
	in.stmt.Clauses["ON CONFLICT"] = c
}

func (in *insertion) divert() {
	stmt := in.stmt
	c := stmt.Clauses["RETURNING"]
	returning, returns := c.Expression.(clause.Returning)
	if returns = returns && slices.Contains(stmt.BuildClauses, "RETURNING"); returns {
		c.Expression = in.widen(returning)
		stmt.Clauses["RETURNING"] = c
	}
	switch {
	case in.maps != nil && (returns || in.fields[0].isKey()):
		in.scratch = reflect.ValueOf(&[]map[string]any{}).Elem()
	case returns:
		in.scratch = stmt.Schema.MakeSlice().Elem()
	default:
		return
	}
	stmt.Dest, stmt.ReflectValue = in.scratch.Addr().Interface(), in.scratch
}

// widen makes RETURNING include the filled fields.
func (in *insertion) widen(returning clause.Returning) clause.Returning {
	for _, column := range returning.Columns {
		in.returning = append(in.returning, column.Name)
	}
	if len(in.returning) == 0 || slices.Contains(in.returning, "*") {
		in.returning = in.fields[0].Schema.DBNames
		return returning
	}
	for _, f := range in.fields {
		if !slices.Contains(in.returning, f.DBName) {
			in.returning = append(in.returning, f.DBName)
			returning.Columns = append(slices.Clip(returning.Columns), clause.Column{Name: f.DBName})
		}
	}
	return returning
}

// returned are the rows that the INSERT returned.
func (in *insertion) returned() rows {
	if !in.scratch.IsValid() {
		return rows{}
	}
	if maps, ok := in.scratch.Interface().([]map[string]any); ok {
		return rows{stmt: in.stmt, maps: maps, count: len(maps)}
	}
	return structRows(in.stmt, in.scratch)
}

// copyDefaults gives row i the values that came back for it, other than its IDs.
func (in *insertion) copyDefaults(i int, returned *rows, j int) {
	isID := func(column string) bool {
		return slices.ContainsFunc(in.fields, func(f *field) bool { return f.DBName == column })
	}
	if in.maps != nil {
		for column, value := range returned.maps[j] {
			if !isID(column) {
				in.maps[i][column] = value
			}
		}
		return
	}
	for _, column := range in.returning {
		if f := in.stmt.Schema.LookUpField(column); f != nil && f.Readable && !isID(column) && in.settable() {
			f.ReflectValueOf(in.stmt.Context, in.at(i)).Set(f.ReflectValueOf(in.stmt.Context, returned.at(j)))
		}
	}
}
