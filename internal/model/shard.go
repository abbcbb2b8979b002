package model

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"gorm.io/gorm/schema"
)

// ShardSource is a Source whose IDs can carry a shard.
type ShardSource interface {
	FillFor(ctx context.Context, ids, keys []int64) error
}

// IsSharded reports whether the field's IDs carry the shard of another field.
func (f *Field) IsSharded() bool { return f.ShardKey != nil }

// IsSharded reports whether any of the model's fields is.
func (m *Model) IsSharded() bool { return slices.ContainsFunc(m.Fields, (*Field).IsSharded) }

// hasOwnShardTag tells a field's own tag from that of an embedded struct, which GORM copies to all its fields.
func hasOwnShardTag(sf *schema.Field) bool {
	_, own := schema.ParseTagSetting(sf.Tag.Get("gorm"), ";")[ShardTagKey]
	return own
}

// readShardTag notes the name of the shard key. The tag of an embedded struct is meant for its primary key.
func (f *Field) readShardTag() error {
	value, tagged := f.TagSettings[ShardTagKey]
	if !tagged || !f.IsKey() && !hasOwnShardTag(f.Field) {
		return nil
	}
	f.shardName = strings.Trim(value, " \t'\"")
	if f.shardName == "" || value == ShardTagKey {
		return errors.New("the tag snowflakeShard names no field: put it on the ID, as in snowflakeShard:CustomerID")
	}
	return nil
}

// linkShardKeys gives the tagged ones among a model's filled fields their keys.
func linkShardKeys(s *schema.Schema, filled []*Field) error {
	for i, f := range filled {
		if f.shardName == "" {
			continue
		}
		key, err := findShardKey(f)
		if err != nil {
			return f.Wrap(err)
		}
		waits := func(other *Field) bool { return other.Field == key && other.shardName != "" }
		if slices.ContainsFunc(filled[i:], waits) {
			return f.Wrap(fmt.Errorf("the shard key %s would have to be known before itself: "+
				"name the field that the rows are sharded by, as in snowflakeShard:CustomerID", key.Name))
		}
		if _, ok := f.Source.(ShardSource); f.Source != nil && !ok {
			return f.Wrap(fmt.Errorf("the source %q cannot put a shard into its IDs, since it has no FillFor method: "+
				"remove snowflakeShard, or the source", f.SourceName))
		}
		f.ShardKey = &Field{Field: key}
	}
	return checkShardTagsApply(s, filled)
}

// checkShardTagsApply refuses a tag that would do nothing. A primary key may have one and
// not be filled, since join tables and has-one models inherit their tags.
func checkShardTagsApply(s *schema.Schema, filled []*Field) error {
	tagged := func(sf *schema.Field) bool { return sf.TagSettings[ShardTagKey] != "" }
	onKey := slices.ContainsFunc(s.PrimaryFields, tagged)
	for _, sf := range s.Fields {
		applies := slices.ContainsFunc(filled, func(f *Field) bool { return f.Field == sf && f.IsSharded() })
		if tagged(sf) && !applies && !sf.PrimaryKey && (!onKey || hasOwnShardTag(sf)) {
			return fmt.Errorf("%s.%s: the tag snowflakeShard is on a field that is not filled: "+
				"put it on the ID, as in snowflakeShard:CustomerID", s.Name, sf.Name)
		}
	}
	return nil
}

// findShardKey takes the name of a field or of its column, in any case.
func findShardKey(f *Field) (*schema.Field, error) {
	s, name := f.Schema, f.shardName
	key := s.LookUpFieldByBindName(f.BindNames, name) // a field beside f comes before one of another embedded struct
	if key == nil {
		key = s.FieldsByDBName[name]
	}
	if key == nil {
		plain := func(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }
		for _, column := range s.DBNames {
			sf := s.FieldsByDBName[column]
			if !slices.Contains([]string{plain(sf.Name), plain(column), plain(sf.BindName())}, plain(name)) {
				continue
			}
			if key != nil {
				return nil, fmt.Errorf("the shard key %q may be %s or %s: write its column's name",
					name, key.DBName, column)
			}
			key = sf
		}
	}
	switch {
	case key == nil:
		return nil, fmt.Errorf("the shard key %q is no field of %s: name one of its fields, or of the columns %s",
			name, s.Name, strings.Join(s.DBNames, ", "))
	case key.DBName == "" || !key.Creatable:
		return nil, fmt.Errorf("the shard key %s is not a column that Create writes: name an integer field that is",
			key.Name)
	}
	key = s.FieldsByDBName[key.DBName] // an outer field hides an embedded one
	if !isInteger(key.IndirectFieldType) || key.Serializer != nil {
		return nil, fmt.Errorf("the shard key %s is a %s: name an integer, a pointer to one, or an sql.Null integer",
			key.Name, key.FieldType)
	}
	return key, nil
}

// isInteger also takes the structs that stand for an integer, such as sql.NullInt64.
func isInteger(t reflect.Type) bool {
	if t.Kind() == reflect.Struct && t.NumField() > 0 {
		return reflect.PointerTo(t).Implements(reflect.TypeFor[driver.Valuer]()) && isInteger(t.Field(0).Type)
	}
	zero := reflect.Zero(t)
	return zero.CanInt() || zero.CanUint()
}
