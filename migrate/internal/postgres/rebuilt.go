package postgres

import (
	_ "embed"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

var (
	//go:embed remember.sql
	rememberQuery string
	//go:embed restore.sql
	restoreBlock string
)

// keepRebuilt surrounds a group's change with those that keep what the
// server forgets of the objects that it rebuilds, if the group has any such.
func (e *Engine) keepRebuilt(g *engine.Group, change []string) []string {
	if !slices.ContainsFunc(g.Tables, func(t *schema.Table) bool { return t.Partitioned || e.relations[t.Name].hasStatistics }) {
		return change
	}
	var tables []string
	for _, t := range g.Tables {
		tables = append(tables, literal(e.Quote(t.Name)))
	}
	remember := strings.ReplaceAll(strings.TrimSpace(rememberQuery), "$1", "ARRAY["+strings.Join(tables, ", ")+"]::regclass[]")
	return slices.Concat([]string{remember}, change, []string{strings.TrimSpace(restoreBlock)})
}
