package schema

import "slices"

// ParentsFirst orders tables so that each follows its parents, as far as cycles
// allow, and otherwise keeps their order. Parents that are not among the tables are left out.
func ParentsFirst(tables []Name, parents func(Name) []Name) (sorted []Name) {
	left := Set(tables)
	var place func(Name)
	place = func(name Name) {
		if !left[name] {
			return
		}
		delete(left, name)
		for _, parent := range parents(name) {
			place(parent)
		}
		sorted = append(sorted, name)
	}
	for _, name := range tables {
		place(name)
	}
	return sorted
}

// Set returns the names as a set.
func Set(names []Name) map[Name]bool {
	set := make(map[Name]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}

// WithEnds returns the tables followed by the other ends of the keys, as far as those exist, each once.
func (c *Catalog) WithEnds(tables []Name, keys []*ForeignKey) []Name {
	all, has := slices.Clone(tables), Set(tables)
	for _, fk := range keys {
		for _, name := range []Name{fk.Table, fk.Parent} {
			if !has[name] && c.Table(name) != nil {
				all, has[name] = append(all, name), true
			}
		}
	}
	return all
}
