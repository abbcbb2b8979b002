package create

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/internal/dialect/catalog"
	"github.com/gormflake/gormflake/internal/model"
)

// resolveOnce follows an INSERT that has succeeded.
func (in *insert) resolveOnce() {
	if !in.resolved && in.db.Error == nil && !in.db.DryRun && in.sent != nil {
		in.resolved = true
		if !Fail(in.db, in.resolveIDs()) {
			Fail(in.db, in.moved)
		}
	}
}

// resolveIDs gives each row of a finished INSERT the IDs of the stored row that it became or
// collided with. It asks the database only for what the INSERT did not return.
func (in *insert) resolveIDs() error {
	readable := !slices.ContainsFunc(in.Fields, func(f *model.Field) bool { return !f.Readable })
	if readable && in.returned.count == len(in.sent) { // every row came back, in order
		ids := make([]int64, len(in.Fields))
		for j, i := range in.sent {
			for k, f := range in.Fields {
				ids[k] = in.returned.id(j, f)
			}
			in.setStoredIDs(i, ids)
			in.copyDefaults(i, j)
		}
		return nil
	}
	first, returnedByID := in.Fields[0], map[int64]int{}
	for j := range in.returned.count {
		if !in.returned.empty(j, first) {
			returnedByID[in.returned.id(j, first)] = j
		}
	}
	certain, err := in.certain()
	switch {
	case err != nil:
	case !certain:
		err = in.readBack(returnedByID)
	case len(in.left) > 0:
		in.handOutKeys()
	}
	if err != nil {
		return err
	}
	for _, i := range in.sent {
		if j, ok := returnedByID[in.id(i, first)]; ok {
			in.copyDefaults(i, j)
			delete(returnedByID, in.id(i, first))
		}
	}
	return nil
}

// setStoredIDs gives a row one ID for each filled field.
func (in *insert) setStoredIDs(row int, ids []int64) {
	for k, f := range in.Fields {
		in.noteMove(row, f, ids[k])
		if in.drawnID(row, f) != 0 {
			in.drawn[f][row] = ids[k] // so that a later failure still empties it
		}
		if in.id(row, f) != ids[k] && in.settable() {
			in.set(row, f, ids[k])
		}
	}
}

// certain reports whether the rows' IDs are known without a look at the table.
func (in *insert) certain() (bool, error) {
	switch {
	case !in.upsert || len(in.left) == 0 && in.storedAsSent():
		return true, nil
	case in.dormant:
		return in.metNoRow()
	}
	return false, nil
}

// storedAsSent reports whether the statement's outcome proves the IDs right.
func (in *insert) storedAsSent() bool {
	s := in.Fields[0].Schema
	all := in.stmt.RowsAffected == int64(len(in.sent))
	onPrimaryKey := in.targets(catalog.PlainKey("", s.PrimaryFieldDBNames...))
	otherKey := len(in.conflict.Columns) > 0 && !onPrimaryKey || slices.ContainsFunc(s.Fields, declaredUnique)
	onlyKeys := !slices.ContainsFunc(in.Fields, func(f *model.Field) bool { return !f.PrimaryKey })
	switch {
	case in.creator.MayBeMock && (len(in.drawn) == 0 || all && !otherKey && onlyKeys):
		return true
	case model.EngineOf(in.stmt.DB).UsesOnDuplicateKey():
		return false
	}
	return all && len(in.conflict.DoUpdates) == 0 && !in.conflict.UpdateAll || onPrimaryKey && onlyKeys
}

func declaredUnique(f *schema.Field) bool {
	return strings.Contains(strings.ToLower(f.Tag.Get("gorm")), "unique")
}

// targets reports whether the ON CONFLICT clause names key.
func (in *insert) targets(key catalog.Key) bool {
	if in.conflict.OnConstraint != "" {
		return in.conflict.OnConstraint == key.Name
	}
	if len(in.conflict.Columns) == 0 { // GORM's default
		return in.conflict.UpdateAll && key.Name == ""
	}
	unnamed := func(part catalog.Part) bool { return !hasColumn(in.conflict.Columns, part.Column) }
	return len(key.Parts) == len(in.conflict.Columns) && !slices.ContainsFunc(key.Parts, unnamed)
}

func hasColumn(columns []clause.Column, name string) bool {
	return slices.ContainsFunc(columns, func(c clause.Column) bool { return strings.EqualFold(c.Name, name) })
}

// readBack queries the table for the IDs that the INSERT did not return.
func (in *insert) readBack(returnedByID map[int64]int) error {
	in.table = model.TableOf(in.stmt)
	err := in.findInserted(returnedByID)
	if err == nil && len(in.pending) > 0 {
		err = in.findConflicting()
	}
	if err != nil {
		return fmt.Errorf("cannot read back the IDs of an upsert into %s: %w", in.table.Name, err)
	}
	if len(in.left) > 0 {
		in.handOutKeys()
	}
	for _, row := range in.pending {
		if err := in.clearUnresolved(row); err != nil {
			return err
		}
	}
	return nil
}

// findInserted resolves the rows that are stored under the IDs they were sent with. The others become pending.
func (in *insert) findInserted(returnedByID map[int64]int) error {
	first := in.Fields[0]
	var toLookUp []int
	for _, row := range in.sent {
		_, returned := returnedByID[in.id(row, first)]
		drawn := in.drawnID(row, first) != 0
		if returned && (drawn || len(in.Fields) == 1) {
			continue
		}
		in.pending = append(in.pending, row)
		skipped := drawn && in.returning != nil && first.Readable // an inserted row would have come back
		if !skipped && !in.isLeft(row) && (drawn || first.PrimaryKey) {
			toLookUp = append(toLookUp, row)
		}
	}
	// These reads take no lock: one on a missing new ID would block every other insert.
	primaryKey := catalog.PlainKey(in.table.Engine, first.Schema.PrimaryFieldDBNames...)
	if first.PrimaryKey && len(primaryKey.Parts) > 1 {
		return in.findByKey(toLookUp, primaryKey, false)
	}
	err := in.findByID(toLookUp)
	if err != nil || first.PrimaryKey {
		return err
	}
	return in.findByKey(in.pending, primaryKey, false)
}

// findConflicting resolves the rows that collided with a stored one in a unique index.
func (in *insert) findConflicting() error {
	keys, err := in.uniqueKeys()
	if err != nil {
		return err
	}
	// MySQL updates the row of the first index that collides, whatever the target.
	byTarget := !in.table.Engine.UsesOnDuplicateKey() || len(in.conflict.DoUpdates) == 0 && !in.conflict.UpdateAll
	notSent := func(part catalog.Part) bool { return part.Column != "" && !hasColumn(in.values.Columns, part.Column) }
	rank := func(key catalog.Key) int { // the target comes first, and a key with a column that was not sent last
		switch {
		case byTarget && in.targets(key):
			return 0
		case !slices.ContainsFunc(key.Parts, notSent):
			return 1
		}
		return 2
	}
	slices.SortStableFunc(keys, func(a, b catalog.Key) int { return cmp.Compare(rank(a), rank(b)) })
	for _, key := range keys {
		// A row cannot collide in an index that holds an ID which was just drawn for it, or given to it.
		candidates := slices.DeleteFunc(slices.Clone(in.pending), func(row int) bool {
			return slices.ContainsFunc(key.Parts, func(part catalog.Part) bool {
				return in.drawnID(row, in.filledField(part.Column)) != 0 || in.isLeft(row) && in.isKeyPart(part)
			})
		})
		if err := in.findByKey(candidates, key, true); err != nil {
			return err
		}
	}
	return nil
}

func (in *insert) uniqueKeys() ([]catalog.Key, error) {
	if in.dormant {
		return in.watch.UniqueKeys(in.stmt.Context, in.table)
	}
	return in.table.UniqueKeys(in.stmt.Context)
}

// clearUnresolved empties the drawn IDs of a row that was not inserted, and whose stored counterpart
// cannot be found. GORM would leave it empty too, but then nothing may refer to it.
func (in *insert) clearUnresolved(row int) error {
	for _, f := range in.Fields {
		lost := in.unfill(row, f) != 0 || in.isLeft(row)
		if lost && f.PrimaryKey && (in.parent != nil || in.hasChildren(row)) {
			return f.Wrap(fmt.Errorf("the upsert did not insert a row, and no unique index of %s "+
				"leads to one that it met, so its associations cannot be saved: "+
				"look the row up first, for example with FirstOrCreate", in.table.Name))
		}
	}
	return nil
}

func (in *insert) hasChildren(row int) bool {
	return in.maps == nil && slices.ContainsFunc(model.Relations(in.stmt.Schema), func(rel *schema.Relationship) bool {
		v := model.FieldValue(in.at(row), rel.Field)
		return rel.Type != schema.BelongsTo && v.IsValid() && !v.IsZero() && structRows(in.stmt, v).count > 0
	})
}
