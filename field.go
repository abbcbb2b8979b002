package gormflake

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

	"gorm.io/gorm/schema"
)

// GORM upper-cases a tag's keys, and gives a bare key itself as its value.
const (
	tagKey        = "SNOWFLAKE"
	afterHooksKey = "SNOWFLAKEAFTERHOOKS"
)

var idType = reflect.TypeFor[SnowflakeID]()

// field is a field that the plugin fills.
type field struct {
	*schema.Field
	index      int    // among the model's filled fields
	sourceName string // empty for the generator
	source     Source
	afterHooks bool
	// plain means that the field is an integer at offset in its model: see cells.
	plain  bool
	offset uintptr
}

// newField returns nil for a field that is left alone. listed says that
// WithModels names the field's model.
func newField(sf *schema.Field, listed bool) (*field, error) {
	if !sf.Creatable || sf.Schema.FieldsByDBName[sf.DBName] != sf {
		return nil, nil
	}
	f := &field{Field: sf}
	filled, err := f.readTag(f.isKey() && (listed || sf.IndirectFieldType == idType))
	if err != nil {
		return nil, f.explain(err)
	}
	if !filled || len(referents(sf)) > 0 {
		return nil, nil
	}
	if !holdsID(sf.FieldType) {
		return nil, f.explain(fmt.Errorf("the type %s cannot hold an ID: make it gormflake.SnowflakeID, int64 or uint64", sf.FieldType))
	}
	f.offset, f.plain = offsetOf(sf)
	return f, nil
}

// readTag reports whether the field is filled, given what it would be untagged.
func (f *field) readTag(filled bool) (bool, error) {
	for key := range f.TagSettings {
		if strings.HasPrefix(key, tagKey) && key != tagKey && key != afterHooksKey {
			return false, fmt.Errorf("the tag %q is unknown: write snowflake, snowflake:false, snowflake:SOURCE or snowflakeAfterHooks", strings.ToLower(key))
		}
	}
	if value, tagged := f.TagSettings[afterHooksKey]; tagged {
		on, ok := tagSwitch(afterHooksKey, value)
		if !ok {
			return false, fmt.Errorf("snowflakeAfterHooks cannot be %q: write it with no value", value)
		}
		f.afterHooks, filled = on, filled || on
	}
	value, tagged := f.TagSettings[tagKey]
	if !tagged {
		return filled, nil
	}
	if on, ok := tagSwitch(tagKey, value); ok {
		return on, nil
	}
	if f.sourceName = strings.TrimSpace(value); f.sourceName == "" {
		return false, errors.New(`the tag "snowflake:" has no value: write snowflake, snowflake:false or snowflake:SOURCE`)
	}
	return true, nil
}

// tagSwitch reads the value of a tag that is bare, true or false.
func tagSwitch(key, value string) (on, ok bool) {
	value = strings.ToUpper(strings.TrimSpace(value))
	on = value == key || value == "TRUE"
	return on, on || value == "FALSE"
}

func holdsID(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	zero := reflect.Zero(t)
	return (zero.CanInt() || zero.CanUint()) && t.Bits() == 64
}

// isKey reports whether GORM treats the field as the model's ID.
func (f *field) isKey() bool { return f.Field == f.Schema.PrioritizedPrimaryField }

func (f *field) explain(err error) error {
	return fmt.Errorf("%s.%s: %w", f.Schema.Name, f.Name, err)
}

// referents returns the fields that f refers to as a foreign key. GORM records
// on f's model the relations of both directions, and those of a join table.
func referents(f *schema.Field) (keys []*schema.Field) {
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
