package main

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
)

func TestMigrateRekey(t *testing.T) {
	db := testdb.New(t, dialect.SQLite)
	fillShop(t, db, 0)
	runMigrate(t, db, 0, "apply", "orders", "--yes")
	for range 9 {
		db.Run(t, "INSERT INTO orders (n) SELECT n FROM orders")
	}
	db.Run(t, "INSERT INTO items SELECT id FROM orders WHERE id > 1")
	assert.Contains(t, runMigrate(t, db, 1, "rekey", "orders", "--yes").stderr, "old writers can still add rows")
	runMigrate(t, db, 0, "finish", "orders", "--yes")
	assert.Contains(t, runMigrate(t, db, 2, "rekey", "--all").stderr, "only tables that are named")
	assert.Contains(t, runMigrate(t, db, 1, "rekey", "orders", "--shard-key", "orders.id").stderr, "has no shard bits")
	assert.Contains(t, runMigrate(t, db, 1, "rekey", "orders", "--json").stdout, `"action": "rekey"`)

	done := runMigrate(t, db, 0, "rekey", "orders", "--yes", "--max-rate", "100000")
	assert.Regexp(t, `Give snowflakes to 511 band rows of\s+orders`, done.stdout)
	assert.EqualValues(t, 512, db.Int(t, "SELECT COUNT(*) FROM items JOIN orders ON id = order_id WHERE id < 9e18"))
	assert.Contains(t, runMigrate(t, db, 0, "rekey", "orders").stdout, "Nothing to do")
	runMigrate(t, db, 0, "status")
}
