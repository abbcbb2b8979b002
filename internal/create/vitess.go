package create

import (
	"slices"

	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/internal/model"
)

// fillFromSequence reports whether a Vitess sequence has given the IDs, as it does to a key until the switch.
func (c *Creation) fillFromSequence(f *model.Field, ids []int64) (bool, error) {
	if c.watch == nil || !c.watch.OnSequence() || f != c.key() || f.Source != nil || c.stmt.DryRun {
		return false, nil
	}
	return c.watch.FillFromSequence(c.stmt.Context, c.stmt.ConnPool, ids)
}

// spareVindexes rewrites an upsert that sets a vindex column to itself, which vtgate refuses. That is
// how GORM spells DoNothing, with the key, and how keepStoredIDs keeps an ID. Any other column does as well.
func (in *insert) spareVindexes() {
	c := in.stmt.Clauses["ON CONFLICT"]
	conflict, ok := c.Expression.(clause.OnConflict)
	if !ok || in.watch == nil || !in.watch.IsVindexColumn(in.key().DBName) {
		return
	}
	keeps := func(column string) clause.Assignment {
		stored := clause.Column{Table: clause.CurrentTable, Name: column}
		return clause.Assignment{Column: clause.Column{Name: column}, Value: stored}
	}
	conflict.DoUpdates = slices.DeleteFunc(slices.Clone(conflict.DoUpdates), func(update clause.Assignment) bool {
		value, _ := update.Value.(clause.Column)
		return value == keeps(update.Column.Name).Value && in.watch.IsVindexColumn(update.Column.Name)
	})
	for _, column := range in.values.Columns {
		if len(conflict.DoUpdates) == 0 && !in.watch.IsVindexColumn(column.Name) {
			conflict.DoUpdates = clause.Set{keeps(column.Name)}
		}
	}
	c.Expression = conflict
	in.stmt.Clauses["ON CONFLICT"] = c
}
