package online

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// A foreign key's action fires no trigger, so the log names the rows that it changes by
// value: "the items whose order_id is 7". Three rules make that complete.
//
//  1. A parent's triggers log the values that its children refer to: see cascade.
//  2. A parent can itself be deleted by a cascade, unseen by any trigger. So when the
//     replay takes a row out of such a parent's shadow, it logs the same values.
//  3. Rule 2 needs the parent's row to have been in the shadow. So a child row whose
//     parent is not there yet stays in the log: see parentCheck.

// cascade says that a change of some columns of a table reaches the rows of a scope.
type cascade struct {
	Table    string   `json:"table"`
	Columns  []string `json:"columns"`
	Scope    int      `json:"scope"`
	OnDelete bool     `json:"onDelete,omitempty"`
	OnUpdate bool     `json:"onUpdate,omitempty"`
	// Chained means that rule 2 applies. A value that comes back is then logged too,
	// since the replay may never see that it was gone.
	Chained bool `json:"deep,omitempty"`
}

// parentCheck describes a foreign key to which rule 3 applies.
type parentCheck struct {
	Columns       []string `json:"columns"`
	Parent        int      `json:"parent"` // an index into layout.Tables
	ParentColumns []string `json:"parentColumns"`
}

// changesChild reports whether a referential action does. InnoDB has no SET DEFAULT.
func changesChild(action string) bool { return action == "CASCADE" || action == "SET NULL" }

func hasAction(fk *schema.ForeignKey) bool {
	return changesChild(fk.OnUpdate) || changesChild(fk.OnDelete)
}

// cascadesInto reports whether a key's action can update a value that next refers to, and so set off next's action.
func cascadesInto(fk, next *schema.ForeignKey) bool {
	return fk.Table == next.Parent && (changesChild(fk.OnUpdate) || fk.OnDelete == "SET NULL") && hasAction(next) &&
		slices.ContainsFunc(fk.Columns, func(c string) bool { return slices.Contains(next.ParentColumns, c) })
}

// chainsDeletes reports whether the key passes on deletes that a cascade has made.
func chainsDeletes(c *schema.Catalog, fk *schema.ForeignKey) bool {
	deletesParent := func(o *schema.ForeignKey) bool { return o.Table == fk.Parent && o.OnDelete == "CASCADE" }
	return changesChild(fk.OnDelete) && slices.ContainsFunc(c.ForeignKeys, deletesParent)
}

// toShadow returns the tables that need a shadow if the given ones get one, parents
// first. A child does, since its foreign key follows the parent through a RENAME.
// So does a parent that passes cascades on, since rule 2 works on its shadow.
func toShadow(c *schema.Catalog, tables []schema.Name) []schema.Name {
	parents := map[schema.Name][]schema.Name{}
	for i := 0; i < len(tables); i++ {
		for _, fk := range c.ForeignKeys {
			if fk.Parent == tables[i] {
				tables = ddl.AppendNew(tables, fk.Table)
			}
			if fk.Table != tables[i] {
				continue
			}
			parents[fk.Table] = append(parents[fk.Table], fk.Parent)
			updatesParent := func(o *schema.ForeignKey) bool { return cascadesInto(o, fk) }
			if chainsDeletes(c, fk) || slices.ContainsFunc(c.ForeignKeys, updatesParent) {
				tables = ddl.AppendNew(tables, fk.Parent)
			}
		}
	}
	return schema.ParentsFirst(tables, func(table schema.Name) []schema.Name { return parents[table] })
}

func (l *layout) addCascades(c *schema.Catalog, types keyTypes) error {
	for _, fk := range c.ForeignKeys {
		child := l.index(fk.Table.Table)
		if fk.Table.Schema != "" || child < 0 || !hasAction(fk) {
			continue
		}
		first := cascade{Table: fk.Parent.Table, Columns: fk.ParentColumns, Chained: chainsDeletes(c, fk),
			OnDelete: changesChild(fk.OnDelete), OnUpdate: changesChild(fk.OnUpdate)}
		if err := l.addCascade(c, types, first, fk.Columns, fk); err != nil {
			return err
		}
		if first.Chained {
			keys := l.Tables[child].ForeignKeys
			i := slices.IndexFunc(keys, func(k foreignKey) bool { return k.Name == fk.Name })
			keys[i].ParentCheck = &parentCheck{fk.Columns, l.index(fk.Parent.Table), fk.ParentColumns}
		}
	}
	return nil
}

// addCascade adds a cascade that reaches the given columns through a path of foreign keys.
// Where further keys refer to those columns, an update carries the same values on.
func (l *layout) addCascade(c *schema.Catalog, types keyTypes, added cascade, columns []string,
	path ...*schema.ForeignKey) (err error) {
	fk := path[len(path)-1]
	added.Scope, err = l.addScope(types, l.index(fk.Table.Table), columns)
	if err != nil {
		return err
	}
	l.Cascades = append(l.Cascades, added)
	for _, next := range c.ForeignKeys {
		if !cascadesInto(fk, next) || slices.Contains(path, next) {
			continue
		}
		further, reached := cascade{Table: added.Table, OnUpdate: true}, []string(nil)
		for i, column := range next.ParentColumns {
			if j := slices.Index(columns, column); j >= 0 {
				further.Columns, reached = append(further.Columns, added.Columns[j]), append(reached, next.Columns[i])
			}
		}
		switch {
		case len(reached) == 0:
			continue
		case fk.OnDelete == "SET NULL" || fk.OnUpdate == "SET NULL":
			return unsupported("the foreign key %s can set a column to NULL that %s refers to", fk.Name, next.Name)
		case reached[0] != next.Columns[0]:
			return unsupported("an update can cascade through %s into %s, and no index finds the rows that it reaches",
				fk.Name, next.Name)
		}
		if err := l.addCascade(c, types, further, reached, append(slices.Clip(path), next)...); err != nil {
			return err
		}
	}
	return nil
}

// rowEntry is an entry with the primary key of a row that holds its values. Several
// rows can, since a foreign key may refer to an index that is not unique.
type rowEntry struct {
	logEntry
	primaryKey string
}

// chainedEntries returns the entries that rule 2 would log for some rows of a table's shadow.
func (w *widening) chainedEntries(ctx context.Context, table int, where string) (map[rowEntry]bool, error) {
	t, entries := w.Tables[table], map[rowEntry]bool{}
	for _, c := range w.Cascades {
		if c.Chained && c.Table == t.Name {
			e := rowEntry{logEntry: logEntry{scope: c.Scope}}
			query := fmt.Sprintf("SELECT %s, %s FROM %s WHERE %s AND %[1]s IS NOT NULL",
				entryOf("", c.Columns), entryOf("", w.Scopes[table].names()), quote(t.Shadow), where)
			err := engine.Query(ctx, w.Conn, query, []any{&e.values, &e.primaryKey}, func() { entries[e] = true })
			if err != nil {
				return nil, err
			}
		}
	}
	return entries, nil
}

// logRowsWithoutParent applies rule 3 to some rows of a table's shadow. A row that is an
// orphan in the table itself is left alone: no cascade can reach it.
func (w *widening) logRowsWithoutParent(ctx context.Context, table int, where string) (logged int64, err error) {
	t, primary := w.Tables[table], w.Scopes[table].names()
	for _, k := range t.ForeignKeys {
		p := k.ParentCheck
		if p == nil {
			continue
		}
		parent, own := w.Tables[p.Parent], slices.Concat(primary, p.Columns)
		n, err := w.logRows(ctx, table, quote(t.Shadow)+" c", fmt.Sprintf(
			"%s AND %s IS NOT NULL AND NOT EXISTS (SELECT 1 FROM %s p WHERE %s) "+
				"AND NOT EXISTS (SELECT 1 FROM %s o WHERE %s AND NOT EXISTS (SELECT 1 FROM %s q WHERE %s))",
			where, entryOf("c.", p.Columns), quote(parent.Shadow), equal("p", p.ParentColumns, "c", p.Columns),
			quote(t.Name), equal("o", own, "c", own), quote(parent.Name), equal("q", p.ParentColumns, "o", p.Columns)))
		if err != nil {
			return 0, err
		}
		logged += n
	}
	return logged, nil
}

// equal returns the condition that two rows agree in some columns.
func equal(a string, aColumns []string, b string, bColumns []string) string {
	var terms []string
	for i := range aColumns {
		terms = append(terms, a+"."+quote(aColumns[i])+" = "+b+"."+quote(bColumns[i]))
	}
	return strings.Join(terms, " AND ")
}
