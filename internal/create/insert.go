package create

import (
	"maps"
	"reflect"
	"slices"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/internal/dialect/catalog"
	"github.com/gormflake/gormflake/internal/model"
)

// insert handles the result of an INSERT in GORM's place. GORM tells inserted rows from skipped
// ones by their empty keys, hands returned rows out by position, and overwrites a map's ID with
// LastInsertId. None of that works once the keys are filled. So while the SQL is built, when GORM
// has read the rows and has yet to send them, the statement's destination is swapped for scratch.
type insert struct {
	*Creation
	values    clause.Values // one entry for each row
	sent      []int         // the rows that are in the INSERT
	returning []string      // the columns that the INSERT returns into scratch
	scratch   reflect.Value
	original  gorm.Statement // the fields of the statement that are changed

	// These are set after the INSERT, to find the stored IDs.
	returned     rows
	lastInsertID int64 // of a dormant INSERT without RETURNING
	guessed      bool  // the keys that were counted from it may be wrong
	conflict     clause.OnConflict
	table        catalog.Table
	pending      []int // the rows whose stored IDs are not known yet
}

// isUpsert reports whether a row may end up as one that is stored already.
func isUpsert(stmt *gorm.Statement) bool {
	verb, _ := stmt.Clauses["INSERT"].Expression.(clause.Insert)
	return verb.Modifier != "" || stmt.Clauses["ON CONFLICT"].Expression != nil // a modifier such as IGNORE
}

// intercept makes GORM call buildValues when it builds the statement.
func intercept(c *Creation) *insert {
	in, stmt := &insert{Creation: c}, c.stmt
	in.original = gorm.Statement{
		Dest: stmt.Dest, ReflectValue: stmt.ReflectValue, Result: stmt.Result, Clauses: maps.Clone(stmt.Clauses),
	}
	values := stmt.Clauses["VALUES"]
	values.Builder = in.buildValues
	stmt.Clauses["VALUES"] = values
	return in
}

// restoreStatement collects the result, and undoes the changes to the statement, which the caller may use again.
func (in *insert) restoreStatement() {
	stmt := in.stmt
	in.returned.stmt, in.returned.count = stmt, len(in.returned.maps)
	if in.maps == nil {
		in.returned = structRows(stmt, in.scratch)
	}
	if len(in.left) > 0 && stmt.Result != nil && stmt.Result.Result != nil && stmt.RowsAffected > 0 {
		in.lastInsertID, _ = stmt.Result.Result.LastInsertId() // without it the keys stay empty
	}
	stmt.Dest, stmt.ReflectValue, stmt.Result = in.original.Dest, in.original.ReflectValue, in.original.Result
	for _, name := range []string{"VALUES", "ON CONFLICT", "RETURNING"} {
		delete(stmt.Clauses, name)
		if given, ok := in.original.Clauses[name]; ok {
			stmt.Clauses[name] = given
		}
	}
}

// buildValues writes the VALUES clause, and changes the clauses that GORM builds after it.
func (in *insert) buildValues(c clause.Clause, builder clause.Builder) {
	c.Builder = in.original.Clauses["VALUES"].Builder
	if values, ok := c.Expression.(clause.Values); ok && len(values.Values) == in.count {
		in.values = values
		if len(in.left) > 0 {
			in.askForKeys()
		}
		c.Expression = in.chooseRows()
		in.keepStoredIDs()
		in.redirectResult()
	}
	c.Build(builder)
}

// chooseRows sends a struct only once if an upsert has it twice, as when two rows
// share a new association. PostgreSQL would refuse to update the row again.
func (in *insert) chooseRows() clause.Values {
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
func (in *insert) keepStoredIDs() {
	c := in.stmt.Clauses["ON CONFLICT"]
	conflict, ok := c.Expression.(clause.OnConflict)
	if !ok {
		return
	}
	conflict.DoUpdates = slices.Clone(conflict.DoUpdates)
	for i, update := range conflict.DoUpdates {
		f := in.filledField(update.Column.Name)
		if f == nil {
			continue
		}
		var drawn []int64
		for _, row := range in.sent {
			if id := in.drawnID(row, f); id != 0 {
				drawn = append(drawn, id)
			}
		}
		var proposed any = clause.Column{Table: "excluded", Name: update.Column.Name}
		source, _ := update.Value.(clause.Column)
		copies := proposed == source // the update stores the new row's value
		if len(drawn) == 0 || !copies && !f.PrimaryKey {
			continue
		}
		if model.EngineOf(in.stmt.DB).UsesOnDuplicateKey() {
			proposed = gorm.Expr("VALUES(?)", clause.Column{Name: update.Column.Name})
		}
		if copies {
			update.Value = proposed
		}
		stored := clause.Column{Table: clause.CurrentTable, Name: update.Column.Name}
		conflict.DoUpdates[i].Value = stored
		if len(drawn) < len(in.sent) { // the other rows have the caller's IDs, which do replace the stored ones
			conflict.DoUpdates[i].Value = gorm.Expr("CASE WHEN ? IN ? THEN ? ELSE ? END",
				proposed, drawn, stored, update.Value)
		}
	}
	c.Expression = conflict
	in.stmt.Clauses["ON CONFLICT"] = c
}

// redirectResult makes GORM write the result of the INSERT to scratch, and not to the rows.
func (in *insert) redirectResult() {
	stmt := in.stmt
	c := stmt.Clauses["RETURNING"]
	returning, returns := c.Expression.(clause.Returning)
	returns = returns && slices.Contains(stmt.BuildClauses, "RETURNING")
	if returns {
		c.Expression = in.returnFilled(returning)
		stmt.Clauses["RETURNING"] = c
	}
	switch {
	case in.maps != nil && (returns || in.Fields[0].IsKey()):
		in.scratch = reflect.ValueOf(&in.returned.maps).Elem()
	case returns || len(in.left) > 0:
		in.scratch = stmt.Schema.MakeSlice().Elem()
	default:
		return
	}
	stmt.Dest, stmt.ReflectValue = in.scratch.Addr().Interface(), in.scratch
}

// returnFilled makes RETURNING include the filled fields.
func (in *insert) returnFilled(returning clause.Returning) clause.Returning {
	for _, column := range returning.Columns {
		in.returning = append(in.returning, column.Name)
	}
	if len(in.returning) == 0 || slices.Contains(in.returning, "*") {
		in.returning = in.Fields[0].Schema.DBNames
		return returning
	}
	for _, f := range in.Fields {
		if !slices.Contains(in.returning, f.DBName) {
			in.returning = append(in.returning, f.DBName)
			returning.Columns = append(slices.Clip(returning.Columns), clause.Column{Name: f.DBName})
		}
	}
	return returning
}

// copyDefaults gives row i the values of returned row j, other than its IDs.
func (in *insert) copyDefaults(i, j int) {
	if in.maps != nil {
		for column, value := range in.returned.maps[j] {
			if in.filledField(column) == nil {
				in.maps[i][column] = value
			}
		}
		return
	}
	for _, column := range in.returning {
		f := in.stmt.Schema.LookUpField(column)
		if f != nil && f.Readable && in.filledField(column) == nil && in.settable() {
			f.ReflectValueOf(in.stmt.Context, in.at(i)).Set(f.ReflectValueOf(in.stmt.Context, in.returned.at(j)))
		}
	}
}
