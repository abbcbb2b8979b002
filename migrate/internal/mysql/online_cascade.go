package mysql

import (
	"context"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// A foreign key's action fires no trigger, so the log names its victims by value:
// "the items whose order_id is 7". Three rules make that complete.
//
//  1. A parent's triggers log the values that its children refer to: see watch.
//  2. A parent can itself be deleted by a cascade, unseen by any trigger. So when the
//     replay takes a row out of such a parent's shadow, it logs the same values.
//  3. Rule 2 needs the parent's row to have been in the shadow. So a child row whose
//     parent is not there yet stays in the log: see anchor.

// watch says that a change of some columns of a table reaches the rows of a scope.
type watch struct {
	Table   string   `json:"table"`
	Columns []string `json:"columns"`
	Scope   int      `json:"scope"`
	// OnDelete and OnUpdate say which changes do.
	OnDelete bool `json:"onDelete,omitempty"`
	OnUpdate bool `json:"onUpdate,omitempty"`
	// Deep means that rule 2 applies. A value that comes back is then logged too,
	// since the replay may never see that it was gone.
	Deep bool `json:"deep,omitempty"`
}

// anchor is a foreign key to which rule 3 applies.
type anchor struct {
	Columns []string `json:"columns"`
	// Parent is an index into layout.Tables.
	Parent        int      `json:"parent"`
	ParentColumns []string `json:"parentColumns"`
}

// acts reports whether a foreign key's rule changes the child. InnoDB has no SET DEFAULT.
func acts(rule string) bool { return rule == "CASCADE" || rule == "SET NULL" }

// rewrites reports whether the key's action can change a value that next refers to.
func rewrites(fk, next *schema.ForeignKey) bool {
	return fk.Table == next.Parent && (acts(fk.OnUpdate) || fk.OnDelete == "SET NULL") && (acts(next.OnUpdate) || acts(next.OnDelete)) &&
		slices.ContainsFunc(fk.Columns, func(c string) bool { return slices.Contains(next.ParentColumns, c) })
}

// deep reports whether the key passes on deletes that a cascade has made.
func deep(c *schema.Catalog, fk *schema.ForeignKey) bool {
	return acts(fk.OnDelete) && slices.ContainsFunc(c.ForeignKeys, func(o *schema.ForeignKey) bool { return o.Table == fk.Parent && o.OnDelete == "CASCADE" })
}

// toShadow returns the tables that need a shadow if the given ones get one, parents
// first. A child does, since its foreign key follows the parent through a RENAME.
// So does a parent that passes cascades on, since rule 2 works on its shadow.
func toShadow(c *schema.Catalog, tables []schema.Name) (sorted []schema.Name) {
	for i := 0; i < len(tables); i++ {
		for _, fk := range c.ForeignKeys {
			if fk.Parent == tables[i] && !slices.Contains(tables, fk.Table) {
				tables = append(tables, fk.Table)
			}
			if fk.Table == tables[i] && !slices.Contains(tables, fk.Parent) &&
				(deep(c, fk) || slices.ContainsFunc(c.ForeignKeys, func(o *schema.ForeignKey) bool { return rewrites(o, fk) })) {
				tables = append(tables, fk.Parent)
			}
		}
	}
	seen := map[schema.Name]bool{}
	var place func(schema.Name)
	place = func(name schema.Name) {
		if seen[name] || !slices.Contains(tables, name) {
			return
		}
		seen[name] = true
		for _, fk := range c.ForeignKeys {
			if fk.Table == name {
				place(fk.Parent)
			}
		}
		sorted = append(sorted, name)
	}
	for _, name := range tables {
		place(name)
	}
	return sorted
}

func (l *layout) addWatches(c *schema.Catalog, types keyTypes) error {
	for _, fk := range c.ForeignKeys {
		child := l.index(fk.Table.Table)
		if fk.Table.Schema != "" || child < 0 || !acts(fk.OnDelete) && !acts(fk.OnUpdate) {
			continue
		}
		first := watch{Table: fk.Parent.Table, Columns: fk.ParentColumns, OnDelete: acts(fk.OnDelete), OnUpdate: acts(fk.OnUpdate), Deep: deep(c, fk)}
		if err := l.addWatch(c, types, first, fk.Columns, []*schema.ForeignKey{fk}); err != nil {
			return err
		}
		if first.Deep {
			links := l.Tables[child].Links
			links[slices.IndexFunc(links, func(k link) bool { return k.Name == fk.Name })].Anchor = &anchor{fk.Columns, l.index(fk.Parent.Table), fk.ParentColumns}
		}
	}
	return nil
}

// addWatch adds a watch that reaches the given columns through a path of foreign keys.
// Where further keys refer to those columns, an update carries the same values on.
func (l *layout) addWatch(c *schema.Catalog, types keyTypes, w watch, columns []string, path []*schema.ForeignKey) (err error) {
	fk := path[len(path)-1]
	if w.Scope, err = l.addScope(types, l.index(fk.Table.Table), columns); err != nil {
		return err
	}
	l.Watches = append(l.Watches, w)
	for _, next := range c.ForeignKeys {
		if !rewrites(fk, next) || slices.Contains(path, next) {
			continue
		}
		further, reached := watch{Table: w.Table, OnUpdate: true}, []string(nil)
		for i, column := range next.ParentColumns {
			if j := slices.Index(columns, column); j >= 0 {
				further.Columns, reached = append(further.Columns, w.Columns[j]), append(reached, next.Columns[i])
			}
		}
		switch {
		case len(reached) == 0:
			continue
		case fk.OnDelete == "SET NULL" || fk.OnUpdate == "SET NULL":
			return unsupported("the foreign key %s can set a column to NULL that %s refers to", fk.Name, next.Name)
		case reached[0] != next.Columns[0]:
			return unsupported("an update can cascade through %s into %s, and no index finds the rows that it reaches", fk.Name, next.Name)
		}
		if err := l.addWatch(c, types, further, reached, append(slices.Clip(path), next)); err != nil {
			return err
		}
	}
	return nil
}

// heldEntry is an entry with the primary key of a row that holds its values. Several
// rows can, since a foreign key may refer to an index that is not unique.
type heldEntry struct {
	logEntry
	holder string
}

// passedOn returns the entries that rule 2 would log for some rows of a table's shadow.
func (w *widening) passedOn(ctx context.Context, table int, where string) (map[heldEntry]bool, error) {
	t, entries := w.Tables[table], map[heldEntry]bool{}
	for _, watch := range w.Watches {
		if watch.Deep && watch.Table == t.Name {
			held := heldEntry{logEntry: logEntry{scope: watch.Scope}}
			query := fmt.Sprintf("SELECT %s, %s FROM %s WHERE %s AND %[1]s IS NOT NULL",
				entryOf("", watch.Columns), entryOf("", w.Scopes[table].names()), quote(t.Shadow), where)
			if err := engine.Query(ctx, w.conn, query, []any{&held.values, &held.holder}, func() { entries[held] = true }); err != nil {
				return nil, err
			}
		}
	}
	return entries, nil
}

// anchorRows applies rule 3 to some rows of a table's shadow. A row that is an
// orphan in the table itself is left alone: no cascade can reach it.
func (w *widening) anchorRows(ctx context.Context, table int, where string) (logged int64, err error) {
	t, primary := w.Tables[table], w.Scopes[table].names()
	for _, k := range t.Links {
		if a := k.Anchor; a != nil {
			parent, own := w.Tables[a.Parent], append(slices.Clip(primary), a.Columns...)
			n, err := w.logRows(ctx, table, quote(t.Shadow)+" c", fmt.Sprintf(
				"%s AND %s IS NOT NULL AND NOT EXISTS (SELECT 1 FROM %s p WHERE %s) "+
					"AND NOT EXISTS (SELECT 1 FROM %s o WHERE %s AND NOT EXISTS (SELECT 1 FROM %s q WHERE %s))",
				where, entryOf("c.", a.Columns), quote(parent.Shadow), equal("p", a.ParentColumns, "c", a.Columns),
				quote(t.Name), equal("o", own, "c", own), quote(parent.Name), equal("q", a.ParentColumns, "o", a.Columns)))
			if logged += n; err != nil {
				return 0, err
			}
		}
	}
	return logged, nil
}

// equal returns the condition that two rows agree in some columns.
func equal(a string, aColumns []string, b string, bColumns []string) (condition string) {
	for i := range aColumns {
		if i > 0 {
			condition += " AND "
		}
		condition += a + "." + quote(aColumns[i]) + " = " + b + "." + quote(bColumns[i])
	}
	return condition
}
