package main

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// remedy is what a reader does to a line whose finding gives that advice.
type remedy struct{ advice, old, replacement string }

var remedies = []remedy{
	{"use gormflake.SnowflakeID", "OrderID int32", "OrderID gormflake.SnowflakeID"},
	{"make it a gormflake.SnowflakeID", "ID   int", "ID gormflake.SnowflakeID"},
	{"make its elements gormflake.SnowflakeID", "[]int", "[]gormflake.SnowflakeID"},
	{"use gormflake.SnowflakeID for it", "int64(order.ID)", "order.ID"},
	{"keep it an int64 or a gormflake.SnowflakeID", "int32(order.ID)", "order.ID"},
	{"keep it an int64", "FormatFloat(float64(order.ID), 'f', 0, 64)", "FormatInt(int64(order.ID), 10)"},
	{"id > ? ORDER BY id", "First(&next, order.ID+1)", `Order("id").Take(&next, "id > ?", order.ID)`},
	{
		"use GORM's Create",
		`result, err := s.db.ConnPool.ExecContext(context.Background(), "INSERT INTO orders (item) VALUES (?)", item)`,
		"order := Order{Item: item}; err := s.db.Create(&order).Error",
	},
	{"give the row its ID and return it", "result.LastInsertId()", "int64(order.ID), nil"},
}

func TestFindingsLeadAShopThroughTheSwitch(t *testing.T) {
	dir := filepath.Join(newModule(t), "shop")
	switchAndUse := func() string {
		output, err := goCommand(dir, "run", ".", filepath.Join(t.TempDir(), "shop.db"))
		require.NoError(t, err, output)
		require.Contains(t, output, "snowflake true\n")
		require.Contains(t, output, "cancel ")
		return strings.Replace(output, "snowflake true\n", "", 1)
	}
	require.NotContains(t, switchAndUse(), "true", "each planted fault breaks something")

	left := findings(t, dir, "-fix")
	require.Len(t, left, len(remedies))
	lines := strings.Split(read(t, dir, "shop.go"), "\n")
	for _, f := range left {
		require.Equal(t, "shop.go", f.File, f.Message)
		line := &lines[f.Line-1]
		i := slices.IndexFunc(remedies, func(r remedy) bool {
			return strings.Contains(f.Message, r.advice) && strings.Contains(*line, r.old)
		})
		require.GreaterOrEqual(t, i, 0, "no remedy for %v", f)
		*line = strings.Replace(*line, remedies[i].old, remedies[i].replacement, 1)
	}
	write(t, strings.Join(lines, "\n"), dir, "shop.go")

	assert.Empty(t, findings(t, dir))
	assert.NotContains(t, switchAndUse(), "false")
}
