// Package refs finds everything that holds a table's IDs: through foreign keys,
// inheritance and generated columns, and by name where nothing is declared.
package refs

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/sqlscan"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// KeyOf returns the column that identifies a table's rows, or nil. A partitioned
// table has to add its partitioning columns to its primary key; they do not count.
func KeyOf(t *schema.Table) *schema.Column {
	for _, name := range t.PrimaryKey {
		c := t.Column(name)
		if len(t.PrimaryKey) == 1 || name == t.Key || c != nil && c.Counter != nil && (t.Partitioned || c.Inherited) {
			return c
		}
	}
	return nil
}

// Sample compares some of a column's values with a key.
type Sample struct {
	// Values counts distinct positive values, and Found those that are keys.
	Values, Found int
	// Above counts those that are higher than any key that the column could hold.
	Above int
}

// Sampler takes a Sample.
type Sampler func(ctx context.Context, column, key *schema.Column) (Sample, error)

// Ref is a column that holds a key's values, or might.
type Ref struct {
	Column *schema.Column
	// Holds means that the column has to fit every ID.
	Holds bool
	// Declared means that the schema ties it to the key or to another Ref.
	Declared bool
	// Doubtful means that Holds rests on the sample, and may change with the rows.
	Doubtful bool
	// Question means that neither the name nor the rows settle it. The column stays as it is.
	Question bool
	Evidence string
}

// tie says that two columns must both fit an ID if one must.
type tie struct {
	to  *schema.Column
	why string
}

// Finder answers for one catalog.
type Finder struct {
	catalog *schema.Catalog
	sample  Sampler
	ties    map[*schema.Column][]tie
	parents map[*schema.Column][]*schema.Column
	guesses map[*schema.Column][]guess // by key
	// unplaced are the columns that are named like a reference to no known table, or to any.
	unplaced []*schema.Column
	routines []routine
}

// NewFinder indexes a catalog.
func NewFinder(c *schema.Catalog, sample Sampler) *Finder {
	f := &Finder{
		catalog: c, sample: sample, routines: parseRoutines(c),
		ties: map[*schema.Column][]tie{}, parents: map[*schema.Column][]*schema.Column{},
		guesses: map[*schema.Column][]guess{},
	}
	for _, fk := range c.ForeignKeys {
		for _, p := range c.Pairs(fk) {
			f.tie(p[0], p[1], "foreign key to "+p[1].String(), "shares a foreign key with "+p[0].String())
		}
	}
	for _, t := range c.Tables {
		for _, column := range t.Columns {
			f.tieDerived(column)
		}
	}
	x := newIndex(c.Tables)
	for _, t := range c.Tables {
		for _, column := range t.Columns {
			f.guess(x, column)
		}
	}
	return f
}

func (f *Finder) tie(child, parent *schema.Column, down, up string) {
	if child != parent {
		f.parents[child] = append(f.parents[child], parent)
		f.ties[parent], f.ties[child] = append(f.ties[parent], tie{child, down}), append(f.ties[child], tie{parent, up})
	}
}

// tieDerived ties a column to those that it is inherited or generated from.
func (f *Finder) tieDerived(c *schema.Column) {
	for _, name := range c.Table.Parents {
		if parent := f.catalog.Column(schema.ColumnName{Name: name, Column: c.Name}); parent != nil {
			f.tie(c, parent, "inherited from "+name.String(), "inherited by "+c.Table.Name.String())
		}
	}
	if c.Generated == "" || c.Kind != schema.Integer || c.Max < 1<<15 { // smaller ones are flags
		return
	}
	words := sqlscan.WordsOf(c.Generated)
	for _, source := range c.Table.Columns {
		if source != c && words.Has(source.Name) {
			f.ties[source] = append(f.ties[source], tie{c, "generated from " + source.String()})
		}
	}
}

func (f *Finder) guess(x *index, c *schema.Column) {
	if c.Inherited || c.Generated != "" || f.Source(c) != nil || c.Table.Outside == schema.InExtension {
		return
	}
	if key := x.original(c); key != nil {
		f.guesses[key] = append(f.guesses[key], guess{column: c, strength: likely})
		return
	}
	if autoNumbered(c) {
		return
	}
	keys, strength := x.candidates(c)
	keys = slices.DeleteFunc(keys, func(key *schema.Column) bool {
		return key == c || strength <= weak && key.Table == c.Table && !namesSelf(c) ||
			strength < strong && isFlag(c, key)
	})
	for _, key := range keys {
		f.guesses[key] = append(f.guesses[key], guess{column: c, strength: strength, rivals: len(keys) - 1})
	}
	// An item_id beside an item_type is polymorphic even if there is a table of items.
	words, marked := stem(c.Name)
	namedLikeReference := marked == strong && len(words) > 0 && c != KeyOf(c.Table)
	if namedLikeReference && (len(keys) == 0 || narrow(c) && typeColumn(c) != nil) {
		f.unplaced = append(f.unplaced, c)
	}
}

// isFlag reports whether c is more likely a boolean or a code than a reference. Its
// values are keys of any table, and to widen it does harm: drivers read tinyint(1) as a boolean.
func isFlag(c, key *schema.Column) bool {
	return c.Kind == schema.Integer && c.Max <= math.MaxUint8 &&
		(key.Max > math.MaxUint8 || strings.HasPrefix(c.Type, "tinyint(1)"))
}

func narrow(c *schema.Column) bool { return c.Kind == schema.Integer && !c.Wide }

// Source returns the key of another table that the schema says c takes its values from, or nil.
func (f *Finder) Source(c *schema.Column) *schema.Column {
	for _, parent := range f.parents[c] {
		if parent == KeyOf(parent.Table) {
			return parent
		}
	}
	return nil
}

// Tied returns c and every column that cannot have another width than c.
func (f *Finder) Tied(c *schema.Column) []*schema.Column {
	all, seen := []*schema.Column{c}, map[*schema.Column]bool{c: true}
	for i := 0; i < len(all); i++ {
		for _, t := range f.ties[all[i]] {
			if !seen[t.to] {
				all, seen[t.to] = append(all, t.to), true
			}
		}
	}
	return all
}

// Find returns the references to a key. The user has named those in added, and
// ruled out those in skipped, which counts for nothing that the schema declares.
func (f *Finder) Find(ctx context.Context, key *schema.Column, added, skipped []*schema.Column) ([]Ref, error) {
	found := []Ref{{Column: key, Holds: true}}
	seen := map[*schema.Column]bool{key: true}
	add := func(r Ref) {
		if !seen[r.Column] {
			found, seen[r.Column] = append(found, r), r.Holds
		}
	}
	for _, c := range added {
		if !slices.Contains(f.Tied(key), c) {
			add(Ref{Column: c, Holds: true, Evidence: "named with --ref"})
		}
	}
	// What is declared goes first, so that no column is sampled needlessly.
	for tied, guessed := 0, 0; guessed < len(found); guessed++ {
		for ; tied < len(found); tied++ {
			for _, t := range f.ties[found[tied].Column] {
				if found[tied].Holds {
					add(Ref{Column: t.to, Holds: true, Declared: true, Evidence: t.why})
				}
			}
		}
		target := found[guessed]
		for _, g := range f.guesses[target.Column] {
			if seen[g.column] || !target.Holds || !f.carries(target.Column, key) {
				continue
			}
			r, err := f.weigh(ctx, g, target.Column, slices.Contains(skipped, g.column))
			if err != nil {
				return nil, fmt.Errorf("cannot sample %s, which is named like a reference to %s: %w; "+
					"let this user read it, or rule it out with --skip-ref %[1]s",
					g.column, key.Table.Name, err)
			}
			if r.Evidence != "" {
				add(r)
			}
		}
	}
	// A column that was left alone for one reason may have been taken for another.
	return slices.DeleteFunc(found[1:], func(r Ref) bool { return !r.Holds && seen[r.Column] }), nil
}

// carries reports whether a key that must fit another's IDs also receives them.
// One that only shares a child column with it numbers its own rows.
func (f *Finder) carries(c, key *schema.Column) bool {
	return c == key || !autoNumbered(c) || f.Source(c) != nil
}

// minMatches is how many values must match before a vague name counts, since a few small numbers fit any key.
const minMatches = 10

// maxRivals bounds the samples of a name that fits many tables.
const maxRivals = 3

// weigh decides a guess. A Ref without evidence is not worth a mention.
func (f *Finder) weigh(ctx context.Context, g guess, key *schema.Column, skipped bool) (Ref, error) {
	r := Ref{Column: g.column, Doubtful: g.strength != strong}
	switch c := g.column; {
	case skipped:
		r.Evidence = "ruled out with --skip-ref"
	case c.Kind != schema.Integer && g.strength <= weak:
	case c.Kind != schema.Integer && c.Wide:
		r.Evidence = fmt.Sprintf("named like a reference, and kept as %s, in which an ID fits", c.Type)
	case c.Kind != schema.Integer:
		r.Evidence = fmt.Sprintf("named like a reference, and kept as %s, in which an ID may NOT fit", c.Type)
	case g.rivals > maxRivals && g.strength <= weak:
	case g.rivals > maxRivals:
		r.Holds, r.Evidence = true, fmt.Sprintf("named like a reference to this table, or to %d others", g.rivals)
	default:
		s, err := f.sample(ctx, c, key)
		if err != nil {
			return r, err
		}
		r.Holds, r.Evidence = judge(g.strength, s, key)
	}
	return r, nil
}

// judge weighs a name against a sample. A needless widening is harmless and a
// missed one is not, so a doubtful column is widened.
func judge(name strength, s Sample, key *schema.Column) (holds bool, evidence string) {
	agrees := s.Found*10 >= s.Values*9
	switch {
	case name <= weak && !agrees:
		return false, ""
	case name == vague && s.Values < minMatches:
		return false, "perhaps named like a reference, with too few values to tell; --ref adds it"
	case name == likely && s.Values > 0 && s.Above == s.Values:
		return false, fmt.Sprintf("named like a reference, but all %d sampled values are above %s; --ref adds it",
			s.Values, key)
	case s.Values == 0:
		return true, "named like a reference; no values to compare yet"
	}
	return true, fmt.Sprintf("named like a reference; %d of %d sampled values are in %s", s.Found, s.Values, key)
}
