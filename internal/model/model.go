// Package model reads what a GORM model says: its table, its key and which of its fields are
// filled. A Model is computed once and is then read-only. The package sends no query.
package model

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"gorm.io/gorm"
	"gorm.io/gorm/schema"
)

// Model is what the plugin knows about a GORM model. It is kept apart from
// GORM's schema, which goroutines share and nobody may change.
type Model struct {
	Fields []*Field // the filled ones, the key first; none if the model did not opt in
	Err    error    // why the model is refused
	// Associations lead, directly or not, to a model that opted in.
	Associations []*schema.Field
	// Lossy are the associations whose foreign key cannot hold an ID, and LossErr says why.
	Lossy   []*schema.Field
	LossErr error
	// InsertSchema stands in for GORM's schema during a plain INSERT.
	InsertSchema *schema.Schema
}

// ForKey returns a model of a table's key alone, which is enough to fill maps.
func ForKey(table, column string) *Model {
	key := &schema.Field{Name: column, DBName: column, PrimaryKey: true, Readable: true}
	key.Schema = &schema.Schema{
		Name: table, DBNames: []string{column}, PrimaryFieldDBNames: []string{column},
		Fields: []*schema.Field{key}, PrimaryFields: []*schema.Field{key}, PrioritizedPrimaryField: key,
	}
	return &Model{Fields: []*Field{{Field: key}}}
}

// Registry computes and caches the models of one database.
type Registry struct {
	DB      *gorm.DB
	IDType  reflect.Type // gormflake.SnowflakeID, which this package cannot import
	Sources map[string]Source

	listed   map[reflect.Type]bool
	bySchema sync.Map // *schema.Schema to *Model
	byTable  sync.Map // table name to *Model, for those that opted in
	plain    sync.Map // the set of model types that fill nothing
	withKey  sync.Map // the arguments of WithKey to its result
}

// List takes in the arguments of WithModels, and returns their models. Call it before any other method.
func (r *Registry) List(values []any) (models []*Model, err error) {
	r.listed = map[reflect.Type]bool{}
	schemas := make([]*schema.Schema, len(values))
	for i, value := range values {
		stmt := gorm.Statement{DB: r.DB}
		if err := stmt.Parse(value); err != nil {
			return nil, fmt.Errorf("WithModels: %T is not a model: pass a pointer to a struct: %w", value, err)
		}
		schemas[i], r.listed[stmt.Schema.ModelType] = stmt.Schema, true
	}
	for _, s := range schemas {
		switch m := r.Of(s); {
		case m.Err != nil:
			return nil, m.Err
		case len(m.Fields) == 0 && s.PrioritizedPrimaryField == nil:
			return nil, fmt.Errorf("WithModels: %s has no single primary key: "+
				"tag the field to fill with `gorm:\"snowflake\"`", s.Name)
		case len(m.Fields) > 0:
			r.remember(unqualified(s.Table), m)
			models = append(models, m)
		}
	}
	return models, nil
}

// remember makes m the model of a table's maps, unless the table has one that says as much about shards.
func (r *Registry) remember(table string, m *Model) {
	known, _ := r.byTable.LoadOrStore(table, m)
	if m.IsSharded() && !known.(*Model).IsSharded() {
		r.byTable.Store(table, m)
	}
}

// Of returns the model of a schema.
func (r *Registry) Of(s *schema.Schema) *Model {
	if m, ok := r.bySchema.Load(s); ok {
		return m.(*Model)
	}
	m := &Model{}
	m.Fields, m.Err = r.filledFields(s)
	if len(m.Fields) > 0 {
		m.InsertSchema = insertSchema(s, m.Fields)
	}
	for _, rel := range Relations(s) {
		if r.leadsToFilled(rel.FieldSchema, map[*schema.Schema]bool{}) {
			m.Associations = append(m.Associations, rel.Field)
		}
		if err := r.checkForeignKeys(rel); err != nil {
			m.Lossy, m.LossErr = append(m.Lossy, rel.Field), errors.Join(m.LossErr, err)
		}
	}
	first, _ := r.bySchema.LoadOrStore(s, m)
	return first.(*Model)
}

// OfStatement returns the model of a Create. That is nil if the statement names
// only a table, and GORM has parsed no model of it that opted in.
func (r *Registry) OfStatement(stmt *gorm.Statement) (m *Model) {
	if stmt.Schema != nil {
		m = r.Of(stmt.Schema)
		if len(m.Fields) > 0 && (stmt.Table != stmt.Schema.Table || m.IsSharded()) {
			r.remember(stmt.Table, m)
		}
		return m
	}
	table := stmt.Table
	if name, expr := TargetOf(stmt); name != table || strings.Contains(expr, " ") { // stmt.Table may be an alias
		table = unqualified(TableOf(stmt).Name)
	}
	if known, ok := r.byTable.Load(table); ok {
		return known.(*Model)
	}
	if table == "" {
		return nil
	}
	candidate := func(s *schema.Schema) bool {
		if unqualified(s.Table) != table {
			return false
		}
		_, plain := r.plain.Load(s.ModelType)
		return !plain
	}
	for s := range ParsedSchemas(stmt.DB, candidate) {
		switch found := r.Of(s); {
		case len(found.Fields) == 0:
			r.plain.Store(s.ModelType, true)
		case m == nil || preferred(found, m):
			m = found
		}
	}
	if m != nil {
		r.byTable.LoadOrStore(table, m)
	}
	return m
}

// preferred orders the models of one table, which GORM's cache yields in no order.
func preferred(a, b *Model) bool {
	if a.IsSharded() != b.IsSharded() {
		return a.IsSharded()
	}
	return cmp.Or(len(b.Fields)-len(a.Fields),
		cmp.Compare(a.Fields[0].Schema.ModelType.String(), b.Fields[0].Schema.ModelType.String())) < 0
}

// WithKey adds a model from ForKey to m, which is nil or does not fill its key.
func (r *Registry) WithKey(m, key *Model) *Model {
	if m == nil {
		return key
	}
	isKey := func(f *Field) bool { return f.DBName == key.Fields[0].DBName }
	others := slices.DeleteFunc(slices.Clone(m.Fields), isKey)
	both, _ := r.withKey.LoadOrStore([2]*Model{m, key}, &Model{Fields: slices.Concat(key.Fields, others)})
	return both.(*Model)
}

func (r *Registry) filledFields(s *schema.Schema) (fields []*Field, err error) {
	for _, sf := range s.Fields {
		f, err := NewField(sf, r.IDType, r.listed[s.ModelType])
		if err != nil {
			return nil, err
		}
		if f == nil {
			continue
		}
		f.Source = r.Sources[f.SourceName]
		switch {
		case f.Source == nil && f.SourceName != "":
			return nil, f.Wrap(fmt.Errorf("the tag names the source %q, and the plugin has %q: "+
				"register it with gormflake.WithSource, or correct the tag to snowflake or snowflake:false",
				f.SourceName, slices.Sorted(maps.Keys(r.Sources))))
		case f.IsKey():
			fields = slices.Insert(fields, 0, f)
		default:
			fields = append(fields, f)
		}
	}
	if err := linkShardKeys(s, fields); err != nil {
		return nil, err
	}
	return fields, nil
}

// checkForeignKeys returns an error if GORM would silently change a filled key
// as it copies it to a foreign key.
func (r *Registry) checkForeignKeys(rel *schema.Relationship) error {
	for _, ref := range rel.References {
		if ref.PrimaryKey == nil {
			continue
		}
		key, _ := NewField(ref.PrimaryKey, r.IDType, r.listed[ref.PrimaryKey.Schema.ModelType])
		if key != nil && isLossy(ref.ForeignKey, key.IndirectFieldType) {
			return fmt.Errorf("%s.%s: GORM cannot copy %s.%s to the type %s: make it gormflake.SnowflakeID or int64",
				ref.ForeignKey.Schema.Name, ref.ForeignKey.Name, key.Schema.Name, key.Name, ref.ForeignKey.FieldType)
		}
	}
	return nil
}

// isLossy follows GORM, which formats a built-in integer for a string field, and otherwise
// converts as Go does: by truncating, rounding, or taking the number for a character.
func isLossy(foreignKey *schema.Field, key reflect.Type) bool {
	formatted := foreignKey.FieldType.Kind() == reflect.String && key.PkgPath() == ""
	t := foreignKey.IndirectFieldType
	return !formatted && key.ConvertibleTo(t) && !HoldsID(t) && t.Kind() != reflect.Interface
}

// leadsToFilled reports whether saving a row of s can fill a field, in it or in an association.
func (r *Registry) leadsToFilled(s *schema.Schema, seen map[*schema.Schema]bool) bool {
	if seen[s] {
		return false
	}
	seen[s] = true
	// GORM links to a schema that another goroutine may still be parsing. Parse waits for that.
	stmt := gorm.Statement{DB: r.DB}
	if err := stmt.Parse(reflect.New(s.ModelType).Interface()); err != nil {
		return false
	}
	fields, _ := r.filledFields(s)
	leads := func(rel *schema.Relationship) bool { return r.leadsToFilled(rel.FieldSchema, seen) }
	return len(fields) > 0 || slices.ContainsFunc(Relations(s), leads)
}

// Relations returns the associations that GORM saves with a row of s.
func Relations(s *schema.Schema) []*schema.Relationship {
	r := &s.Relationships
	return slices.Concat(r.BelongsTo, r.HasOne, r.HasMany, r.Many2Many)
}
