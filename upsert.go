package gormflake

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/internal/catalog"
)

// settlement gives each row of a finished INSERT the IDs of the stored row that
// it became or met. It asks the database only what the INSERT did not tell.
type settlement struct {
	*insertion
	table    catalog.Table
	conflict clause.OnConflict
	// pending are the rows whose stored IDs are not known yet.
	pending []int
}

// settle is told whether the database may be a mock, which expects no query.
func (in *insertion) settle(mocked bool) error {
	s := settlement{insertion: in, pending: slices.Clone(in.sent)}
	s.conflict, _ = in.stmt.Clauses["ON CONFLICT"].Expression.(clause.OnConflict)
	returned := in.returned()
	if returned.count == len(in.sent) && !slices.ContainsFunc(in.fields, func(f *field) bool { return !f.Readable }) {
		ids := make([]int64, len(in.fields))
		for j, i := range in.sent {
			for k, f := range in.fields {
				ids[k], _ = returned.id(j, f)
			}
			s.adopt(i, ids)
			in.copyDefaults(i, &returned, j)
		}
		return nil
	}
	if isUpsert(in.stmt) && !s.storedAsSent(mocked) {
		if err := s.readBack(); err != nil {
			return err
		}
	}
	unclaimed := s.byID(&returned)
	for _, i := range in.sent {
		id, _ := in.id(i, in.fields[0])
		if j, ok := unclaimed[id]; ok {
			in.copyDefaults(i, &returned, j)
			delete(unclaimed, id)
		}
	}
	return nil
}

// byID indexes returned rows by the first filled field.
func (s *settlement) byID(returned *rows) map[int64]int {
	index := make(map[int64]int, returned.count)
	for j := range returned.count {
		if id, empty := returned.id(j, s.fields[0]); !empty {
			index[id] = j
		}
	}
	return index
}

// adopt gives a row one ID for each filled field.
func (s *settlement) adopt(row int, ids []int64) {
	for k, f := range s.fields {
		if s.drawnID(row, f) != 0 {
			s.drawn[f.index][row] = ids[k] // so that a later failure still empties it
		}
		if id, _ := s.id(row, f); id != ids[k] && s.settable() {
			s.set(row, f, ids[k])
		}
	}
}

// storedAsSent reports whether the statement's outcome proves the IDs right.
func (s *settlement) storedAsSent(mocked bool) bool {
	model := s.fields[0].Schema
	all := s.stmt.RowsAffected == int64(len(s.sent))
	onPrimaryKey := s.targets(catalog.PlainKey("", model.PrimaryFieldDBNames...))
	otherKey := len(s.conflict.Columns) > 0 && !onPrimaryKey || slices.ContainsFunc(model.Fields, declaredUnique)
	onlyKeys := !slices.ContainsFunc(s.fields, func(f *field) bool { return !f.PrimaryKey })
	anyDrawn := slices.ContainsFunc(s.drawn, func(ids []int64) bool { return ids != nil })
	switch {
	case mocked && (!anyDrawn || all && !otherKey && onlyKeys):
		return true
	case engineOf(s.stmt.DB).MySQLFamily(): // it ignores the target, and its count proves nothing
		return false
	}
	return all && len(s.conflict.DoUpdates) == 0 && !s.conflict.UpdateAll || onPrimaryKey && onlyKeys
}

func declaredUnique(f *schema.Field) bool {
	return strings.Contains(strings.ToLower(f.Tag.Get("gorm")), "unique")
}

// targets reports whether the ON CONFLICT clause names key.
func (s *settlement) targets(key catalog.Key) bool {
	if s.conflict.OnConstraint != "" {
		return s.conflict.OnConstraint == key.Name
	}
	if len(s.conflict.Columns) == 0 { // GORM's default
		return s.conflict.UpdateAll && key.Name == ""
	}
	return len(key.Parts) == len(s.conflict.Columns) && !slices.ContainsFunc(key.Parts, func(part catalog.Part) bool {
		return !slices.ContainsFunc(s.conflict.Columns, func(c clause.Column) bool { return strings.EqualFold(c.Name, part.Column) })
	})
}

func (s *settlement) readBack() error {
	s.table = tableOf(s.stmt)
	err := s.findInserted()
	if err == nil && len(s.pending) > 0 {
		err = s.findMet()
	}
	if err != nil {
		return fmt.Errorf("cannot read back the IDs of an upsert into %s: %w", s.table.Name, err)
	}
	for _, row := range s.pending {
		if err := s.giveUp(row); err != nil {
			return err
		}
	}
	return nil
}

// findInserted settles the rows that are stored under the IDs they were sent with.
func (s *settlement) findInserted() error {
	first, returned := s.fields[0], s.returned()
	answered := s.byID(&returned)
	var doubtful []int
	s.pending = slices.DeleteFunc(s.pending, func(row int) bool {
		id, _ := s.id(row, first)
		drawn := s.drawnID(row, first) != 0
		if _, ok := answered[id]; ok {
			if drawn || len(s.fields) == 1 {
				return true
			}
		} else if drawn && s.returning != nil && first.Readable {
			return false // it would have come back
		}
		if drawn || first.PrimaryKey {
			doubtful = append(doubtful, row)
		}
		return false
	})
	// These reads take no lock: one on a missing new ID would block every other insert.
	primaryKey := catalog.PlainKey(s.table.Engine, first.Schema.PrimaryFieldDBNames...)
	if first.PrimaryKey && len(primaryKey.Parts) > 1 {
		return s.findByKey(doubtful, primaryKey, false)
	}
	if err := s.findByID(doubtful); err != nil || first.PrimaryKey {
		return err
	}
	return s.findByKey(s.pending, primaryKey, false)
}

// findMet settles the rows that met a stored one in a unique index.
func (s *settlement) findMet() error {
	keys, err := s.table.UniqueKeys(s.stmt.Context)
	if err != nil {
		return err
	}
	// MySQL updates the row of the first index that collides, whatever the target.
	byTarget := !s.table.Engine.MySQLFamily() || len(s.conflict.DoUpdates) == 0 && !s.conflict.UpdateAll
	rank := func(key catalog.Key) int {
		switch {
		case byTarget && s.targets(key):
			return 0
		case !slices.ContainsFunc(key.Parts, func(part catalog.Part) bool { return part.Column != "" && s.column(part.Column) < 0 }):
			return 1
		}
		return 2 // the database supplied one of its columns
	}
	slices.SortStableFunc(keys, func(a, b catalog.Key) int { return cmp.Compare(rank(a), rank(b)) })
	for _, key := range keys {
		couldMeet := slices.DeleteFunc(slices.Clone(s.pending), func(row int) bool {
			return slices.ContainsFunc(s.fields, func(f *field) bool {
				return s.drawnID(row, f) != 0 && slices.ContainsFunc(key.Parts, func(part catalog.Part) bool { return part.Column == f.DBName })
			})
		})
		if err := s.findByKey(couldMeet, key, true); err != nil {
			return err
		}
	}
	return nil
}

// giveUp empties the drawn IDs of a row that was not inserted and met no row
// that can be found. That is how GORM leaves it, but nothing may refer to it.
func (s *settlement) giveUp(row int) error {
	for _, f := range s.fields {
		if s.unfill(row, f) != 0 && f.PrimaryKey && (s.parent != nil || s.hasChildren(row)) {
			return f.explain(errors.New("the upsert did not insert a row, and no unique index of " + s.table.Name +
				" leads to one that it met, so its associations cannot be saved: look the row up first, for example with FirstOrCreate"))
		}
	}
	return nil
}

func (s *settlement) hasChildren(row int) bool {
	return s.maps == nil && slices.ContainsFunc(relations(s.stmt.Schema), func(rel *schema.Relationship) bool {
		v := peek(s.at(row), rel.Field)
		return rel.Type != schema.BelongsTo && v.IsValid() && !v.IsZero() && structRows(s.stmt, v).count > 0
	})
}
