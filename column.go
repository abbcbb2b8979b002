package gormflake

import (
	"gorm.io/gorm"
	"gorm.io/gorm/schema"
)

// GormDBDataType gives AutoMigrate the column's type.
func (SnowflakeID) GormDBDataType(db *gorm.DB, f *schema.Field) string {
	if f.DataType != schema.Int {
		return ""
	}
	if db.Name() == "sqlite" {
		return "integer"
	}
	return "bigint"
}
