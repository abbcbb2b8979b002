package refs

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// Extract is some of a table's rows, column by column.
type Extract struct {
	// Values are distinct, positive and sorted. A column that cannot be read has no entry.
	Values map[*schema.Column][]int64
	// Whole means that the table has no other rows. If it has, and Order is set, the
	// rows are unbroken stretches in the order of that column, its two ends among them.
	Whole bool
	Order *schema.Column
}

// Rows reads a database in bounded pieces.
type Rows interface {
	// Extract gives up on a table that it cannot read at once, unless that is being migrated.
	Extract(ctx context.Context, t *schema.Table, columns []*schema.Column, migrated bool) (Extract, error)
	// Present returns those of the values that are keys.
	Present(ctx context.Context, key *schema.Column, values []int64) ([]int64, error)
}

// Scope says what a survey is for.
type Scope struct {
	// Keys are being migrated. Only those that map to true can gain a holder; the others get questions.
	Keys map[*schema.Column]bool
	// Settled are the columns that hold one of those already, or that were ruled out.
	Settled map[*schema.Column]bool
}

const (
	// maxValues of a column are compared, with the shortlist best of the migrated keys and as many of the others.
	maxValues, shortlist = 200, 5
	// probeSize is how many values one query looks up.
	probeSize = 1000
)

// suspect is a column that neither the schema nor its name has tied to a migrated key.
type suspect struct {
	*schema.Column
	values   []int64
	readable bool
	// skips means that the values are not just 1, 2, 3 and so on.
	skips bool
	// fits are best first.
	fits []fit
}

type survey struct {
	*Finder
	Scope
	suspects []*suspect
	keys     []*keySet
	// magnitudes counts the keys by the length of their highest value, in bits.
	magnitudes map[int]int
}

// Survey compares the integer columns that are not settled with all keys, so that one that is not
// migrated can explain them too. It returns, by migrated key, those that hold its values or might.
func (f *Finder) Survey(ctx context.Context, rows Rows, scope Scope) (map[*schema.Column][]Ref, error) {
	s := &survey{Finder: f, Scope: scope, magnitudes: map[int]int{}}
	if err := s.read(ctx, rows); err != nil {
		return nil, err
	}
	for _, c := range s.suspects {
		s.rank(c)
	}
	if err := s.probe(ctx, rows); err != nil {
		return nil, err
	}
	found := map[*schema.Column][]Ref{}
	for _, c := range s.suspects {
		for i := range c.fits {
			c.fits[i].count(c.values)
		}
		slices.SortStableFunc(c.fits, func(a, b fit) int { return cmp.Compare(b.score(), a.score()) })
		for key, r := range s.decide(c) {
			found[key] = append(found[key], r)
		}
	}
	return found, nil
}

func (s *survey) migrated(key *schema.Column) bool {
	_, found := s.Keys[key]
	return found
}

// read takes one extract of each table, unless no column is in doubt. A wide column needs no
// question, but a rekey must know if it holds IDs.
func (s *survey) read(ctx context.Context, rows Rows) error {
	gains := slices.Contains(slices.Collect(maps.Values(s.Keys)), true)
	inDoubt := func(c *schema.Column) bool {
		return c.Kind == schema.Integer && (!c.Wide || gains && c != KeyOf(c.Table)) && c.Generated == "" &&
			len(s.parents[c]) == 0 && !c.Inherited && !s.Settled[c] && !s.migrated(c)
	}
	tables := slices.DeleteFunc(slices.Clone(s.catalog.Tables), func(t *schema.Table) bool {
		return t.Outside == schema.InExtension
	})
	if !slices.ContainsFunc(tables, func(t *schema.Table) bool { return slices.ContainsFunc(t.Columns, inDoubt) }) {
		return nil
	}
	for _, t := range tables {
		key := KeyOf(t)
		if !s.migrated(key) && (key == nil || key.Kind != schema.Integer || key.Inherited || s.Settled[key]) {
			key = nil
		}
		columns := slices.DeleteFunc(slices.Clone(t.Columns), func(c *schema.Column) bool {
			return c != key && !inDoubt(c)
		})
		if len(columns) == 0 {
			continue
		}
		e, err := rows.Extract(ctx, t, columns, s.migrated(key))
		if err != nil {
			return err
		}
		for _, c := range columns {
			values, readable := e.Values[c]
			if inDoubt(c) {
				n := min(len(values), maxValues) // an extract of a large table has gaps of its own further on
				s.suspects = append(s.suspects, &suspect{
					Column: c, values: thin(values), readable: readable, skips: n > 0 && values[n-1] != int64(n),
				})
			}
			if c == key {
				k := newKeySet(key, e)
				s.keys = append(s.keys, k)
				s.magnitudes[k.magnitude()]++
			}
		}
	}
	return nil
}

// thin returns at most maxValues, evenly spread from the first to the last.
func thin(values []int64) []int64 {
	if len(values) <= maxValues {
		return values
	}
	kept := make([]int64, maxValues)
	for i := range kept {
		kept[i] = values[i*(len(values)-1)/(maxValues-1)]
	}
	return kept
}

// rank keeps the keys that the name and the ranges make likeliest. It asks the database nothing.
func (s *survey) rank(c *suspect) {
	named := s.index.mentions(c.Column)
	for _, key := range s.guessed[c.Column] {
		named[key] = true
	}
	best := map[bool][]fit{}
	for _, k := range s.keys {
		if k.Column == c.Column || !named[k.Column] && len(c.values) > 0 && !k.admits(c.values) {
			continue
		}
		f, migrated := k.estimate(c.values, named[k.Column]), s.migrated(k.Column)
		list := best[migrated]
		i := len(list)
		for i > 0 && (f.named && !list[i-1].named || f.named == list[i-1].named && f.score() > list[i-1].score()) {
			i--
		}
		if i < shortlist {
			list = slices.Insert(list, i, f)
			best[migrated] = list[:min(len(list), shortlist)]
		}
	}
	c.fits = slices.Concat(best[true], best[false])
}

// probe looks up, for all columns at once, the values of which a key's extract does not tell.
func (s *survey) probe(ctx context.Context, rows Rows) error {
	open := map[*keySet][]int64{}
	for _, c := range s.suspects {
		for _, f := range c.fits {
			for _, v := range f.key.within(c.values) {
				if _, found := f.key.find(v); !found && !f.key.whole {
					open[f.key] = append(open[f.key], v)
				}
			}
		}
	}
	for _, k := range s.keys {
		slices.Sort(open[k])
		for batch := range slices.Chunk(slices.Compact(open[k]), probeSize) {
			present, err := rows.Present(ctx, k.Column, batch)
			if err != nil {
				return err
			}
			for _, v := range present {
				k.probed[v] = true
			}
		}
	}
	return nil
}
