package main

import (
	"context"
	"database/sql"
	"fmt"

	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
)

// placer inserts an order and its two items, in two statements.
type placer func(ctx context.Context, tx *sql.Tx) error

const insertItems = "INSERT INTO items (order_id, product, quantity) VALUES (%[1]v, 1, 1), (%[1]v, 2, 1)"

func placeWithCounter(engine dialect.Engine) placer {
	return func(ctx context.Context, tx *sql.Tx) error {
		return execute(ctx, tx, "INSERT INTO orders (customer, cents, note) VALUES (7, 4999, 'new')",
			fmt.Sprintf(insertItems, shopOn[engine].lastID))
	}
}

type order struct {
	ID              gormflake.SnowflakeID
	Customer, Cents int64
	Note            string
}

func placeWithPlugin(db *testdb.DB, plugin *gormflake.Plugin) (placer, error) {
	handle, err := gorm.Open(testdb.Dialector(db.Engine, db.DB), &gorm.Config{Logger: logger.Discard})
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, tx *sql.Tx) error {
		session, o := handle.WithContext(ctx), order{Customer: 7, Cents: 4999, Note: "new"}
		session.Statement.ConnPool = tx
		if err := session.Create(&o).Error; err != nil {
			return err
		}
		return execute(ctx, tx, fmt.Sprintf(insertItems, int64(o.ID)))
	}, handle.Use(plugin)
}
