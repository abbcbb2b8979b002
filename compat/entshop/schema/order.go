// Package schema is the ent schema of the tests.
package schema

import (
	"entgo.io/ent"
	"entgo.io/ent/schema/field"

	"github.com/gormflake/gormflake"
)

// Order has a SnowflakeID key.
type Order struct{ ent.Schema }

// Fields returns the columns.
func (Order) Fields() []ent.Field {
	return []ent.Field{
		field.Int64("id").GoType(gormflake.SnowflakeID(0)),
		field.String("item").Default("green tea"),
	}
}
