package create

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/internal/model"
)

// A row's ID never changes, so an update or an upsert may not give it the shard key of another shard.

// RefuseShardMove runs before an UPDATE. It queries only if the statement sets a
// shard key, and the model's IDs do not show that the rows stay on their shard.
func (cr *Creator) RefuseShardMove(db *gorm.DB) {
	stmt := db.Statement
	if db.Error != nil || db.DryRun || cr.MayBeMock || stmt.SQL.Len() > 0 {
		return
	}
	var m *model.Model
	if stmt.Schema != nil {
		m = cr.Models.Of(stmt.Schema)
	} else if cr.Generator.Layout().ShardBits > 0 {
		m = cr.Models.OfStatement(stmt)
	}
	if m == nil {
		return
	}
	for _, f := range m.Fields {
		if f.IsSharded() && db.Error == nil {
			if err := cr.checkUpdate(stmt, f); err != nil {
				Fail(db, f.Wrap(err))
			}
		}
	}
}

func (cr *Creator) checkUpdate(stmt *gorm.Statement, f *model.Field) error {
	if gen := cr.generatorOf(f); gen == nil || gen.Layout().ShardBits == 0 {
		return nil
	}
	if err := cr.checkSave(stmt, f); err != nil {
		return err
	}
	value := assignedValue(stmt, f.ShardKey)
	if !isSQL(value) {
		key := toShardKey(value)
		if negative, _ := toID(value); negative < 0 {
			key = negative
		}
		if key == 0 || cr.staysOnShard(stmt, f, key) { // a row that loses its key is still where its ID leads
			return nil
		}
		value = key
	}
	conditions := updatedRows(stmt)
	if conditions == nil && !stmt.AllowGlobalUpdate { // GORM refuses it
		return nil
	}
	if err := lockBeforeReading(stmt, f); err != nil {
		return err
	}
	return cr.refuseMove(stmt, f, value, conditions...)
}

// checkSave refuses a new row whose ID is at odds with its key. The Create to which Save
// falls back would do so too, but only after the update has committed the row's children.
func (cr *Creator) checkSave(stmt *gorm.Statement, f *model.Field) error {
	r := structRows(stmt, stmt.ReflectValue)
	if !slices.Contains(stmt.Selects, "*") || r.count != 1 || r.validate() != nil {
		return nil
	}
	id, key := r.id(0, f), r.shardKey(0, f)
	if !cr.misleads(f, id, key) || !r.settable() || stmt.Dest != r.at(0).Addr().Interface() {
		return nil
	}
	return cr.refuseNew(stmt, f, map[int64]int64{id: key})
}

// lockBeforeReading lets a transaction on SQLite write after it has read.
func lockBeforeReading(stmt *gorm.Statement, f *model.Field) error {
	if !model.InTransaction(stmt) {
		return nil
	}
	return model.TableOf(stmt).LockForWriting(stmt.Context, f.DBName)
}

// isSQL reports whether only the database can tell an assigned value.
func isSQL(value any) bool {
	switch value.(type) {
	case clause.Expression, clause.Column, *gorm.DB:
		return true
	}
	return false
}

// assignedValue returns what an update stores in a field, or nil.
func assignedValue(stmt *gorm.Statement, f *model.Field) any {
	if set, ok := stmt.Clauses["SET"].Expression.(clause.Set); ok {
		if i := slices.IndexFunc(set, assigns(f)); i >= 0 {
			return set[i].Value
		}
		return nil
	}
	columns, restricted := stmt.SelectAndOmitColumns(false, true)
	if selected, named := columns[f.DBName]; !selected && (named || restricted) {
		return nil
	}
	if maps := mapsOf(stmt, nil); len(maps) == 1 {
		for name, value := range maps[0] {
			if name == f.Name || strings.EqualFold(name[strings.LastIndexByte(name, '.')+1:], f.DBName) {
				return value
			}
		}
		return nil
	}
	dest, parsed := reflect.ValueOf(stmt.Dest), gorm.Statement{DB: stmt.DB}
	for dest.Kind() == reflect.Pointer {
		dest = dest.Elem()
	}
	if dest.Kind() != reflect.Struct || parsed.Parse(stmt.Dest) != nil { // it need not be of the model's type
		return nil
	}
	if sf := parsed.Schema.LookUpField(f.DBName); sf != nil {
		if v := model.FieldValue(dest, sf); v.IsValid() {
			return v.Interface()
		}
	}
	return nil
}

func assigns(f *model.Field) func(clause.Assignment) bool {
	return func(a clause.Assignment) bool { return strings.EqualFold(a.Column.Name, f.DBName) }
}

// staysOnShard reports whether an update names its rows by IDs, of which none is at odds with key.
func (cr *Creator) staysOnShard(stmt *gorm.Statement, f *model.Field, key int64) bool {
	r := structRows(stmt, stmt.ReflectValue)
	if r.count == 0 || !f.PrimaryKey || r.validate() != nil {
		return false
	}
	for row := range r.count {
		if id := r.id(row, f); id == 0 || cr.misleads(f, id, max(key, 0)) {
			return false
		}
	}
	return true
}

// updatedRows returns an update's conditions, with those that GORM is about to add for the model's primary keys.
func updatedRows(stmt *gorm.Statement) (conditions []clause.Expression) {
	if where, ok := stmt.Clauses["WHERE"].Expression.(clause.Where); ok {
		conditions = slices.Clone(where.Exprs)
	}
	r := structRows(stmt, stmt.ReflectValue)
	if r.count == 0 || r.validate() != nil {
		return conditions
	}
	for _, key := range stmt.Schema.PrimaryFields {
		_, values := schema.GetIdentityFieldValuesMap(stmt.Context, r.structs, []*schema.Field{key})
		if len(values) > 0 {
			column, values := schema.ToQueryValues(clause.CurrentTable, []string{key.DBName}, values)
			conditions = append(conditions, clause.IN{Column: column, Values: values})
		}
	}
	return conditions
}

func withIDs(f *model.Field, ids []int64) clause.Expression {
	return gorm.Expr("? IN ?", clause.Column{Table: clause.CurrentTable, Name: f.DBName}, ids)
}

// refuseMove returns an error if key, an int64 or SQL, would take one of the stored rows that meet the
// conditions away from the shard that its ID carries. A row whose key is of that shard already may be saved.
func (cr *Creator) refuseMove(stmt *gorm.Statement, f *model.Field, key any, conditions ...clause.Expression) error {
	gen := cr.generatorOf(f)
	q := &query{gorm.Statement{
		DB: stmt.DB, Context: stmt.Context, Table: stmt.Table, TableExpr: stmt.TableExpr, Schema: stmt.Schema,
	}}
	column := func(f *model.Field) string { return q.Quote(clause.Column{Table: stmt.Table, Name: f.DBName}) }
	modulo := fmt.Sprint(" % ", shards(gen))
	differs := func(stored string) {
		if known, ok := key.(int64); ok {
			q.text(stored, " <> ", fmt.Sprint(known%shards(gen)))
			return
		}
		q.text(stored, " <> (")
		q.values(key)
		q.text(")", modulo)
	}
	q.text("SELECT ", column(f), " FROM ")
	q.WriteQuoted(clause.Table{Name: clause.CurrentTable})
	if from, ok := stmt.Clauses["FROM"].Expression.(clause.From); ok && len(from.Tables) > 0 {
		q.text(", ")
		from.Build(q)
	}
	q.text(" WHERE ")
	differs(column(f) + modulo)
	q.text(" AND ")
	differs("COALESCE(" + column(f.ShardKey) + modulo + ", -1)")
	if len(conditions) > 0 {
		q.text(" AND (")
		clause.Where{Exprs: conditions}.Build(&q.Statement)
		q.text(")")
	}
	found, err := stmt.ConnPool.QueryContext(stmt.Context, q.SQL.String(), q.Vars...)
	if err != nil {
		return fmt.Errorf("cannot tell whether the rows stay on their shard: %w", err)
	}
	defer found.Close()
	for found.Next() {
		var id int64
		if found.Scan(&id) == nil && gen.CarriesShard(id) { // one that does not fit is no snowflake
			return cr.errMove(f, id)
		}
	}
	return found.Err()
}

func (cr *Creator) errMove(f *model.Field, id int64) error {
	return fmt.Errorf("the stored row's ID %d carries shard %d, and the new %s is of another shard, where the ID "+
		"would not find it: create the row anew with an empty ID, and delete this one",
		id, id%shards(cr.generatorOf(f)), f.ShardKey.Name)
}

// upsertSets reports whether an upsert may change a field of a stored row.
func (c *Creation) upsertSets(f *model.Field) bool {
	conflict := onConflict(c.stmt)
	if conflict.UpdateAll {
		return !f.PrimaryKey && c.sends(f.DBName)
	}
	return !conflict.DoNothing && slices.ContainsFunc(conflict.DoUpdates, assigns(f))
}

// upsertedKey returns the shard key that a row would give to a stored one that it meets, or 0 for none.
func (c *Creation) upsertedKey(row int, f *model.Field) int64 {
	if !c.upsertSets(f.ShardKey) {
		return 0
	}
	conflict := onConflict(c.stmt)
	if i := slices.IndexFunc(conflict.DoUpdates, assigns(f.ShardKey)); i >= 0 && !isSQL(conflict.DoUpdates[i].Value) {
		return toShardKey(conflict.DoUpdates[i].Value)
	}
	return c.shardKey(row, f)
}

// mayMove reports whether an upsert could set the shard key of a row that it meets in another unique index.
func (c *Creation) mayMove(f *model.Field) bool {
	if !f.IsSharded() || c.creator.MayBeMock || !c.upsertSets(f.ShardKey) {
		return false
	}
	conflict := onConflict(c.stmt)
	byPrimaryKey := len(conflict.Columns) == 0 && conflict.OnConstraint == "" && f.PrimaryKey
	settled := byPrimaryKey || hasColumn(conflict.Columns, f.DBName) || hasColumn(conflict.Columns, f.ShardKey.DBName)
	return !settled || model.EngineOf(c.stmt.DB).UsesOnDuplicateKey()
}

// noteMove precedes giving a row the ID of the stored row that an upsert met.
func (in *insert) noteMove(row int, f *model.Field, stored int64) {
	if !f.IsSharded() || in.id(row, f) == stored || !in.mayMove(f) {
		return
	}
	if key := in.upsertedKey(row, f); key != 0 && in.creator.misleads(f, stored, key) {
		in.moved = f.Wrap(in.creator.errMove(f, stored))
	}
}
