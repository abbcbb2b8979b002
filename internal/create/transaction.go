package create

import (
	"database/sql"
	"fmt"
	"slices"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/internal/model"
)

// ownTransaction surrounds an INSERT that needs a transaction to keep IDs on their shards, where GORM has begun none.
type ownTransaction struct {
	tx   *gorm.DB
	pool gorm.ConnPool // the statement's own
}

// guardShards holds off the switch of a dormant table whose default would give a snowflake of any
// shard. It also lets an upsert be rolled back that turns out to have changed a stored row's shard.
func (c *Creation) guardShards(db *gorm.DB) error {
	if c.stmt.DryRun {
		return nil
	}
	holds := c.dormant && c.key().IsSharded() && c.watch.SwitchesSilently()
	if !holds && !slices.ContainsFunc(c.Fields, c.mayMove) {
		return nil
	}
	if err := c.begin(db); err != nil || !holds {
		return err
	}
	if err := c.watch.HoldStage(c.stmt.Context, c.creator.table(c.stmt)); err != nil {
		return c.key().Wrap(err)
	}
	return c.adoptMode()
}

func (c *Creation) begin(db *gorm.DB) error {
	stmt := c.stmt
	_, single := stmt.ConnPool.(*sql.Conn) // the caller may have sent BEGIN on it
	if model.InTransaction(stmt) || single && model.TableOf(stmt).MayBeInTransaction(stmt.Context) {
		return nil
	}
	tx := db.Begin()
	if tx.Error != nil {
		return fmt.Errorf("cannot begin the transaction that keeps IDs on their shards: %w", tx.Error)
	}
	c.own = &ownTransaction{tx, stmt.ConnPool}
	stmt.ConnPool = tx.Statement.ConnPool
	return nil
}

// endTransaction ends the transaction that begin began, if any.
func (c *Creation) endTransaction(db *gorm.DB) {
	own := c.own
	if own == nil {
		return
	}
	c.own, c.stmt.ConnPool = nil, own.pool
	if db.Error != nil {
		own.tx.Rollback()
		db.RowsAffected = 0
		return
	}
	_ = db.AddError(own.tx.Commit().Error)
}
