package state

import (
	"maps"
	"slices"

	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// Journal is the contents of gormflake_migrations at one moment.
type Journal struct {
	Exists  bool
	Rows    []journal.Row
	Records map[schema.Name]Record
	// Originals gathers the original types of all Records.
	Originals map[schema.ColumnName]engine.Retype
	Works     []*engine.Work
}

// Parse reads the journal's rows.
func Parse(exists bool, rows []journal.Row) (Journal, error) {
	j := Journal{
		Exists: exists, Rows: rows, Records: map[schema.Name]Record{}, Originals: map[schema.ColumnName]engine.Retype{},
	}
	for _, row := range rows {
		if row.Kind != journal.KindTable {
			work, err := engine.ParseWork(row)
			if err != nil {
				return j, err
			}
			j.Works = append(j.Works, work)
			continue
		}
		r, err := parseRecord(row)
		if err != nil {
			return j, err
		}
		j.Records[r.Name] = r
		for _, original := range r.Originals {
			j.Originals[original.ColumnName] = original
		}
	}
	return j, nil
}

// Names returns the recorded tables in order, whether or not they still exist.
func (j Journal) Names() []schema.Name {
	return slices.SortedFunc(maps.Keys(j.Records), schema.Name.Compare)
}

// Unfinished reports whether a change that includes the table has begun and not ended.
func (j Journal) Unfinished(table schema.Name) bool {
	return slices.ContainsFunc(j.Works, func(w *engine.Work) bool { return slices.Contains(w.Tables, table) })
}
