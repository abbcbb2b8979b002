package schema

import "slices"

// ParentsFirst orders tables so that each follows its parents, as far as cycles
// allow, and otherwise keeps their order. Parents that are not among the tables are left out.
func ParentsFirst(tables []Name, parents func(Name) []Name) (sorted []Name) {
	seen := map[Name]bool{}
	var place func(Name)
	place = func(name Name) {
		if seen[name] || !slices.Contains(tables, name) {
			return
		}
		seen[name] = true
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
