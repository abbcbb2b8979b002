package create

import (
	"slices"
	"strings"

	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/internal/dialect/catalog"
	"github.com/gormflake/gormflake/internal/model"
)

// An intercepted INSERT into a dormant table asks the database for keys, and finds out which row
// got which. GORM alone would send 0 for some models and maps, and goes by position after an upsert.

// askForKeys takes the empty keys out of the values, and has the database return its own.
func (in *insert) askForKeys() {
	stmt, key, values := in.stmt, in.key(), &in.values
	at := slices.IndexFunc(values.Columns, func(c clause.Column) bool { return strings.EqualFold(c.Name, key.DBName) })
	switch {
	case at < 0:
	case len(in.left) == in.count && len(values.Columns) > 1:
		values.Columns = slices.Delete(values.Columns, at, at+1)
		for row := range values.Values {
			values.Values[row] = slices.Delete(values.Values[row], at, at+1)
		}
	default:
		for _, row := range in.left {
			values.Values[row][at] = clause.Expr{SQL: model.EngineOf(stmt.DB).NextKey()}
		}
	}
	if stmt.Clauses["RETURNING"].Expression == nil && slices.Contains(stmt.BuildClauses, "RETURNING") {
		stmt.AddClause(clause.Returning{Columns: []clause.Column{{Name: key.DBName}}})
	}
}

// heldKeys returns the keys that the rows hold so far.
func (in *insert) heldKeys() map[int64]bool {
	held := map[int64]bool{0: true}
	for _, row := range in.sent {
		held[in.id(row, in.key())] = true
	}
	return held
}

// unheldKeys returns the keys that the INSERT gave back and no row holds yet. Without RETURNING that is one at most.
func (in *insert) unheldKeys() []int64 {
	keys, held := []int64{in.lastInsertID}, in.heldKeys()
	for j := range in.returned.count {
		keys = append(keys, in.returned.id(j, in.key()))
	}
	return slices.DeleteFunc(keys, func(key int64) bool { return held[key] })
}

// ignoredAll reports whether INSERT IGNORE stored no row that lacked a key, which is how MariaDB meets a fence.
func (in *insert) ignoredAll() bool {
	return in.modified && model.EngineOf(in.stmt.DB).UsesOnDuplicateKey() && len(in.unheldKeys()) == 0
}

// metNoRow reports whether a dormant upsert is known to have met no stored row, other than by a row's own key.
func (in *insert) metNoRow() (bool, error) {
	if len(in.sent) == 1 && len(in.left) > 0 && in.stmt.RowsAffected == 1 && in.lastInsertID != 0 {
		return true, nil
	}
	keys, err := in.watch.UniqueKeys(in.stmt.Context, model.TableOf(in.stmt))
	lacksKey := func(key catalog.Key) bool { return !slices.ContainsFunc(key.Parts, in.isKeyPart) }
	return len(in.Fields) == 1 && !slices.ContainsFunc(keys, lacksKey), err
}

func (in *insert) isKeyPart(part catalog.Part) bool {
	return strings.EqualFold(part.Column, in.key().DBName)
}

// handOutKeys gives the database's new keys, in their order, to the rows that still have none.
// No unique index leads to those rows, so they cannot have met a stored one. If the numbers
// do not agree, some row was dropped for another reason, and the keys stay empty.
func (in *insert) handOutKeys() {
	key := in.key()
	rows := slices.DeleteFunc(slices.Clone(in.sent), func(row int) bool { return !in.empty(row, key) })
	keys := in.unheldKeys()
	if in.lastInsertID != 0 {
		keys = in.countKeys()
	}
	if len(keys) != len(rows) {
		return
	}
	for i, row := range rows {
		in.set(row, key, keys[i])
	}
	in.pending = slices.DeleteFunc(in.pending, in.isLeft)
}

// countKeys follows MySQL's counter through the rows from the first key that it gave, and returns
// the keys of the rows that have none. A row that met a stored one leaves its number to the next.
func (in *insert) countKeys() (keys []int64) {
	next, step, begun := in.lastInsertID, in.watch.Step(), false
	if len(in.sent) > 1 && !model.EngineOf(in.stmt.DB).NeedsAutoIncrement() {
		return nil
	}
	for _, row := range in.sent {
		switch id := in.id(row, in.key()); {
		case id == 0:
			keys = append(keys, next)
			next, begun = next+step, true
		case id == next && in.isLeft(row):
			next, begun = next+step, true
		case id >= next && begun && !in.isLeft(row): // it drags the counter, and another writer may come between
			next, in.guessed = next+((id-next)/step+1)*step, true
		}
	}
	if int64(len(keys)) > in.stmt.RowsAffected {
		return nil
	}
	return keys
}
