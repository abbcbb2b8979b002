package create

import (
	"database/sql"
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
// has read the rows and has yet to send them, a sender takes over, which reads the result into scratch.
type insert struct {
	*Creation
	db        *gorm.DB
	values    clause.Values // one entry for each row
	sent      []int         // the rows that are in the INSERT
	returning []string      // the columns that the INSERT returns into scratch
	scratch   reflect.Value
	original  gorm.Statement // the fields of the statement that are changed

	// These are noted while the SQL is built, since another plugin may change the clauses until then.
	upsert   bool
	modified bool // the verb has a modifier, such as IGNORE
	conflict clause.OnConflict

	// These are set after the INSERT, to find the stored IDs.
	returned     rows
	lastInsertID int64      // of a dormant INSERT without RETURNING
	guessed      bool       // the keys that were counted from it may be wrong
	result       sql.Result // of an INSERT without RETURNING
	resolved     bool
	moved        error // says that a stored row was given the shard key of another shard
	table        catalog.Table
	pending      []int // the rows whose stored IDs are not known yet
}

// isUpsert reports whether a row may end up as one that is stored already.
func isUpsert(stmt *gorm.Statement) bool {
	verb, _ := stmt.Clauses["INSERT"].Expression.(clause.Insert)
	return verb.Modifier != "" || stmt.Clauses["ON CONFLICT"].Expression != nil // a modifier such as IGNORE
}

// onConflict returns what a statement does on a conflict, which is empty unless it has GORM's own clause.
func onConflict(stmt *gorm.Statement) clause.OnConflict {
	conflict, _ := stmt.Clauses["ON CONFLICT"].Expression.(clause.OnConflict)
	return conflict
}

// intercept makes GORM call buildValues when it builds the statement.
func intercept(c *Creation, db *gorm.DB) *insert {
	in, stmt := &insert{Creation: c, db: db}, c.stmt
	in.original.Clauses, in.returned.stmt = maps.Clone(stmt.Clauses), stmt
	values := stmt.Clauses["VALUES"]
	values.Builder = in.buildValues
	stmt.Clauses["VALUES"] = values
	return in
}

// collectReturned takes the rows that were scanned into scratch, and gives the statement its destination back.
func (in *insert) collectReturned() {
	if !in.scratch.IsValid() {
		return
	}
	in.returned.count = len(in.returned.maps)
	if in.maps == nil {
		in.returned = structRows(in.stmt, in.scratch)
	}
	in.stmt.Dest, in.stmt.ReflectValue, in.scratch = in.original.Dest, in.original.ReflectValue, reflect.Value{}
}

// restoreStatement undoes the changes to the statement, which the caller may use again.
func (in *insert) restoreStatement() {
	stmt := in.stmt
	in.collectReturned()
	if s, unsent := stmt.ConnPool.(sender); unsent {
		stmt.ConnPool = s.ConnPool
	}
	if stmt.Result != nil && in.sent != nil {
		stmt.Result.Result = in.result
	}
	in.restoreClause("VALUES")
	if in.sent == nil {
		return
	}
	in.restoreClause("RETURNING")
	c, upsert := stmt.Clauses["ON CONFLICT"]
	before := onConflict(&in.original)
	if _, known := c.Expression.(clause.OnConflict); !upsert || !known {
		return
	}
	conflict := in.conflict // another plugin may have added it after the interception
	if conflict.UpdateAll { // GORM has added the columns, and would do so again
		conflict.DoUpdates, conflict.DoNothing = before.DoUpdates, before.DoNothing
	}
	c.Expression = conflict
	stmt.Clauses["ON CONFLICT"] = c
}

func (in *insert) restoreClause(name string) {
	delete(in.stmt.Clauses, name)
	if given, ok := in.original.Clauses[name]; ok {
		in.stmt.Clauses[name] = given
	}
}

// buildValues writes the VALUES clause, and changes the clauses that GORM builds after it.
func (in *insert) buildValues(c clause.Clause, builder clause.Builder) {
	c.Builder = in.original.Clauses["VALUES"].Builder
	if values, ok := c.Expression.(clause.Values); ok && len(values.Values) == in.count {
		verb, _ := in.stmt.Clauses["INSERT"].Expression.(clause.Insert)
		in.values, in.upsert, in.modified = values, isUpsert(in.stmt), verb.Modifier != ""
		in.conflict = onConflict(in.stmt)
		if len(in.left) > 0 {
			in.askForKeys()
		}
		c.Expression = in.chooseRows()
		in.keepStoredIDs()
		in.spareVindexes()
		in.extendReturning()
		in.takeOverSending()
	}
	c.Build(builder)
}

// chooseRows sends a struct only once if an upsert has it twice, as when two rows
// share a new association. PostgreSQL would refuse to update the row again.
func (in *insert) chooseRows() clause.Values {
	values := clause.Values{Columns: in.values.Columns}
	distinct, seen := in.repeats && in.upsert, map[uintptr]bool{}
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

// extendReturning notes which columns the INSERT returns, if any, and adds the filled ones.
func (in *insert) extendReturning() {
	stmt := in.stmt
	c := stmt.Clauses["RETURNING"]
	returning, returns := c.Expression.(clause.Returning)
	if returns && slices.Contains(stmt.BuildClauses, "RETURNING") {
		c.Expression = in.returnFilled(returning)
		stmt.Clauses["RETURNING"] = c
	}
}

// redirectResult makes GORM scan the result of the INSERT into scratch, and not into the rows.
func (in *insert) redirectResult() {
	stmt := in.stmt
	in.original.Dest, in.original.ReflectValue = stmt.Dest, stmt.ReflectValue
	if in.maps != nil {
		in.scratch = reflect.ValueOf(&in.returned.maps).Elem()
	} else {
		in.scratch = stmt.Schema.MakeSlice().Elem()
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
