package planner

import (
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// FindShardKeys returns the columns that --shard-key names as TABLE.COLUMN, at most one for each table.
func FindShardKeys(catalog *schema.Catalog, texts []string) (columns []*schema.Column, err error) {
	for _, text := range texts {
		c, err := catalog.FindColumn(text)
		if err != nil {
			return nil, fmt.Errorf("--shard-key %s: %w", text, err)
		}
		other := slices.IndexFunc(columns, func(o *schema.Column) bool { return o.Table == c.Table })
		switch {
		case c.Kind != schema.Integer:
			return nil, fmt.Errorf("--shard-key %s: it is %s, and a shard key must be an integer", text, c.Type)
		case other < 0:
			columns = append(columns, c)
		case columns[other] != c:
			return nil, fmt.Errorf("--shard-key names both %s and %s: give a table one shard key", columns[other], c)
		}
	}
	return columns, nil
}
