// Package refs finds everything that holds a table's IDs: through foreign keys,
// inheritance and generated columns, and by names and rows where nothing is declared.
package refs

import (
	"context"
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
	// Rank is 0 for the likeliest of the keys for which the column is a question.
	Rank int
	// Sampled means that Holds rests on a survey of the rows, which is too little to rewrite them.
	Sampled  bool
	Evidence string
}

// RuledOut is the verdict on a column that the user has ruled out.
func RuledOut(c *schema.Column) Ref { return Ref{Column: c, Evidence: "ruled out with --skip-ref"} }

// Given is what is known of a key's references before any row is read.
type Given struct {
	// The user has named Added, and ruled out Skipped, which counts for nothing that the schema declares.
	Added, Skipped []*schema.Column
	// An earlier run has taken Sampled after a survey, and Widened for any other reason.
	Sampled, Widened []*schema.Column
	// Verdicts, unless nil, are those of a plan that is being applied. They stand in for every sample.
	Verdicts []Ref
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
	index   *index
	guesses map[*schema.Column][]guess // by key
	// guessed has, for each column, the keys that its name as a whole suggests.
	guessed map[*schema.Column][]*schema.Column
	// unplaced are the columns that are named like a reference to no known table, or to any.
	unplaced []*schema.Column
	routines []routine
}

// NewFinder indexes a catalog.
func NewFinder(c *schema.Catalog, sample Sampler) *Finder {
	f := &Finder{
		catalog: c, sample: sample, routines: parseRoutines(c),
		ties: map[*schema.Column][]tie{}, parents: map[*schema.Column][]*schema.Column{},
		index: newIndex(c.Tables), guesses: map[*schema.Column][]guess{},
		guessed: map[*schema.Column][]*schema.Column{},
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
	for _, t := range c.Tables {
		for _, column := range t.Columns {
			f.guess(f.index, column)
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
	keys, strength := x.candidates(c)
	if autoNumbered(c) { // the name is too little then, and a survey decides
		f.guessed[c] = keys
		return
	}
	keys = slices.DeleteFunc(keys, func(key *schema.Column) bool {
		return key == c || strength <= weak && key.Table == c.Table && !namesSelf(c) ||
			strength < strong && isFlag(c, key)
	})
	f.guessed[c] = keys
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
	return c.Kind == schema.Integer && c.Max <= math.MaxUint8 && (key.Max > math.MaxUint8 || isBoolean(c))
}

func isBoolean(c *schema.Column) bool { return strings.HasPrefix(c.Type, "tinyint(1)") }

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
