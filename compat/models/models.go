// Package models holds the tests' models, where generated code can import them.
package models

import (
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake"
)

// Order has a SnowflakeID key.
type Order struct {
	ID    gormflake.SnowflakeID `json:"id"`
	Code  string                `json:"code" gorm:"size:40;unique"`
	Items []Item                `json:"items,omitempty"`
}

// Item has a tagged key.
type Item struct {
	ID      int64 `gorm:"primaryKey;autoIncrement:false;snowflake"`
	OrderID gormflake.SnowflakeID
}

// Refund asks gen for integer fields.
type Refund struct {
	gormflake.Model
	OrderID *gormflake.SnowflakeID
	Reason  string
}

// GetFieldGenType is called by gen.
func (Refund) GetFieldGenType(f *schema.Field) string { return gormflake.GenType(f) }
