package create

import (
	"slices"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/internal/model"
)

// fillFromSequence reports whether a Vitess sequence has given the IDs, as it does to a key until the switch.
func (c *Creation) fillFromSequence(f *model.Field, ids []int64) (bool, error) {
	if c.watch == nil || !c.watch.OnSequence() || f != c.key() || f.Source != nil || c.stmt.DryRun {
		return false, nil
	}
	return c.watch.FillFromSequence(c.stmt.Context, c.creator.unplaced(c.stmt), ids)
}

// refuseRerouted fails a dormant INSERT whose keys did not come from the counter of one MySQL.
func (c *Creation) refuseRerouted(db *gorm.DB) {
	if !c.reporting() || len(c.left) == 0 || db.Error != nil || !c.watch.OnVitess() {
		return
	}
	if err := c.watch.RefuseRerouted(c.stmt.Context, c.creator.unplaced(c.stmt), c.key().DBName); err != nil {
		Fail(db, c.key().Wrap(err))
	}
}

// NameKeyspace runs before a query. GORM's MySQL driver looks the database's name up among the server's, where
// Vitess has another, such as vt_shop. It would find no table then, and a second AutoMigrate would fail.
func (cr *Creator) NameKeyspace(db *gorm.DB) {
	const lookUp = "SELECT SCHEMA_NAME from Information_schema.SCHEMATA where SCHEMA_NAME LIKE "
	if stmt := db.Statement; strings.HasPrefix(stmt.SQL.String(), lookUp) && cr.table(stmt).OnVitess() {
		stmt.SQL.Reset()
		stmt.SQL.WriteString("SELECT SUBSTRING_INDEX(DATABASE(), '@', 1)")
		stmt.Vars = nil
	}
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
