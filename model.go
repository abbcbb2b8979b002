package gormflake

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"

	"gorm.io/gorm"
	"gorm.io/gorm/schema"
)

// model is what the plugin knows about a GORM model. It is kept apart from the
// schema, which goroutines share and nobody may change.
type model struct {
	// fields are the filled ones, the key first. A model that did not opt in has none.
	fields []*field
	// associations lead, directly or not, to a model that opted in.
	associations []*schema.Field
	// lossy are the associations whose foreign key would garble an ID, and lossErr says why.
	lossy   []*schema.Field
	lossErr error
	// lean stands in for the schema during a plain INSERT.
	lean *schema.Schema
	// err says why the model is refused.
	err error
	// checked are the tables that are ready for the model's IDs. Most models have
	// one, and firstChecked finds it without a lock or a hash.
	checked      cache[tableID, bool]
	firstChecked atomic.Pointer[tableID]
}

// models caches the models of one database.
type models struct {
	db       *gorm.DB
	sources  map[string]Source
	listed   map[reflect.Type]bool
	bySchema cache[*schema.Schema, *model]
	byTable  cache[string, *model] // those that opted in
}

// list takes in the arguments of WithModels.
func (ms *models) list(db *gorm.DB, values []any) error {
	ms.db, ms.listed = db, map[reflect.Type]bool{}
	schemas := make([]*schema.Schema, len(values))
	for i, value := range values {
		stmt := gorm.Statement{DB: db}
		if err := stmt.Parse(value); err != nil {
			return fmt.Errorf("WithModels: %T is not a model: pass a pointer to a struct: %w", value, err)
		}
		schemas[i], ms.listed[stmt.Schema.ModelType] = stmt.Schema, true
	}
	for _, s := range schemas {
		switch m := ms.of(s); {
		case m.err != nil:
			return m.err
		case len(m.fields) == 0 && s.PrioritizedPrimaryField == nil:
			return fmt.Errorf("WithModels: %s has no single primary key: tag the field to fill with `gorm:\"snowflake\"`", s.Name)
		}
	}
	return nil
}

func (ms *models) of(s *schema.Schema) *model {
	if m := ms.bySchema.get(s); m != nil {
		return m
	}
	m := &model{}
	if m.fields, m.err = ms.fields(s); len(m.fields) > 0 {
		m.lean = leanSchema(s, m.fields)
	}
	for _, rel := range relations(s) {
		if ms.reachesFilled(rel.FieldSchema, map[*schema.Schema]bool{}) {
			m.associations = append(m.associations, rel.Field)
		}
		if err := ms.checkReferences(rel); err != nil {
			m.lossy, m.lossErr = append(m.lossy, rel.Field), errors.Join(m.lossErr, err)
		}
	}
	ms.bySchema.add(s, m)
	return ms.bySchema.get(s)
}

func (ms *models) fields(s *schema.Schema) (fields []*field, err error) {
	for _, sf := range s.Fields {
		f, err := newField(sf, ms.listed[s.ModelType])
		if err != nil {
			return nil, err
		}
		if f == nil {
			continue
		}
		if f.source = ms.sources[f.sourceName]; f.source == nil && f.sourceName != "" {
			return nil, f.explain(fmt.Errorf("the tag names the source %q, and the plugin has %q: register it with gormflake.WithSource, "+
				"or correct the tag to snowflake or snowflake:false", f.sourceName, slices.Sorted(maps.Keys(ms.sources))))
		}
		if f.isKey() {
			fields = slices.Insert(fields, 0, f)
		} else {
			fields = append(fields, f)
		}
	}
	for i, f := range fields {
		f.index = i
	}
	return fields, nil
}

// checkReferences returns an error if GORM, copying a filled key to a foreign
// key, would change it without a word.
func (ms *models) checkReferences(rel *schema.Relationship) error {
	for _, ref := range rel.References {
		if ref.PrimaryKey == nil {
			continue
		}
		key, _ := newField(ref.PrimaryKey, ms.listed[ref.PrimaryKey.Schema.ModelType])
		if key != nil && garbles(ref.ForeignKey, key.IndirectFieldType) {
			return fmt.Errorf("%s.%s: GORM cannot copy %s.%s to the type %s: make it gormflake.SnowflakeID or int64",
				ref.ForeignKey.Schema.Name, ref.ForeignKey.Name, key.Schema.Name, key.Name, ref.ForeignKey.FieldType)
		}
	}
	return nil
}

// garbles knows that GORM formats a built-in integer for a string, and otherwise
// converts as Go does: by truncating, rounding, or taking it for a character.
func garbles(foreignKey *schema.Field, key reflect.Type) bool {
	if foreignKey.FieldType.Kind() == reflect.String && key.PkgPath() == "" {
		return false
	}
	t := foreignKey.IndirectFieldType
	return key.ConvertibleTo(t) && !holdsID(t) && t.Kind() != reflect.Interface
}

func (ms *models) reachesFilled(s *schema.Schema, seen map[*schema.Schema]bool) bool {
	if seen[s] {
		return false
	}
	seen[s] = true
	// GORM links to a schema that another goroutine may still be parsing. This waits.
	if stmt := (gorm.Statement{DB: ms.db}); stmt.Parse(reflect.New(s.ModelType).Interface()) != nil {
		return false
	}
	if fields, _ := ms.fields(s); len(fields) > 0 {
		return true
	}
	return slices.ContainsFunc(relations(s), func(rel *schema.Relationship) bool { return ms.reachesFilled(rel.FieldSchema, seen) })
}

// relations returns the associations that GORM saves with a row of s.
func relations(s *schema.Schema) []*schema.Relationship {
	r := &s.Relationships
	return slices.Concat(r.BelongsTo, r.HasOne, r.HasMany, r.Many2Many)
}

// ofStatement returns nil for a statement that names only a table, if GORM has
// met no model that is stored there.
func (ms *models) ofStatement(stmt *gorm.Statement) *model {
	if stmt.Schema != nil {
		m := ms.of(stmt.Schema)
		if len(m.fields) > 0 && stmt.Table != stmt.Schema.Table && ms.byTable.get(stmt.Table) == nil {
			ms.byTable.add(stmt.Table, m)
		}
		return m
	}
	table := stmt.Table
	if name, expr := targetOf(stmt); name != table || strings.Contains(expr, " ") { // not its alias
		table = unqualified(tableOf(stmt).Name)
	}
	m := ms.byTable.get(table)
	if m != nil || table == "" {
		return m
	}
	for s := range parsedSchemas(stmt.DB, table) {
		if m = ms.of(s); len(m.fields) > 0 || m.err != nil {
			ms.byTable.add(table, m)
			break
		}
	}
	return m
}
