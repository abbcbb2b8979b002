package model

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/internal/ptr"
)

// The keys of the plugin's tags. GORM upper-cases keys, and gives a bare key itself as its value.
const (
	TagKey        = "SNOWFLAKE"
	AfterHooksKey = "SNOWFLAKEAFTERHOOKS"
	ShardTagKey   = "SNOWFLAKESHARD"
)

// GuardClause names the clause that fails a Create for which no plugin is registered.
const GuardClause = "gormflake:guard"

// Source is gormflake.Source.
type Source interface {
	Fill(ctx context.Context, ids []int64) error
}

// Field is a field that the plugin fills.
type Field struct {
	*schema.Field
	SourceName    string // empty for the generator
	Source        Source // nil for the generator
	AfterHooks    bool
	IsSnowflakeID bool   // its type is gormflake.SnowflakeID, or a pointer to one
	ShardKey      *Field // the field whose shard its IDs carry, or nil; the Registry sets it
	shardName     string // as the tag has it
}

// NewField returns nil for a field that is left alone. idType is gormflake.SnowflakeID,
// and listed says that WithModels names the field's model.
func NewField(sf *schema.Field, idType reflect.Type, listed bool) (*Field, error) {
	if !sf.Creatable || sf.Schema.FieldsByDBName[sf.DBName] != sf {
		return nil, nil
	}
	f := &Field{Field: sf, IsSnowflakeID: sf.IndirectFieldType == idType}
	filled, err := f.readTag(f.IsKey() && (listed || f.IsSnowflakeID))
	if err != nil {
		return nil, f.Wrap(err)
	}
	if !filled || len(ReferencedKeys(sf)) > 0 {
		return nil, nil
	}
	if !HoldsID(sf.FieldType) {
		return nil, f.Wrap(fmt.Errorf("the type %s cannot hold an ID: "+
			"make it gormflake.SnowflakeID, int64 or uint64", sf.FieldType))
	}
	return f, nil
}

// readTag reports whether the field is filled, given what it would be untagged.
func (f *Field) readTag(filled bool) (bool, error) {
	for key := range f.TagSettings {
		ours := strings.HasPrefix(key, TagKey) || strings.Contains(key, ShardTagKey) // as after a comma
		if ours && key != TagKey && key != AfterHooksKey && key != ShardTagKey {
			return false, fmt.Errorf("the tag %q is unknown: write snowflake, snowflake:false, snowflake:SOURCE, "+
				"snowflakeAfterHooks or snowflakeShard:FIELD, with a semicolon between tags", strings.ToLower(key))
		}
	}
	if err := f.readShardTag(); err != nil {
		return false, err
	}
	filled = filled || f.shardName != ""
	if value, tagged := f.TagSettings[AfterHooksKey]; tagged {
		on, ok := TagSwitch(AfterHooksKey, value)
		if !ok {
			return false, fmt.Errorf("snowflakeAfterHooks cannot be %q: write it with no value", value)
		}
		f.AfterHooks, filled = on, filled || on
	}
	value, tagged := f.TagSettings[TagKey]
	if !tagged {
		return filled, nil
	}
	if on, ok := TagSwitch(TagKey, value); ok {
		return on, nil
	}
	f.SourceName = strings.TrimSpace(value)
	if f.SourceName == "" {
		return false, errors.New(`the tag "snowflake:" has no value: ` +
			`write snowflake, snowflake:false or snowflake:SOURCE`)
	}
	return true, nil
}

// TagSwitch reads the value of a tag that is bare, true or false.
func TagSwitch(key, value string) (on, ok bool) {
	value = strings.ToUpper(strings.TrimSpace(value))
	on = value == key || value == "TRUE"
	return on, on || value == "FALSE"
}

// HoldsID reports whether t is a 64-bit integer, or a pointer to one.
func HoldsID(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	zero := reflect.Zero(t)
	return (zero.CanInt() || zero.CanUint()) && t.Bits() == 64
}

// IsKey reports whether GORM treats the field as the model's ID.
func (f *Field) IsKey() bool { return f.Field == f.Schema.PrioritizedPrimaryField }

// Label names the field in a message.
func (f *Field) Label() string { return f.Schema.Name + "." + f.Name }

// Wrap puts the field's name before err.
func (f *Field) Wrap(err error) error { return fmt.Errorf("%s: %w", f.Label(), err) }

// ReferencedKeys returns the fields that f refers to as a foreign key. GORM records
// on f's model the relations of both directions, and those of a join table.
func ReferencedKeys(f *schema.Field) (keys []*schema.Field) {
	s := f.Schema
	s.Relationships.Mux.RLock()
	defer s.Relationships.Mux.RUnlock()
	for _, rel := range s.Relationships.Relations {
		for _, ref := range rel.References {
			if rel.JoinTable != nil || ref.PrimaryKey == nil || ref.ForeignKey.DBName != f.DBName {
				continue
			}
			// `foreignKey:ID;references:UserID` is a common way to write belongs-to.
			// GORM takes it for has-one, yet that ID refers to nothing.
			backwards := f.PrimaryKey && !ref.PrimaryKey.PrimaryKey
			if !ref.OwnPrimaryKey || rel.FieldSchema == s && !backwards {
				keys = append(keys, ref.PrimaryKey)
			}
		}
	}
	return keys
}

// FieldValue returns a field of a struct, or an invalid value if a nil pointer is in the way.
// GORM's own accessors allocate, or create the embedded structs that lead to the field.
func FieldValue(v reflect.Value, f *schema.Field) reflect.Value {
	for _, i := range f.StructField.Index {
		if v.Kind() == reflect.Pointer {
			v = v.Elem()
		}
		if v.Kind() != reflect.Struct {
			return reflect.Value{}
		}
		if i < 0 { // GORM's mark for an embedded pointer
			i = -i - 1
		}
		v = v.Field(i)
	}
	return v
}

// insertSchema returns the schema with which a plain INSERT of filled rows is built. GORM expects
// the database to supply an integer key, so it treats that column apart and reads it back, which
// can double the time of a batch. In this copy the filled fields are ordinary columns, and their
// values reach the driver as plain integers.
func insertSchema(s *schema.Schema, filled []*Field) *schema.Schema {
	isFilled := func(sf *schema.Field) bool {
		return slices.ContainsFunc(filled, func(f *Field) bool { return f.Field == sf })
	}
	isGuard := func(c clause.Interface) bool { return c.Name() == GuardClause }
	// The schema is copied field by field, because other goroutines use the original's lock.
	copied := &schema.Schema{
		Name: s.Name, ModelType: s.ModelType, Table: s.Table, DBNames: s.DBNames,
		Fields: s.Fields, FieldsByName: s.FieldsByName, FieldsByBindName: s.FieldsByBindName,
		PrimaryFields: s.PrimaryFields, PrimaryFieldDBNames: s.PrimaryFieldDBNames,
		PrioritizedPrimaryField:  s.PrioritizedPrimaryField,
		CreateClauses:            slices.DeleteFunc(slices.Clone(s.CreateClauses), isGuard),
		FieldsByDBName:           maps.Clone(s.FieldsByDBName),
		FieldsWithDefaultDBValue: slices.DeleteFunc(slices.Clone(s.FieldsWithDefaultDBValue), isFilled),
	}
	for _, f := range filled {
		plain := CopyField(f.Field)
		plain.HasDefaultValue = false
		if f.IsSnowflakeID && f.FieldType.Kind() == reflect.Int64 && plain.DataType == schema.Int {
			plain.ValueOf = func(_ context.Context, row reflect.Value) (any, bool) {
				id := FieldValue(row, f.Field).Int()
				return id, id == 0
			}
		}
		copied.FieldsByDBName[f.DBName] = plain
		if f.IsKey() {
			copied.PrioritizedPrimaryField = plain
		}
	}
	return copied
}

// CopyField copies f under the lock with which GORM changes a foreign key when it parses the other model.
func CopyField(f *schema.Field) *schema.Field {
	f.Schema.Relationships.Mux.RLock()
	defer f.Schema.Relationships.Mux.RUnlock()
	return ptr.To(*f)
}
