// Package gormflake gives GORM models snowflake primary keys: 64-bit integers
// that rise with time and are unique across any number of processes.
//
//	type Order struct {
//		ID   gormflake.SnowflakeID
//		Item string
//	}
//
//	err := db.Use(gormflake.New())
//
// [gorm.DB.Use] leases a worker from the database itself, and a goroutine renews
// the lease, so an insert never waits for it. Package snowflake explains why no
// ID is issued twice.
//
// # What is filled
//
// An empty field is filled if it is a [SnowflakeID] and the model's primary key,
// the key of a model named in [WithModels], or a 64-bit integer with a tag:
//
//	snowflake            fill this field
//	snowflake:NAME       fill it from the source given to WithSource
//	snowflake:false      leave it alone
//	snowflakeAfterHooks  fill it after the model's BeforeSave and BeforeCreate
//	snowflakeShard:FIELD fill it with an ID that carries the shard of FIELD
//
// Foreign keys are never filled, and other models behave as without the plugin.
//
// # What a row holds afterwards
//
// The struct or map holds the ID that the database holds. An upsert that meets a
// stored row gives it that row's ID, before any child is saved. A Create that
// fails empties the fields that it filled.
//
// The first insert into each table checks that the table can take snowflakes,
// and an error names the `gormflake migrate` command if it cannot.
package gormflake
