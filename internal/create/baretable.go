package create

import (
	"errors"
	"strings"
	"time"

	"github.com/jinzhu/inflection"
	"gorm.io/gorm"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/internal/tablestate"
)

// tableKey is what the database said about the key of a table that receives maps without a model.
type tableKey struct {
	*tablestate.Key
	model *model.Model // of the key alone
	read  time.Time
}

// modelOf returns nil for a statement that the plugin leaves alone. For maps without a model, the
// table decides whether the key is filled. A model of it that opted in can only add to that.
func (cr *Creator) modelOf(stmt *gorm.Statement) (*model.Model, error) {
	m := cr.Models.OfStatement(stmt)
	if stmt.Schema != nil {
		return m, m.Err
	}
	if m != nil && m.Fields[0].IsKey() || cr.MayBeMock || model.EngineOf(stmt.DB) == "" || !writesMaps(stmt) {
		return m, nil
	}
	key, err := cr.keyOf(stmt)
	if err != nil || key.Key == nil {
		return m, err
	}
	// Only a model can say that a key comes from a named source.
	if key.TakesSnowflakes || key.Required && len(cr.Models.Sources) == 0 && anyLacks(stmt, key.model.Fields[0]) {
		filled, r := key.model.Fields[0], rowsOf(stmt)
		if m == nil && key.OtherIntegers && cr.Generator.Layout().ShardBits > 0 && r.countEmpty(filled) > 0 {
			return nil, filled.Wrap(errors.New("the layout has shard bits, and no model of the table is known " +
				"to say whether a map's ID follows a shard key: name the model with Model or gormflake.WithModels"))
		}
		return cr.Models.WithKey(m, key.model), nil
	}
	return m, nil
}

// keyOf asks again about a table that takes no snowflakes yet, as often as a dormant table's stage is read.
func (cr *Creator) keyOf(stmt *gorm.Statement) (tableKey, error) {
	id, err := cr.locate(stmt)
	if err != nil {
		return tableKey{}, err
	}
	stored, _ := cr.keys.Load(id)
	known, ok := stored.(tableKey)
	current := ok && (known.TakesSnowflakes || time.Since(known.read) < journal.RecheckEvery)
	// In a transaction the question would start the snapshot, which only a coming switch is worth.
	avoidable := stmt.DryRun || ok && model.InTransaction(stmt)
	if current || avoidable && !cr.Database(nil).HadPrepared() {
		return known, nil
	}
	table := cr.table(stmt)
	key, err := table.Key(stmt.Context, namesAnotherTable)
	if key == nil {
		return tableKey{}, err
	}
	if !ok || known.Column != key.Column {
		known.model = model.ForKey(table.Name, key.Column)
	}
	known.Key, known.read = key, time.Now()
	cr.keys.Store(id, known)
	return known, nil
}

// namesAnotherTable tells settings.user_id, whose values are the keys of users, from orders.order_id.
func namesAnotherTable(table, column string) bool {
	plain := func(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }
	owner, isID := strings.CutSuffix(plain(column), "id")
	table = plain(table)
	return isID && !strings.HasSuffix(table, owner) && !strings.HasSuffix(table, inflection.Plural(owner))
}

// ForgetRefusedKey follows a failed INSERT without a model. If the table asked for a key, keyOf looks at it again.
func (cr *Creator) ForgetRefusedKey(db *gorm.DB) {
	if dialect.MetFence(db.Error) || dialect.Is(db.Error, dialect.MissingValue) {
		id, _ := cr.locate(db.Statement) // on a failure nothing is forgotten
		cr.keys.Delete(id)
	}
}

// anyLacks reports whether a map has no value for f. A zero is a value, since the table may have keys of its own.
func anyLacks(stmt *gorm.Statement, f *model.Field) bool {
	r := rowsOf(stmt)
	for i, row := range r.maps {
		if plainValue(row[r.mapKey(i, f)]) == nil {
			return true
		}
	}
	return false
}

// WarnOfChosenKey follows an INSERT of maps that were not filled, and warns if
// the database may have given one a key of 0 or a key among the snowflakes.
func (cr *Creator) WarnOfChosenKey(stmt *gorm.Statement) {
	if !writesMaps(stmt) {
		return
	}
	id, _ := cr.locate(stmt) // only the warning depends on it
	known, _ := cr.keys.Load(id)
	key, ok := known.(tableKey)
	if !ok || key.Column == "" {
		return
	}
	layout, r := cr.Generator.Layout(), rowsOf(stmt)
	present, _ := layout.Range(time.Now(), layout.End())
	band, _ := layout.Band()
	for i, row := range r.maps {
		chosen, _ := toID(row[lastInsertIDKey])
		amongSnowflakes := present/1024 < chosen && chosen < band // no counter gets that far by itself
		if r.empty(i, key.model.Fields[0]) && (amongSnowflakes || key.NoCounter) {
			cr.warnOnce(stmt, "the database chose the key of a map, which may be 0 or collide with a snowflake ID, "+
				"because no model that is filled is known for its table: "+
				"name the model with Model or gormflake.WithModels")
			return
		}
	}
}
