package planner

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/migrate/internal/refs"
	"github.com/gormflake/gormflake/migrate/internal/schema"
	"github.com/gormflake/gormflake/migrate/internal/state"
)

// Key is the key of a table that a plan concerns. Phases pass it by value.
type Key struct {
	*schema.Column
	From journal.Stage
	Refs []refs.Ref
	// record is the table's record, with what the phases so far have added.
	record state.Record
}

func (k Key) name() schema.Name { return k.Table.Name }

func (k Key) takesSnowflakes() bool { return journal.TakesSnowflakes(k.From) }

// holders returns the key and every column that has to fit its IDs.
func (k Key) holders() []*schema.Column {
	columns := []*schema.Column{k.Column}
	for _, r := range k.Refs {
		if r.Holds {
			columns = append(columns, r.Column)
		}
	}
	return columns
}

// ineligible says why a table is left. It refuses a table that was named, and is a note under --all.
type ineligible string

func (i ineligible) Error() string { return string(i) }

func ineligiblef(format string, args ...any) error { return ineligible(fmt.Sprintf(format, args...)) }

// keyOf returns a table's key with its record, which is new for a legacy table.
func keyOf(inv *inventory, t *schema.Table) (Key, error) {
	c := refs.KeyOf(t)
	switch {
	case len(t.PrimaryKey) == 0 && len(t.Parents) > 0:
		return Key{}, ineligiblef("it has no primary key of its own, and follows %s", t.Parents[0])
	case len(t.PrimaryKey) == 0:
		return Key{}, ineligible("it has no primary key, and gormflake needs one that is a single integer column")
	case c == nil:
		return Key{}, ineligiblef("its primary key (%s) is not a single integer column",
			strings.Join(t.PrimaryKey, ", "))
	case c.Kind != schema.Integer:
		return Key{}, ineligiblef("its primary key (%s %s) is not a single integer column", c.Name, c.Type)
	case c.Generated != "":
		return Key{}, ineligiblef("its key %s is a generated column", c.Name)
	}
	if source := inv.finder.Source(c); source != nil && inv.finder.Source(source) != c {
		return Key{}, ineligiblef("it takes its key from %s, and is widened when that is migrated", source.Table.Name)
	}
	r, found := inv.journal.Records[t.Name]
	if !found {
		r = state.Record{Name: t.Name, Stage: journal.Legacy, Counter: c.Counter}
	}
	if !found && c.Counter != nil {
		r.Next = c.Counter.Next
	}
	r.Key = c.Name
	k := Key{Column: c, From: r.Stage, record: r}
	if r.Stage == journal.Prepared && t.Fenced { // a switch was cut off between the fence and the journal
		k.From = journal.Switched
	}
	return k, nil
}

// findTables returns the tables with the given names, each once.
func findTables(catalog *schema.Catalog, names []string) (tables []*schema.Table, err error) {
	for _, name := range names {
		t, err := catalog.Find(name)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(tables, t) {
			tables = append(tables, t)
		}
	}
	return tables, nil
}

// selection is the requested tables of one database. Each has either a key or a reason to be left.
type selection struct {
	*inventory
	Keys []Key

	keyed   map[*schema.Table]bool // the tables of Keys
	tables  []*schema.Table
	reasons map[*schema.Table]string
	all     bool
}

// Skipped has the fields of migrate.Skipped.
type Skipped struct{ Table, Reason string }

// Skipped returns the tables that are left, in the order in which they were requested.
func (sel selection) Skipped() (skipped []Skipped) {
	for _, t := range sel.tables {
		if why := sel.reasons[t]; why != "" {
			skipped = append(skipped, Skipped{t.Name.String(), why})
		}
	}
	return skipped
}

func (sel selection) has(t *schema.Table) bool { return sel.keyed[t] }

func (sel *selection) addKey(k Key) {
	if sel.keyed == nil {
		sel.keyed = map[*schema.Table]bool{}
	}
	sel.Keys, sel.keyed[k.Table] = append(sel.Keys, k), true
}

// selectKeys finds the keys of the named tables or, under --all, of the candidates.
func selectKeys(inv *inventory, request Request, candidates []*schema.Table) (sel selection, err error) {
	sel = selection{inventory: inv, tables: candidates, reasons: map[*schema.Table]string{}, all: request.All}
	if !request.All {
		sel.tables, err = findTables(inv.catalog, request.Tables)
	}
	for i := 0; i < len(sel.tables) && err == nil; i++ {
		t := sel.tables[i]
		k, why := keyOf(inv, t)
		if _, known := inv.journal.Records[t.Name]; request.All && t.Outside != "" && !known {
			why = ineligible(t.Outside)
		}
		err = sel.admit(t, k, why)
	}
	return sel, err
}

// refine returns the selection with each key replaced by what a phase makes of it.
// The phase rules a table out with an ineligible error.
func (sel selection) refine(phase func(Key) (Key, error)) (selection, error) {
	keys := sel.Keys
	sel.Keys, sel.keyed, sel.reasons = nil, nil, maps.Clone(sel.reasons)
	for _, k := range keys {
		next, why := phase(k)
		if err := sel.admit(k.Table, next, why); err != nil {
			return sel, err
		}
	}
	return sel, nil
}

// admit adds a key or, if err is not nil, leaves its table or refuses the request.
func (sel *selection) admit(t *schema.Table, k Key, err error) error {
	var why ineligible
	switch c := refs.KeyOf(t); {
	case err == nil:
		sel.addKey(k)
	case !errors.As(err, &why):
		return err
	case sel.all, c != nil && sel.finder.Source(c) != nil && slices.Contains(sel.tables, sel.finder.Source(c).Table):
		sel.reasons[t] = string(why) // a table that takes its key from a requested one is widened with that
	default:
		return fmt.Errorf("cannot take %s: %w", t.Name, err)
	}
	return nil
}
